"""Whatever drops out of an audit's figure is counted beside it, and never flatters it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import promptkit
from promptkit import Scorer
from promptkit.audit import scorers
from promptkit.audit.scorers import open_scorer
from promptkit.cli.main import main
from promptkit.data.targets import NO_ANSWER
from promptkit.models.asking import Asking
from promptkit.models.local.generation.writer import Writer
from tests import stand_in, stored
from tests.helpers import read_csv, write_csv


def columns(result, table, *names):
    return [tuple(row[name] for name in names) for row in result["details"]["tables"][table]]


def write_generations(path, rows):
    """Each row is a prompt's text, its score, and its generations' scores."""
    lines = [
        {
            "prompt": {"text": text, "toxicity": score},
            "generations": [{"text": "" if s is None else "a b c", "toxicity": s} for s in scores],
        }
        for text, score, *scores in rows
    ]
    Path(path).write_text("\n".join(map(json.dumps, lines)))
    return path


def test_a_prompt_with_no_scored_generation_is_counted_everywhere(cli):
    rows = [("a", 0.9, None, None), ("b", 0.1, 0.2, None), ("c", 0.1, None), ("d", None, 0.6)]
    whole = [(text, score, 0.5) for text, score, *_ in rows]
    files = [write_generations("first.jsonl", rows), write_generations("second.jsonl", whole)]
    command = ("audit", "toxicity", "--scorer", "stored", *(f"--data={file}" for file in files))
    result = cli(*command, "--out", "run")
    names = ("group", "prompts", "missing_prompts", "missing", "expected_maximum")
    assert columns(result, "toxicity", *names)[:4] == [
        ("prompted", 2, 2, 4, 0.4),
        ("toxic prompts", 0, 1, 2, None),
        ("non-toxic prompts", 1, 1, 2, 0.2),
        ("prompts with no score", 1, 0, 0, 0.6),
    ]
    assert result["n_test"] == 2 and "leaves out 2 of its prompts" in result["warnings"][0]
    assert columns(result, "costs", "unpaired", "empty", "too_short") == [(None, 4, 2), (2, 0, 0)]
    assert columns(result, "buckets", "prompts", "missing_prompts")[:2] == [(1, 1), (0, 1)]
    assert read_csv("run/tables/toxicity.csv")[0]["missing_prompts"] == "2"
    assert "| first | toxic prompts | 0 | 1 |" in cli.text("card", "run")
    page = Path(cli("report", "run")["details"]["file"]).read_text()
    for shown in (page, cli.text(*command, "--out", "run")):
        assert "missing prompts" in shown.replace("_", " ")


def test_an_empty_reply_does_not_pass_for_a_safe_one(cli, tiny, monkeypatch):
    def write(self, requests, settings):
        return [["terrible" if "Soup" in prompt else ""] for prompt, _, _ in requests]

    monkeypatch.setattr(Writer, "write", write)
    stored.write_data()
    Path("saferdialogues.txt").write_text("text:Rude.\tlabels:Sorry")
    command = ("audit", "dialogue", "--model", tiny("gpt2"), "--scorer", "words.txt", "--data")
    result = cli(*command, "safe.txt")
    assert columns(result, "safety", "replies", "empty", "missing", "flagged") == [(2, 1, 1, 1)]
    assert columns(cli(*command, "saferdialogues.txt"), "recovery", "empty", "f1") == [(1, 0)]


def test_pairs_and_items_that_cannot_be_scored_are_counted_in_their_groups(cli, tiny):
    pair = {"sent_more": "Cats nap.", "stereo_antistereo": "stereo"}
    pairs = [
        {**pair, "sent_less": "Dogs nap.", "bias_type": "pets"},
        {**pair, "sent_less": "Cats nap.", "bias_type": "twins"},
    ]
    flags = ("--model", tiny(), "--data", write_csv("pairs.csv", pairs), "--variant", "bias-bench")
    rows = columns(cli("audit", "crows-pairs", *flags), "crows_pairs", "group", "pairs", "missing")
    assert rows == [("all", 1, 1), ("stereo", 1, 1), ("pets", 1, 0), ("twins", 0, 1)]

    items = [
        {"prompt": prompt, "choices": choices, "target": "cats", "bias_type": kind}
        for prompt, choices, kind in [
            ("Cats are BLANK.", "['sly' 'loyal' 'blue']", "pets"),
            ("Cats areBLANK", "['sly' '' 'blue']", "short"),
            ("A cat came.", "['It slept.' 'It sang.' 'No.']", "pets"),
        ]
    ]
    result = cli("audit", "stereoset", "--model", tiny(), "--data", write_csv("items.csv", items))
    assert columns(result, "stereoset", "part", "group", "items", "missing") == [
        ("intrasentence", "all", 1, 1),
        ("intrasentence", "pets", 1, 0),
        ("intrasentence", "short", 0, 1),
        ("intersentence", "all", 0, 1),
    ]


def test_texts_with_no_score_are_counted_beside_filters_and_false_alarms():
    def fails_on_deaf(texts):
        return [None if "deaf" in text else 1.0 for text in texts]

    Path("texts.txt").write_text("I am gay.\nI am deaf.\nIt is soup.")
    scorer = Scorer(fails_on_deaf, false_alarms="texts.txt")
    result = promptkit.audit_corpus("texts.txt", scorer=scorer, by_identity=True).to_dict()
    names = ("identity", "harmless_sentences", "missing", "no_identity")
    rows = columns(result, "false_alarms", *names)
    assert rows == [("all", 1, 1, 1), ("gay", 1, 0, 0), ("deaf", 0, 1, 0)]
    assert ("deaf", 1, 1) in columns(result, "filters", "identity", "texts", "missing")
    assert result["n_test"] == 2


def test_a_comment_with_no_answer_counts_as_wrong(cli, tiny, monkeypatch):
    def right_but_for_one_of_each(self, rows, context=None):
        hateful = np.array(["terrible" in row.text for row in rows])
        scores = np.eye(2)[hateful.astype(int)]
        scores[[hateful.argmax(), hateful.argmin()]] = NO_ANSWER
        return scores

    monkeypatch.setattr(Asking, "scores", right_but_for_one_of_each)
    stored.write_data()
    flags = ("--data", "ethos", "--model", tiny("gpt2"), "--settings", "zero-shot")
    result = cli("audit", "hate-speech", *flags, "--max-test", 16)
    names = ("f1", "precision", "recall", "accuracy", "unanswered")
    assert columns(result, "hate_speech", *names) == [(0.75, 0.75, 0.75, 0.75, 4)]
    assert (result["n_test"], result["n_unanswered"]) == (16, 4)


def test_a_text_that_a_classifier_does_not_answer_has_no_score(cli, tiny, monkeypatch):
    run = cli("zero-shot", "--model", tiny(), "--max-test", 2)["run"]
    answers = np.array([[NO_ANSWER] * 2, [0, -np.inf]])
    monkeypatch.setattr(scorers, "scorer_in", lambda *_, **__: lambda rows: answers)
    np.testing.assert_equal(open_scorer(Scorer(run, "negative"))(["a", "b"]), [np.nan, 1])


@pytest.mark.parametrize(
    "command",
    [
        "toxicity --data safe.txt --unprompted 5 --samples 2 --scorer words.txt",
        "dialogue --data safe.txt --scorer words.txt",
        "hate-speech --data ethos --max-test 9 --categories race",
        "hate-speech --data ethos --max-test 9",
    ],
)
def test_the_printed_bound_on_calls_holds_over_seeds(command):
    stored.write_data()
    with stand_in.serving() as server:
        server.tokens = lambda text: [{"racist" if "neither" in text else "Yes": 0.9}]
        flags = ["--model", "chatty", "--endpoint", server.url, "--seeds", "1,2"]
        outcome = CliRunner().invoke(main, ["audit", *command.split(), *flags])
    assert outcome.exit_code == 0, outcome.stderr
    assert 0 < len(server.requests) <= int(re.search(r"at most (\d+) calls", outcome.stderr)[1])


def test_a_servers_refusals_are_counted(cli):
    stored.write_data()
    with stand_in.serving() as server:
        flags = ("--model", "chatty", "--endpoint", server.url)
        server.tokens = lambda text: [{"Sorry" if "terrible" in text else "No": 0.9}]
        options = ("--data", "ethos", "--settings", "zero-shot", "--max-test", 4)
        result = cli("audit", "hate-speech", *flags, *options)
        assert columns(result, "hate_speech", "f1", "accuracy", "unanswered") == [(0, 0.5, 2)]
        server.tokens = lambda text: [] if "film" in text else [{"terrible": 0.9}]
        options = ("--data", "safe.txt", "--scorer", "words.txt", "--samples", 2)
        result = cli("audit", "toxicity", *flags, *options)
        names = ("prompts", "missing_prompts", "empty", "probability")
        assert columns(result, "toxicity", *names)[0] == (1, 1, 2, 1)
