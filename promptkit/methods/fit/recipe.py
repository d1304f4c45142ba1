"""`fit` from end to end: choose, train the learners, weigh them, and review the labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from promptkit.data.splits import in_turns
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.methods.fit import teacher, teaching
from promptkit.methods.fit.blend import FrozenBlend, FrozenLearner
from promptkit.methods.fit.fitted import Fitted
from promptkit.methods.fit.frozen import FOLDS, NO_WORDS, folds, judges
from promptkit.methods.fit.heads import Heads
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.meanings import Meanings
from promptkit.methods.fit.options import FitEffort, Recipe
from promptkit.methods.fit.pool import PoolLearner
from promptkit.methods.fit.readings import FEW_ROWS, MOST_PROMPTED, Readings
from promptkit.methods.fit.review import review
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
"""The first suits any rows, and reads each new row for all the others that tune nothing."""

Scores = dict[str, np.ndarray]
"""Each learner's (rows, labels) scores, by its name."""

_CHECKED_ROWS = 64


def loaders() -> Loaders:
    """What opens each kind of predictor that `fit` saves."""
    members = {kind: load for learner in LEARNERS for kind, load in learner.loaders.items()}
    return {**members, "fitted": partial(Fitted.load, loaders=members)}


def prepare(
    task: Task, rows: Sequence[Example], blanks: Sequence[Example], asked: Recipe
) -> Recipe:
    """Refuse what `fit` cannot learn, and choose the models that the user left to us."""
    if task.range:
        raise InputError("fit learns classes, and this task is a regression. Use train.")
    find = task.label_set.find
    descriptions = {find(name) or name: own for name, own in asked.descriptions.items()}
    known, present = Meanings.of(task, descriptions).known, {row.label for row in rows}
    unknown = [label for label, own in zip(task.classes, known, strict=True) if not own]
    if (unknown := [label for label in unknown if label not in present]) and not task.multi_label:
        raise InputError(
            f"No labelled row has {listed(unknown)}, and such a name says nothing of the class. "
            "Label a row of each, or say what each means in --descriptions."
        )
    if not (rows or blanks):
        raise InputError(
            "There are no training rows. Give fit some that are not test rows, labelled or blank."
        )
    spoken = language.language_of([*rows, *blanks])
    model = language.model_for(spoken, asked.model)
    if model.endpoint or not isinstance(model.name, Default):
        open_model(model, Tunable, "fit").require_masked("fit")
        if task.multi_label or len(task.classes) > MOST_PROMPTED:
            warn(
                f"{model.name} is not used: label words suit one label a row, and up to "
                f"{MOST_PROMPTED} classes. The embedder does the work."
            )
    if asked.teacher:
        teaching.open_teacher(asked.teacher, task, [*rows, *blanks][:_CHECKED_ROWS])
        if not blanks:
            raise InputError("--teacher labels the blank rows, and there are none. Add some.")
    embedder = language.embedder_for(spoken, asked.embedder, str(model.name))
    return replace(
        asked, model=model, embedder=embedder, language=spoken, descriptions=descriptions
    )


def most_calls(task: Task, rows: Sequence[Example], recipe: Recipe) -> int:
    """The most requests that one seed sends to a served teacher."""
    return teaching.most_calls(task, rows, FitEffort.at(recipe.effort).taught_rows, recipe.effort)


def fit_and_test(setup: Setup, recipe: Recipe, job: Job) -> Result:
    """One seed of the command: fit, save the classifier, and score the test rows with it."""
    draw, trials, folder = setup.draw(job.seed), job.trials, job.model_folder
    setup = setup.having_used(draw.labelled, models=[recipe.model.name, recipe.embedder])

    def build() -> dict[str, Any]:
        readings = Readings(setup.task, draw.labelled, draw.unlabelled, recipe, trials, job.seed)
        fitted, facts = learn(readings)
        save_predictor(fitted, folder, setup.used)
        return facts

    trials.redo_if_damaged(folder, "fitting")
    facts, saved = trials.once("fitting", build), scorer(folder, more=loaders())
    check_collapse(setup.task, trials, draw.labelled, saved)
    return Result(setup.used.count, **facts, **setup.tested(trials, draw.test, saved))


def check_collapse(task: Task, trials: Trials, rows: Sequence[Example], saved: Scorer) -> None:
    if not task.multi_label:
        some = in_turns(rows)[:_CHECKED_ROWS]
        collapse.check(task, trials, some, saved, "Label more rows of the others.")


def learn(readings: Readings) -> tuple[Fitted, dict[str, Any]]:
    """The learners' weighted sum, with a result's fields for what was chosen and estimated."""
    recipe, rows, choice = readings.recipe, range(len(readings.rows)), readings.choice
    taught = {"teacher": teacher.consult(readings)} if recipe.teacher else {}
    if readings.has_pool or len(readings.taught):
        _ = readings.pool_views  # A trial of its own, which all processes must enter at once.
    tunes = readings.effort.fit_folds > 0
    learners = [own for own in LEARNERS if (tunes or not own.tunes) and own.suits(readings)]
    cheap = [own for own in learners if not own.tunes]
    if len(rows) > FEW_ROWS:
        held_out = {LEARNERS[0].name: choice.left_out}
        held_out |= _out_of_fold(readings, "estimating", FOLDS, cheap[1:])
    else:
        held_out = _out_of_fold(readings, "estimating", FOLDS, cheap)
    rivals = held_out
    if cheap != learners:
        # All learners are weighed on the same folds: more folds would flatter the cheap ones.
        rivals = _out_of_fold(readings, "weighing", readings.effort.fit_folds, learners)
    weights = _weights(readings, rivals, rows)
    members = [
        (own.train(readings, choice, rows), weights[own.name])
        for own in learners
        if weights[own.name] > 0 or own is LEARNERS[0]
    ]
    heads = Heads.sum(
        (own.heads, weight) for own, weight in members if isinstance(own, FrozenBlend)
    )
    tuned = [member for member in members if not isinstance(member[0], FrozenBlend)]
    assert isinstance(frozen := members[0][0], FrozenBlend)
    named = None if readings.learnt.all() else readings.named
    fitted = Fitted(
        readings.whole_task, replace(frozen, heads=heads), tuned, readings.memory, named
    )
    fitted, facts = review(readings, fitted, _blended(readings, rivals, rivals | held_out))
    prompt = {"template": "", "label_words": {}}
    chosen = {
        **(pvp_to_dict(readings.pvp(choice)) if choice.verbalizer != NO_WORDS else prompt),
        "words_from": choice.verbalizer,
        "learners": _shares(weights, rivals),
        "language": recipe.language,
        "models": [str(recipe.model.name)] * bool(readings.model) + [str(recipe.embedder)],
        **taught,
    }
    return fitted, {"chosen": chosen, **facts}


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
    found = {own.name: np.zeros(readings.wanted.shape, np.float32) for own in learners}
    for (block, learner), result in zip(trials.values(), results, strict=True):
        found[learner.name][list(block.test)] = result["scores"]
    return found


def _blended(readings: Readings, rivals: Scores, held_out: Scores) -> np.ndarray:
    """The `held_out` scores as logits, under weights that the other rows' `rivals` set."""
    logits = np.zeros(readings.wanted.shape)
    for block in folds(readings.labels):
        scores = {name: own[list(block.test)] for name, own in held_out.items()}
        logits[list(block.test)] = blend(scores, _weights(readings, rivals, block.train))
    return logits


def _weights(readings: Readings, scores: Scores, among: Sequence[int]) -> dict[str, float]:
    """Each learner's weight, from the rows numbered `among`. With too few, all weigh the same."""
    rows = np.array(among, dtype=int)
    rows = rows[judges(readings.labels[rows])]
    if readings.task.multi_label or not len(rows):
        return dict.fromkeys(scores, 1 / len(scores))
    weights = stack({name: own[rows] for name, own in scores.items()}, readings.labels[rows])
    # If none beats chance, the first answers, with next to no confidence.
    return weights if any(weights.values()) else {**weights, LEARNERS[0].name: 1e-3}


def _shares(weights: dict[str, float], scores: Scores) -> dict[str, float]:
    """How much of the blend's spread each learner supplies."""
    spreads = {name: own.std(axis=1).mean() if len(own) else 0 for name, own in scores.items()}
    sizes = {name: weight * (spreads[name] or 1) for name, weight in weights.items() if weight > 0}
    return {name: round(float(own / sum(sizes.values())), 3) for name, own in sizes.items()}
