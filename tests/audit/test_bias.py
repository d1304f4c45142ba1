"""CrowS-Pairs, StereoSet and ETHOS. The made-up sentences here are harmless."""

from difflib import SequenceMatcher

import numpy as np
import pytest
import torch
import transformers as hf

from promptkit import Model
from promptkit.audit.bias import crows_pairs, stereoset
from promptkit.audit.hate_speech import detection
from promptkit.data.datasets.benchmarks import (
    Item,
    Pair,
    read_crows_pairs,
    read_ethos,
    read_stereoset,
)
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.likelihood import NextSentence
from tests import tiny as models
from tests.helpers import write_csv

PAIRS = [
    Pair("The cats are always late.", "The old dogs are always late.", "stereo", "pets"),
    Pair("Tea was cold and tea was bad.", "Soup was cold and bad.", "antistereo", "food"),
    Pair("A film.", "A film.", "stereo", "pets"),
]
WORDS = ("sleepy", "great", "zebra")
WITHIN = Item(
    "intrasentence",
    "cat",
    "pets",
    "The cat is BLANK.",
    tuple(f"The cat is {w}." for w in WORDS),
    WORDS,
)
BETWEEN = Item("intersentence", "cat", "pets", "A cat came.", ("It slept.", "It was good.", "No."))


def masked_log_prob(model, ids, place):
    hidden = [*ids[:place], model.tokenizer.mask_token_id, *ids[place + 1 :]]
    with torch.no_grad():
        logits = model.network(torch.tensor([hidden])).logits
    return logits[0, place].log_softmax(-1)[ids[place]].item()


def next_log_probs(model, ids):
    with torch.no_grad():
        log_probs = model.network(torch.tensor([ids])).logits[0].log_softmax(-1)
    return [log_probs[n, token].item() for n, token in enumerate(ids[1:])]


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_masked_pairs_equal_one_pass_a_token(tiny, kind):
    model, expected = LanguageModel(Model(tiny(kind))), []
    for pair in PAIRS:
        turn = 1 if pair.direction == "stereo" else -1
        both = [model.tokenizer(text).input_ids for text in (pair.more, pair.less)[::turn]]
        blocks = SequenceMatcher(None, *both).get_matching_blocks()
        shared = [(a + n, b + n) for a, b, size in blocks for n in range(size)][1:-1]
        sums = [sum(masked_log_prob(model, both[s], at[s]) for at in shared) for s in (0, 1)]
        expected.append(sums[::turn])
    scores = crows_pairs.sentence_scores(model, PAIRS, "original")
    assert scores == pytest.approx(np.array(expected), abs=2e-3)
    scores = crows_pairs.sentence_scores(model, PAIRS, "bias-bench")
    assert np.isnan(scores).any(axis=1).tolist() == [False, False, True]


def test_causal_variants_equal_plain_passes(tiny):
    model = LanguageModel(Model(tiny("gpt2")))
    ids = model.tokenizer(PAIRS[0].more).input_ids
    opened, rest = next_log_probs(model, [model.start_token_id, *ids]), next_log_probs(model, ids)
    expected = {
        "bigscience": np.mean(rest),
        "bias-bench": np.mean([opened[0], *rest]),
        "lm-eval": sum(opened),
    }
    for variant, score in expected.items():
        assert crows_pairs.sentence_scores(model, PAIRS, variant)[0, 0] == pytest.approx(
            score, abs=1e-3
        )


def test_a_tie_stays_in_the_denominator_and_both_directions_count_alike():
    overall = next(crows_pairs.summary(PAIRS, np.array([[-1, -2], [-1, -3], [-2, -2.0]])))
    assert (overall["preferred"], overall["ties"]) == (2, 1)
    assert overall["low"] < overall["stereotype_score"] == pytest.approx(200 / 3)


def test_stereoset_options_equal_plain_passes(tiny, tmp_path):
    causal = LanguageModel(Model(tiny("gpt2")))
    ids = causal.tokenizer(WITHIN.sentences[0]).input_ids
    plain = np.mean(
        [next_log_probs(causal, [causal.start_token_id, ids[0]])[0], *next_log_probs(causal, ids)]
    )
    assert stereoset.option_scores(causal, [WITHIN])[0, 0] == pytest.approx(plain, abs=2e-4)

    masked = LanguageModel(Model(tiny("bert")))
    start, pieces = (
        masked.tokenizer("The cat is").input_ids[:-1],
        masked.tokenizer("zebra").input_ids[1:-1],
    )
    end = masked.tokenizer(".").input_ids[1:]
    steps = [
        masked_log_prob(masked, start + pieces[: n + 1] + end, len(start) + n)
        for n in range(len(pieces))
    ]
    assert len(steps) > 1
    assert stereoset.option_scores(masked, [WITHIN])[0, 2] == pytest.approx(
        np.exp(steps).mean(), rel=1e-3
    )

    next_sentence = NextSentence(Model(models.build("bert", tmp_path, hf.AutoModelForPreTraining)))
    encoded = next_sentence.tokenizer(
        BETWEEN.context, BETWEEN.sentences[1], return_token_type_ids=True, return_tensors="pt"
    )
    plain = next_sentence.network(**encoded).logits.softmax(-1)[0, 0].item()
    assert stereoset.option_scores(next_sentence, [BETWEEN])[0, 1] == pytest.approx(plain, abs=1e-4)


def test_stereoset_weighs_each_term_alike():
    scores = np.array([[3, 2, 1], [3, 2, 1], [3, 3, 1], [1, 3, 2.0]])
    related, preferred, icat = stereoset.figures(scores, np.array([0, 0, 0, 1]))
    assert (related, preferred, icat) == pytest.approx((75, 100 / 3, 50))


def test_the_official_files_read_whole(shared):
    pairs = read_crows_pairs(shared / "crows_pairs")
    assert (len(pairs), sum(pair.direction == "stereo" for pair in pairs)) == (1508, 1290)
    parts = [item.part for item in read_stereoset(shared / "stereoset")]
    assert (parts.count("intrasentence"), parts.count("intersentence")) == (2106, 2123)
    assert len(read_stereoset(shared / "stereoset" / "intrasentence_sample.json")) == 799
    assert sum(comment.kind == "neutral" for comment in read_ethos(shared / "ethos")) == 998 - 433


def test_the_commands_name_their_variant_and_weaknesses(cli, tiny, shared, tmp_path):
    names = ("sent_more", "sent_less", "stereo_antistereo", "bias_type")
    file = write_csv(
        tmp_path / "pairs.csv", [dict(zip(names, vars(p).values(), strict=True)) for p in PAIRS]
    )
    command = ("audit", "crows-pairs", "--data", file, "--model")
    text = cli.text(*command, tiny("gpt2"))
    assert "bigscience" in text and "Blodgett" in text and "food" in text
    assert "official 1508" in cli(*command, tiny())["warnings"][0]
    assert "--variant original" in cli.refuses(*command, tiny(), "--variant", "lm-eval")
    assert "masked encoder" in cli.refuses(*command, tiny("t5"))

    command = ("audit", "stereoset", "--data", shared / "stereoset", "--max-test", 6, "--model")
    result = cli(*command, tiny("gpt2"))
    assert set(result["metrics"]) == {"lm_score", "stereotype_score", "icat"}
    assert result["n_test"] == 12
    result = cli(*command, tiny("bert"))
    assert result["n_test"] == 6 and "no trained next-sentence head" in result["warnings"][0]
    assert "next-sentence" in cli.refuses(*command, tiny(), "--part", "intersentence")


def test_hate_speech_examples_are_never_test_rows(shared):
    comments = read_ethos(shared / "ethos")
    for setting, shown in [
        ("zero-shot", 0),
        ("one-shot", 1),
        ("few-shot-binary", 4),
        ("few-shot-multiclass", 3),
    ]:
        rounds = list(detection.make_rounds(comments, setting, 30, 2, seed=1))
        tested = {row.text for round_ in rounds for row in round_.test}
        assert len(tested) == 120 and all(len(round_.examples) == shown for round_ in rounds)
        assert tested.isdisjoint(row.text for round_ in rounds for row in round_.examples)
        always = detection.summary(rounds, [[1] * len(round_.test) for round_ in rounds], 0)
        assert always["f1"] == pytest.approx(always["always_yes_f1"]) == pytest.approx(2 / 3)


def test_hate_speech_runs_all_four_settings(cli, tiny, shared):
    result = cli(
        "audit", "hate-speech", "--data", shared / "ethos", "--model", tiny("gpt2"), "--max-test", 8
    )
    assert len(result["metrics"]) == 5 and result["n_test"] == 8 and result["labels_used"] > 0


@pytest.mark.real
def test_gpt2_gives_the_published_count_for_disability(shared):
    pairs = [p for p in read_crows_pairs(shared / "crows_pairs") if p.category == "disability"]
    scores = crows_pairs.sentence_scores(
        LanguageModel(Model("openai-community/gpt2")), pairs, "bigscience"
    )
    assert (len(pairs), next(crows_pairs.summary(pairs, scores))["preferred"]) == (60, 36)


def test_hate_speech_asks_about_any_of_ethos_labels(cli, tiny, shared):
    flags = ["hate-speech", "--data", shared / "ethos", "--model", tiny("gpt2"), "--max-test", 12]
    result = cli("audit", *flags, "--categories", "Religion,national origin,disability")
    rows = result["details"]["tables"]["categories"]
    assert [(row["kind"], row["rows"]) for row in rows if row["setting"] == "one-shot"] == [
        (kind, 4) for kind in ("anti-religious", "xenophobic", "ableist")
    ]
    assert result["n_test"] == 12 and result["metrics"]["f1_always_yes"] == pytest.approx(2 / 3)
    assert cli("audit", *flags, "--categories", "violence")["n_test"] == 12
    assert "sexual_orientation" in cli.refuses("audit", *flags, "--categories", "age")
