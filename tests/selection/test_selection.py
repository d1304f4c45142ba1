import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit.feedback import collect_warnings, warn
from promptkit.runs.trials import Trials
from promptkit.selection.criteria import Block, Schedule, schedule
from promptkit.selection.halving import successive_halving

LABELS = list("abababababab")


def frequency_losses(train, test):
    """A learner with an obvious answer: add-one smoothed label frequencies."""
    seen = [LABELS[n] for n in train]
    return [-math.log((seen.count(LABELS[n]) + 1) / (len(seen) + 2)) for n in test]


def loss_under(plan):
    return plan.loss([frequency_losses(block.train, block.test) for block in plan.blocks])


def test_cv_equals_a_plain_loop():
    total = 0
    for fold in range(4):
        test = range(3 * fold, 3 * fold + 3)
        total += sum(frequency_losses([n for n in range(12) if n not in test], test))
    assert loss_under(schedule("cv", LABELS, 4, 2)) == pytest.approx(total / 12)


def test_mdl_equals_a_plain_loop():
    total = 6 * math.log(2)
    for sent in (6, 8, 10):
        total += sum(frequency_losses(range(sent), [sent, sent + 1]))
    assert loss_under(schedule("mdl", LABELS, 3, 2)) == pytest.approx(total / 12)


@given(st.lists(st.sampled_from("abc"), min_size=2, max_size=40), st.integers(2, 9))
def test_folds_score_each_row_once_and_never_train_on_it(labels, folds):
    with collect_warnings():
        blocks = schedule("cv", labels, folds, 3).blocks
    assert sorted(n for block in blocks for n in block.test) == list(range(len(labels)))
    assert all(b.test and b.train and not set(b.train) & set(b.test) for b in blocks)


def test_folds_adapt_to_a_small_class_and_say_so():
    labels = list("aaaaaaaabb")
    with collect_warnings() as warnings:
        blocks = schedule("cv", labels, 5, 2).blocks
    assert [sum(labels[n] == "b" for n in block.test) for block in blocks] == [1, 1]
    assert "2 were used" in warnings[0]


def test_halving_finds_the_best_for_less():
    calls = []

    def learner(candidate, block):
        calls.append(candidate)
        return [abs(candidate - 5) + block.test[0]]

    plan = Schedule(tuple(Block((), (n,)) for n in range(8)))
    ranked = successive_halving(range(16), plan, learner, Trials(), "s", survivors=2)
    assert (ranked[0].candidate, ranked[0].loss) == (5, 3.5)
    assert sorted(s.candidate for s in ranked) == list(range(16))
    assert calls.count(5) == 8 and calls.count(15) == 1 and len(calls) < 16 * 8 / 2


def test_trials_resume_with_their_results_and_warnings(tmp_path):
    done = []

    def work(key):
        if key == 2 and len(done) == 2 and "stopped" not in done:
            done.append("stopped")
            raise KeyboardInterrupt
        done.append(key)
        warn(f"about {key}")
        return {"values": np.arange(6).reshape(2, 3).T * key}

    with pytest.raises(KeyboardInterrupt), collect_warnings():
        Trials(tmp_path).map("stage", [0, 1, 2], work)
    with collect_warnings() as warnings:
        results = Trials(tmp_path).map("stage", [0, 1, 2], work)
    assert done == [0, 1, "stopped", 2]
    assert results[1]["values"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert warnings == ["about 0", "about 1", "about 2"]
