"""Commands that find and rank PVPs."""

import promptkit
from promptkit.cli import common_flags, next_steps, printing, verdicts
from promptkit.cli.declared import flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.running import Output, checking_test_flags, command
from promptkit.runs.results import Result


def _ranked(flags: Flags, result: Result) -> Output:
    step = next_steps.after_search(flags, result)
    return result, printing.page(verdicts.search(result), step, printing.ranking(result))


@command(
    "search-templates", promptkit.search_templates, "search-templates --data reviews.csv --k 16"
)
@common_flags.data
@common_flags.unlabeled
@common_flags.prompts
@common_flags.model()
@flags_from(promptkit.TemplateSearch, generator=common_flags.NAME_OR_FOLDER)
@common_flags.run
def search_templates(flags: Flags) -> Output:
    search = flags.build(promptkit.TemplateSearch)
    with checking_test_flags(flags):
        result = promptkit.search_templates(*flags.inputs(), search=search, run=flags.run())
    return _ranked(flags, result)


@command("search-labels", promptkit.search_labels, "search-labels --task sst2 --method petal")
@common_flags.data
@common_flags.unlabeled
@common_flags.prompts
@common_flags.model()
@flags_from(promptkit.LabelSearch)
@common_flags.run
def search_labels(flags: Flags) -> Output:
    search = flags.build(promptkit.LabelSearch)
    with checking_test_flags(flags):
        result = promptkit.search_labels(*flags.inputs(), search=search, run=flags.run())
    return _ranked(flags, result)


@command("select", promptkit.select, "select --task sst2 --learner fine-tuned --criterion mdl")
@common_flags.data
@common_flags.prompts
@common_flags.model()
@flags_from(promptkit.Selection)
@common_flags.run
def select(flags: Flags) -> Output:
    selection = flags.build(promptkit.Selection)
    with checking_test_flags(flags):
        result = promptkit.select(*flags.inputs(), selection=selection, run=flags.run())
    return _ranked(flags, result)
