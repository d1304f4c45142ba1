"""`promptkit search-templates`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.data.splits import in_turns
from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.models.options import DEFAULT_GENERATOR, Model
from promptkit.prompts.options import PromptsLike
from promptkit.prompts.pvp import PVP
from promptkit.runs.options import Effort, Run
from promptkit.runs.results import Result
from promptkit.selection.criteria import CRITERIA
from promptkit.workflows.execution import Job, execute, reporting
from promptkit.workflows.searching import Searching
from promptkit.workflows.setup import DataLike

if TYPE_CHECKING:
    from promptkit.search.ranking import Ranker

TEMPLATE_METHODS = ("t5", "autoprompt")
_JOINT = 10
"""LM-BFF's joint search crosses its ten best templates with ten mappings each."""


@dataclass(frozen=True)
class TemplateSearch:
    """What is left as None comes from the effort."""

    generator: str | Path | None = None
    beams: int | None = None
    finalists: int | None = None
    criterion: str = "cv"
    method: str = "t5"
    triggers: int | None = None
    iterations: int | None = None
    joint: bool = False
    """Also search label words for each of the best templates."""

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        require_choice("method", self.method, TEMPLATE_METHODS)
        require_at_least(1, beams=self.beams, triggers=self.triggers, iterations=self.iterations)
        require_at_least(0, finalists=self.finalists)
        for name in ("triggers", "iterations") if self.method == "t5" else ("generator", "beams"):
            if getattr(self, name) is not None:
                raise InputError(f"--method {self.method} does not use --{name}.")


@reporting
def search_templates(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    search: TemplateSearch | None = None,
    run: Run | None = None,
) -> Result:
    """Propose templates for the first PVP's words, and rank them together with the given PVPs."""
    run, options, search = run or Run(), Model.of(model), search or TemplateSearch()
    effort = run.amounts.but(
        beams=search.beams, finalists=search.finalists, iterations=search.iterations
    )
    searching = Searching.prepare(data, prompts, options, run)
    models = {"model": options}

    from promptkit.models.language_model import LanguageModel
    from promptkit.search.generation import Vocabulary
    from promptkit.search.verbalizing import find_words, merged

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

    return execute("search-templates", searching.setup, models, asdict(search), run, work)


def _propose(
    search: TemplateSearch, generator: Model | None, ranker: "Ranker", pvp: PVP, effort: Effort
) -> list[str]:
    from promptkit.search import autoprompt, generation

    rows, task = in_turns(ranker.rows)[: effort.generation_rows], ranker.task
    if generator is None:
        triggers = autoprompt.TriggerSearch(ranker.model, task, pvp, rows)
        count = search.triggers or autoprompt.TRIGGERS
        return triggers.templates(count, effort.iterations, ranker.trials, ranker.seed)
    found = generation.propose(generator, task.fields, pvp, rows, effort.beams, ranker.trials)
    if not found:
        raise InputError(
            f"{generator.name} finished no template with a slot. Raise --beams, or use a "
            f"generator that was trained to fill gaps, such as {DEFAULT_GENERATOR}."
        )
    return found
