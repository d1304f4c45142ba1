"""Fill a published table, and print it beside the published figures. It resumes."""

import io
import json
import shlex
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import click

from experiments import record
from experiments.printing import as_table
from experiments.reproduce import lm_bff, others, pet
from experiments.reproduce.cells import Cell
from promptkit.cli.main import main as promptkit_command

TABLES = {
    "lm-bff": lm_bff.cells,
    "lm-bff-large": lm_bff.large_cells,
    "pet": pet.pet_cells,
    "advantage": pet.advantage_cells,
    "selection": others.selection_cells,
    "ccs": others.ccs_cells,
    "ccs-base": others.ccs_base_cells,
    "audits": others.audit_cells,
}


def fill(cell: Cell, seed: int, extra: tuple[str, ...] = ()) -> dict[str, Any]:
    start, result = time.perf_counter(), {}
    for command in cell.commands:
        if callable(command):
            result = command()
            continue
        words = [result["run"] if w == "{previous}" else w for w in shlex.split(command)]
        with redirect_stdout(io.StringIO()) as printed:
            promptkit_command(
                [*words, "--seed", str(seed), "--json", *extra], standalone_mode=False
            )
        result = json.loads(printed.getvalue())
    figures = {name: figure.read(result) for name, figure in cell.figures.items()}
    return {"figures": figures, "seconds": round(time.perf_counter() - start)}


@click.command(help=f"{__doc__} Flags after -- go to every promptkit command.")
@click.argument("table", type=click.Choice(list(TABLES)))
@click.argument("extra", nargs=-1)
@click.option("--paper", is_flag=True, help="The published settings, which want a GPU and the hub.")
@click.option("--rows", metavar="A,B", help="Only these.")
@click.option("--columns", metavar="A,B", help="Only these.")
@click.option(
    "--record", "path", type=Path, help="Keep results in this file, and skip those there."
)
def main(
    table: str, extra: tuple[str, ...], paper: bool, rows: str, columns: str, path: Path | None
) -> None:
    lines, cells = [], list(TABLES[table](paper))
    for what, names in (("row", rows), ("column", columns)):
        known = click.Choice(list(dict.fromkeys(getattr(cell, what) for cell in cells)))
        wanted = [known(name) for name in names.split(",")] if names else known.choices
        cells = [cell for cell in cells if getattr(cell, what) in wanted]
    for cell in cells:
        key = {"table": table, "paper": paper, "row": cell.row, "column": cell.column}
        runs = [
            record.once(
                path, {**key, "seed": seed, "extra": list(extra)}, partial(fill, cell, seed, extra)
            )
            for seed in cell.seeds
        ]
        for name, figure in cell.figures.items():
            found = [run["figures"][name] for run in runs]
            ours = f"{fmean(found):.2f}" + (f" ± {pstdev(found):.2f}" if found[1:] else "")
            named = {"row": cell.row, "column": cell.column, "figure": name}
            lines.append(
                {
                    **named,
                    "ours": ours,
                    "published": "" if figure.published is None else str(figure.published),
                }
            )
    print(as_table(lines))


if __name__ == "__main__":
    main()
