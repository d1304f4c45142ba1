"""The amounts of work for `fit`, and the user's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from promptkit.data.descriptions import DescriptionsLike, read_descriptions
from promptkit.data.examples import OpenLabels
from promptkit.errors import InputError
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.options import Default, Effort, by_effort
from promptkit.prompts.example import Label, cell_text

HARD_ROWS = (
    "The estimate describes the labelled rows, and may be too low for the rest. For a fair figure, "
    "label some rows at random and give them to evaluate."
)


@dataclass(frozen=True)
class FitEffort(Effort):
    version: int = 4
    patterns: int = by_effort(3, 5, 5)
    """Stock patterns that are tried."""
    screening_rows: int = by_effort(64, 128, 10_000)
    """Labelled rows on which the pattern is chosen."""
    fit_folds: int = by_effort(0, 2, 4)
    """Folds on which the fine-tuned learners are weighed. With 0, nothing is fine-tuned."""
    prompted_rows: int = by_effort(0, 640, 16_000)
    """The most rows that the prompt's fine-tuning reads, counting each pass."""
    embedder_passes: int = by_effort(0, 1, 3)
    """A factor on the passes over the rows that tune the embedder."""
    least_pool: int = by_effort(200, 300, 2000)
    most_pool: int = by_effort(1500, 2000, 20_000)
    """Limits on the blank rows that are read, which are otherwise 30 for each class."""
    taught_rows: int = by_effort(100, 300, 2000)
    """The most blank rows that a teacher labels."""


@dataclass(frozen=True)
class Recipe:
    """The user's settings. `recipe.prepare` fills in the language, and the models that suit it."""

    model: Model
    embedder: str
    descriptions: Mapping[str, str]
    teacher: Model | None
    effort: str
    language: str = ""

    @classmethod
    def of(
        cls,
        model: str | Path | Model | None,
        embedder: str | None,
        descriptions: DescriptionsLike,
        teacher: str | Path | Model | None,
        effort: str,
    ) -> "Recipe":
        chat = replace(Model.of(teacher), chat=True).fastest() if teacher else None
        masked = Model.of(model, Default(DEFAULT_MODEL))
        return cls(masked, embedder or "", read_descriptions(descriptions), chat, effort)

    def open_labels(self, none_label: Label | None) -> OpenLabels:
        if none_label is not None and not cell_text(none_label):
            raise InputError("--none-label is empty. Give a name, as in 'none of these'.")
        return OpenLabels(list(self.descriptions), cell_text(none_label) or None)
