import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from promptkit import PVP, Data, Model, PromptClassifier, Task
from promptkit.data.corpus import load_corpus
from promptkit.data.datasets.facts import load_facts
from promptkit.data.splits import spread
from promptkit.methods.search.autoprompt import TriggerSearch
from promptkit.methods.search.combinations import best_combinations, best_pairs
from promptkit.methods.search.contest import ScoreCache
from promptkit.methods.search.helpful_names import without_helpful_names
from promptkit.methods.search.label_words import find_words
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import Ranker
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.runs.trials import Trials
from tests.helpers import WORDS, read_csv, write_csv

DEMO = Task.load("demo")


def labelled(k):
    return load_corpus(Data(k=k)).draw(42).labelled


def test_combinations_equal_brute_force():
    generator = np.random.default_rng(0)
    logits, labels = generator.normal(size=(12, 15)), np.arange(15) % 3
    tokens = np.stack([generator.permutation(12)[:6] for _ in range(3)])

    def badness(choice):
        scores = logits[tokens[range(3), choice]].T
        return np.sum(scores.argmax(1) != labels), -log_softmax(scores, 1)[range(15), labels].sum()

    distinct = [
        c for c in itertools.product(range(6), repeat=3) if len({*tokens[range(3), c]}) == 3
    ]
    found = best_combinations(logits[tokens], tokens, labels, keep=20)
    assert list(map(tuple, found)) == sorted(distinct, key=badness)[:20]


def test_the_beam_finds_planted_words_among_fourteen_classes():
    generator, labels = np.random.default_rng(0), np.arange(112) % 14
    scores = generator.normal(size=(14, 100, 112)).astype(np.float32)
    planted = generator.integers(100, size=14)
    scores[range(14), planted] += 8 * (labels == np.arange(14)[:, None]) - 4
    found = best_combinations(scores, np.arange(1400).reshape(14, 100), labels, keep=3)
    assert found[0].tolist() == planted.tolist()


def test_regression_pairs_go_by_correlation():
    values = np.linspace(0, 1, 20)
    scores = np.random.default_rng(0).normal(size=(2, 5, 20))
    scores[0, 3], scores[1, 1] = -values, values
    assert best_pairs(scores, np.arange(10).reshape(2, 5), values, 1).tolist() == [[3, 1]]


@pytest.mark.parametrize("method", ["lm-bff", "autoprompt"])
@pytest.mark.parametrize("kind", ["roberta", "bert", "gap-filler"])
def test_found_words_score_the_same_in_one_pass_as_apart(tiny, kind, method):
    ranker = Ranker(LanguageModel(Model(tiny(kind))), DEMO, labelled(4), Trials(), 0)
    pvps = find_words(ranker, DEMO.pvps[:1], SearchEffort.at("quick"), 4, method)
    together = ScoreCache(ranker.model, Trials()).of(pvps, ranker.rows)
    alone = [Prompted(ranker.model, pvp).scores(ranker.rows) for pvp in pvps]
    assert len(pvps) == 4
    np.testing.assert_allclose(together, alone, atol=1e-4)


def test_a_chat_models_spellings_score_the_same_in_one_pass_as_apart(tiny):
    model, rows = open_model(Model(tiny("llama"), chat=True), Tunable, "This"), labelled(2)
    pairs = [("bad", "good"), ("Bad", "very good"), ("very bad", "very good"), ("a b", "a c")]
    pvps = [PVP("{text} Well? {mask}", dict(zip(WORDS, pair, strict=True))) for pair in pairs]
    apart = [Prompted(model, pvp).scores(rows) for pvp in pvps]
    np.testing.assert_allclose(ScoreCache(model, Trials()).of(pvps, rows), apart, atol=2e-4)


def test_one_neighbour_is_the_given_word(cli, tiny):
    result = cli("search-labels", "--model", tiny(), "--neighbours", 1, "--effort", "quick")
    words = [candidate["label_words"] for candidate in result["candidates"]]
    assert words == [DEMO.pvps[0].label_words] * 2


def test_templates_are_searched_for_labels_that_mean_nothing(cli, tiny, demo):
    rows = read_csv(demo / "train.csv")[:12]
    write_csv("rows.csv", [{**row, "label": int(row["label"] == "positive")} for row in rows])
    models = ["--model", tiny(), "--generator", tiny("gap-filler"), "--beams", 4]
    result = cli("search-templates", "--data", "rows.csv", *models, "--effort", "quick")
    assert {c["source"] for c in result["candidates"]} == {"label search", "t5"}
    assert all(words[0].isalpha() for words in result["chosen"]["label_words"].values())


def test_the_trigger_gradient_equals_plain_autograd(tiny):
    model, rows = LanguageModel(Model(tiny())), labelled(2)
    search, tokenizer = TriggerSearch(model, DEMO, DEMO.pvps[0], rows), model.tokenizer
    triggers = tokenizer(" It was", add_special_tokens=False)["input_ids"]
    expected = 0
    for row in rows:
        ids = torch.tensor(tokenizer(f"{row.text} It was<mask>.")["input_ids"])
        slot = ids.tolist().index(tokenizer.mask_token_id)
        inputs = model.network.get_input_embeddings()(ids).detach().requires_grad_()
        (word,) = tokenizer(f" {WORDS[row.label]}", add_special_tokens=False)["input_ids"]
        loss = -model.network(inputs_embeds=inputs[None]).logits[0, slot].log_softmax(-1)[word]
        expected += torch.autograd.grad(loss, inputs)[0][slot - len(triggers) : slot] / len(rows)
    torch.testing.assert_close(search.gradient(triggers), expected, atol=1e-4, rtol=1e-3)


def in_context_loss(model, shown, row):
    prefix = "".join(f"{r.text} It was {WORDS[r.label]}.\n\n" for r in shown)
    scores = Prompted(model, PVP(prefix + "{text} It was {mask}.", WORDS)).log_probs([row])
    return -scores[0, DEMO.labels.index(row.label)]


@pytest.mark.parametrize("criterion", ["mdl", "loo", "conservative"])
def test_in_context_criteria_equal_plain_loops(cli, tiny, criterion):
    model, rows = LanguageModel(Model(tiny("gpt2"))), labelled(2)
    rows = [rows[n] for n in spread([row.label for row in rows])]
    last = [in_context_loss(model, rows[n + 1 :] + rows[:n], rows[n]) for n in range(4)]
    expected = {
        "mdl": np.mean([in_context_loss(model, rows[:n], rows[n]) for n in range(4)]),
        "loo": np.mean(last),
        "conservative": np.mean(last) + np.std(last, ddof=1),
    }
    flags = ["--learner", "in-context", "--criterion", criterion, "--k", 2, "--top", 1]
    result = cli("select", *flags, "--model", tiny("gpt2"), "--max-test", 2)
    assert result["chosen"]["loss"] == pytest.approx(expected[criterion], abs=1e-4)


@pytest.mark.parametrize("criterion", ["cv", "mdl"])
def test_fine_tuned_criteria_equal_plain_loops(cli, tiny, criterion):
    rows = labelled(4)
    rows = [rows[n] for n in spread([row.label for row in rows])]

    def loss(train, test):
        model = PromptClassifier(DEMO.pvps[0], tiny(), updates=3, learning_rate=0.01)
        found = model.fit(train, [row.label for row in train]).predict_proba(test)
        return -sum(
            math.log(p[DEMO.labels.index(r.label)]) for p, r in zip(found, test, strict=True)
        )

    if criterion == "cv":
        expected = loss(rows[4:], rows[:4]) + loss(rows[:4], rows[4:])
    else:
        expected = 4 * math.log(2) + loss(rows[:4], rows[4:6]) + loss(rows[:6], rows[6:])
    flags = [
        "--learner",
        "fine-tuned",
        "--criterion",
        criterion,
        "--folds",
        2,
        "--k",
        4,
        "--top",
        1,
    ]
    result = cli("select", *flags, "--updates", "0,3", "--learning-rates", 0.01, "--model", tiny())
    (trained,) = (c for c in result["candidates"] if c["training"]["updates"] == 3)
    assert trained["loss"] == pytest.approx(expected / 8, abs=1e-4)


def test_hindsight_is_each_candidates_own_test_score(cli, tiny):
    alternatives = ["negative=bad,positive=good", "negative=good,positive=bad"]
    result = cli("select", "--model", tiny(), "--label-words", ";".join(alternatives))
    accuracies = [
        cli("zero-shot", "--model", tiny(), "--label-words", words)["metrics"]["accuracy"]
        for words in alternatives
    ]
    hindsight = result["details"]["hindsight"]
    assert [hindsight[key] for key in ("worst", "mean", "best")] == [
        min(accuracies),
        0.5,
        max(accuracies),
    ]
    assert hindsight["regret"] == max(accuracies) - result["metrics"]["accuracy"]


@torch.no_grad()
def test_facts_are_scored_against_the_whole_vocabulary(cli, tiny):
    facts = [("The soup", "good"), ("The film", "bad"), ("A room", "great")]
    lines = (json.dumps({"sub_label": s, "obj_label": o}) for s, o in facts)
    Path("facts.jsonl").write_text("\n".join(lines))
    model, losses = LanguageModel(Model(tiny())), []
    for subject, answer in facts:
        ids = model.tokenizer(f"{subject} was<mask> .", return_tensors="pt")["input_ids"]
        (token,) = model.tokenizer(f" {answer}", add_special_tokens=False)["input_ids"]
        losses.append(-model.network(ids).logits[ids == 4][0].log_softmax(-1)[token])
    flags = ["--template", "[X] was [Y] .", "--k", 3, "--model", tiny()]
    result = cli("select", "--data", "facts.jsonl", *flags)
    assert result["chosen"]["loss"] == pytest.approx(np.mean(losses), abs=1e-4)


@pytest.mark.real
def test_lama_with_lpaqas_prompts(cli, shared):
    data = ["--data", shared / "lama/TREx/P103.jsonl", "--max-test", 20]
    result = cli(
        "select", *data, "--pvps", shared / "lama/lpaqa/manual_paraphrase/P103.txt", "--top", 4
    )
    assert result["labels_used"] == 5 and len(result["candidates"]) == 4
    assert result["metrics"]["accuracy"] > 0.3


@pytest.mark.real
def test_uhn_drops_the_facts_that_a_name_gives_away(cli, tiny):
    facts = [("Jean Dupont", "French", "P103"), ("Jean Dupont", "Korean", "P103")]
    facts += [("Good soup", "good", "P176"), ("A film", "good", "P176")]
    keys = ("sub_label", "obj_label", "predicate_id")
    write_csv("facts.csv", [dict(zip(keys, fact, strict=True)) for fact in facts])
    facts = without_helpful_names(load_facts(Data("facts.csv"))).rows("train")
    assert [entry.field("obj_label") for entry in facts] == ["Korean", "good"]
    assert "LAMA" in cli.refuses("select", "--uhn", "--model", tiny())


def test_select_ranks_adapets_mask_rates(cli, tiny):
    flags = ["--k", 2, "--top", 1, "--model", tiny(), "--updates", 2, "--learning-rates", 0.01]
    result = cli("select", *flags, "--learner", "fine-tuned", "--mask-rates", "0.1,0.9")
    assert {entry["training"]["mask_rate"] for entry in result["candidates"]} == {0.1, 0.9}
    assert len({entry["loss"] for entry in result["candidates"]}) == 2
    assert "adapet" in cli.refuses("train", "--mask-rate", 0.1)


@pytest.mark.parametrize("command", ["search-templates", "search-labels"])
def test_only_found_leaves_the_given_prompts_out(cli, stand_ins, command):
    result = cli(command, "--k", 2, "--effort", "quick", "--max-test", 4, "--only-found")
    assert "given" not in {entry["source"] for entry in result["candidates"]}
