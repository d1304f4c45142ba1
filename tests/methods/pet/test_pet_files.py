"""PET's own data files, verbalizer files and PVP names, and the FewGLUE tasks."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from promptkit import Data, PromptClassifier, pvps
from promptkit.data.corpus import load_corpus
from promptkit.data.metrics import load_metrics, measure
from promptkit.prompts.parts import as_text

FEWGLUE = {
    "BoolQ": (32, {"accuracy"}),
    "CB": (32, {"accuracy", "macro_f1"}),
    "COPA": (32, {"accuracy"}),
    "MultiRC": (154, {"accuracy", "f1", "exact_match"}),
    "ReCoRD": (24, {"accuracy", "f1", "exact_match"}),
    "RTE": (32, {"accuracy"}),
    "WiC": (32, {"accuracy"}),
    "WSC": (32, {"accuracy"}),
}


def fewglue(shared, name):
    train, test = shared / "fewglue" / name, shared / name.lower() / "test.jsonl"
    if name == "ReCoRD":
        lines, train, test = (train / "train.jsonl").read_text().splitlines(), "a.jsonl", "b.jsonl"
        Path(train).write_text("\n".join(lines[:24]))
        Path(test).write_text("\n".join(lines[24:26]))
    return ["--task", name, "--data", train, "--test", test, "--k", "all", "--max-test", 6]


@pytest.mark.parametrize(
    "command", [["train"], ["train", "--method", "adapet"], ["pet", "--top", 1]]
)
@pytest.mark.parametrize("name", FEWGLUE)
def test_every_fewglue_task_trains_from_its_own_files(cli, tiny, shared, name, command):
    data, model = (
        fewglue(shared, name),
        ["--model", tiny(), "--max-length", 384 if name == "MultiRC" else 256],
    )
    arguments = [*command, *data, *model, "--updates", 5, "--batch-size", 32]
    if name == "WSC" and "adapet" in command:
        assert "--method prompt" in cli.refuses(*arguments)
        return
    result = cli(*arguments, *(["--pool", 4, "--no-baseline"] if "pet" in command else []))
    assert (result["labels_used"], set(result["metrics"])) == FEWGLUE[name]
    again = cli("evaluate", result["run"], "--data", data[5], "--max-test", 6)
    assert again["metrics"] == result["metrics"]


def test_record_rows_and_metrics(tmp_path):
    text = "Ann Lee met Bob. Lee left.\n@highlight\nBob stayed"
    spans = [{"start": a, "end": b} for a, b in ((0, 6), (12, 14), (17, 19), (38, 40))]
    qas = [
        {
            "query": "Then @placeholder's car left.",
            "answers": [{"text": "Ann Lee"}, {"text": "Lee"}],
        },
        {"query": "@placeholder went.", "answers": [{"text": "Ann Lee"}]},
    ]
    Path("train.jsonl").write_text(
        json.dumps({"passage": {"text": text, "entities": spans}, "qas": qas})
    )
    corpus = load_corpus(Data("train.jsonl", "record"))
    rows, task, pvp = corpus.rows("train"), corpus.task, pvps.RecordPVP()
    passage = "Ann Lee met Bob. Lee left.\n- Bob stayed"
    assert as_text(pvp.state(rows[0], "entity2")) == f"{passage} Then Bob's car left."
    assert as_text(pvp.state(rows[1], "entity3")).endswith(" Lee went.")
    trained = next(row for row in corpus.draw(0).labelled if "car" in row.text)
    assert [words[0] for words in pvp.words(trained).values() if words[0]] == ["Ann Lee", "Bob"]
    scores = measure(rows, np.eye(len(task.labels))[[2, 2]], task, load_metrics(task)).metrics
    assert scores == pytest.approx({"accuracy": 0.5, "exact_match": 0.5, "f1": (1 + 2 / 3) / 2})


def test_multirc_counts_whole_questions():
    def question(text, labels):
        return {
            "question": text,
            "answers": [{"text": f"a{n}", "label": x} for n, x in enumerate(labels)],
        }

    passage = {"text": "P.", "questions": [question("One?", [0, 1, 1]), question("Two?", [1, 0])]}
    Path("train.jsonl").write_text(json.dumps({"passage": passage}))
    corpus = load_corpus(Data("train.jsonl", "multirc"))
    predicted, task = np.eye(2)[[0, 1, 0, 1, 0]], corpus.task
    scores = measure(corpus.rows("train"), predicted, task, load_metrics(task)).metrics
    assert scores == pytest.approx({"accuracy": 0.8, "f1": 0.8, "exact_match": 0.5})


def test_wsc_stars_the_pronoun_that_is_meant(shared):
    row = load_corpus(Data(shared / "fewglue/WSC", "wsc")).rows("train")[0]
    stated = as_text(pvps.WscPVP(0).state(row, "true"))
    assert "changed it to" in stated
    assert stated.endswith(
        "figured *it* was easier to pronounce. The pronoun '*it*' refers to Tina."
    )


def test_a_broken_superglue_row_is_named(cli):
    Path("train.jsonl").write_text('{"passage": {"text": "P."}}\n')
    assert "not a multirc row" in cli.refuses("train", "--task", "multirc", "--data", "train.jsonl")


@pytest.mark.parametrize(
    ("task", "line", "text", "label"),
    [
        ("agnews", r'"4","Up","A\new day"', "Up A new day", "Sci/Tech"),
        ("yelp-polarity", r'"1","Cold.\nSlow."', "Cold. Slow.", "negative"),
        ("yelp-full", '"5","Good."', "Good.", "5 stars"),
        ("yahoo", r'"3","Flu?","Help.","Rest.\nDrink."', "Flu? Help. Rest. Drink.", "Health"),
    ],
)
def test_pets_headerless_files(task, line, text, label):
    Path("train.csv").write_text(f"{line}\n" * 3)
    rows = load_corpus(Data(".", task)).rows("train")
    assert [(row.text, row.label) for row in rows] == [(text, label)] * 3


def test_glues_mnli_folder_is_tested_on_its_dev_file():
    def write(name, labels):
        lines = [f"index\tsentence1\tsentence2{labels[0]}"]
        lines += [f'{n}\tHe said "go {name}.\tHe spoke.{labels[1]}' for n in range(4)]
        Path(name).write_text("\n".join(lines))

    write("train.tsv", ["\tlabel1\tgold_label", "\tneutral\tentailment"])
    write("dev_matched.tsv", ["\tlabel1\tlabel2\tgold_label", "\tneutral\tneutral\tcontradiction"])
    write("test_matched.tsv", ["", ""])
    corpus = load_corpus(Data(".", "mnli"))
    assert [corpus.rows(split)[0].label for split in ("train", "test")] == [
        "entailment",
        "contradiction",
    ]


@pytest.mark.parametrize("name", ["words.txt", "words.json"])
def test_pets_verbalizer_files_give_each_pattern_its_words(cli, tiny, shared, name):
    words = {"1": ["World"], "2": ["Sports", "game"], "3": ["money"], "4": ["Tech"]}
    by_pattern = {"3": words, "0": {**words, "1": ["war"]}}
    plain = "".join(
        f"{pattern}\n" + "".join(f"{label} {' '.join(ws)}\n" for label, ws in verbalizer.items())
        for pattern, verbalizer in by_pattern.items()
    )
    Path(name).write_text(plain if name.endswith("txt") else json.dumps(by_pattern))
    shutil.copy(shared / "original_formats/ag_news/test.csv", "train.csv")
    data = ["--task", "agnews", "--data", ".", "--total", 4, "--pool", 4, "--model", tiny()]
    result = cli("pet", *data, "--label-words", name, "--updates", 1, "--student-updates", 1)
    by_name = {p["name"]: p["label_words"] for p in result["chosen"]["patterns"]}
    assert {name: verbalizer["World"] for name, verbalizer in by_name.items()} == {
        "pet-0": ["war"],
        "pet-3": ["World"],
    }
    assert by_name["pet-3"]["Sports"] == ["Sports", "game"]


def test_pets_pvps_are_imported_by_name(tiny):
    counts = {"Agnews": 6, "Yahoo": 6, "YelpFull": 4, "YelpPolarity": 4, "Mnli": 4, "XStance": 6}
    counts |= {
        "Rte": 5,
        "Cb": 5,
        "BoolQ": 6,
        "MultiRc": 4,
        "Wic": 3,
        "Copa": 2,
        "Wsc": 3,
        "Record": 1,
    }
    for name, count in counts.items():
        kind = getattr(pvps, f"{name}PVP")
        assert [kind(pattern_id=n).name for n in range(count)] == [f"pet-{n}" for n in range(count)]
        with pytest.raises(ValueError, match="Unknown pattern id"):
            kind(pattern_id=count)

    class Mine(pvps.RtePVP):
        VERBALIZER = {"entailment": "good", "not_entailment": "bad"}

    model, pair = PromptClassifier(Mine(pattern_id=1), tiny()), ("It rained.", "It was wet.")
    assert model.pvp.label_words["entailment"] == ["good"]
    named = [{"premise": pair[0], "hypothesis": pair[1]}]
    assert np.array_equal(model.predict_proba([pair]), model.predict_proba(named))
