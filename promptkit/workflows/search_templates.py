"""`promptkit search-templates`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from promptkit.data.corpus import Data
from promptkit.data.splits import in_turns
from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.models.options import DEFAULT_GENERATOR, Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.pvp import PVP
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.selection.criteria import CRITERIA
from promptkit.workflows.execution import Job, execute, reporting
from promptkit.workflows.ranked import search_result
from promptkit.workflows.setup import prepare


@dataclass(frozen=True)
class TemplateSearch:
    """What is left as None comes from the effort."""

    generator: str | Path | None = None
    beams: int | None = None
    finalists: int | None = None
    criterion: str = "cv"

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        require_at_least(1, beams=self.beams)
        require_at_least(0, finalists=self.finalists)


@reporting
def search_templates(
    data: Data | None = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    search: TemplateSearch | None = None,
    run: Run | None = None,
) -> Result:
    """Have T5 propose templates for the first PVP's words, and rank them with the given PVPs."""
    run, options, search = run or Run(), Model.of(model), search or TemplateSearch()
    setup = prepare(data, Prompts.of(prompts))
    setup.require_labels(run.seeds[0])
    given = {name: getattr(search, name) for name in ("beams", "finalists")}
    effort = replace(run.amounts, **{name: n for name, n in given.items() if n is not None})

    from promptkit.models.language_model import LanguageModel
    from promptkit.models.scoring import Prompted
    from promptkit.search import generation
    from promptkit.search.ranking import Ranker

    writer = Model(search.generator or DEFAULT_GENERATOR, options.dtype)
    generation.Vocabulary(LanguageModel(writer))
    scorer = LanguageModel(options)
    for pvp in setup.pvps:
        Prompted(scorer, pvp).check(setup.rows)
    first = setup.pvps[0]

    def work(job: Job) -> Result:
        draw = setup.draw(job.seed)
        rows = in_turns(draw.labelled)[: effort.generation_rows]
        if not job.trials.started:
            scorer.require_head()
        found = generation.propose(writer, setup.task.fields, first, rows, effort.beams, job.trials)
        if not found:
            raise InputError(
                f"{writer.name} finished no template with a slot. Raise --beams, or use a "
                f"generator that was trained to fill gaps, such as {DEFAULT_GENERATOR}."
            )
        known = {pvp.template for pvp in setup.pvps if pvp.label_words == first.label_words}
        new = [
            PVP(template, first.label_words, multi_token=first.multi_token)
            for template in found
            if template not in known
        ]
        pvps = [*setup.pvps, *new]
        ranker = Ranker(scorer, setup.task, draw.labelled, job.trials, job.seed)
        ranking = ranker.rank(pvps, effort, search.criterion, protected=[0])
        sources = ["given"] * len(setup.pvps) + ["t5"] * len(new)
        return search_result(setup, job, draw, scorer, pvps, sources, ranking)

    models = {"model": options, "generator": writer}
    return execute("search-templates", setup, models, asdict(search), run, work)
