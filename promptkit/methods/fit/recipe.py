"""`fit` from end to end: choose, train the learners, weigh them, and review the labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from promptkit.data.splits import in_turns
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.methods.fit import teacher
from promptkit.methods.fit.blend import FrozenBlend, FrozenLearner
from promptkit.methods.fit.fitted import Fitted
from promptkit.methods.fit.frozen import FOLDS, NO_WORDS, folds, validation_rows
from promptkit.methods.fit.heads import Heads
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.meanings import Meanings
from promptkit.methods.fit.options import Recipe
from promptkit.methods.fit.pool import PoolLearner
from promptkit.methods.fit.readings import FEW_ROWS, MOST_PROMPTED, Readings
from promptkit.methods.fit.review import Findings, review
from promptkit.methods.fit.tuned_embedder import EmbedderLearner
from promptkit.methods.fit.tuned_prompt import PromptLearner
from promptkit.methods.shared import collapse, language
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Scorer, Setup
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.options import Default
from promptkit.prompts.example import Example
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials
from promptkit.selection.stacking import blend, stack
from promptkit.training.loading import scorer
from promptkit.training.predictor import Loaders, save_predictor

LEARNERS: list[Learner] = [
    FrozenLearner(),
    PoolLearner(),
    teacher.TeacherLearner(),
    PromptLearner(),
    EmbedderLearner(),
]
"""The first suits any rows, and its predictor also holds the heads of the other frozen learners."""

Scores = dict[str, np.ndarray]
"""Each learner's (rows, labels) scores, by its name."""

_CHECKED_ROWS = 64


def loaders() -> Loaders:
    """What opens each kind of predictor that `fit` saves."""
    members = {kind: load for learner in LEARNERS for kind, load in learner.loaders.items()}
    return {**members, "fitted": partial(Fitted.load, loaders=members)}


def prepare(
    task: Task, rows: Sequence[Example], blanks: Sequence[Example], recipe: Recipe
) -> Recipe:
    """Refuse what `fit` cannot learn, and choose the models that the user did not name."""
    if task.range:
        raise InputError("fit learns classes, and this task is a regression. Use train.")
    find = task.label_set.find
    descriptions = {find(name) or name: text for name, text in recipe.descriptions.items()}
    undescribed = compress(task.classes, ~Meanings.of(task, descriptions).is_described)
    present = {row.label for row in rows}
    if (unknown := [name for name in undescribed if name not in present]) and not task.multi_label:
        raise InputError(
            f"No labelled row has {listed(unknown)}, and such a name says nothing of the class. "
            "Label a row of each, or say what each means in --descriptions."
        )
    if not (rows or blanks):
        raise InputError(
            "There are no training rows. Give fit some that are not test rows, labelled or blank."
        )
    code = language.language_of([*rows, *blanks])
    model = language.model_for(code, recipe.model)
    if model.endpoint or not isinstance(model.name, Default):
        open_model(model, Tunable, "fit").require_masked("fit")
        if task.multi_label or len(task.classes) > MOST_PROMPTED:
            warn(
                f"{model.name} is not used: label words suit one label a row, and up to "
                f"{MOST_PROMPTED} classes. The embedder does the work."
            )
    if recipe.teacher:
        teacher.open_teacher(recipe.teacher, task, [*rows, *blanks][:_CHECKED_ROWS])
        if not blanks:
            raise InputError("--teacher labels the blank rows, and there are none. Add some.")
    embedder = language.embedder_for(code, recipe.embedder, str(model.name))
    return replace(recipe, model=model, embedder=embedder, language=code, descriptions=descriptions)


def fit_and_test(setup: Setup, recipe: Recipe, job: Job) -> Result:
    """One seed of the command: fit, save the classifier, and score the test rows with it."""
    draw, trials, folder = setup.draw(job.seed), job.trials, job.model_folder
    setup = setup.having_used(draw.labelled, models=[recipe.model.name, recipe.embedder])

    def build() -> Findings:
        readings = Readings(setup.task, draw.labelled, draw.unlabelled, recipe, trials, job.seed)
        fitted, findings = learn(readings)
        save_predictor(fitted, folder, setup.used)
        return findings

    trials.redo_if_damaged(folder, "fitting")
    findings, score = trials.once("fitting", build), scorer(folder, more=loaders)
    check_collapse(setup.task, trials, draw.labelled, score)
    return Result(setup.used.count, **findings, **setup.tested(trials, draw.test, score))


def check_collapse(task: Task, trials: Trials, rows: Sequence[Example], score: Scorer) -> None:
    if not task.multi_label:
        sample = in_turns(rows)[:_CHECKED_ROWS]
        collapse.check(task, trials, sample, score, "Label more rows of the others.")


def learn(readings: Readings) -> tuple[Fitted, Findings]:
    """Train and weigh the learners. Returns their weighted sum, and what the result says of it."""
    recipe, indices, choice = readings.recipe, range(len(readings.rows)), readings.choice
    teaching = {"teacher": teacher.label_pool(readings, recipe.teacher)} if recipe.teacher else {}
    if readings.has_pool or len(readings.teacher_logits):
        _ = readings.pool_views  # A trial, which all processes must enter together.
    suitable = [learner for learner in LEARNERS if learner.suits(readings)]
    untuned = [learner for learner in suitable if not learner.tunes]
    learners = suitable if readings.effort.fit_folds else untuned
    # With many rows, the leave-one-out scores stand in for the first learner's folds.
    held_out = {LEARNERS[0].name: choice.left_out} if len(indices) > FEW_ROWS else {}
    held_out |= _out_of_fold(readings, "estimating", FOLDS, untuned[len(held_out) :])
    # All learners are weighed on the same folds: more folds would flatter the untuned ones.
    scores = held_out
    if untuned != learners:
        scores = _out_of_fold(readings, "weighing", readings.effort.fit_folds, learners)
    weights = _weights(readings, scores, indices)
    members = [
        (learner.train(readings, choice, indices), weights[learner.name])
        for learner in learners
        if weights[learner.name] > 0 or learner is LEARNERS[0]
    ]
    heads = [(model.heads, weight) for model, weight in members if isinstance(model, FrozenBlend)]
    tuned = [(model, weight) for model, weight in members if not isinstance(model, FrozenBlend)]
    assert isinstance(first_model := members[0][0], FrozenBlend)
    frozen = replace(first_model, heads=Heads.sum(heads))
    zero_shot = None if readings.is_learnt.all() else readings.zero_shot
    fitted = Fitted(readings.whole_task, frozen, tuned, readings.memory, zero_shot)
    no_prompt = {"template": "", "label_words": {}}
    chosen = {
        **(pvp_to_dict(readings.pvp(choice)) if choice.verbalizer != NO_WORDS else no_prompt),
        "words_from": choice.verbalizer,
        "learners": _shares(weights, scores),
        "language": recipe.language,
        "models": [str(recipe.model.name)] * bool(readings.model) + [str(recipe.embedder)],
        **teaching,
    }
    return review(readings, fitted, _blended(readings, scores, scores | held_out), chosen)


def _out_of_fold(readings: Readings, stage: str, most: int, learners: Sequence[Learner]) -> Scores:
    """Each learner's scores for every row, with all the choosing done without that row."""
    trials = {
        (fold, learner.name.replace(" ", "-")): (block, learner)
        for fold, block in enumerate(folds(readings.labels, most))
        for learner in learners
    }

    def score(key: tuple[int, str]) -> dict[str, np.ndarray]:
        block, learner = trials[key]
        return {"scores": learner.held_out(readings, readings.choose(block.train), block)}

    results = readings.trials.map(stage, list(trials), score)
    scores = {learner.name: np.zeros(readings.targets.shape, np.float32) for learner in learners}
    for (block, learner), result in zip(trials.values(), results, strict=True):
        scores[learner.name][list(block.test)] = result["scores"]
    return scores


def _blended(readings: Readings, scores: Scores, held_out: Scores) -> np.ndarray:
    """Blend each fold's `held_out` scores, under weights learnt from the other folds' `scores`."""
    logits = np.zeros(readings.targets.shape)
    for block in folds(readings.labels):
        fold_scores = {name: held_out[name][list(block.test)] for name in held_out}
        logits[list(block.test)] = blend(fold_scores, _weights(readings, scores, block.train))
    return logits


def _weights(readings: Readings, scores: Scores, indices: Sequence[int]) -> dict[str, float]:
    """Each learner's weight, from the rows at `indices`. With too few, all weigh the same."""
    rows = np.array(indices, dtype=int)
    rows = rows[validation_rows(readings.labels[rows])]
    if readings.task.multi_label or not len(rows):
        return dict.fromkeys(scores, 1 / len(scores))
    weights = stack({name: scores[name][rows] for name in scores}, readings.labels[rows])
    # If none beats chance, the first answers, with next to no confidence.
    return weights if any(weights.values()) else {**weights, LEARNERS[0].name: 1e-3}


def _shares(weights: dict[str, float], scores: Scores) -> dict[str, float]:
    """How much of the blend's spread each learner supplies."""
    spreads = {name: rows.std(axis=1).mean() if len(rows) else 0 for name, rows in scores.items()}
    sizes = {name: weight * (spreads[name] or 1) for name, weight in weights.items() if weight > 0}
    return {name: round(float(size / sum(sizes.values())), 3) for name, size in sizes.items()}
