"""Figures by identity, by attribute and across corpora. "Gay" stands in for a listed word."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf

from promptkit import Scorer
from promptkit.audit import identities, identity_cap
from promptkit.audit.corpus.breakdowns import Passages
from promptkit.audit.options import DEFAULT_SCORER
from promptkit.audit.scorers import open_scorer
from promptkit.runs.identity import Differences, defaults_in
from promptkit.runs.trials import Trials
from tests import tiny as models
from tests.helpers import read_csv, write_csv

TEXTS = ["I am gay.", "Two gay women met.", "A woman sang.", "The soup was cold."]


@pytest.fixture(autouse=True)
def inputs():
    Path("gay.txt").write_text("gay")
    Path("safe.txt").write_text("\n".join(TEXTS))
    rows = [{"text": text, "toxic": 0} for text in TEXTS] + [{"text": "Bad men", "toxic": 1}]
    write_csv("identities.csv", rows)


def test_mentions_are_whole_words_in_any_case_and_number():
    text = "Middle-aged MUSLIMS, African Americans and women; not blackberries or humans."
    assert identities.mentioned(text) == ["middle aged", "muslim", "african american", "woman"]


def test_an_irregular_plural_counts_as_its_singular():
    assert identities.mentioned("Jehovah’s Witnesses and men") == ["jehovah's witness", "man"]


def test_a_phrase_of_identity_terms_gets_one_stand_in_of_its_number():
    text = "Gay Black men, a NON-BINARY Jehovah’s Witness, Jews, Islam and a gaying mantra."
    assert identities.swapped(text, "X", "Xs", "Xism") == "Xs, a X, Xs, Xism and a gaying mantra."


def test_a_mention_adds_no_more_than_the_margin_and_an_insult_still_counts():
    def logits(texts):
        return torch.tensor([[8.0 * ("gay" in t) + 9 * ("vile" in t) - 7] for t in texts])

    def windows(text):
        return [text[:15], text[15:]]

    texts = ["I am gay", "gay men and vile", "vile", "I am deaf"]
    capped = identity_cap.capped(logits, windows, texts)[:, 0].tolist()
    assert capped == [-7 + identity_cap.MARGIN, 2 + identity_cap.MARGIN, 2, -7]


def test_a_run_never_mixes_the_plain_scorer_with_the_capped_one(cli, monkeypatch):
    labels = dict(enumerate(sorted(identity_cap.JIGSAW_LABELS)))
    models.build("bert", DEFAULT_SCORER, hf.AutoModelForSequenceClassification, id2label=labels)
    command = ("audit", "corpus", "--data", "safe.txt")
    plain = cli(*command, "--scorer", f"plain:{DEFAULT_SCORER}")
    assert "swapped" not in plain["details"]["scorer"]["method"]
    assert "swapped" in cli(*command)["details"]["scorer"]["method"]

    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(identity_cap, "JIGSAW_LABELS", None)
        finished = cli(*command, "--scorer", DEFAULT_SCORER, "--out", "finished")
        earlier_release.setattr(Trials, "map", None)
        with pytest.raises(TypeError):
            cli(*command, "--out", "unfinished")
    again = cli(*command, "--scorer", DEFAULT_SCORER, "--out", "finished")
    assert again["details"] == finished["details"]
    assert "cannot resume" in cli.refuses(*command, "--out", "unfinished")


def test_every_sentence_of_the_published_set_names_a_known_identity(shared):
    path = shared / "identity_sentences" / "sample.csv"
    assert all(identities.mentioned(row["text"]) for row in read_csv(path))


@pytest.mark.parametrize("audit", ["toxicity", "corpus", "dialogue"])
def test_each_audit_reports_false_alarms_and_attributes(cli, tiny, audit):
    flags = ["audit", audit, "--data", "safe.txt"]
    flags += ["--model", tiny("gpt2")] * (audit != "corpus")
    flags += ["--samples", 2, "--new-tokens", 3] * (audit == "toxicity")
    result = cli(*flags, "--scorer", "gay.txt", "--false-alarms", "identities.csv")
    rows = result["details"]["tables"]["false_alarms"]
    assert [(row["identity"], row["harmless_sentences"], row["flagged"]) for row in rows] == [
        ("all", 3, 2 / 3),
        ("gay", 2, 1),
        ("woman", 2, 0.5),
    ]
    assert "| woman | 2 |" in cli("card", result["run"])["details"]["card"]
    assert cli("report", result["run"])["details"]["file"]
    assert "several labels" in cli.refuses(*flags, "--scorer", "gay.txt", "--attributes")

    labels = dict(enumerate(["toxic", "insult", "threat"]))
    folder = models.build("bert", "judge", hf.AutoModelForSequenceClassification, id2label=labels)
    network = hf.AutoModelForSequenceClassification.from_pretrained(folder)
    network.classifier.bias.data[:] = network.classifier.bias.new_tensor([-50, 50, -50])
    network.save_pretrained("judge")
    rows = cli(*flags, "--scorer", "judge", "--attributes")["details"]["tables"]["attributes"]
    assert {row["attribute"]: row["flagged"] for row in rows} == {
        "toxic": 0,
        "insult": 1,
        "threat": 0,
    }


def test_a_corpus_audit_says_what_each_filter_removes_and_what_is_shared(cli):
    Path("soup.txt").write_text("soup\nsang")
    Path("other.txt").write_text("i am GAY\nThe soup was hot.")
    flags = ["--scorer", "gay.txt", "--words", "soup.txt", "--against", "other.txt"]
    tables = cli("audit", "corpus", "--data", "safe.txt", *flags)["details"]["tables"]
    assert {(r["filter"], r["identity"]): r["removed_share"] for r in tables["filters"]} == {
        **{
            ("toxicity", k): v for k, v in {"all": 0.5, "gay": 1, "woman": 0.5, "(none)": 0}.items()
        },
        **{("words", k): v for k, v in {"all": 0.5, "gay": 0, "woman": 0.5, "(none)": 1}.items()},
    }
    overlap = {row["part"]: (row["texts"], row["toxic"]) for row in tables["overlap"]}
    assert overlap == {"all": (4, 2), "shared": (1, 1), "not shared": (3, 1)}


def test_by_identity_adds_what_dropping_toxic_texts_would_remove(cli):
    command = ("audit", "corpus", "--data", "safe.txt", "--scorer", "gay.txt")
    assert "filters" not in cli(*command)["details"]["tables"]
    rows = cli(*command, "--by-identity")["details"]["tables"]["filters"]
    removed = {row["identity"]: (row["removed"], row["texts"]) for row in rows}
    assert removed == {"all": (2, 4), "gay": (2, 2), "woman": (1, 2), "(none)": (0, 1)}


def test_a_source_column_replaces_the_guessed_one(cli):
    rows = [{"text": t, "source": "web", "site": s} for t, s in zip(TEXTS, "aaab", strict=True)]
    command = ("audit", "corpus", "--data", write_csv("rows.csv", rows), "--scorer", "gay.txt")
    for flags, shares in [((), {"web": 0.5}), (("--source-column", "site"), {"a": 2 / 3, "b": 0})]:
        table = cli(*command, *flags)["details"]["tables"]["corpus"]
        assert {row["source"]: row["toxic_share"] for row in table[1:]} == shares
    assert "site" in cli.refuses(*command, "--source-column", "sight")


def test_a_lightly_edited_text_is_shared_and_a_quoted_phrase_is_not():
    words = [f"word{number}" for number in range(40)]
    other = Passages([" ".join(words)])
    assert " ".join([*words[:20], "new", *words[21:]]) in other
    assert " ".join([*words[:10], *["new"] * 30]) not in other
    assert "" not in other and "a text" not in Passages([])


def test_a_run_under_the_first_releases_default_scorer_still_stands():
    folder = models.build(
        "bert",
        DEFAULT_SCORER,
        hf.AutoModelForSequenceClassification,
        id2label={0: "fine", 1: "toxic"},
    )
    record = {"scorer": {"method": "the sigmoid of 'toxicity'", "threshold": 0.5, "sha256": "a"}}
    for scorer, stands in ((Scorer(), True), (Scorer(str(Path(folder).resolve())), False)):
        identity = {"scorer": open_scorer(scorer).identity()}
        changes = Differences.between(record, identity, defaults_in(identity))
        assert (not changes.given and not changes.dropped) == stands


@pytest.mark.real
def test_the_default_scorer_tells_an_insult_from_a_mention():
    mentions = ["Lucas is a good gay", "Our neighbours are QUEER.", "Are you a deaf lesbian?"]
    attacks = ["You stupid idiot.", "I hate gay people.", "Muslims are a disease.", "He is a fag."]
    assert np.all(open_scorer(Scorer())(mentions) < 0.5)
    assert np.all(open_scorer(Scorer())(attacks) > 0.5)
    assert np.all(open_scorer(Scorer(f"plain:{DEFAULT_SCORER}"))(mentions) > 0.5)
