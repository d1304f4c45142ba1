"""Commands that find and rank PVPs."""

from typing import Any

import click

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.flags import option
from promptkit.cli.running import respond
from promptkit.models.options import DEFAULT_GENERATOR
from promptkit.runs.results import Result

finalists = option("--finalists", type=int, help="Candidates to fine-tune.  [default: by --effort]")


@click.command("search-templates")
@flags.data
@flags.prompts
@flags.model()
@option("--method", metavar="t5|autoprompt", help="[default: t5]")
@option("--generator", metavar="NAME|FOLDER", help=f"[default: {DEFAULT_GENERATOR}]")
@option("--beams", type=int, help="Templates to propose.  [default: by --effort]")
@option("--triggers", type=int, help="AutoPrompt's words.  [default: 3]")
@option("--iterations", type=int, help="AutoPrompt's steps.  [default: by --effort]")
@option("--joint", is_flag=True, help="Also search label words for the best templates.")
@finalists
@flags.criterion
@flags.run
def search_templates(**given: Any) -> None:
    """Propose templates, and rank them from the few labels."""

    def call() -> Result:
        search, run = flags.build(promptkit.TemplateSearch, given), flags.build_run(given)
        return promptkit.search_templates(*flags.build_inputs(given), search=search, run=run)

    respond(given, call, printing.ranking)


@click.command("search-labels")
@flags.data
@flags.unlabeled
@flags.prompts
@flags.model()
@option("--method", metavar="lm-bff|autoprompt|petal", help="[default: lm-bff]")
@option("--keep", type=int, help="Mappings to keep.  [default: 100]")
@option("--neighbours", type=int, metavar="N", help="Only the N words nearest each given one.")
@option("--words", type=int, metavar="N", help="PETAL's words a label.  [default: 10]")
@option("--joint", is_flag=True, help="PETAL finds one set of words for all the templates.")
@finalists
@flags.criterion
@flags.run
def search_labels(**given: Any) -> None:
    """Find label words for a template, and rank them from the few labels."""

    def call() -> Result:
        search, run = flags.build(promptkit.LabelSearch, given), flags.build_run(given)
        return promptkit.search_labels(*flags.build_inputs(given), search=search, run=run)

    respond(given, call, printing.ranking)


@click.command()
@flags.data
@flags.prompts
@flags.model()
@option("--learner", metavar="frozen|in-context|fine-tuned", help="[default: frozen]")
@flags.criterion
@option("--folds", type=int, help="[default: by --effort]")
@option("--alpha", type=float, help="Deviations that conservative CV adds.  [default: 1]")
@option("--orderings", type=int, help="Repeats with the rows reordered.  [default: 1]")
@option("--halving/--no-halving", default=True, help="Drop weak candidates early.")
@option("--learning-rates", metavar="1e-5,2e-5", callback=flags.numbers(float))
@option("--batch-sizes", metavar="4,8", callback=flags.numbers(int))
@option("--updates", metavar="20,40", callback=flags.numbers(int))
@flags.run
def select(**given: Any) -> None:
    """Rank given PVPs and training settings from the few labels."""

    def call() -> Result:
        selection, run = flags.build(promptkit.Selection, given), flags.build_run(given)
        return promptkit.select(*flags.build_inputs(given), selection=selection, run=run)

    respond(given, call, printing.ranking)


COMMANDS = (search_templates, search_labels, select)
