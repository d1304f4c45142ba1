"""PET's settings, and the training plans that they give. Importing this loads no torch."""

from dataclasses import dataclass, replace
from pathlib import Path

from promptkit.errors import InputError, require_at_least
from promptkit.options import by_effort, check_choices, one_of
from promptkit.training.options import Plan, Training, TrainingEffort

MLM_WEIGHT = 1e-4
MAX_CLASSES_FOR_A_RANDOM_HEAD = 10
"""With more classes, a random head cannot learn them in a few updates."""

_PUBLISHED_BATCH, _PUBLISHED_DECAY = 16, 0.01
# With the auxiliary loss, the paper's batch is a quarter labelled and it runs four times as long.
_MLM_STRETCH = 4
# The rows that iPET adds are many, and some of their labels are wrong.
_GROWN_PASSES = 2


@dataclass(frozen=True)
class PetEffort(TrainingEffort):
    version: int = 4
    pet_patterns: int = by_effort(2, 3, 100)
    """The most PVPs that are used, unless the user chose them."""
    repetitions: int = by_effort(1, 1, 3)
    """Models that are trained for each pattern."""
    member_updates: int = by_effort(12, 20, 250)
    pool: int = by_effort(200, 500, 40_000)
    """Unlabelled rows that the ensemble labels."""
    student_updates: int = by_effort(40, 80, 5000)
    student_rate: float = by_effort(6e-5, 5e-5, 1e-5)


@dataclass(frozen=True)
class Pet:
    """The settings of PET and iPET.

    Args:
        generations: Ensembles to train, each on the labels of the one before. 2 or more is iPET.
        repetitions: Models to train for each pattern. By default, set by `effort`.
        weighting: wmean weighs a pattern by its accuracy before training, and mean weighs all
            alike.
        mlm_weight: The auxiliary masked-LM loss's share of the whole. By default 0, or the paper's
            1e-4 at paper effort.
        pool: Unlabelled rows to use. By default, set by `effort`.
        growth: In iPET, the factor by which each generation's training set grows.
        teacher_share: In iPET, the share of the other models that label a model's new rows. Below
            paper effort, two do at least.
        student: The model that learns from the ensemble. By default the members' model or, with
            more than ten classes, a small sentence embedder.
        student_updates: Updates of the student and of the baseline. By default, set by `effort`.
        student_learning_rate: Their peak learning rate. By default, set by `effort`.
        temperature: The temperature of the distillation.
        baseline: Also train a classifier on the labelled rows alone, for comparison.
        keep_members: Save the last ensemble as well as the student.
        pretrain: First take this many updates of masked-LM training on the training texts, labelled
            or not.

    Example:
        >>> Pet(generations=3, pool=1000).growth
        5
    """

    generations: int = 1
    repetitions: int | None = None
    weighting: str = one_of("wmean", "mean")
    mlm_weight: float | None = None
    pool: int | None = None
    growth: float = 5
    teacher_share: float = 0.25
    student: str | Path | None = None
    student_updates: int | None = None
    student_learning_rate: float | None = None
    temperature: float = 2.0
    baseline: bool = True
    keep_members: bool = False
    pretrain: int | None = None

    def __post_init__(self) -> None:
        check_choices(self)
        require_at_least(1, generations=self.generations, repetitions=self.repetitions)
        require_at_least(1, pool=self.pool, student_updates=self.student_updates)
        require_at_least(1, pretrain=self.pretrain)
        rate = self.student_learning_rate
        for name, is_valid, bounds in (
            ("mlm-weight", 0 <= (self.mlm_weight or 0) < 1, "from 0 to below 1"),
            ("student-learning-rate", rate is None or 0 < rate < 1, "between 0 and 1"),
            ("growth", 1 < self.growth <= 100, "above 1, and 100 at most"),
            ("teacher-share", 0 < self.teacher_share <= 1, "above 0, and 1 at most"),
            ("temperature", 0 < self.temperature < float("inf"), "above 0"),
        ):
            if not is_valid:
                raise InputError(f"--{name} must be {bounds}.")
        iterative = (self.growth, self.teacher_share) != (Pet.growth, Pet.teacher_share)
        if iterative and self.generations == 1:
            raise InputError("--growth and --teacher-share go with --generations 2 or more.")

    def auxiliary_weight(self, effort: PetEffort) -> float:
        """The masked-LM loss's share of a member's whole loss."""
        default = MLM_WEIGHT if effort.published else 0.0
        return default if self.mlm_weight is None else self.mlm_weight

    def member_plan(
        self, training: Training, effort: PetEffort, rows: int, grown: bool = False
    ) -> Plan:
        """A member's schedule. Below paper effort, it doubles if iPET has `grown` its rows."""
        amounts = effort.with_amounts(updates=effort.member_updates)
        if grown:
            amounts = effort.with_amounts(updates=2 * effort.member_updates, passes=_GROWN_PASSES)
        plan = training.plan(amounts, rows)
        if not effort.published:
            return plan
        stretch = _MLM_STRETCH if self.auxiliary_weight(effort) else 1
        updates = stretch * effort.member_updates if training.updates is None else training.updates
        batch_size = training.batch_size or _PUBLISHED_BATCH // stretch
        return replace(plan, updates=updates, batch_size=batch_size, weight_decay=_PUBLISHED_DECAY)

    def fits_head_first(self, classes: int, effort: PetEffort) -> bool:
        """Whether the student's head is fitted before any tuning, by default on an embedder."""
        return classes > MAX_CLASSES_FOR_A_RANDOM_HEAD and not effort.published

    def student_plan(self, training: Training, effort: PetEffort) -> Plan:
        """The schedule of the student, which the supervised baseline follows too."""
        student_training = replace(
            training,
            updates=self.student_updates or effort.student_updates,
            learning_rate=self.student_learning_rate or effort.student_rate * training.rate_factor,
            batch_size=training.batch_size or (_PUBLISHED_BATCH if effort.published else None),
        )
        plan = student_training.plan(effort, rows=10**9)  # The pool's size sets no limit.
        return replace(plan, weight_decay=_PUBLISHED_DECAY if effort.published else 0.0)
