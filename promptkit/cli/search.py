"""Commands that find and rank PVPs."""

from collections.abc import Callable

import promptkit
from promptkit.cli import common_flags, next_steps, printing
from promptkit.cli.declared import flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.running import Output, checking_test_flags, command
from promptkit.report import verdicts
from promptkit.runs.results import Result


def _ranked(flags: Flags, api: Callable[..., Result], **options: object) -> Output:
    with checking_test_flags(flags):
        result = api(*flags.inputs(), **options, run=flags.run())
    step = next_steps.after_search(flags, result)
    return result, printing.page(verdicts.of_run("search", result), step, printing.ranking(result))


@command(promptkit.search_templates, "search-templates --data reviews.csv --k 16")
@common_flags.prompted_run()
@common_flags.unlabeled
@flags_from(promptkit.TemplateSearch, generator=common_flags.NAME_OR_FOLDER)
def search_templates(flags: Flags) -> Output:
    return _ranked(flags, promptkit.search_templates, search=flags.build(promptkit.TemplateSearch))


@command(promptkit.search_labels, "search-labels --task sst2 --method petal")
@common_flags.prompted_run()
@common_flags.unlabeled
@flags_from(promptkit.LabelSearch)
def search_labels(flags: Flags) -> Output:
    return _ranked(flags, promptkit.search_labels, search=flags.build(promptkit.LabelSearch))


@command(promptkit.select, "select --task sst2 --learner fine-tuned --criterion mdl")
@common_flags.prompted_run()
@flags_from(promptkit.Selection)
def select(flags: Flags) -> Output:
    return _ranked(flags, promptkit.select, selection=flags.build(promptkit.Selection))
