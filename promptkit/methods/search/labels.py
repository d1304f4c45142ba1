"""Finding label words for the given templates, and ranking them with the given ones."""

from dataclasses import asdict

from promptkit.methods.search import petal
from promptkit.methods.search.label_words import find_by_group, find_words
from promptkit.methods.search.options import LabelSearch, SearchEffort, SearchInputs
from promptkit.methods.search.ranking import Ranker
from promptkit.methods.search.searching import (
    Candidates,
    Searching,
    open_checked,
    refuse_unused_criterion,
)
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.options import Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result

# Fewer rows than this hold too few words to stand for the language of the task.
_VOCABULARY_ROWS = 1000


def find(inputs: SearchInputs, options: Model, search: LabelSearch, run: Run) -> Result:
    effort = SearchEffort.at(run.effort, finalists=search.finalists)
    refuse_unused_criterion(search.criterion, inputs.setup, effort)
    setup, templates = inputs.setup, inputs.setup.pvps
    model = open_checked(options, "search-labels", setup, inputs.given_pvps, tunable=True)
    keep = max(1, search.keep // len(templates))

    def propose(ranker: Ranker) -> Candidates:
        if search.method == "petal":
            pool = setup.draw(ranker.seed).unlabelled
            enough = len(pool) >= _VOCABULARY_ROWS or "unlabeled" in setup.corpus.tables
            vocabulary = petal.frequent_words(pool) if enough else None
            count = search.words or petal.WORDS
            groups = [templates] if search.joint else [[template] for template in templates]
            pvps = find_by_group(
                ranker, groups, effort, lambda slots: [petal.petal_choice(slots, count, vocabulary)]
            )
        else:
            pvps = find_words(ranker, templates, effort, keep, search.method, search.neighbours)
        given = [(pvp, "given") for pvp in inputs.given_pvps if not search.only_found]
        return given + [(pvp, search.method) for pvp in pvps]

    def work(job: Job) -> Result:
        return Searching.start(setup, job, model, effort, search.criterion).result(propose)

    return execute("search-labels", setup, {"model": options}, asdict(search), run, work, effort)
