"""`promptkit search-labels`."""

from dataclasses import asdict, dataclass
from pathlib import Path

from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.models.options import Model
from promptkit.prompts.options import PromptsLike
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.selection.criteria import CRITERIA
from promptkit.workflows.execution import Job, execute, reporting
from promptkit.workflows.searching import Searching
from promptkit.workflows.setup import DataLike

LABEL_METHODS = ("lm-bff", "autoprompt", "petal")
# Fewer rows than this hold too few words to stand for the language of the task.
_VOCABULARY_ROWS = 1000


@dataclass(frozen=True)
class LabelSearch:
    method: str = "lm-bff"
    keep: int = 100
    """Mappings to keep, shared out over the templates."""
    neighbours: int | None = None
    """Consider only so many words nearest to each label's given word."""
    finalists: int | None = None
    criterion: str = "cv"
    words: int | None = None
    """PETAL's words a label; 10 by default."""
    joint: bool = False
    """PETAL finds one set of words for all the templates."""

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        require_choice("method", self.method, LABEL_METHODS)
        require_at_least(1, keep=self.keep, neighbours=self.neighbours, words=self.words)
        require_at_least(0, finalists=self.finalists)
        if self.neighbours and self.method != "lm-bff":
            raise InputError(f"--method {self.method} does not use --neighbours.")
        if self.method != "petal" and (self.words or self.joint):
            raise InputError("--words and --joint go with --method petal.")
        if self.method == "petal" and self.keep != LabelSearch.keep:
            raise InputError("--method petal finds one mapping a template, so it takes no --keep.")


@reporting
def search_labels(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    search: LabelSearch | None = None,
    run: Run | None = None,
) -> Result:
    """Find label words for the first template, or for each of the `top` ones, and rank them."""
    run, options, search = run or Run(), Model.of(model), search or LabelSearch()
    effort = run.amounts.but(finalists=search.finalists)
    searching = Searching.prepare(data, prompts, options, run, first=not search.joint)
    templates, given = searching.setup.pvps, searching.contestants
    if search.neighbours and not given:
        raise InputError("--neighbours needs words to be near. Give them with --label-words.")
    if search.method == "petal" and searching.setup.task.range:
        raise InputError("PETAL needs classes, and this task is a regression. Use --method lm-bff.")

    from promptkit.search import petal
    from promptkit.search.verbalizing import find_petal_words, find_words, merged

    def work(job: Job) -> Result:
        ranker, keep = searching.ranker(job), max(1, search.keep // len(templates))
        if search.method == "petal":
            pool = searching.setup.draw(job.seed).unlabelled
            enough = len(pool) >= _VOCABULARY_ROWS or "unlabeled" in searching.setup.corpus.tables
            vocabulary = petal.frequent_words(pool) if enough else None
            count = search.words or petal.WORDS
            found, ranked = find_petal_words(
                ranker, templates, effort, count, vocabulary, search.joint
            )
        else:
            found, ranked = find_words(
                ranker, templates, effort, keep, search.method, search.neighbours
            )
        screened = merged(ranker.screen(given, effort) if given else [], ranked)
        pvps, sources = [*given, *found], ["given"] * len(given) + [search.method] * len(found)
        ranking = ranker.final(pvps, screened, effort, search.criterion)
        return searching.result(job, ranker, pvps, sources, ranking)

    return execute("search-labels", searching.setup, {"model": options}, asdict(search), run, work)
