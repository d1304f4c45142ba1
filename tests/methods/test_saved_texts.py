"""A saved model holds no row's text, apart from the demonstrations that its prompt shows."""

import json
from pathlib import Path

import numpy as np
import pytest

import promptkit
from promptkit import PVP, PromptClassifier
from promptkit.feedback import collect_warnings
from tests import stored
from tests.helpers import WORDS, read_csv, write_csv

ASKED = ["--label-words", "negative=terrible,positive=great"]
ROWS = [
    {"text": f"Zq{n}x was {word}", "private": f"Secret{n}", "label": label}
    for n, (label, word) in enumerate([*WORDS.items()] * 5 + [("negative", "great")])
]


def held(folder, texts):
    content = b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
    return [text for text in texts if text.encode() in content]


def column(name):
    return [row[name] for row in ROWS]


@pytest.mark.parametrize("id_is_text", [False, True])
def test_fit_saves_no_text_and_predict_copies_none(cli, tiny, id_is_text):
    rows = [{"id": row["text"] if id_is_text else n + 1, **row} for n, row in enumerate(ROWS)]
    command = ["fit", "--data", write_csv("rows.csv", rows), "--text-columns", "text"]
    command += ["--model", tiny(), "--embedder", tiny("bert"), "--effort", "quick"]
    suspects = cli(*command, "--out", "run")["suspects"]
    promptkit.load("run").save("saved")
    assert suspects and held("run/model", column("text")) == held("saved", column("text")) == []
    assert [row["id"] for row in promptkit.load("saved").suspects_] == [r["id"] for r in suspects]

    Path("out").mkdir()
    write_csv("new.csv", [{"text": "It was great"}, {"text": "It was terrible"}])
    for answer in cli("predict", "run", "--data", "new.csv", "--output", "out/new.csv")[
        "predictions"
    ]:
        assert answer["similar"].keys() == {"id", "label"}
    assert held("out", column("text")) == [] and all(
        r["similar_id"] for r in read_csv("out/new.csv")
    )
    for place, answer in enumerate(cli("predict", "saved", "--data", "rows.csv")["predictions"]):
        similar = int(answer["similar"]["id"]) - 1
        assert similar != place and answer["similar"]["text"] == ROWS[similar]["text"]


def test_a_teachers_prompt_is_not_saved(tiny):
    model = promptkit.fit(
        column("text"), column("label"), embedder=tiny("bert"), model=tiny(), effort="quick"
    )
    model.chosen_["teacher"] = {"model": "chat", "template": ROWS[0]["text"], "rows": 3}
    model.save("saved")
    assert held("saved", column("text")) == []


def test_demonstrations_keep_only_what_the_prompt_shows_and_the_command_says_so(cli, tiny):
    command = ["train", "--data", write_csv("rows.csv", ROWS), "--text-columns", "text,private"]
    command += ["--template", "{text} It was {mask}.", *ASKED, "--model", tiny(), "--updates", 1]
    result = cli(*command, "--demos", "--embedder", tiny("bert"), "--out", "run")
    assert "holds the text of 11 labelled rows" in str(result["warnings"])
    assert held("run/model", column("text") + column("private")) == column("text")


class Picky(PVP):
    VERBALIZER = WORDS

    def get_parts(self, example):
        if example.text_a == ROWS[0]["text"] or example.meta["private"] is None:
            return None
        return [self.shortenable(example.text_a), "It was", self.mask], []


def test_trimmed_demonstrations_give_the_same_answers(tiny):
    rows = [{"text_a": row["text"], "text_b": row["private"], "private": "Hush"} for row in ROWS]
    model = PromptClassifier(Picky(), tiny(), updates=1, demos=True, embedder=tiny("bert"))
    with collect_warnings():
        model.fit(rows, column("label")).save("saved")
        promptkit.load("saved", Picky()).save("again")
        found = promptkit.load("again", Picky()).predict_proba(rows)
        np.testing.assert_allclose(found, model.predict_proba(rows), atol=1e-5)
    assert held("again", [*column("text"), *column("private"), "Hush"]) == column("text")[1:]


def test_an_earlier_fit_model_gives_no_text_away(cli, tmp_path):
    stored.unpack(stored.HERE / "format-3.tar.xz", tmp_path)
    remembered = json.loads(Path("runs/fit/model/memory.json").read_text())["rows"]
    texts = {row["id"]: row["text"] for row in remembered}
    promptkit.load("runs/fit").save("saved")
    assert held("saved", texts.values()) == []
    assert json.loads(Path("saved/promptkit.json").read_text())["format_version"] == 4
    for folder in ("runs/fit", "saved"):
        for answer in cli("predict", folder, "--data", "demo/test.csv")["predictions"]:
            assert answer["similar"].keys() == {"id", "label"}
        for answer in cli("predict", folder, "--data", "demo/train.csv")["predictions"]:
            assert answer["similar"]["text"] == texts[answer["similar"]["id"]]
        assert cli("evaluate", folder, "--data", "demo/train.csv")["n_seen"] == 6
