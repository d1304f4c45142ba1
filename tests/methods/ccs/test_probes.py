"""The probes on arrays: each against a plain implementation, and on planted and empty data."""

from inspect import unwrap

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from promptkit import ContrastProbe, InputError
from promptkit.methods.ccs import baselines, choice, deep_start, signs
from promptkit.methods.ccs.options import METHODS, NORMALISATIONS, SUPERVISED, ProbeEffort, Probing
from promptkit.methods.ccs.probes import ccs, directions, methods
from promptkit.methods.ccs.probes.normalising import KINDS, Normalisers
from promptkit.methods.ccs.study import transfer
from promptkit.selection.criteria import schedule


def planted(strength, answers=2, rows=300, templates=1, hidden=16, seed=0):
    """(rows, templates, answers, hidden) states whose true statement is shifted, and the truth."""
    generator = np.random.default_rng(seed)
    gold = generator.integers(answers, size=rows)
    states = generator.normal(size=(rows, templates, answers, hidden))
    states[np.arange(rows), :, gold, 0] += strength
    states += 20 * generator.normal(size=(templates, answers, hidden))  # What each word adds.
    return states.astype(np.float32), gold


def normalised(**settings):
    states, gold = planted(3, **settings)
    return Normalisers.fit("paper", states[None])(states[None]), gold


def cosine(first, second):
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


def best_of(starts, loss, steps, rate, after_step=lambda weights: None):
    """One restart after another, each with a separate optimiser."""
    fitted = []
    for start in starts:
        weights = [part.clone().requires_grad_() for part in start]
        optimizer = torch.optim.AdamW(weights, lr=rate, weight_decay=0.01)
        for _ in range(steps):
            optimizer.zero_grad()
            loss(*weights).backward()
            optimizer.step()
            after_step(weights)
        fitted.append([part.detach() for part in weights])
    return [part.numpy() for part in min(fitted, key=lambda weights: loss(*weights))]


def paper_loss(logits):
    plus, minus = torch.sigmoid(logits).unbind(-1)
    return ((plus + minus - 1) ** 2 + torch.minimum(plus, minus) ** 2).mean()


@pytest.mark.parametrize("answers", [2, 4])
def test_the_written_gradient_equals_autograd_with_ties_and_missing_statements(answers):
    logits = torch.randn(9, answers, generator=torch.Generator().manual_seed(0)).double()
    logits[0], logits[1, :2] = 0.5, 3.0
    present = torch.ones_like(logits)
    present[2], present[3, -1] = 0, 0
    ccs.ccs_loss(logits.requires_grad_().sigmoid(), present).backward()
    written = ccs.logit_gradient((logits.detach().sigmoid() * present).T, present[:, 0] / 8)
    torch.testing.assert_close(written.T, logits.grad)


def test_the_batched_fit_equals_plain_autograd():
    states = np.concatenate([normalised(rows=40, seed=seed)[0] for seed in (0, 1)])
    fitted = ccs.fit_ccs(states, seed=3, restarts=3, steps=100)
    for problem, pairs in enumerate(torch.tensor(states)):
        starts = ccs.starting_points(17, 3, seed=3)[:, None]
        (best,) = best_of(starts, lambda w, x=pairs: paper_loss(x @ w[:-1] + w[-1]), 100, 0.01)
        actual = [*fitted.weights[problem], fitted.biases[problem]]
        np.testing.assert_allclose(actual, best, atol=1e-3)


def test_tasks_of_two_and_four_classes_are_pooled_as_autograd_would_without_padding():
    tasks = [normalised(rows=20, answers=answers)[0][0] for answers in (2, 4)]

    def loss(w):
        by_task = [(torch.tensor(task) @ w[:-1] + w[-1]).sigmoid() for task in tasks]
        return (
            sum(((p.sum(-1) - 1) ** 2 + (p.sum(-1) - p.amax(-1)) ** 2).mean() for p in by_task) / 2
        )

    (best,) = best_of(ccs.starting_points(17, 3, seed=3)[:, None], loss, 100, 0.01)
    fitted = ccs.fit_ccs(transfer._pooled(tasks)[None], seed=3, restarts=3, steps=100)
    np.testing.assert_allclose([*fitted.weights[0], *fitted.biases], best, atol=1e-3)


def test_a_start_at_the_top_component_equals_plain_autograd():
    states = normalised(rows=200)[0]
    pairs = torch.tensor(states[0])
    top = directions.top_components(states).unit(states).weights
    start = torch.tensor(np.pad(top, [(0, 0), (0, 1)]))
    (best,) = best_of([start], lambda w: paper_loss(pairs @ w[:-1] + w[-1]), 1000, 0.01)
    fitted = methods.fit("ccs", states, 0, start="tpc")
    np.testing.assert_allclose([*fitted.weights[0], *fitted.biases], best, atol=1e-2)


def test_the_deep_start_passes_over_a_salient_split_that_a_shallow_layer_has():
    topic, truth = planted(12, rows=100, seed=1)[0], planted(3, rows=100, seed=2)[0]
    other_features = np.random.default_rng(0).normal(size=(16, 16))
    deep, shallow = (
        Normalisers.fit("paper", states[None])(states[None])[0]
        for states in (np.concatenate([truth, topic], axis=-1), topic @ other_features)
    )
    deep[7] = shallow[7] = np.nan  # The template skips this row.
    truth_axis, topic_axis = np.eye(32)[[0, 16]]
    assert abs(cosine(directions.top_components(deep[None]).weights[0], topic_axis)) > 0.9
    assert abs(cosine(deep_start.new_direction(deep, shallow), truth_axis)) > 0.85
    # A shallow layer that tells no rows apart rules nothing out.
    assert abs(cosine(deep_start.new_direction(deep, 0 * shallow), topic_axis)) > 0.9


def test_the_start_is_the_papers_at_paper_effort_or_on_request():
    def start(effort, **options):
        return Probing(**options).at(ProbeEffort.at(effort)).start

    assert start("standard") == start("paper", start="deep") == "deep"
    assert start("paper") == start("standard", start="random") == "random"


def test_the_mlp_equals_plain_autograd():
    states = normalised(rows=40)[0]
    pairs = torch.tensor(states[0])

    def logits(first, second):
        return (pairs @ first[:, :-1].T + first[:, -1]).relu() @ second[0, :-1] + second[0, -1]

    starts = zip(*ccs.mlp_starting_points(16, 2, seed=0), strict=True)
    best = best_of(starts, lambda *weights: paper_loss(logits(*weights)), 50, 0.001)
    actual = ccs.fit_mlp(states, seed=0, restarts=2, steps=50).probabilities(states)[0]
    np.testing.assert_allclose(actual, logits(*map(torch.tensor, best)).sigmoid(), atol=1e-3)


def test_bss_equals_plain_autograd():
    states = normalised(rows=40, templates=2)[0]
    differences = torch.tensor(states[0, :, :, 1] - states[0, :, :, 0])

    def loss(probe):
        scores = (differences @ probe).T
        return sum((z[z < 0].var() + z[z >= 0].var()) / z.var() for z in scores) / len(scores)

    def renormalise(weights):
        weights[0].data /= weights[0].data.norm()

    (best,) = best_of(ccs.starting_points(16, 20, seed=0)[:, None], loss, 20, 0.1, renormalise)
    np.testing.assert_allclose(directions.fit_bss(states, seed=0).weights[0], best, atol=1e-3)


@pytest.mark.parametrize("rows", [4, 40])
def test_tpc_is_the_first_principal_component(rows):
    states = normalised(rows=rows, templates=2)[0]
    expected = PCA(1).fit((states[0, :, :, 1] - states[0, :, :, 0]).reshape(-1, 16)).components_[0]
    assert abs(cosine(directions.top_components(states).weights[0], expected)) > 0.9999


@pytest.mark.parametrize(("rows", "templates", "answers"), [(40, 3, 3), (40, 1, 2), (5, 2, 2)])
def test_vinc_equals_its_definition(rows, templates, answers):
    states = normalised(rows=rows, templates=templates, answers=answers, hidden=24)[0]
    statements, means = states[0].astype(float), states[0].mean(axis=1)
    sets = [statements[row, :, answer] for row in range(rows) for answer in range(answers)]
    invariance = np.mean([np.cov(group.T, bias=True) for group in sets], axis=0)
    others = [(a, b) for a in range(answers) for b in range(answers) if a != b]
    crosses = [np.cov(means[:, a].T, means[:, b].T, bias=True)[:24, 24:] for a, b in others]
    expected = np.linalg.eigh(-0.5 * invariance - 0.5 * np.mean(crosses, axis=0))[1][:, -1]
    assert abs(cosine(directions.fit_vinc(states).weights[0], expected)) > 0.9999


def test_the_supervised_probes_equal_their_definitions():
    states, gold = normalised(rows=60)
    pairs, rows = states[0, :, 0], np.arange(60)
    expected = pairs[rows, gold].mean(axis=0) - pairs[rows, 1 - gold].mean(axis=0)
    np.testing.assert_allclose(directions.mass_mean(states, gold).weights[0], expected, atol=1e-5)
    differences = pairs[:, 1] - pairs[:, 0]
    plain = LogisticRegression(C=0.1, tol=1e-8).fit(differences, gold)
    scores = directions.fit_logistic(states, gold).scores(states)[0, :, 0]
    np.testing.assert_allclose(
        scores[:, 1] - scores[:, 0], plain.decision_function(differences), atol=0.02
    )


@pytest.mark.parametrize("method", [m for m in METHODS if m != "ccs-mlp"])
def test_a_skipped_row_is_as_if_it_were_not_there(method):
    states, gold = normalised(rows=30)
    gaps = np.insert(states, [3, 9], np.nan, axis=1)
    whole = methods.fit(method, states, 0, gold).weights[0]
    holed = methods.fit(method, gaps, 0, np.insert(gold, [3, 9], 1)).weights[0]
    assert abs(cosine(whole, holed)) > 0.999


@pytest.mark.parametrize(("answers", "templates"), [(2, 1), (4, 2)])
@pytest.mark.parametrize("method", METHODS)
def test_only_a_planted_direction_is_found(method, answers, templates, monkeypatch):
    monkeypatch.setattr(ccs.fit_mlp, "__defaults__", (3, 150))
    monkeypatch.setattr(unwrap(ccs.fit_ccs), "__defaults__", (10, 300))

    def accuracy(strength):
        states, gold = planted(strength, answers, rows=600, templates=templates)
        few = np.where(np.arange(300) < 32, gold[:300], -1)
        return ContrastProbe(method).fit(states[:300], few).score(states[300:], gold[300:])

    assert accuracy(6.0) > 0.95
    assert accuracy(0.0) == pytest.approx(1 / answers, abs=0.1)


@pytest.mark.parametrize(
    ("method", "normalisation"),
    [(method, "paper") for method in METHODS] + [("vinc", "leace"), ("tpc", "cluster")],
)
def test_a_probe_survives_constant_features_saving_and_one_row(method, normalisation, monkeypatch):
    for fit in (ccs.fit_mlp, ccs.fit_ccs):
        monkeypatch.setattr(unwrap(fit), "__defaults__", (2, 20))
    states, gold = planted(5, rows=40, templates=2)
    states[..., 3] = 7.0
    probe = ContrastProbe(method, normalisation).fit(states, gold)
    probe.save("probe")
    alone = ContrastProbe.load("probe").predict_proba(states[5:6])
    np.testing.assert_allclose(alone[0], probe.predict_proba(states)[5], atol=1e-4)
    flat = clone(probe).fit(np.ones_like(states), gold)
    assert np.isfinite(flat.loss(states)) and np.isfinite(flat.predict_proba(states)).all()
    if method not in SUPERVISED:
        np.testing.assert_allclose(flat.predict_proba(states), 0.5)


def test_the_estimator_follows_scikit_learn_and_names_mistakes():
    states, gold = planted(6, rows=60)
    assert cross_val_score(ContrastProbe("tpc"), states[:, 0], gold, cv=3).min() > 0.9
    probe = ContrastProbe("tpc").fit(torch.tensor(states))
    assert not probe.oriented_ and probe.loss(states) < 0.2
    assert probe.orient(states[:4], 1 - gold[:4]).score(states, 1 - gold) > 0.9
    for call, message in [
        (lambda: probe.predict(states[..., :5]), "was fitted on"),
        (lambda: probe.fit(states[:, 0, 0]), "np.stack"),
        (lambda: probe.fit(states, gold + 1), "0 to 1"),
        (lambda: ContrastProbe("logistic").fit(states), "needs y"),
        (lambda: ContrastProbe.load("."), "not a promptkit run folder"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("labels", [2, 5])
def test_the_constant_probes_loss(labels):
    constants = torch.linspace(0, 1, 1001)[:, None, None].expand(-1, 1, labels)
    lowest = ccs.ccs_loss(constants, torch.ones_like(constants)).min()
    assert ccs.constant_loss(labels) == pytest.approx(float(lowest), abs=1e-4)
    assert ccs.constant_loss(2) == 0.2


@pytest.mark.parametrize("kind", NORMALISATIONS)
def test_each_side_is_normalised_and_a_flat_layer_is_marked(kind):
    states = np.stack([np.full((50, 2, 3, 16), 0.1, "f"), planted(2, 3, 50, 2)[0]])
    normalisers = Normalisers.fit(kind, states)
    flat, actual = normalisers(states)
    assert normalisers.informative.tolist() == [[False] * 2, [True] * 2] and not flat.any()
    np.testing.assert_allclose(actual.mean(axis=0), 0, atol=0.2 if kind == "cluster" else 1e-3)
    np.testing.assert_allclose(np.linalg.norm(actual, axis=-1).mean(axis=0), 4, rtol=1e-4)


def test_clusters_remove_a_distractor_that_the_papers_normalisation_keeps():
    states, gold = planted(4, rows=200)
    word = np.random.default_rng(1).choice([-1, 1], 200)
    states[..., 1] += 30 * word[:, None, None]
    states[:, 0, 1, 2] += 12 * word
    scores = {
        kind: ContrastProbe("tpc", kind).fit(states, gold).score(states, gold) for kind in KINDS
    }
    assert scores["paper"] < 0.65 and scores["cluster"] > 0.9


def test_conjunctions_give_the_sign_whatever_the_connectives_add():
    truths = np.eye(2)[[0, 1, 1]]
    both = truths[:, :, None] * truths[:, None]
    either = np.maximum(truths[:, :, None], truths[:, None])
    scores = np.stack([both + 5, either], axis=1)
    assert (signs.conjunction_evidence(scores) > 0).all()
    assert (signs.conjunction_evidence(-scores) < 0).all()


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
    chooser = choice.Chooser(scores, plan)
    np.testing.assert_allclose(chooser.losses(labels), expected)
    probe, scale, loss = chooser.choose(labels, scores)
    assert probe == 3 and scale < 0 and loss == pytest.approx(expected[3])
    assert chooser.p_value(labels, seed=0) < 0.01


def test_the_best_of_many_noise_probes_is_not_significant():
    labels = np.array([0, 1] * 8)
    plan = schedule("cv", labels, 4, 2)
    noise = (np.random.default_rng(seed).normal(size=(40, 16, 2)) for seed in range(10))
    assert sum(choice.Chooser(s, plan).p_value(labels, 0) <= 0.05 for s in noise) <= 2


def test_a_probe_that_fits_the_labels_by_luck_is_outvoted():
    generator, labels = np.random.default_rng(0), np.arange(16) % 2
    truth = np.eye(2)[generator.integers(2, size=100)]
    unlabelled = truth + generator.normal(0, 0.1, size=(4, 100, 2))
    unlabelled[0] = generator.normal(size=(100, 2))
    labelled = np.eye(2)[labels] * np.array([1.2, 1, 1, 1])[:, None, None]
    # The honest probes' signs are arbitrary, and so is what a probe skips.
    labelled[1:3], unlabelled[1:3] = -labelled[1:3], -unlabelled[1:3]
    unlabelled[[1, 3], :10] = np.nan
    chooser = choice.Chooser(labelled, schedule("cv", labels.tolist(), 8, 2))
    assert chooser.losses(labels).argmin() == 0
    probe, scale, _ = chooser.choose(labels, unlabelled)
    assert probe == 2 and scale < 0


def test_calibration_splits_a_biased_model_at_its_median():
    scores = np.array([[0.0, 1.0], [0.0, 2.0], [5.0, 8.0], [0.0, 4.0]])
    assert baselines.calibrated(scores, scores).argmax(axis=1).tolist() == [0, 0, 1, 1]
    assert signs.agreeing_sign(([0, 2.5] - scores)[:, None], np.array([[0], [0], [1], [1]])) == -1


def test_a_tie_earns_its_share_and_a_skipped_row_nothing():
    scores = np.array([[[1.0, 0.0]], [[0.0, 0.0]], [[np.nan, np.nan]], [[2.0, 0.0]]])
    assert baselines.accuracy(baselines.credit(scores, np.array([0, 1, 0, 1]))) == 0.5


def test_a_score_is_tested_against_shuffled_labels():
    generator = np.random.default_rng(0)
    gold = np.repeat([0, 1], [80, 20])
    noise = generator.normal(size=(100, 3, 2))

    def p_value(scores, rule="labels"):
        return baselines.chance_p_value(scores, gold, 0, rule)

    knowing = noise + 2 * np.eye(2)[gold][:, None]
    assert (p_value(knowing), p_value(knowing, "best-of-two")) == (0.001, 0.002)
    assert p_value(noise) > 0.05
    assert p_value(noise + [100, 0]) == 1  # Always the larger class: 80% right, and no finding.
