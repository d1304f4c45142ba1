"""`promptkit tasks` and `promptkit preview`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit.errors import require_at_least
from promptkit.methods.ccs.options import Probing
from promptkit.methods.shared.execution import reporting
from promptkit.methods.shared.setup import DataLike, prepare
from promptkit.models.options import Model, Tap
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.parts import as_text
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task, builtin_names
from promptkit.runs.results import Result

if TYPE_CHECKING:
    from promptkit.models.local.scoring import Prompted


def tasks() -> list[Task]:
    """List the built-in tasks.

    Returns:
        Each one as a `Task`.

    Example:
        >>> "sst2" in [task.name for task in tasks()]
        True
    """
    return [Task.load(name) for name in builtin_names()]


@reporting
def preview(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    rows: int = 3,
    probing: Probing | None = None,
) -> Result:
    """Show rows and label words as the model will see them.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's own.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        rows: How many rows to show.
        probing: A `Probing`, whose side and position say which tokens CCS would read.

    Returns:
        In `details["pvps"]`, each PVP with its rows as `tokens`. A row also has its first label's
        `statement`, and the places in it that CCS would `read`.

    Example:
        >>> len(preview(rows=2).details["pvps"][0]["rows"])
        2
    """
    require_at_least(1, rows=rows)
    setup = prepare(data, Prompts.of(prompts))

    from promptkit.models.local import states
    from promptkit.models.local.language_model import LanguageModel
    from promptkit.models.local.scoring import Prompted, warn_shortened

    language_model, shown = LanguageModel(Model.of(model)), []
    tap = (probing or Probing()).tap
    states.check(language_model, tap)
    for pvp in setup.pvps:
        prompted = Prompted(language_model, pvp)
        prompted.check(setup.rows)
        views = [_view(prompted, row) | _stated(prompted, row, tap) for row in setup.rows[:rows]]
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


def _stated(prompted: "Prompted", row: Example, tap: Tap) -> dict[str, Any]:
    from promptkit.methods.ccs.reader import contrast_set
    from promptkit.models.local import states

    asked, model = contrast_set(prompted.pvp, row), prompted.model
    if asked is None:
        return {}
    cloze = states.cloze(model, *asked, tap)
    statement = states.statement(model, cloze, cloze.words[0], tap)
    tokens = model.tokenizer.convert_ids_to_tokens(list(statement.query.tokens.ids))
    return {"statement": tokens, "read": list(statement.read)}
