"""promptkit beside each baseline, in turns and on the same rows. Run nothing else meanwhile."""

import json
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import click

from experiments import record
from experiments.benchmark import (
    answering,
    commands,
    encoder,
    growth,
    likelihoods,
    probes,
    search,
    serving,
)
from experiments.printing import as_table
from promptkit.cli.allocator import keep_freed_memory
from promptkit.json_types import JsonObject

CASES = {
    "search-templates": partial(commands.beside_release, "search-templates"),
    "ccs-command": partial(commands.beside_release, "ccs"),
    "first-request": commands.first_request,
    "fine-tuning": encoder.fine_tuning,
    "scoring": encoder.scoring,
    "generating": search.generating,
    "ccs": probes.probing,
    "sweep": probes.sweeping,
    "in-context": likelihoods.in_context,
    "crows-causal": likelihoods.crows_causal,
    "crows-masked": likelihoods.crows_masked,
    "answering": answering.behind_demonstrations,
    "answering-tuned": answering.short_prompt,
    "serving": serving.serving,
    "growth": growth.growth,
}


def table_row(line: JsonObject) -> JsonObject:
    mark = " (extrapolated)" if line["extrapolated"] else ""
    return {
        **{key: line[key] for key in ("work", "baseline")},
        "seconds": f"{line['seconds']} / {line['baseline_seconds']}{mark}",
        "ratio": f"{line['ratio']}" + ("" if line["ratio"] >= line["target"] else " MISSED"),
        "target": f"{line['target']}",
        "peak_MB": f"{line['peak_mb']} / {line['baseline_peak_mb']}",
        "same_answer": agreement(line),
    }


def agreement(line: JsonObject) -> str:
    if line["agrees"] is None:
        return "not compared"
    word = "yes" if line["agrees"] else "NO"
    if "accuracies" in line:
        return "accuracy {} / {}".format(*line["accuracies"])
    return f"{word} ({line['difference']})"


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option(
    "--record", "path", type=Path, help="Keep results in this file, and skip those there."
)
@click.option("--dtype", type=click.Choice(["auto", "float32"]), default="auto", help="Our side's.")
@click.option("--task", default="snips_weather", help="The rows of the answering cases.")
@click.option(
    "--tuned",
    type=click.Path(exists=True, file_okay=False),
    help="A run of train --prompt on that task, or its export. By default, the untuned model.",
)
@click.option("--llama-server", help="The program, or the URL of one that serves that model.")
@click.option("--json", "as_json", is_flag=True)
def main(
    cases: tuple[str, ...], path: Path | None, as_json: bool, **read_by_cases: str | None
) -> None:
    keep_freed_memory()  # As the command line does. The baselines gain from it too.
    lines = []
    with redirect_stdout(sys.stderr):
        for name in cases or CASES:
            entry = record.once(path, {"case": name}, lambda n=name: {"lines": list(CASES[n]())})
            lines += entry["lines"]
    comparisons = [table_row(line) for line in lines if "ratio" in line]
    if as_json:
        print(json.dumps(lines))
    else:
        for rows in filter(None, (comparisons, [line for line in lines if "ratio" not in line])):
            print(as_table(rows), end="\n\n")
    sys.exit(any(line.get("agrees") is False for line in lines))


if __name__ == "__main__":
    main()
