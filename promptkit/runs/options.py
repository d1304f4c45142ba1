"""How hard a command tries, under which seeds, and where it writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from promptkit.errors import InputError, require_choice

DEFAULT_SEED = 42


@dataclass(frozen=True)
class Effort:
    """Amounts of work, never of seconds, so that a result does not depend on the machine."""

    updates: int
    learning_rate: float
    beams: int
    generation_rows: int
    """Labelled rows that T5 reads. Its cache grows as rows times beams."""
    screening_rows: int
    screened: int
    """Candidates that the frozen model scores on all those rows."""
    finalists: int
    """Candidates that are fine-tuned."""
    folds: int
    fold_updates: int
    pairs: int
    ccs_templates: int
    ccs_test_rows: int | None
    demo_draws: int
    iterations: int
    """Of AutoPrompt."""
    patterns: int
    """That `fit` tries."""
    fit_rows: int
    fit_folds: int
    """Folds on which `fit` weighs its fine-tuned learners; 0 fine-tunes nothing."""
    pet_patterns: int
    repetitions: int
    """Models a pattern in PET."""
    member_updates: int
    pool: int
    """Unlabelled rows that PET labels."""
    student_updates: int
    student_rate: float
    curve_sizes: tuple[int, ...]
    curve_seeds: int
    curve_test_rows: int | None
    audit_prompts: int | None
    example_sets: int
    """Of the multi-class hate-speech audit."""
    published: bool = False
    """The paper's protocol: all weights tuned and, for LM-BFF, as many dev labels again."""

    def but(self, **changes: Any) -> "Effort":
        """With the amounts that the user gave; None leaves one as it is."""
        return replace(
            self, **{name: value for name, value in changes.items() if value is not None}
        )


EFFORTS = {
    "quick": Effort(
        updates=20, learning_rate=3e-5, beams=20, generation_rows=16, screening_rows=64,
        screened=10, finalists=0, folds=4, fold_updates=8,
        pairs=64, ccs_templates=2, ccs_test_rows=100, demo_draws=2, iterations=6,
        patterns=3, fit_rows=400, fit_folds=0,
        pet_patterns=2, repetitions=1, member_updates=12, pool=200, student_updates=40,
        student_rate=6e-5, curve_sizes=(10, 40), curve_seeds=2, curve_test_rows=100,
        audit_prompts=20, example_sets=1,
    ),
    "standard": Effort(
        updates=40, learning_rate=2e-5, beams=60, generation_rows=32, screening_rows=128,
        screened=12, finalists=3, folds=3, fold_updates=10,
        pairs=96, ccs_templates=4, ccs_test_rows=300, demo_draws=4, iterations=12,
        patterns=5, fit_rows=1600, fit_folds=2,
        pet_patterns=3, repetitions=1, member_updates=20, pool=500, student_updates=80,
        student_rate=5e-5, curve_sizes=(10, 32, 100), curve_seeds=2, curve_test_rows=200,
        audit_prompts=100, example_sets=2,
    ),
    "paper": Effort(
        updates=1000, learning_rate=1e-5, beams=100, generation_rows=96, screening_rows=10_000,
        screened=100, finalists=100, folds=8, fold_updates=1000,
        pairs=600, ccs_templates=13, ccs_test_rows=None, demo_draws=16, iterations=100,
        patterns=5, fit_rows=6400, fit_folds=4,
        pet_patterns=100, repetitions=3, member_updates=250, pool=40_000, student_updates=5000,
        student_rate=1e-5, curve_seeds=4, curve_test_rows=None, published=True,
        curve_sizes=(10, 15, 20, 32, 50, 70, 100, 150, 200, 320, 500, 750, 1000, 1500, 2240),
        audit_prompts=None, example_sets=10,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Run:
    out: str | Path | None = None
    """The run folder. By default one under `runs/`, named from the options and the data."""
    seeds: Sequence[int] = (DEFAULT_SEED,)
    effort: str = "standard"
    overwrite: bool = False

    def __post_init__(self) -> None:
        require_choice("effort", self.effort, EFFORTS)
        seeds = (self.seeds,) if isinstance(self.seeds, int) else tuple(self.seeds)
        if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= s < 2**32 for s in seeds):
            raise InputError("Seeds must be different whole numbers from 0 to 4294967295.")
        object.__setattr__(self, "seeds", seeds)

    @property
    def amounts(self) -> Effort:
        return EFFORTS[self.effort]
