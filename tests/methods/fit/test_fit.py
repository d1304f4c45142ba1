from functools import partial

import numpy as np
import pytest
import torch

import promptkit
from promptkit import InputError
from promptkit.methods.fit import proposals
from promptkit.methods.fit.contrastive import pair_loss
from promptkit.methods.fit.frozen import Tables
from promptkit.methods.fit.ridge import PENALTY, fit_ridge
from promptkit.models.local.embedder import Embedder
from promptkit.selection.estimate import estimate
from promptkit.selection.stacking import stack
from tests.helpers import read_csv, write_csv


def test_leave_one_out_scores_equal_refitting():
    from sklearn.linear_model import Ridge

    features, wanted = np.random.default_rng(0).normal(size=(12, 40)), np.eye(3)[np.arange(12) % 3]
    ridge, left_out = fit_ridge(features, wanted, standardise=True)
    unit = ridge.unit(features)
    for row in range(12):
        rest = np.arange(12) != row
        plain = Ridge(PENALTY).fit(unit[rest], wanted[rest]).predict(unit[[row]])[0]
        np.testing.assert_allclose(left_out[row], plain - wanted[rest].mean(axis=0), atol=1e-4)
    whole = Ridge(PENALTY).fit(unit, wanted).predict(unit)
    np.testing.assert_allclose(ridge.scores(features), whole - 1 / 3, atol=1e-4)


def test_stacking_follows_the_one_learner_that_knows():
    generator, labels = np.random.default_rng(0), np.arange(60) % 3
    scores = {name: generator.normal(size=(60, 3)) for name in "abc"}
    scores["b"] += 3 * np.eye(3)[labels]
    weights = stack(scores, labels)
    assert weights["b"] > 5 * max(weights["a"], weights["c"])


def test_the_pair_loss_by_hand():
    embeddings = torch.tensor([[1.0, 0.0], [0.6, 0.8], [0.0, 2.0]])
    expected = ((0.6 - 1) ** 2 + (0**2 + 0.8**2) / 2) / 2
    assert float(pair_loss(embeddings, torch.tensor([0, 0, 1]))) == pytest.approx(expected)


def test_the_estimate_by_hand():
    labels, right = np.arange(20) % 2, np.linspace(0.95, 0.55, 20)
    right[[0, 19, 17]] = [0.01, 0.49, 0.48]
    first = np.where(labels == 0, right, 1 - right)
    found = estimate(np.log(np.stack([first, 1 - first], axis=1)), labels, ["a", "b"])
    assert found["recall"] == {"a": 0.9, "b": 0.8}
    assert found["if_checked"] == pytest.approx({"0.1": 0.95, "0.25": 0.95})
    assert [found[k] for k in ("low", "accuracy", "high")] == pytest.approx(
        [0.678, 0.85, 0.938], abs=1e-3
    )


def quick(tiny, texts, labels, **options):
    return promptkit.fit(
        texts, labels, tiny(), embedder=tiny("bert"), **{"effort": "quick", **options}
    )


def test_the_estimate_is_not_inflated_by_the_search(tiny, demo):
    texts = [row["text"] for row in read_csv(demo / "train.csv")]
    generator = np.random.default_rng(0)
    found = [
        quick(tiny, texts[at : at + 24], generator.permutation(24) % 2).estimate_["accuracy"]
        for at in range(0, 120, 24)
    ]
    assert np.mean(found) < 0.58


@pytest.mark.parametrize("effort", ["quick", "standard"])
def test_pairs_with_uneven_meaningless_labels_are_learnt_and_saved(tiny, demo, effort):
    texts = [row["text"] for row in read_csv(demo / "train.csv")]
    labels = [0, 0, 0, 7, 7, 3] * 6
    cues = {0: "hotel room bed", 7: "film story cast", 3: "soup bread coffee"}
    rows = [(cues[label], text[:25]) for label, text in zip(labels, texts, strict=False)]
    model = quick(tiny, rows[:24], labels[:24], effort=effort)
    assert model.predict(rows[24:]).tolist() == labels[24:] and model.estimate_["accuracy"] > 0.9
    model.save("m")
    np.testing.assert_allclose(
        promptkit.load("m").predict_proba(rows), model.predict_proba(rows), atol=1e-5
    )


def test_a_hundred_classes(cli, tiny):
    rows = [
        {"text": f"item{n} kind{n} {word}", "label": f"c{n}"} for n in range(100) for word in "xyz"
    ]
    models = ["--model", tiny(), "--embedder", tiny("roberta"), "--effort", "quick"]
    result = cli("fit", "--data", write_csv("rows.csv", rows), *models)
    assert result["labels_used"] == 300 and len(result["estimate"]["recall"]) == 100
    assert result["estimate"]["accuracy"] > 0.8


def test_a_class_with_one_row_is_named(tiny):
    with pytest.raises(InputError, match="postive has fewer"):
        quick(tiny, list("abcde"), ["good", "good", "bad", "bad", "postive"])


@pytest.mark.parametrize("kind", ["bert", "mpnet"])
def test_packed_embeddings_equal_the_librarys(tiny, kind):
    embedder, texts = Embedder(tiny(kind)), ["Fine.", "The soup was cold. " * 9, "A funny film."]
    plain = embedder.embed(texts)
    packed = torch.nn.functional.normalize(embedder.differentiable(texts))
    np.testing.assert_allclose(packed.detach(), plain, atol=1e-5)


def test_rounding_error_changes_no_choice_among_three_rows():
    generator = np.random.default_rng(0)
    verbalizers = {
        "set": partial(proposals._assign, [0, 1]),
        "search": partial(proposals._search, 2),
    }

    def chosen(views):
        noisy = {
            n: {
                name: (a + 1e-6 * generator.normal(size=a.shape)).astype("f")
                for name, a in own.items()
            }
            for n, own in enumerate(views)
        }
        choice = Tables(noisy, np.array([0, 1, 0]), 2, verbalizers).choose(range(3))
        return choice.pattern, choice.verbalizer

    for _ in range(10):
        views = [
            {name: generator.normal(size=(3, 8)) for name in ("words", "slot")} for _ in range(3)
        ]
        assert len({chosen(views) for _ in range(4)}) == 1
