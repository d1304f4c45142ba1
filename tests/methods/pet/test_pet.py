import random
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import transformers as hf
from scipy.special import softmax

import promptkit
from promptkit.feedback import collect_warnings
from promptkit.methods.pet import generations, labelling
from promptkit.methods.pet.options import PetEffort
from promptkit.models.local import checkpoint
from promptkit.training.ensemble import combine
from tests.helpers import read_csv, soft_labels, write_csv

FAST = ["--updates", 3, "--learning-rate", 0.01, "--student-updates", 3, "--pool", 24]


def members(result):
    return [stage["members"] for stage in result["details"]["stages"] if "members" in stage]


def test_members_logits_are_averaged_by_weight():
    first = np.array([[2.0, 0.0], [np.nan, np.nan], [1.0, 0.0], [np.nan, np.nan]])
    second = np.array([[0.0, 1.0], [0.0, 3.0], [np.nan, np.nan], [np.nan, np.nan]])
    probabilities = np.exp(combine([first, second], [0.75, 0.25]))
    np.testing.assert_allclose(probabilities[:3], softmax([[1.5, 0.25], [0, 3], [1, 0]], axis=1))
    assert np.isnan(probabilities[3]).all()
    np.testing.assert_allclose(np.exp(combine([first, second], [0, 0]))[0], softmax([1, 0.5]))


def test_ipets_sets_grow_as_published():
    assert [labelling.quotas([3, 3, 2, 2], g, 5) for g in (1, 2)] == [
        [12, 12, 8, 8],
        [72, 72, 48, 48],
    ]
    assert [sum(labelling.quotas([0, 0], g, 5)) for g in (1, 2, 3)] == [10, 50, 250]


@pytest.mark.parametrize(("models", "count"), [(2, 1), (3, 1), (13, 3)])
def test_a_model_has_teachers_and_is_not_one_of_them(models, count):
    chosen = labelling.teachers(1, models, 0.25, random.Random(0))
    assert len(chosen) == count and 1 not in chosen


def test_rows_are_drawn_by_confidence_and_copied_when_few():
    scores, generator = np.log([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]), random.Random(0)
    firsts = Counter(labelling.draw(scores, [1, 0], "ab", generator)[0][0] for _ in range(2000))
    assert firsts[0] / 2000 == pytest.approx(0.6, abs=0.03)
    assert Counter(labelling.draw(scores, [4, 3], "ab", generator)) == {
        (0, 0): 2,
        (1, 0): 2,
        (2, 1): 3,
    }


def test_a_class_that_is_never_predicted_gets_its_likeliest_rows():
    scores = np.log([[0.9, 0.1], [0.6, 0.4], [0.99, 0.01], [0.7, 0.3]])
    with pytest.warns(UserWarning, match="never predicted 'b'"):
        assert sorted(labelling.draw(scores, [0, 2], "ab", random.Random(0))) == [(1, 1), (3, 1)]


def test_the_student_learns_the_soft_labels_and_loads_in_a_stock_pipeline(cli, tiny, steady):
    student = ["--student", steady, "--student-updates", 80, "--student-learning-rate", 3e-3]
    result = cli("pet", "--model", tiny(), "--total", 5, *FAST, *student, "--keep-members")
    run, stages = result["run"], result["details"]["stages"]
    assert [stage["stage"] for stage in stages] == ["supervised", "generation 0", "student"]
    assert result["labels_used"] == 5 and stages[0]["updates"] == 80
    assert stages[-1]["metrics"] == result["metrics"]
    texts = [line["text"] for line in soft_labels(run)]
    taught = np.array([list(line["probabilities"].values()) for line in soft_labels(run)])
    np.testing.assert_allclose(
        promptkit.load(f"{run}/members").predict_proba(texts), taught, atol=1e-4
    )
    learnt = promptkit.load(run).predict_proba(texts)
    assert np.corrcoef(learnt[:, 0], taught[:, 0])[0, 1] > 0.8
    stock = hf.pipeline("text-classification", f"{run}/model", top_k=None)(texts)
    negative = [next(s["score"] for s in row if s["label"] == "negative") for row in stock]
    np.testing.assert_allclose(negative, learnt[:, 0], atol=1e-4)


def test_a_patterns_weight_is_its_accuracy_before_training(cli, tiny, demo):
    write_csv("few.csv", read_csv(demo / "train.csv")[:9])
    data = ["--data", "few.csv", "--unlabeled", demo / "test.csv", "--model", tiny()]
    result = cli("pet", *data, *FAST, "--repetitions", 2, "--top", 2, "--mlm-weight", 0.1)
    (ensemble,) = members(result)
    untrained = [cli("zero-shot", *data[:2], *data[4:], "--pattern", n) for n in (0, 0, 1, 1)]
    assert [m["weight"] for m in ensemble] == [r["metrics"]["accuracy"] for r in untrained]
    assert len({m["seed"] for m in ensemble}) == 4 and "metrics" not in result
    assert [m["weight"] for m in members(cli("pet", *data, *FAST, "--weighting", "mean"))[0]] == [
        1
    ] * 3


@pytest.mark.parametrize(("total", "rows"), [(4, [4, 20, 100]), (0, [0, 10, 50])])
def test_ipet_runs_with_two_models_and_with_no_label(cli, tiny, total, rows):
    result = cli("pet", "--model", tiny(), "--total", total, "--top", 2, "--generations", 3, *FAST)
    assert [[m["rows"] for m in ensemble] for ensemble in members(result)] == [[n, n] for n in rows]
    assert result["labels_used"] == total and result["n_test"] == 60


@pytest.mark.parametrize(("flags", "count"), [([], 2), (["--teacher-share", 1], 3)])
def test_teacher_share_sets_how_many_members_label_new_rows(cli, tiny, monkeypatch, flags, count):
    teacher_counts = []

    def recording(scores, weights):
        teacher_counts.append(len(scores))
        return combine(scores, weights)

    monkeypatch.setattr(generations, "combine", recording)
    four_members = ["--top", 2, "--repetitions", 2, "--generations", 2]
    cli("pet", "--model", tiny(), "--k", 2, *four_members, "--no-baseline", *FAST, *flags)
    assert teacher_counts == [count] * 4


def test_one_model_is_in_memory_at_a_time_and_only_the_student_on_disk(cli, tiny, monkeypatch):
    loaded, alive, read = [], [], checkpoint.read_weights

    def watched(*arguments, **options):
        alive.append(sum(network() is not None for network in loaded))
        weights = read(*arguments, **options)
        loaded.append(weakref.ref(weights[0].get_input_embeddings().weight))
        return weights

    monkeypatch.setattr(checkpoint, "read_weights", watched)
    run = cli("pet", "--model", tiny(), "--k", 2, "--generations", 2, *FAST)["run"]
    assert len(alive) > 8 and not any(alive)
    assert [p.parent.name for p in Path(run).rglob("model.safetensors")] == ["model"]


def test_the_published_plans():
    settings, training, paper = promptkit.Pet(), promptkit.Training(), PetEffort.at("paper")
    plans = [
        settings.member_plan(training, paper, 10),
        promptkit.Pet(mlm_weight=0).member_plan(training, paper, 10),
        settings.student_plan(training, paper),
    ]
    assert [(p.updates, p.batch_size) for p in plans] == [(1000, 4), (250, 16), (5000, 16)]
    assert {(p.learning_rate, p.weight_decay, p.warmup) for p in plans} == {(1e-5, 0.01, 0)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--generations", 2, "--top", 1], "needs two"),
        (["--generations", 2, "--k", "all"], "needs unlabelled rows"),
        (["--k", 2, "--total", 4], "not both"),
        (["--total", 1], "no labelled training row for positive"),
        (["--total", 999], "140 training rows"),
        (["--temperature", 0], "above 0"),
        (["--growth", 2], "go with --generations"),
        (["--student", "./nowhere"], "could not be loaded"),
        (["--lora", "--train-embeddings"], "Drop --train-embeddings"),
    ],
)
def test_mistakes_stop_before_any_weights_load(cli, tiny, monkeypatch, arguments, message):
    folder = tiny()
    monkeypatch.setattr(checkpoint, "read_weights", None)
    assert message in cli.refuses("pet", "--model", folder, *arguments)


def test_a_small_ipet_evens_its_quotas_draws_confident_rows_and_says_when_it_repeats():
    assert labelling.quotas(labelling.evened([3, 3, 2, 2]), 1, 5) == [10] * 4
    assert labelling.quotas(labelling.evened([8, 2]), 1, 5) == [32, 8]
    assert labelling.teachers(0, 3, 0.25, random.Random(0), fewest=2) == [1, 2]
    scores = np.log([[p, 1 - p] for p in (0.6, 0.9, 0.7, 0.8, 0.1)])
    with collect_warnings() as warnings:
        drawn = labelling.draw(scores, [2, 2], "ab", random.Random(0), confident_half=True)
    assert sorted(drawn) == [(1, 0), (3, 0), (4, 1), (4, 1)]
    assert len(warnings) == 1 and "'b', so iPET repeats" in warnings[0]
