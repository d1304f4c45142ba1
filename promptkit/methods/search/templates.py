"""Proposing templates for the given label words, and ranking them with the given ones."""

from dataclasses import asdict, replace

from promptkit.data.splits import in_turns
from promptkit.errors import InputError
from promptkit.methods.search import autoprompt, t5
from promptkit.methods.search.options import SearchEffort, SearchInputs, TemplateSearch
from promptkit.methods.search.ranking import Ranker
from promptkit.methods.search.searching import Searching
from promptkit.methods.search.t5 import Vocabulary
from promptkit.methods.search.verbalizing import find_words, merged
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import DEFAULT_GENERATOR, Model
from promptkit.prompts.pvp import PVP
from promptkit.runs.options import Run
from promptkit.runs.results import Result

_JOINT = 10
"""LM-BFF's joint search crosses its ten best templates with ten mappings each."""


def find(inputs: SearchInputs, options: Model, search: TemplateSearch, run: Run) -> Result:
    effort = SearchEffort.at(
        run.effort, beams=search.beams, finalists=search.finalists, iterations=search.iterations
    )
    searching = Searching.open(inputs, options, "search-templates")
    models = {"model": options}

    if search.method == "t5":
        models["generator"] = Model(search.generator or DEFAULT_GENERATOR, options.dtype)
        Vocabulary(LanguageModel(models["generator"]))

    def work(job: Job) -> Result:
        ranker, pvps = searching.ranker(job), list(inputs.contestants)
        sources, first = ["given"] * len(pvps), inputs.setup.pvps[0]
        if not inputs.has_words:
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

    return execute("search-templates", inputs.setup, models, asdict(search), run, work, effort)


def _propose(
    search: TemplateSearch,
    generator: Model | None,
    ranker: Ranker,
    pvp: PVP,
    effort: SearchEffort,
) -> list[str]:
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
