"""`fit` from end to end: choose, train the learners, weigh them, and estimate the accuracy."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.methods.fit.blend import FrozenLearner
from promptkit.methods.fit.contrastive import EmbedderLearner
from promptkit.methods.fit.frozen import FOLDS, folds
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.options import FitEffort
from promptkit.methods.fit.readings import Readings
from promptkit.methods.fit.tuned_prompt import PromptLearner
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.options import Model
from promptkit.options import Default
from promptkit.prompts.example import Example
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.runs.results import Result
from promptkit.selection.estimate import estimate
from promptkit.selection.stacking import blend, stack
from promptkit.training.ensemble import Ensemble
from promptkit.training.loading import scorer
from promptkit.training.predictor import Loaders, save_predictor

MAX_CLASSES = 100
EMBEDDER = Default("sentence-transformers/all-mpnet-base-v2")
MULTILINGUAL_EMBEDDER = Default("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
COLLAPSE_ADVICE = "Label more rows of the others."

LEARNERS: list[Learner] = [FrozenLearner(), PromptLearner(), EmbedderLearner()]
"""The first is so cheap that it runs at every effort, and on every fold of the estimate."""

Scores = dict[str, np.ndarray]
"""Each learner's (rows, labels) scores, by its name."""


def loaders() -> Loaders:
    """What opens each kind of predictor that the learners save."""
    return {kind: load for learner in LEARNERS for kind, load in learner.loaders.items()}


def check(task: Task, rows: Sequence[Example], model: Model, embedder: str | None) -> str:
    """Refuse what `fit` cannot learn. Returns `embedder`, or one for the model's languages."""
    if task.range:
        raise InputError("fit learns classes, and this task is a regression. Use train.")
    if len(task.labels) > MAX_CLASSES:
        raise InputError(f"There are {len(task.labels)} classes; fit takes up to {MAX_CLASSES}.")
    language_model = open_model(model, Tunable, "fit")
    language_model.require_masked("fit")
    counts = Counter(row.label for row in rows)
    if rare := [label for label in task.labels if counts[label] < 2]:
        raise InputError(
            f"fit needs two labelled rows of each class, and {listed(rare)} has fewer. "
            "Label another, or correct the label if it is misspelt."
        )
    name = language_model.name.lower()
    if language_model.config.model_type == "xlm-roberta" or "multilingual" in name:
        return embedder or MULTILINGUAL_EMBEDDER
    letters = [c for row in rows[:200] for c in row.text if c.isalpha()]
    if sum(not c.isascii() for c in letters) > len(letters) / 100:
        warn("The text may not be English. If so, use --model FacebookAI/xlm-roberta-base.")
    return embedder or EMBEDDER


def fit_and_test(setup: Setup, model: Model, embedder: str, effort: FitEffort, job: Job) -> Result:
    """One seed of the command: fit, save the classifier, and score the test rows with it."""
    draw, trials, folder = setup.draw(job.seed), job.trials, job.model_folder

    def build() -> dict[str, Any]:
        readings = Readings(setup.task, draw.labelled, model, embedder, effort, trials, job.seed)
        ensemble, facts = learn(readings)
        save_predictor(ensemble, folder, labels_used=facts["labels_used"])
        return facts

    trials.redo_if_damaged(folder, "fitting")
    facts, saved = trials.once("fitting", build), scorer(folder, more=loaders())
    collapse.check(setup.task, trials, draw.labelled, saved, COLLAPSE_ADVICE)
    return Result(**facts, **setup.tested(trials, draw.test, saved))


def learn(readings: Readings) -> tuple[Ensemble, dict[str, Any]]:
    """The learners' weighted sum, with a result's `labels_used`, `chosen` and `estimate`."""
    rows = range(len(readings.rows))
    choice = readings.tables.choose(rows)
    rivals = frozen = _out_of_fold(readings, "estimating", FOLDS, LEARNERS[:1])
    if readings.effort.fit_folds:
        # All learners are weighed on the same folds: more folds would flatter the frozen one.
        rivals = _out_of_fold(readings, "weighing", readings.effort.fit_folds, LEARNERS)
    weights = {name: w for name, w in _weights(rivals, readings.labels).items() if w > 0}
    members = [own.train(readings, choice, rows) for own in LEARNERS if own.name in weights]
    sizes = {name: w * rivals[name].std(1).mean() for name, w in weights.items()}
    shares = {
        name: round(float(own / (sum(sizes.values()) or 1)), 3) for name, own in sizes.items()
    }
    pvp = pvp_to_dict(readings.pvp(choice))
    return Ensemble.of(readings.task, members, list(weights.values())), {
        "labels_used": len(rows),
        "chosen": {**pvp, "words_from": choice.verbalizer, "learners": shares},
        "estimate": _estimate(readings, rivals, rivals | frozen),
    }


def _out_of_fold(readings: Readings, stage: str, most: int, learners: Sequence[Learner]) -> Scores:
    """Each learner's scores for every row, with all the choosing done without that row."""
    trials = {
        (fold, learner.name.replace(" ", "-")): (block, learner)
        for fold, block in enumerate(folds(readings.labels, most))
        for learner in learners
    }

    def score(key: tuple[int, str]) -> dict[str, np.ndarray]:
        block, learner = trials[key]
        return {"scores": learner.held_out(readings, readings.tables.choose(block.train), block)}

    results = readings.trials.map(stage, list(trials), score)
    found = {
        own.name: np.zeros((len(readings.rows), len(readings.task.labels))) for own in learners
    }
    for (block, learner), result in zip(trials.values(), results, strict=True):
        found[learner.name][list(block.test)] = result["scores"]
    return found


def _estimate(readings: Readings, rivals: Scores, held_out: Scores) -> dict[str, Any]:
    """The accuracy of the `held_out` scores, under weights that the other rows' `rivals` set."""
    scores, labels = np.zeros_like(held_out[LEARNERS[0].name]), readings.labels
    for block in folds(labels):
        train, test = list(block.train), list(block.test)
        weights = _weights({name: own[train] for name, own in rivals.items()}, labels[train])
        scores[test] = blend({name: own[test] for name, own in held_out.items()}, weights)
    return estimate(scores, labels, readings.task.labels)


def _weights(scores: Scores, labels: np.ndarray) -> dict[str, float]:
    """Each learner's weight. If none beat chance, the first answers, with next to no confidence."""
    weights = stack(scores, labels)
    return weights if any(weights.values()) else {**weights, LEARNERS[0].name: 1e-3}
