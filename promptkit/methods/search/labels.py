"""Finding label words for the given templates, and ranking them with the given ones."""

from dataclasses import asdict

from promptkit.methods.search import petal
from promptkit.methods.search.options import LabelSearch, SearchEffort, SearchInputs
from promptkit.methods.search.searching import Searching
from promptkit.methods.search.verbalizing import find_petal_words, find_words, merged
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.options import Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result

# Fewer rows than this hold too few words to stand for the language of the task.
_VOCABULARY_ROWS = 1000


def find(inputs: SearchInputs, options: Model, search: LabelSearch, run: Run) -> Result:
    effort = SearchEffort.at(run.effort, finalists=search.finalists)
    searching = Searching.open(inputs, options, "search-labels")
    templates, given = inputs.setup.pvps, inputs.contestants

    def work(job: Job) -> Result:
        ranker, keep = searching.ranker(job), max(1, search.keep // len(templates))
        if search.method == "petal":
            pool = inputs.setup.draw(job.seed).unlabelled
            enough = len(pool) >= _VOCABULARY_ROWS or "unlabeled" in inputs.setup.corpus.tables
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
        "search-labels", inputs.setup, {"model": options}, asdict(search), run, work, effort
    )
