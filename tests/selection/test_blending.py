import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from promptkit.selection import blending
from promptkit.selection.blending import Calibration

LABELS = np.arange(24) % 3


def planted(strengths, labels=LABELS, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(strengths), len(labels), 3))
    return noise + np.array(strengths)[:, None, None] * np.eye(3)[labels]


@given(st.lists(st.floats(-20, 20), min_size=3, max_size=3), st.floats(0.2, 20))
def test_neither_a_bias_nor_a_scale_moves_a_candidates_loss(bias, scale):
    scores = planted([0, 1, 3])
    for criterion in ("cv", "mdl"):
        moved = blending.losses(scale * scores + bias, LABELS, criterion)
        assert moved == pytest.approx(blending.losses(scores, LABELS, criterion), abs=1e-3)


def test_the_informative_candidate_wins_though_its_raw_loss_is_the_worst():
    scores = planted([3, 0.5]) + np.array([[[9, 0, 0]], [[0, 0, 0]]])
    raw = -log_softmax(scores, axis=2)[:, range(24), LABELS].mean(axis=1)
    assert raw.argmax() == 0 == blending.losses(scores, LABELS).argmin()


def test_uneven_classes_do_not_tilt_the_calibration():
    labels = np.array([0] * 300 + [1] * 30 + [2] * 30)
    assert (
        np.abs(Calibration.fit(planted([5], labels), labels).offsets).max() < 0.5
    )  # A plain mean gives 2.5.


def test_a_candidate_that_skips_every_row_is_at_chance():
    scores = np.full((1, 24, 3), np.nan)
    assert blending.losses(scores, LABELS) == pytest.approx(np.log(3))


def test_the_vote_goes_to_the_candidate_that_stands_for_the_rest():
    assert blending.disagreements(planted([2, 2, -2]), np.full(3, 1 / 3)).argmax() == 2


def test_a_member_with_a_small_share_is_left_out():
    weights = blending.member_weights(planted([2, 2, 2]), LABELS, np.array([0.6, 0.35, 0.05]))
    assert (weights > 0).tolist() == [True, True, False]
