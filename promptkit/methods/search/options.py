"""The settings and amounts of work for `search-templates`, `search-labels` and `select`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from promptkit.data.splits import in_turns
from promptkit.errors import InputError, require_at_least
from promptkit.methods.shared.setup import Setup
from promptkit.options import by_effort, check_choices, one_of
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.selection import criteria
from promptkit.selection.criteria import CRITERIA, Schedule
from promptkit.training.options import Plan, Training, TrainingEffort


@dataclass(frozen=True)
class SelectEffort(TrainingEffort):
    version: int = 2
    screened: int = by_effort(10, 12, 100)
    """Candidates that the frozen model scores on all the rows."""
    folds: int = by_effort(4, 3, 8)


@dataclass(frozen=True)
class SearchEffort(SelectEffort):
    """The searches' amounts of work. At paper effort, a dev set ranks the finalists."""

    version: int = 4
    beams: int = by_effort(24, 40, 100)
    generation_rows: int = by_effort(16, 32, 96)
    """Labelled rows that T5 reads."""
    rounds: int = by_effort(2, 4, 8)
    """How many times a chat model is asked for edits."""
    iterations: int = by_effort(6, 12, 100)
    """AutoPrompt's steps."""
    screening_rows: int = by_effort(64, 128, 10_000)
    """The most labelled rows that judge the candidates."""
    voters: int = by_effort(4, 6, 6)
    """Leading candidates that the unlabelled rows vote on."""
    voting_rows: int = by_effort(16, 32, 256)
    blended: int = by_effort(3, 3, 3)
    """The most candidates in the saved blend. Each costs a pass over every row."""
    finalists: int = by_effort(0, 0, 100)
    """Candidates that are fine-tuned."""
    fold_updates: int = by_effort(8, 10, 1000)

    def judges(self, rows: Sequence[Example], task: Task) -> list[Example]:
        """The rows that candidates are scored on: as many as allowed, with classes interleaved."""
        return in_turns(rows)[: max(self.screening_rows, len(task.labels))]


@dataclass(frozen=True)
class TemplateSearch:
    """How `search_templates` proposes templates and ranks them.

    Args:
        generator: The model that proposes. By default google-t5/t5-base or, for instructions, the
            searched model itself.
        beams: Templates that T5 proposes. By default, set by `effort`.
        finalists: Fine-tune this many of the best candidates, and rank them again. By default none,
            or 100 at paper effort.
        criterion: What ranks the candidates: cross-validation, minimum description
            length, leave-one-out, or cross-validation with its deviation added.
        method: t5 fills the gaps around the label word, as LM-BFF does. autoprompt finds trigger
            words by gradient. instructions has a chat model write them, and is the default for one.
        triggers: AutoPrompt's trigger words. By default 3.
        iterations: AutoPrompt's steps. By default, set by `effort`.
        joint: Also search label words for each of the best templates.
        only_found: Rank the proposals alone, as LM-BFF does, and leave out the given templates.

    Example:
        >>> TemplateSearch(beams=40, finalists=0).method
        't5'
    """

    generator: str | Path | None = None
    beams: int | None = None
    finalists: int | None = None
    criterion: str = one_of(*CRITERIA)
    method: str = one_of("t5", "autoprompt", "instructions")
    triggers: int | None = None
    iterations: int | None = None
    joint: bool = False
    only_found: bool = False

    def __post_init__(self) -> None:
        check_choices(self)
        require_at_least(1, beams=self.beams, triggers=self.triggers, iterations=self.iterations)
        require_at_least(0, finalists=self.finalists)
        applies = {"t5": ["generator", "beams"], "autoprompt": ["triggers", "iterations"]}
        applies["instructions"] = ["generator"]
        for name in ("generator", "beams", "triggers", "iterations"):
            if getattr(self, name) is not None and name not in applies[self.method]:
                raise InputError(f"--method {self.method} does not use --{name}.")


@dataclass(frozen=True)
class LabelSearch:
    """How `search_labels` finds label words and ranks them.

    Args:
        method: lm-bff combines each label's likeliest words, autoprompt fits a classifier at the
            slot, and petal takes the words that best tell each label from the rest.
        keep: Mappings from labels to words to keep, shared out over the templates.
        neighbours: Consider only this many words, those nearest to each label's given word.
        finalists: Fine-tune this many of the best candidates, and rank them again. By default none,
            or 100 at paper effort.
        criterion: What ranks the candidates: cross-validation, minimum description
            length, leave-one-out, or cross-validation with its deviation added.
        words: PETAL's words for each label. By default 10.
        joint: PETAL finds one set of words for all the templates.
        only_found: Rank the found words alone, as LM-BFF does, and leave out the given ones.

    Example:
        >>> LabelSearch(method="petal", words=3).words
        3
    """

    method: str = one_of("lm-bff", "autoprompt", "petal")
    keep: int = 100
    neighbours: int | None = None
    finalists: int | None = None
    criterion: str = one_of(*CRITERIA)
    words: int | None = None
    joint: bool = False
    only_found: bool = False

    def __post_init__(self) -> None:
        check_choices(self)
        require_at_least(1, keep=self.keep, neighbours=self.neighbours, words=self.words)
        require_at_least(0, finalists=self.finalists)
        if self.neighbours and self.method != "lm-bff":
            raise InputError(f"--method {self.method} does not use --neighbours.")
        if self.method != "petal" and (self.words or self.joint):
            raise InputError("--words and --joint go with --method petal.")
        if self.method == "petal" and self.keep != LabelSearch.keep:
            raise InputError("--method petal finds one mapping a template, so it takes no --keep.")


@dataclass(frozen=True)
class Selection:
    """How `select` ranks the given PVPs and training settings.

    Args:
        learner: How a candidate learns from some labelled rows before it scores the others.
        criterion: Cross-validation, minimum description length, leave-one-out, or cross-validation
            with its deviation added.
        folds: The criterion's folds. By default, set by `effort`.
        alpha: Standard deviations that the conservative criterion adds to the mean. By default 1.
        orderings: Repeats of the criterion, each with the rows in another order.
        halving: Drop weak candidates early.
        learning_rates: Learning rates to try with the fine-tuned learner.
        batch_sizes: Batch sizes to try with the fine-tuned learner.
        updates: Counts of updates to try with the fine-tuned learner.
        calibrate: Rank frozen PVPs with their bias toward a label taken out, and save the best.
        mask_rates: Mask rates to try with the fine-tuned learner, which then trains as ADAPET does.
        uhn: Of LAMA's facts, keep only those that the subject's name does not give away (LAMA-UHN).

    Example:
        >>> len(Selection("fine-tuned", learning_rates=[1e-5, 3e-5], updates=[20, 40]).trainings())
        4
    """

    learner: str = one_of("frozen", "in-context", "fine-tuned")
    criterion: str = one_of(*CRITERIA)
    folds: int | None = None
    alpha: float | None = None
    orderings: int = 1
    halving: bool = True
    learning_rates: Sequence[float] = ()
    batch_sizes: Sequence[int] = ()
    updates: Sequence[int] = ()
    calibrate: bool = False
    mask_rates: Sequence[float] = ()
    uhn: bool = False

    def __post_init__(self) -> None:
        check_choices(self)
        require_at_least(2, folds=self.folds)
        require_at_least(1, orderings=self.orderings)
        if self.alpha is not None and not (self.criterion == "conservative" and self.alpha >= 0):
            raise InputError("--alpha goes with --criterion conservative, and is 0 or more.")
        if self.learner != "fine-tuned" and (
            self.learning_rates or self.batch_sizes or self.updates or self.mask_rates
        ):
            raise InputError("Training settings go with --learner fine-tuned.")
        if self.learner == "frozen" and (self.folds or self.orderings > 1):
            raise InputError("A frozen learner has no use for --folds or --orderings.")
        if self.folds and self.criterion == "loo":
            raise InputError("--criterion loo has a fold for each row, so it takes no --folds.")
        if self.calibrate and self.learner != "frozen":
            raise InputError("--calibrate goes with --learner frozen.")
        self.trainings()  # Checks the training settings.

    def trainings(self) -> list[Training]:
        axes: list[Any] = [self.updates, self.learning_rates, self.batch_sizes, self.mask_rates]
        method = "adapet" if self.mask_rates else "prompt"
        return [
            Training(method, updates, rate, size, mask_rate=mask_rate)
            for updates, rate, size, mask_rate in product(*(axis or [None] for axis in axes))
        ]

    def plans(self, effort: SelectEffort, rows: int) -> list[Plan | None]:
        if self.learner != "fine-tuned":
            return [None]
        return [training.plan(effort, rows) for training in self.trainings()]

    def schedule(
        self, rows: Sequence[Example], classes: int, effort: SelectEffort, seed: int
    ) -> Schedule:
        alpha = (1.0 if self.alpha is None else self.alpha) * (self.criterion == "conservative")
        if self.learner == "frozen":
            return replace(criteria.frozen(len(rows), 1 if alpha else max(8, classes)), alpha=alpha)
        scheme = criteria.in_context if self.learner == "in-context" else criteria.schedule
        build = partial(scheme, self.criterion, folds=self.folds or effort.folds, classes=classes)
        labels = [row.label for row in rows]
        return replace(criteria.repeated(build, labels, self.orderings, seed), alpha=alpha)


@dataclass(frozen=True)
class SearchInputs:
    """A search's checked data and prompts."""

    setup: Setup
    given_pvps: Sequence[PVP]
    """The PVPs that compete with the proposals. Empty if the labels have no words at all."""
    has_words: bool
    """Whether the user or the task gave label words. If not, they come from the labels' names."""
