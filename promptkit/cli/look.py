"""Commands that only show things."""

from collections.abc import Iterator
from typing import Any

import click

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.declared import command, of
from promptkit.cli.running import respond
from promptkit.models.options import SIDES
from promptkit.runs.results import Result


@command("tasks", promptkit.tasks, "tasks")
@flags.as_json
def tasks(**given: Any) -> None:
    def call() -> Result:
        keys = ("name", "fields", "labels", "metrics", "description", "credit")
        listed = [
            {
                **{key: getattr(task, key) for key in keys},
                "hub": task.data if (task.data or "").startswith("hf:") else None,
                "pvps": [pvp.name for pvp in task.pvps],
            }
            for task in promptkit.tasks()
        ]
        return Result(0, details={"tasks": listed})

    def show(result: Result) -> Iterator[str]:
        rows = [
            [t["name"], ",".join(t["fields"]), len(t["labels"]), len(t["pvps"]), t["description"]]
            for t in (result.details or {})["tasks"]
        ]
        return printing.table(["task", "fields", "labels", "PVPs", "description"], rows)

    respond(given, call, show)


@command("preview", promptkit.preview, "preview --task sst2 --rows 1")
@flags.task
@flags.reading
@flags.prompts
@flags.model()
@of(promptkit.preview, "rows")
@of(promptkit.Probing, "side position append_eos", side={"type": click.Choice(SIDES)})
@flags.as_json
def preview(**given: Any) -> None:
    def call() -> Result:
        probing = flags.build(promptkit.Probing, given)
        return promptkit.preview(
            *flags.build_inputs(given), **flags.typed(given, "rows"), probing=probing
        )

    respond(given, call, printing.previews)


COMMANDS = (tasks, preview)
