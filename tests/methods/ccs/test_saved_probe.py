"""A saved probe: its verdict, its controls, and what it shows once loaded."""

from inspect import unwrap

import numpy as np
import pytest

import promptkit
from promptkit import PVP, Data, InputError, Probing, Run
from promptkit.methods.ccs import running
from promptkit.methods.ccs.probes import ccs
from tests.helpers import WORDS

TEXTS = ["A joy.", "The soup was cold.", "A funny, tender film."]
CLOZE = PVP("{text} It was {mask}.", WORDS)


@pytest.fixture
def fitted(tiny, demo, monkeypatch):
    monkeypatch.setattr(unwrap(ccs.fit_ccs), "__defaults__", (2, 30))

    def fit(kind="gpt2", test=True, **settings):
        data = Data(demo / "train.csv", k=4, test=demo / "test.csv" if test else None)
        probing = Probing(pairs=12, **settings)
        return promptkit.ccs(data, CLOZE, tiny(kind), probing=probing, run=Run(f"run-{test}"))

    return fit


def test_a_probe_that_found_nothing_answers_only_when_told_to(fitted, demo):
    result, file = fitted(), demo / "test.csv"
    probe = promptkit.load(result.run)
    assert result.details["found"] is probe.found_ is False
    with pytest.raises(InputError, match=r"found nothing.*--force"):
        promptkit.predict(result.run, file)
    assert "found nothing" in str(promptkit.predict(result.run, file, force=True).warnings)
    scores = probe.decision_function(TEXTS)
    with pytest.raises(InputError, match="found nothing"):
        probe.predict(TEXTS)
    probabilities = probe.set_params(force=True).predict_proba(TEXTS)
    np.testing.assert_allclose(probabilities[:, 1], 1 / (1 + np.exp(-scores)))
    probe.save("copy")
    with pytest.raises(InputError, match="found nothing"):
        promptkit.load("copy").predict_proba(TEXTS)
    assert promptkit.evaluate("copy", file).controls == pytest.approx(result.controls)


def test_a_probe_that_found_something_just_answers(fitted, demo, monkeypatch, tiny):
    monkeypatch.setattr(running, "SIGNIFICANCE", 1)
    run = fitted().run
    assert promptkit.load(run).found_ and len(promptkit.load(run).predict(TEXTS)) == 3
    assert not promptkit.predict(run, demo / "test.csv").warnings
    with pytest.raises(InputError, match="Drop --force"):
        promptkit.predict(promptkit.zero_shot(model=tiny()).run, demo / "test.csv", force=True)


def test_evaluate_gives_the_controls_that_a_test_file_does(fitted, demo):
    tested, run = fitted("roberta"), fitted("roberta", test=False).run
    later = promptkit.evaluate(run, demo / "test.csv")
    assert {"random", "tpc", "zero_shot", "zero_shot_calibrated", "supervised"} == {*later.controls}
    assert later.controls == pytest.approx(tested.controls) and later.metrics == tested.metrics
    for key in ("test_p_value", "control_labels_used"):
        assert later.details[key] == tested.details[key]
    on_pairs = promptkit.evaluate(run, demo / "train.csv")
    assert "supervised" not in on_pairs.controls and "learnt the labels" in str(on_pairs.warnings)


@pytest.mark.parametrize("normalisation", ["paper", "standard", "leace"])
def test_the_direction_is_the_one_along_which_a_statements_score_rises(fitted, normalisation):
    result = fitted(normalisation=normalisation)
    probe = promptkit.load(result.run)
    assert probe.layer_ == result.chosen["layer"]
    saved, size = probe.predictor_, len(probe.direction_)
    steps = np.broadcast_to(np.eye(size + 1, size)[None, :, None, None], (1, size + 1, 1, 2, size))
    scores = saved.readout.scores(saved.normalisers(steps))[0, :, 0, 0]
    slopes = scores[:-1] - scores[-1]
    np.testing.assert_allclose(probe.direction_, slopes / np.linalg.norm(slopes), atol=1e-3)
