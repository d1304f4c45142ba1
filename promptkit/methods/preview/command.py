"""`promptkit tasks` and `promptkit preview`."""

from pathlib import Path

from promptkit.errors import require_at_least
from promptkit.methods.ccs.options import Probing
from promptkit.methods.shared.execution import reporting
from promptkit.methods.shared.found_prompts import asked_as_found
from promptkit.methods.shared.setup import DataLike, prepare
from promptkit.models.options import Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.task import Task, builtin_names
from promptkit.runs.results import Result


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
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's.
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
    model = Model.of(model)
    model.require_weights("preview")
    setup = prepare(data, prompts := Prompts.of(prompts))

    from promptkit.methods.preview import tokens

    return tokens.show(setup, asked_as_found(model, prompts), rows, probing or Probing())
