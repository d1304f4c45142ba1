import inspect
import runpy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix
from scipy.stats import binomtest
from sklearn.kernel_ridge import KernelRidge

import promptkit
from promptkit import Task
from promptkit.feedback import collect_warnings
from promptkit.methods.fit import proposals, recipe, ridge, tuned_embedder, views
from promptkit.methods.fit.frozen import Tables
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.ridge import PENALTY, fit_ridge, unit_rows
from promptkit.methods.shared import language
from promptkit.models.local.embedder import Embedder
from promptkit.options import Default
from promptkit.selection.estimate import estimate, interval
from promptkit.selection.stacking import stack
from promptkit.training.estimator import read_training_rows
from tests.helpers import read_csv, row, write_csv
from tests.methods.fit.sheets import tickets


def test_leave_one_out_scores_equal_refitting():
    from sklearn.linear_model import Ridge

    features, targets = np.random.default_rng(0).normal(size=(12, 40)), np.eye(3)[np.arange(12) % 3]
    ridge, left_out = fit_ridge(features, targets, standardise=True)
    unit = unit_rows((features - ridge.centre) * ridge.scale)
    for index in range(12):
        rest = np.arange(12) != index
        plain = Ridge(PENALTY).fit(unit[rest], targets[rest]).predict(unit[[index]])[0]
        np.testing.assert_allclose(left_out[index], plain - targets[rest].mean(axis=0), atol=1e-4)
    whole = Ridge(PENALTY).fit(unit, targets).predict(unit)
    np.testing.assert_allclose(ridge.scores(features), whole - 1 / 3, atol=1e-4)


def test_a_weighted_kernel_regression_equals_refitting():
    generator = np.random.default_rng(0)
    features, targets = generator.normal(size=(12, 5)), np.eye(3)[np.arange(12) % 3]
    sample_weight = generator.uniform(0.2, 1, 12)
    fitted, left_out = fit_ridge(features, targets, kernel=True, sample_weight=sample_weight)
    kernel = np.exp(1.5 * (fitted.anchors @ fitted.anchors.T - 1)) + 1e4
    for index in range(12):
        rest = np.arange(12) != index
        plain = KernelRidge(0.2, kernel="precomputed")
        plain.fit(kernel[rest][:, rest], targets[rest], sample_weight[rest])
        expected = plain.predict(kernel[[index]][:, rest])[0] - targets[rest].mean(axis=0)
        np.testing.assert_allclose(left_out[index], expected, atol=1e-4)


@pytest.mark.parametrize("kernel", [False, True])
def test_a_regression_in_parts_learns_and_leaves_each_row_out(monkeypatch, kernel):
    generator, labels = np.random.default_rng(0), np.arange(90) % 3
    features, targets = generator.normal(size=(90, 20)) + 4 * np.eye(20)[labels], np.eye(3)[labels]
    monkeypatch.setattr(ridge, "MOST_AT_ONCE", 25)
    left_out = fit_ridge(csr_matrix(features), targets, kernel=kernel)[1]
    assert (left_out.argmax(axis=1) == labels).mean() > 0.95
    targets[0] = [0, 1, 0]
    relabelled = fit_ridge(features, targets, kernel=kernel)[1]
    np.testing.assert_allclose(relabelled[0], left_out[0], atol=1e-4)


def test_stacking_follows_the_one_learner_that_knows():
    generator, labels = np.random.default_rng(0), np.arange(60) % 3
    scores = {name: generator.normal(size=(60, 3)) for name in "abc"}
    scores["b"] += 3 * np.eye(3)[labels]
    weights = stack(scores, labels)
    assert weights["b"] > 5 * max(weights["a"], weights["c"])


def test_the_estimate_by_hand():
    labels, right = np.arange(20) % 2, np.linspace(0.95, 0.55, 20)
    right[[0, 19, 17]] = [0.01, 0.49, 0.48]
    first = np.where(labels == 0, right, 1 - right)
    result = estimate(np.log(np.stack([first, 1 - first], axis=1)), labels, ["a", "b"])
    assert result["recall"] == {"a": 0.9, "b": 0.8}
    assert result["if_checked"] == pytest.approx({"0.1": 0.95, "0.25": 0.95})
    assert [result[k] for k in ("low", "accuracy", "high")] == pytest.approx(
        [0.668, 0.85, 0.941], abs=1e-3
    )


@pytest.mark.parametrize("right", [0, 37, 50])
def test_twenty_classes_give_wilsons_interval_for_half_the_rows(right):
    expected = binomtest(right, 50).proportion_ci(0.9, "wilson")
    assert interval(right / 50, 100, 20) == pytest.approx(tuple(expected))


def quick(tiny, texts, labels, **options):
    return promptkit.fit(
        texts, labels, tiny(), embedder=tiny("bert"), **{"effort": "quick", **options}
    )


def test_the_estimate_is_not_inflated_by_the_search(tiny, demo, monkeypatch):
    texts, choose = [row["text"] for row in read_csv(demo / "train.csv")], Tables.choose

    def on_random_labels():
        generator = np.random.default_rng(0)
        accuracies = (
            quick(tiny, texts[at : at + 24], generator.permutation(24) % 2).estimate_["accuracy"]
            for at in range(0, 120, 24)
        )
        return np.mean(list(accuracies))

    assert on_random_labels() < 0.58
    # The control: the same rows do show it when the choosing sees the held-out ones.
    monkeypatch.setattr(Tables, "choose", lambda tables, *_: choose(tables, range(24)))
    assert on_random_labels() > 0.75


@pytest.fixture
def without_the_lexical_view(monkeypatch):
    """Counting words would solve these tasks alone, whatever the models did."""
    monkeypatch.setattr(views, "hashed_views", lambda texts: {})


@pytest.mark.parametrize("effort", ["quick", "standard"])
def test_pairs_with_uneven_meaningless_labels_are_learnt_and_saved(
    tiny, demo, effort, without_the_lexical_view
):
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
    members = {type(member).__name__: member for member, _ in model.predictor_.tuned}
    assert 1 + len(members) == len(model.chosen_["learners"]) == {"quick": 1, "standard": 3}[effort]
    if effort == "standard":
        frozen, words = model.predictor_.frozen, list(cues.values())
        tuned = members["TunedEmbedder"].embedder.embed(words)
        assert np.abs(tuned - frozen.embedder.embed(words)).max() > 1e-3
        examples = read_training_rows(rows, labels)[1]
        tuned = members["PromptPredictor"].log_probs(examples)
        assert np.abs(tuned - frozen.prompted.log_probs(examples)).max() > 1e-3


def test_tuning_copes_with_a_pool_and_with_classes_of_one_row_or_none(tiny):
    rows = [*tickets(3, "billing", "none"), *tickets(1, "shipping"), *tickets(9, label="")]
    described = {"effort": "standard", "descriptions": {"login": "Cannot log in."}}
    model = quick(tiny, rows, None, **described)
    model.save("m")
    probabilities = promptkit.load("m").predict_proba(rows)
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=1e-5)
    assert probabilities.shape == (34, 4) and "tuned embedder" in model.chosen_["learners"]


def test_a_hundred_classes(cli, tiny, without_the_lexical_view):
    def table(name, classes, words):
        rows = [
            {"text": f"item{n} kind{n} item{n} kind{n} {word}", "label": f"c{n}"}
            for n in range(classes)
            for word in words
        ]
        return write_csv(name, rows)

    command = ["fit", "--model", tiny(), "--embedder", tiny("roberta"), "--effort", "quick"]
    result = cli(*command, "--data", table("a.csv", 100, "xyz"), "--test", table("b.csv", 100, "w"))
    assert result["labels_used"] == 300 and len(result["estimate"]["recall"]) == 100
    assert result["estimate"]["accuracy"] > 0.5 and result["metrics"]["accuracy"] > 0.5
    words = [np.ravel(entry).tolist() for entry in result["chosen"]["label_words"].values()]
    assert all(words) and len(set().union(*words)) == sum(map(len, words))
    result = cli(*command, "--data", table("c.csv", 101, "xy"))
    assert (
        result["chosen"]["models"] == [tiny("roberta")] and "is not used" in result["warnings"][0]
    )
    assert "the limit is 1,000" in cli.refuses(*command, "--data", table("d.csv", 1001, "x"))


@dataclass(frozen=True)
class Parity:
    """A toy predictor: it answers by whether a text's length is odd."""

    task: Task
    odd: int

    def log_probs(self, rows):
        return np.log(np.eye(2)[[(len(row.text) + 1 + self.odd) % 2 for row in rows]] * 0.8 + 0.1)

    def save(self, folder):
        return {"kind": "parity", "odd": self.odd}


class ParityLearner(Learner):
    name = "length parity"
    loaders = {"parity": lambda saved: Parity(saved.task, saved.manifest["odd"])}

    def train(self, readings, choice, indices):
        odd = next(n for n in indices if len(readings.rows[n].text) % 2)
        return Parity(readings.task, int(readings.labels[odd]))


def test_a_new_learner_is_one_table_entry(cli, tiny, demo, monkeypatch):
    texts = [row["text"] for row in read_csv(demo / "train.csv")][:48]
    rows = [{"text": text, "label": ["even", "odd"][len(text) % 2]} for text in texts]
    data = ["--data", write_csv("a.csv", rows[:24]), "--test", write_csv("b.csv", rows[24:])]
    command = ["fit", "--model", tiny(), "--embedder", tiny("bert"), *data]
    assert cli(*command, "--effort", "quick")["metrics"]["accuracy"] < 0.8
    monkeypatch.setattr(recipe, "LEARNERS", [recipe.LEARNERS[0], ParityLearner()])
    result = cli(*command, "--out", "run")
    assert result["chosen"]["learners"]["length parity"] > 0.8
    assert result["metrics"]["accuracy"] == 1 and result["estimate"]["accuracy"] > 0.9
    assert sorted(path.stem for path in Path("run").glob("trials/*/weighing/0-*.json")) == [
        "0-frozen-blend",
        "0-length-parity",
    ]
    # `load` reads the table when its module is imported.
    load = runpy.run_path(inspect.getfile(promptkit.load))["load"]
    assert load("run").predict(texts).tolist() == [row["label"] for row in rows]


@pytest.mark.parametrize(
    ("options", "precision"), [({}, "auto"), ({"dtype": "float32"}, "float32")]
)
def test_the_embedder_trains_in_float32_if_the_user_asks(tiny, monkeypatch, options, precision):
    plans = []
    monkeypatch.setattr(tuned_embedder, "optimise", lambda *arguments: plans.append(arguments[3]))
    model = promptkit.Model(tiny(), **options)
    promptkit.fit(list("abcd"), list("xxyy"), model, embedder=tiny("bert"))
    assert {plan.precision for plan in plans} == {precision}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("my card has not arrived yet", "en"),
        ("makanannya enak sekali tetapi pelayanannya sangat lambat", "id"),
        ("Die Regierung hat ein neues Gesetz beschlossen", "de"),
    ],
)
def test_the_default_models_follow_the_language(text, code):
    assert language.language_of([row(text=text)] * 9) == code
    model = language.model_for(code, promptkit.Model(Default("FacebookAI/roberta-base")))
    embedder = language.embedder_for(code, None)
    assert ("xlm" in model.name, "multilingual" in embedder) == (code != "en",) * 2
    assert isinstance(promptkit.Model(embedder).name, Default)
    assert language.model_for(code, promptkit.Model("mine")).name == "mine"
    assert language.embedder_for(code, "mine") == "mine"


def test_python_warns_of_a_collapsed_model_as_the_commands_do(tiny):
    pvp = promptkit.PVP("{text} It was {mask}.", {"x": "terrible", "y": "great"})
    prompted = promptkit.PromptClassifier(pvp, tiny(), updates=30, learning_rate=0.003)
    for fit in (partial(quick, tiny), prompted.fit):
        for texts, collapses in ((["Same."] * 8, True), (["Soup.", "A film!"] * 4, False)):
            with collect_warnings() as warnings:
                fit(texts, ["x", "y"] * 4)
            assert any("predicts only 1 of 2 classes" in text for text in warnings) == collapses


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
                for name, a in arrays.items()
            }
            for n, arrays in enumerate(views)
        }
        tables = Tables(noisy, np.eye(2)[[0, 1, 0]], verbalizers)
        return tables.best_prompt(range(3))

    for _ in range(10):
        views = [
            {name: generator.normal(size=(3, 8)) for name in ("words", "slot")} for _ in range(3)
        ]
        assert len({chosen(views) for _ in range(4)}) == 1
