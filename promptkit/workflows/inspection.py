"""`promptkit tasks` and `promptkit preview`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit.data.corpus import Data
from promptkit.errors import require_at_least
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.parts import as_text
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task, builtin_names
from promptkit.runs.results import Result
from promptkit.workflows.execution import reporting
from promptkit.workflows.setup import prepare

if TYPE_CHECKING:
    from promptkit.models.scoring import Prompted


def tasks() -> list[Task]:
    """The built-in tasks."""
    return [Task.load(name) for name in builtin_names()]


@reporting
def preview(
    data: Data | None = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    rows: int = 3,
) -> Result:
    """The first rows and the label words as tokens, under `details["pvps"]`."""
    require_at_least(1, rows=rows)
    setup = prepare(data, Prompts.of(prompts))

    from promptkit.models.language_model import LanguageModel
    from promptkit.models.scoring import Prompted, warn_shortened

    language_model, shown = LanguageModel(Model.of(model)), []
    for pvp in setup.pvps:
        prompted = Prompted(language_model, pvp)
        prompted.check(setup.rows)
        views = [_view(prompted, row) for row in setup.rows[:rows]]
        shortened = sum(view.get("shortened", False) for view in views)
        warn_shortened(shortened, len(views), language_model.max_length)
        shown.append({**pvp_to_dict(pvp), "rows": views})
    return Result(0, details={"model": language_model.name, "pvps": shown})


def _view(prompted: "Prompted", row: Example) -> dict[str, Any]:
    cloze, tokenizer = prompted.cloze(row), prompted.model.tokenizer
    if cloze is None:
        return {"label": row.label, "skipped": True}

    def pieces(ids: tuple[int, ...]) -> list[str]:
        return tokenizer.convert_ids_to_tokens(list(ids))

    slot, words = tokenizer.mask_token or "{mask}", iter(cloze.words)
    return {
        "label": row.label,
        "text": as_text(prompted.pvp.ask(row) or []),
        "tokens": [*pieces(cloze.before), slot, *pieces(cloze.after)],
        "slot": len(cloze.before),
        "word_tokens": {
            label: [pieces(next(words)) for _ in own]
            for label, own in prompted.pvp.label_words.items()
        },
        "shortened": cloze.shortened,
    }
