import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from promptkit import PVP, Model
from promptkit.models.language_model import LanguageModel
from promptkit.models.scoring import Prompted
from promptkit.probing import baselines, ccs, choice
from promptkit.probing.contrast import Normaliser, contrast_states
from promptkit.selection.criteria import schedule
from tests.test_prompts import WORDS, row


def planted(strength, labels=2, rows=300, hidden=16, seed=0):
    """(1, rows, labels, hidden) states whose true statement is shifted, and the truth."""
    generator = np.random.default_rng(seed)
    gold = generator.integers(labels, size=rows)
    states = generator.normal(size=(rows, labels, 1, hidden))
    states[np.arange(rows), gold, 0, 0] += strength
    states += 20 * generator.normal(size=(labels, 1, hidden))  # What each answer word adds.
    states = states.astype(np.float32)
    return Normaliser.fit(states)(states).transpose(2, 0, 1, 3), gold


def test_the_batched_fit_equals_plain_autograd():
    states = np.concatenate([planted(3, rows=40, seed=seed)[0] for seed in (0, 1)])
    fitted = ccs.fit_ccs(states, seed=3, restarts=3, steps=100)
    for problem, pairs in enumerate(torch.tensor(states)):

        def loss(probe, pairs=pairs):
            plus, minus = (torch.sigmoid(pairs[:, s] @ probe[:-1] + probe[-1]) for s in (0, 1))
            return ((plus + minus - 1) ** 2 + torch.minimum(plus, minus) ** 2).mean()

        probes = [start.clone().requires_grad_() for start in ccs.starting_points(16, 3, seed=3)]
        for probe in probes:
            optimizer = torch.optim.AdamW([probe], lr=0.01, weight_decay=0.01)
            for _ in range(100):
                optimizer.zero_grad()
                loss(probe).backward()
                optimizer.step()
        best = min((probe.detach() for probe in probes), key=loss).numpy()
        np.testing.assert_allclose(
            [*fitted.weights[problem], fitted.biases[problem]], best, atol=1e-3
        )


@pytest.mark.parametrize("labels", [2, 4])
@pytest.mark.parametrize("method", ["ccs", "tpc"])
def test_only_a_planted_direction_is_found(method, labels):
    def accuracy(strength):
        states, gold = planted(strength, labels, rows=600)
        train = states[:, :300]
        found = ccs.fit_ccs(train, 0, steps=300).weights if method == "ccs" else None
        scores = states[0] @ (baselines.top_components(train) if found is None else found)[0]
        sign = max((1, -1), key=lambda s: np.mean((s * scores[:32]).argmax(1) == gold[:32]))
        return np.mean((sign * scores[300:]).argmax(1) == gold[300:])

    assert accuracy(6.0) > 0.95
    assert accuracy(0.0) == pytest.approx(1 / labels, abs=0.1)


@pytest.mark.parametrize("labels", [2, 5])
def test_the_constant_probes_loss(labels):
    constants = torch.linspace(0, 1, 1001)[:, None, None].expand(-1, 1, labels)
    assert ccs.constant_loss(labels) == pytest.approx(
        float(ccs.ccs_loss(constants).min()), abs=1e-4
    )
    assert ccs.constant_loss(2) == 0.2


def test_each_side_is_normalised_and_a_flat_layer_is_marked():
    states = np.random.default_rng(0).normal(5, 3, size=(50, 2, 2, 16)).astype(np.float32)
    states[:, :, 0] = 0.1
    normaliser = Normaliser.fit(states)
    normalised = normaliser(states)
    assert normaliser.informative.tolist() == [False, True] and not normalised[:, :, 0].any()
    np.testing.assert_allclose(normalised.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(normalised[:, :, 1], axis=-1).mean(0), 4, rtol=1e-5)


@pytest.mark.parametrize("criterion", ["cv", "mdl"])
def test_the_choice_equals_plain_loops_and_finds_the_reversed_probe(criterion):
    generator, labels = np.random.default_rng(0), np.array([0, 1] * 12)
    scores = generator.normal(size=(5, 24, 2))
    scores[3] -= 3 * np.eye(2)[labels]
    plan = schedule(criterion, labels, 4, 2)

    def losses(probe, scale, rows):
        return [-log_softmax(scale * scores[probe, n])[labels[n]] for n in rows]

    def learnt(probe, block):
        return min(choice.SCALES, key=lambda s: sum(losses(probe, s, block.train)) + s**2 / 18)

    expected = [plan.loss([losses(p, learnt(p, b), b.test) for b in plan.blocks]) for p in range(5)]
    chosen = choice.Chooser(scores, plan).choose(labels)
    np.testing.assert_allclose(chosen.losses, expected)
    assert chosen.probe == 3 and chosen.scale < 0
    assert choice.Chooser(scores, plan).p_value(labels, seed=0) < 0.01


def test_the_best_of_many_noise_probes_is_not_significant():
    labels = np.array([0, 1] * 8)
    plan = schedule("cv", labels, 4, 2)
    noise = (np.random.default_rng(seed).normal(size=(40, 16, 2)) for seed in range(10))
    assert sum(choice.Chooser(s, plan).p_value(labels, 0) <= 0.05 for s in noise) <= 2


def test_calibration_splits_a_biased_model_at_its_median():
    scores = np.array([[0.0, 1.0], [0.0, 2.0], [5.0, 8.0], [0.0, 4.0]])
    assert baselines.calibrated(scores, scores).argmax(axis=1).tolist() == [0, 0, 1, 1]
    assert choice.agreeing_sign(-scores + [0, 2.5], baselines.calibrated(scores, scores)) == -1


@pytest.mark.filterwarnings("ignore:1 of 1 rows")
def test_a_long_pair_is_cut_alike_and_keeps_its_answer(tiny):
    model = LanguageModel(Model(tiny("t5"), max_length=16))
    prompted = Prompted(model, PVP("{text} It was {mask}", WORDS))
    states = contrast_states(prompted, [row(text="good " * 99)])
    for side, word in enumerate(WORDS.values()):
        ids = model.tokenizer("good " * 12 + f"It was {word}", return_tensors="pt")["input_ids"]
        expected = model.network.encoder(ids).last_hidden_state[0, -1].detach()
        np.testing.assert_allclose(states[0, side, -1], expected, atol=1e-5)
