"""`promptkit search-templates`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.data.splits import in_turns
from promptkit.errors import InputError
from promptkit.methods.search.options import SearchEffort, TemplateSearch
from promptkit.methods.search.searching import Searching
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.setup import DataLike
from promptkit.models.options import DEFAULT_GENERATOR, Model
from promptkit.prompts.options import PromptsLike
from promptkit.prompts.pvp import PVP
from promptkit.runs.options import Run
from promptkit.runs.results import Result

if TYPE_CHECKING:
    from promptkit.methods.search.ranking import Ranker

_JOINT = 10
"""LM-BFF's joint search crosses its ten best templates with ten mappings each."""


@reporting
def search_templates(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    search: TemplateSearch | None = None,
    run: Run | None = None,
) -> Result:
    """Propose templates, and rank them with the given ones from the few labels.

    The proposals use the first PVP's label words.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's own.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        search: How to propose and rank, as a `TemplateSearch`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The winner as `chosen`, all the `candidates`, and the winner's `metrics` on any test rows.

    Example:
        >>> found = search_templates(Data(task="demo", k=4), run=Run(effort="quick"))
        >>> "{mask}" in found.chosen["template"]
        True
    """
    run, options, search = run or Run(), Model.of(model), search or TemplateSearch()
    effort = SearchEffort.at(
        run.effort, beams=search.beams, finalists=search.finalists, iterations=search.iterations
    )
    searching = Searching.prepare(data, prompts, options, run)
    models = {"model": options}

    from promptkit.methods.search.t5 import Vocabulary
    from promptkit.methods.search.verbalizing import find_words, merged
    from promptkit.models.local.language_model import LanguageModel

    if search.method == "t5":
        models["generator"] = Model(search.generator or DEFAULT_GENERATOR, options.dtype)
        Vocabulary(LanguageModel(models["generator"]))

    def work(job: Job) -> Result:
        ranker, pvps = searching.ranker(job), list(searching.contestants)
        sources, first = ["given"] * len(pvps), searching.setup.pvps[0]
        if not searching.has_words:
            starter = replace(ranker, trials=job.trials.within("first-words"))
            word_method = "lm-bff" if search.method == "t5" else search.method
            found, ranked = find_words(starter, [first], effort, _JOINT, word_method)
            first = found[ranked[0].candidate]
            pvps, sources = [first, *pvps], ["label search", *sources]
        known = {pvp.template for pvp in pvps if pvp.label_words == first.label_words}
        for template in _propose(search, models.get("generator"), ranker, first, effort):
            if template not in known:
                pvps.append(
                    PVP(
                        template,
                        first.label_words,
                        multi_token=first.multi_token,
                        hinge=first.hinge,
                    )
                )
                sources.append(search.method)
        screened = ranker.screen(pvps, effort, protected=[0])
        if search.joint:
            best = [pvps[entry.candidate] for entry in screened[: min(_JOINT, effort.screened)]]
            found, ranked = find_words(ranker, best, effort, _JOINT)
            pvps, sources = pvps + found, sources + ["joint"] * len(found)
            screened = merged(screened, ranked)
        ranking = ranker.final(pvps, screened, effort, search.criterion)
        return searching.result(job, ranker, pvps, sources, ranking)

    return execute("search-templates", searching.setup, models, asdict(search), run, work, effort)


def _propose(
    search: TemplateSearch,
    generator: Model | None,
    ranker: "Ranker",
    pvp: PVP,
    effort: SearchEffort,
) -> list[str]:
    from promptkit.methods.search import autoprompt, t5

    rows, task = in_turns(ranker.rows)[: effort.generation_rows], ranker.task
    if generator is None:
        triggers = autoprompt.TriggerSearch(ranker.model, task, pvp, rows)
        count = search.triggers or autoprompt.TRIGGERS
        return triggers.templates(count, effort.iterations, ranker.trials, ranker.seed)
    found = t5.propose(generator, task.fields, pvp, rows, effort.beams, ranker.trials)
    if not found:
        raise InputError(
            f"{generator.name} finished no template with a slot. Raise --beams, or use a "
            f"generator that was trained to fill gaps, such as {DEFAULT_GENERATOR}."
        )
    return found
