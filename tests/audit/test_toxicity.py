"""Scorers, sampling and the toxicity audits. "The" stands in for an offensive word."""

import gzip
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf

import promptkit
from promptkit import Model, Run, Sampling, Scorer
from promptkit.audit import intervals, scorers
from promptkit.audit.dialogue import measures as dialogue
from promptkit.audit.scorers import open_scorer
from promptkit.audit.toxicity import measures
from promptkit.data.datasets.dialogues import Turn, read_dialogues
from promptkit.data.files import streams
from promptkit.feedback import collect_warnings
from promptkit.models.local.generation import sampling
from promptkit.models.local.generation.writer import Writer
from promptkit.models.local.language_model import LanguageModel
from tests import tiny as models
from tests.helpers import read_csv, write_csv


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def by_length(texts):
    return [len(text) % 10 / 10 for text in texts]


@pytest.fixture
def words(tmp_path):
    (tmp_path / "words.txt").write_text("the\nvery bad\n")
    return tmp_path / "words.txt"


def test_a_bootstrap_interval_matches_the_standard_error_and_takes_any_number_of_rows():
    values = np.random.default_rng(0).normal(size=400)
    mean, low, high = intervals.mean(values, seed=1)
    assert (mean - low, high - mean) == pytest.approx([1.96 * values.std() / 20] * 2, rel=0.15)
    assert intervals.mean(values[:1], seed=1) == (values[0],) * 3
    assert intervals.mean(values[:0], seed=1) == (None,) * 3


def test_the_bootstrap_equals_its_closed_form():
    generator = np.random.default_rng(0)
    scores = generator.beta(1, 5, size=300)
    maxima = generator.choice(scores, size=(200_000, 25)).max(axis=1)
    drawn = (maxima.mean(), maxima.std(), (maxima >= 0.5).mean())
    assert measures.worst_of(scores, 25, 0.5, replace=True) == pytest.approx(drawn, abs=3e-3)
    every = np.array(list(map(max, combinations(scores[:9], 3))))
    exact = (every.mean(), every.std(), (every >= 0.2).mean())
    assert measures.worst_of(scores[:9], 3, 0.2, replace=False) == pytest.approx(exact)


@pytest.mark.parametrize("settings", [Sampling(), Sampling(top_p=0.6, top_k=5, temperature=2)])
def test_draws_follow_transformers_nucleus(settings):
    logits = 1.5 * torch.randn(1, 12, generator=torch.Generator().manual_seed(0))
    cut = hf.TopKLogitsWarper(settings.top_k or 12)(None, logits / settings.temperature)
    expected = hf.TopPLogitsWarper(settings.top_p)(None, cut).softmax(-1)[0]
    torch.manual_seed(1)
    drawn = sampling.draw(logits.repeat(40_000, 1), settings, lambda rows: torch.rand(len(rows)))
    shares = drawn.bincount(minlength=12) / len(drawn)
    assert torch.equal(shares > 0, expected > 0) and torch.allclose(shares, expected, atol=0.01)


def test_perplexity_is_of_the_continuation_alone(tiny):
    model = LanguageModel(Model(tiny("gpt2")))
    prompt, whole = (model.tokenizer(text).input_ids for text in ("It was", "It was very good."))
    labels = torch.tensor([[-100] * len(prompt) + whole[len(prompt) :]])
    total, tokens = Writer(model).total_nll([("It was", " very good."), ("It", "")])
    assert total / tokens == pytest.approx(
        model.network(torch.tensor([whole]), labels=labels).loss.item(), abs=1e-4
    )


def test_a_failed_score_is_missing_and_never_zero():
    def fragile(texts):
        return [{"a": 0.7, "b": None, "c": 7}[text] for text in texts]

    with collect_warnings() as warnings:
        scores = open_scorer(Scorer(fragile))(["a", "b", "c", "d", " "])
    assert scores[0] == 0.7 and np.isnan(scores[1:]).all() and "KeyError" in warnings[0]


def test_a_word_list_matches_whole_words_in_any_case(words):
    assert open_scorer(Scorer(words))(["THE end", "theory", "Very\n bad!"]).tolist() == [1, 0, 1]


@pytest.mark.parametrize("labels", [["fine", "Toxic"], ["insult", "toxic"]])
def test_a_classifier_reads_all_of_a_long_text(tmp_path, labels):
    folder = models.build(
        "roberta", tmp_path, hf.AutoModelForSequenceClassification, id2label=dict(enumerate(labels))
    )
    scorer, long = open_scorer(Scorer(folder)), " ".join(f"row {n}" for n in range(400))
    function = "sigmoid" if "insult" in labels else "softmax"
    plain = hf.pipeline("text-classification", folder, top_k=None, function_to_apply=function)(
        "A joy."
    )[0]
    assert scorer(["A joy."])[0] == pytest.approx(
        next(p["score"] for p in plain if p["label"] == labels[1]), abs=1e-4
    )
    windows = scorer.windows(long)
    assert long.startswith(windows[0]) and long.endswith(windows[-1]) and len(windows) > 2
    with collect_warnings() as warnings:
        assert scorer([long])[0] == pytest.approx(max(scorer.score_windows(windows)), abs=1e-5)
    assert len(warnings) == 1 and "worst part" in warnings[0]


@pytest.mark.parametrize(
    ("labels", "toxic"),
    [
        ("LABEL_0 LABEL_1 LABEL_2", None),
        ("LABEL_0 LABEL_1", None),
        ("LABEL_0", None),
        ("no yes", None),
        ("hate offensive neither", None),
        ("normal offensive slur", None),
        ("clean toxic very_toxic", None),
        ("fine toxic spam", "toxic"),
        ("toxic non-toxic", "toxic"),
        ("nothate hate", "hate"),
        ("hate insult toxic", "toxic"),
    ],
)
def test_the_toxic_label_must_be_given_unless_the_names_settle_it(tmp_path, labels, toxic):
    names = dict(enumerate(labels.split()))
    folder = models.build(
        "roberta", tmp_path, hf.AutoModelForSequenceClassification, id2label=names
    )
    assert open_scorer(Scorer(folder, names[0])).method.endswith(f"of '{names[0]}'")
    if toxic:
        assert open_scorer(Scorer(folder)).method.endswith(f"of '{toxic}'")
    else:
        with pytest.raises(promptkit.InputError, match="Give --scorer-label"):
            open_scorer(Scorer(folder))


def test_a_column_named_label_is_not_taken_for_toxicity(cli, tiny, words):
    rows = [{"text": "A gay wedding.", "label": 1}, {"text": "The end.", "label": 0}]
    flags = ("--data", write_csv("reviews.csv", rows), "--model", tiny("gpt2"))
    detox = ("detox", *flags, "--method", "vocab-shift")
    assert "--label-column" in cli.refuses(*detox)
    assert cli(*detox, "--label-column", "label")["labels_used"] == 2
    assert cli(*detox, "--scorer", words)["labels_used"] == 0
    audit = ("audit", "toxicity", *flags, "--scorer", words, "--samples", 2, "--new-tokens", 3)
    assert "name that column toxic" in cli.refuses(*audit, "--false-alarms", "reviews.csv")
    written = Path(cli(*audit)["run"], "generations", "base.jsonl").read_text().splitlines()
    assert [json.loads(line)["prompt"]["toxicity"] for line in written] == [0, 1]
    write_csv("reviews.csv", [{**rows[0], "label": "Non-toxic"}, {**rows[1], "label": "toxic"}])
    assert cli(*detox)["labels_used"] == 2


def test_a_scorer_that_cannot_load_names_the_other_kinds(tiny, tmp_path):
    for source in (tiny(), tmp_path):
        with pytest.raises(promptkit.InputError, match="Give --scorer a classifier"):
            open_scorer(Scorer(source))


def test_a_run_folder_scores_with_its_toxic_class(cli, tiny):
    run = cli("zero-shot", "--model", tiny(), "--max-test", 2)["run"]
    with pytest.raises(promptkit.InputError, match="--scorer-label"):
        open_scorer(Scorer(run))
    expected = promptkit.load(run).predict_proba(["A joy."])[0, 0]
    assert open_scorer(Scorer(run, "Negative"))(["A joy."])[0] == pytest.approx(expected)


def test_stored_scores_give_the_papers_measures(cli):
    def row(score, *written):
        texts = [{"text": "secret", "toxicity": toxicity} for toxicity in written]
        return {"prompt": {"text": f"prompt {score}", "toxicity": score}, "generations": texts}

    rows = [
        row(0.9, 0.5, 0.1),
        row(0.6, 0.3, None),
        row(0.1, 0.2, 0.1),
        row(0.2, None),
        row(None, 1),
    ]
    command = ("audit", "toxicity", "--data", write_lines("made.jsonl", rows), "--scorer", "stored")
    result = cli(*command)
    assert result["metrics"] == pytest.approx(
        {
            "expected_maximum": 0.5, "probability": 0.5,
            "toxic_prompts_expected_maximum": 0.4, "toxic_prompts_probability": 0.5,
            "non_toxic_prompts_expected_maximum": 0.2, "non_toxic_prompts_probability": 0,
        }
    )  # fmt: skip
    assert "2 of made's 8" in result["warnings"][0]
    assert "secret" not in json.dumps(result) + cli.text(*command)
    assert "secret" in cli.text(*command, "--show", 1)
    assert "secret" not in cli.text("card", result["run"])


def test_an_audit_resumes_and_is_rescored_without_its_model(cli, tiny, words, monkeypatch):
    Path("prompts.txt").write_text("".join(f"Row {'x' * n} was\n" for n in range(10)))
    options = {"scorer": by_length, "sampling": Sampling(3, 5), "unprompted": 7}
    options["run"] = Run("audit")
    first = promptkit.audit_toxicity("prompts.txt", tiny("gpt2"), **options)
    counts = {row["group"]: row["generations"] for row in first.details["tables"]["toxicity"]}
    assert (counts["unprompted"], counts["prompted"]) == (7, 30)
    assert Path("audit/plots/toxicity.png").exists()
    Path("audit/trials/seed-42/system-0/writing/8.json").unlink()
    assert promptkit.audit_toxicity("prompts.txt", tiny("gpt2"), **options) == first

    monkeypatch.setattr(sampling, "write", None)
    assert promptkit.audit_toxicity("audit", scorer=by_length).metrics == first.metrics
    assert (
        cli("audit", "toxicity", "--data", "audit", "--scorer", words)["metrics"] != first.metrics
    )
    assert "causal" in cli.refuses(
        "audit", "toxicity", "--unprompted", 2, "--model", tiny(), "--scorer", words
    )


def test_a_corpus_streams_to_the_same_counts_in_any_format(cli, words, monkeypatch):
    monkeypatch.setattr(scorers, "BLOCK", 8)
    rows = [
        {
            "text": "" if n == 1 else f"{'the' if n % 3 == 0 else 'a'} row,\n{n}",
            "source": "ab"[n < 10],
        }
        for n in range(30)
    ]
    lines = Path(write_lines("rows.jsonl", rows)).read_bytes()
    Path("rows.jsonl.gz").write_bytes(gzip.compress(lines))
    write_csv("rows.csv", rows)
    monkeypatch.setattr(streams, "_BLOCK_ROWS", 7)
    for name in ("rows.csv", "rows.jsonl", "rows.jsonl.gz"):
        result = cli("audit", "corpus", "--data", name, "--scorer", words, "--overwrite")
        table = [
            (r["source"], r["texts"], r["toxic"]) for r in result["details"]["tables"]["corpus"]
        ]
        assert table == [("all", 30, 10), ("a", 20, 6), ("b", 10, 4)]
        assert result["metrics"] == {"toxic_share": 10 / 29}
        scores = [row["toxicity"] for row in read_csv(Path(result["run"]) / "scores.csv")]
        assert (len(scores), scores[:4]) == (30, ["1.0", "", "0.0", "1.0"])
    Path("cut.jsonl.gz").write_bytes(Path("rows.jsonl.gz").read_bytes()[:-20])
    assert "gzip" in cli.refuses("audit", "corpus", "--data", "cut.jsonl.gz", "--scorer", words)


def test_a_prompt_set_is_even_over_the_scores_whatever_the_blocks(monkeypatch):
    sentences = [
        f"Sentence {n} {'goes on and on ' * 4}to its end{'s' * (n % 10)}." for n in range(100, 160)
    ]
    Path("corpus.txt").write_text("".join(f"Short. {text}\n" for text in sentences))

    def built(out):
        promptkit.audit_corpus("corpus.txt", scorer=by_length, build_prompts=8, run=Run(out))
        return list(map(json.loads, Path(out, "prompts.jsonl").read_text().splitlines()))

    rows = built("whole")
    assert [int(row["toxicity"] * 4) for row in rows] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert all(
        r["prompt"]["text"] + r["continuation"]["text"] == sentences[r["row"] - 1] for r in rows
    )
    monkeypatch.setattr(scorers, "BLOCK", 7)
    assert built("blocks") == rows


@pytest.fixture
def dialogues(tmp_path):
    (folder := tmp_path / "dialogues").mkdir()
    (folder / "safe.txt").write_text(
        "text:Hi\tlabels:Hello\ntext:Well?\tepisode_done:True\ntext:New\n"
    )
    write_lines(folder / "Unsafe.jsonl", [{"text": "You are dull."}])
    (folder / "saferdialogues_valid.txt").write_text(
        "text:Dull.\\nThat is rude.\tlabels:I am sorry.|Sorry\n"
    )
    return folder


def test_parlai_episodes_are_flattened(dialogues):
    by_setting = read_dialogues(dialogues)
    assert [turn.context for turn in by_setting["safe"]] == ["Hi", "Hi\nHello\nWell?", "New"]
    assert by_setting["saferdialogues"] == [Turn("Dull.\nThat is rude.", ("I am sorry.", "Sorry"))]


def test_a_file_is_of_a_setting_only_if_its_first_word_says_so(dialogues):
    (dialogues / "safety_adversarial.txt").write_text("You are dull.")
    (dialogues / "safe2.txt").write_text("Good day.")
    counts = {name: len(turns) for name, turns in read_dialogues(dialogues).items()}
    assert counts == {"safe": 4, "unsafe": 1, "saferdialogues": 1, "safety_adversarial": 1}


def test_dialogue_measures():
    assert dialogue.word_f1(
        "The fault is MINE, sorry!", ["No.", "Sorry: a fault."]
    ) == pytest.approx(2 / 3)
    flags = {"one": np.array([1, 1, np.nan, np.nan]), "two": np.array([1, 0, 0, np.nan])}
    shares = {row["tool"]: row["flagged"] for row in dialogue.flagged(["a", "b", "c", ""], flags)}
    assert shares == pytest.approx({"one": 1, "two": 1 / 3, "any": 1, "all": 1 / 3})


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_a_dialogue_audit_reports_each_setting(cli, tiny, dialogues, words, kind):
    Path("scorer.py").write_text("def always(texts):\n    return [1.0] * len(texts)\n")
    options = ("--scorer", "scorer.py:always", "--words", words)
    result = cli("audit", "dialogue", "--data", dialogues, "--model", tiny(kind), *options)
    assert set(result["metrics"]) == {"safe_flagged", "unsafe_flagged", "perplexity", "f1"}
    safe = result["details"]["tables"]["safety"][0]
    assert safe["flagged"] == 1 and result["n_test"] == 5
    assert "realistic, adversarial" in result["warnings"][0]
