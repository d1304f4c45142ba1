"""`promptkit search-labels`."""

from dataclasses import asdict
from pathlib import Path

from promptkit.errors import InputError
from promptkit.methods.search.options import LabelSearch, SearchEffort
from promptkit.methods.search.searching import Searching
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.setup import DataLike
from promptkit.models.options import Model
from promptkit.prompts.options import PromptsLike
from promptkit.runs.options import Run
from promptkit.runs.results import Result

# Fewer rows than this hold too few words to stand for the language of the task.
_VOCABULARY_ROWS = 1000


@reporting
def search_labels(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    search: LabelSearch | None = None,
    run: Run | None = None,
) -> Result:
    """Find label words for a template, and rank them from the few labels.

    It searches for the first template, or for each of the `top` ones.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's own.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        search: How to find and rank the words, as a `LabelSearch`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The winner as `chosen`, all the `candidates`, and the winner's `metrics` on any test rows.

    Example:
        >>> found = search_labels(Data(task="demo", k=4), run=Run(effort="quick"))
        >>> list(found.chosen["label_words"])
        ['negative', 'positive']
    """
    run, options, search = run or Run(), Model.of(model), search or LabelSearch()
    effort = SearchEffort.at(run.effort, finalists=search.finalists)
    searching = Searching.prepare(data, prompts, options, run, first=not search.joint)
    templates, given = searching.setup.pvps, searching.contestants
    if search.neighbours and not given:
        raise InputError("--neighbours needs words to be near. Give them with --label-words.")
    if search.method == "petal" and searching.setup.task.range:
        raise InputError("PETAL needs classes, and this task is a regression. Use --method lm-bff.")

    from promptkit.methods.search import petal
    from promptkit.methods.search.verbalizing import find_petal_words, find_words, merged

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

    return execute(
        "search-labels", searching.setup, {"model": options}, asdict(search), run, work, effort
    )
