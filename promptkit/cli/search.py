"""Commands that find and rank PVPs."""

from typing import Any

import promptkit
from promptkit.cli import flags, printing
from promptkit.cli.declared import command, of
from promptkit.cli.running import respond
from promptkit.runs.results import Result


@command(
    "search-templates", promptkit.search_templates, "search-templates --data reviews.csv --k 16"
)
@flags.data
@flags.unlabeled
@flags.prompts
@flags.model()
@of(promptkit.TemplateSearch, generator=flags.NAME_OR_FOLDER)
@flags.run
def search_templates(**given: Any) -> None:
    def call() -> Result:
        search, run = flags.build(promptkit.TemplateSearch, given), flags.build_run(given)
        return promptkit.search_templates(*flags.build_inputs(given), search=search, run=run)

    respond(given, call, printing.ranking)


@command("search-labels", promptkit.search_labels, "search-labels --task sst2 --method petal")
@flags.data
@flags.unlabeled
@flags.prompts
@flags.model()
@of(promptkit.LabelSearch)
@flags.run
def search_labels(**given: Any) -> None:
    def call() -> Result:
        search, run = flags.build(promptkit.LabelSearch, given), flags.build_run(given)
        return promptkit.search_labels(*flags.build_inputs(given), search=search, run=run)

    respond(given, call, printing.ranking)


@command("select", promptkit.select, "select --task sst2 --learner fine-tuned --criterion mdl")
@flags.data
@flags.prompts
@flags.model()
@of(promptkit.Selection)
@flags.run
def select(**given: Any) -> None:
    def call() -> Result:
        selection, run = flags.build(promptkit.Selection, given), flags.build_run(given)
        return promptkit.select(*flags.build_inputs(given), selection=selection, run=run)

    respond(given, call, printing.ranking)


COMMANDS = (search_templates, search_labels, select)
