"""Commands that show tasks, prompts and finished runs."""

import click

import promptkit
from promptkit.cli import common_flags, next_steps, printing
from promptkit.cli.declared import flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.running import Output, command
from promptkit.models.options import SIDES
from promptkit.report import verdicts
from promptkit.runs.results import Result
from promptkit.texts import as_line

_DIFFERENCE = (
    "{a} less {b}, in {metric}: {mean:+.4f} (90% interval {low:+.4f} to {high:+.4f}, "
    "p = {p_value:.2g})"
)


@command(promptkit.tasks, "tasks")
def tasks(flags: Flags) -> Output:
    keys = ("name", "fields", "labels", "metrics", "description", "credit")
    builtin = promptkit.tasks()
    entries = [
        {
            **{key: getattr(task, key) for key in keys},
            "hub": task.data if (task.data or "").startswith("hf:") else None,
            "pvps": [pvp.name for pvp in task.pvps],
        }
        for task in builtin
    ]
    rows = [
        {"task": task.name, "labels": len(task.labels), "description": task.description}
        for task in builtin
    ]
    step = next_steps.step("see a task's prompts", "preview", "--task", "demo")
    lines = printing.page([f"There are {len(rows)} built-in tasks."], step, printing.brief(rows))
    return Result(0, details={"tasks": entries}), lines


@command(promptkit.preview, "preview --task sst2 --rows 1")
@common_flags.task
@common_flags.reading
@common_flags.prompts
@common_flags.model()
@flags_from(promptkit.preview, "rows")
@flags_from(promptkit.Probing, "side position append_eos", side={"type": click.Choice(SIDES)})
def preview(flags: Flags) -> Output:
    probing = flags.build(promptkit.Probing)
    result = promptkit.preview(*flags.inputs(), **flags.arguments("rows"), probing=probing)
    names = f"task {common_flags.READING} {next_steps.PROMPTS} {next_steps.MODEL}"
    step = next_steps.step("score the rows", "zero-shot", *flags.repeated(names))
    details = result.details or {}
    cut = sum(bool(row.get("shortened")) for pvp in details["pvps"] for row in pvp["rows"])
    verdict = f"Below are the prompts as {details['model']} reads them, with {cut or 'none'} cut."
    return result, printing.page([verdict], step, printing.previews(result))


@command(promptkit.report_runs, "report runs/first runs/second --table latex")
@click.argument("runs", type=click.Path(), nargs=-1, required=True)
@flags_from(
    promptkit.report_runs, "table output overwrite", table={"type": click.Choice(["csv", "latex"])}
)
def report(flags: Flags) -> Output:
    result = flags.build(promptkit.report_runs)
    details = result.details or {}
    if not details["file"]:
        return result, [details["text"].rstrip("\n")]
    paired = details["tables"]["differences"]
    lines = [as_line(_DIFFERENCE.format(**row), "terminal") for row in paired]
    return result, printing.page([*verdicts.paired(paired), f"Wrote {details['file']}."], "", lines)


@command(promptkit.card, "card runs/first runs/audit --output README.md")
@click.argument("runs", type=click.Path(), nargs=-1, required=True)
@flags_from(promptkit.card, "output watts overwrite")
def card(flags: Flags) -> Output:
    flags.refuse_without("output", "overwrite")
    output = flags["output"]
    result = flags.build(promptkit.card)
    return result, [f"Wrote {output}." if output else (result.details or {})["card"]]
