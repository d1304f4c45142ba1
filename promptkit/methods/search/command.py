"""`promptkit search-templates`, `search-labels` and `select`: checking their inputs."""

from dataclasses import replace
from pathlib import Path

from promptkit.data.corpus import Data
from promptkit.data.datasets.facts import load_facts
from promptkit.data.metrics import load_metrics
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.search.options import (
    LabelSearch,
    SearchEffort,
    SearchInputs,
    Selection,
    TemplateSearch,
)
from promptkit.methods.shared.execution import reporting
from promptkit.methods.shared.found_prompts import asked_as_found
from promptkit.methods.shared.setup import DataLike, Setup, as_data, read_inputs, with_prompts
from promptkit.models.options import Model
from promptkit.prompts import facts
from promptkit.prompts.options import Prompts, PromptsLike, has_words
from promptkit.prompts.stock import words_from_names
from promptkit.prompts.template import escape
from promptkit.runs.options import Run
from promptkit.runs.results import Result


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
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        search: How to propose and rank, as a `TemplateSearch`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The winner as `chosen`, all the `candidates`, and the winner's `metrics` on any test rows.

    Example:
        >>> result = search_templates(Data(task="demo", k=4), run=Run(effort="quick"))
        >>> "{mask}" in result.chosen["template"]
        True
    """
    run, options = run or Run(), _model(model, prompts)
    inputs, search = _prepare_search(data, Prompts.of(prompts), run), search or TemplateSearch()

    from promptkit.methods.search import templates

    return templates.find(inputs, options, search, run)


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
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        search: How to find and rank the words, as a `LabelSearch`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The winner as `chosen`, all the `candidates`, and the winner's `metrics` on any test rows.

    Example:
        >>> result = search_labels(Data(task="demo", k=4), run=Run(effort="quick"))
        >>> list(result.chosen["label_words"])
        ['negative', 'positive']
    """
    run, options, search = run or Run(), _model(model, prompts), search or LabelSearch()
    inputs = _prepare_search(data, Prompts.of(prompts), run, first=not search.joint)
    if search.neighbours and not inputs.given_pvps:
        raise InputError("--neighbours needs words to be near. Give them with --label-words.")
    if search.method == "petal" and inputs.setup.task.range:
        raise InputError("PETAL needs classes, and this task is a regression. Use --method lm-bff.")

    from promptkit.methods.search import labels

    return labels.find(inputs, options, search, run)


@reporting
def select(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    selection: Selection | None = None,
    run: Run | None = None,
) -> Result:
    """Rank given PVPs and training settings from the few labels.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        selection: The learner and the criterion, as a `Selection`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The `candidates`, best first. With test rows, `details["hindsight"]` says how each one did.

    Example:
        >>> ranked = select(Data(task="demo", k=4))
        >>> ranked.labels_used, ranked.chosen == ranked.candidates[0]
        (8, True)
    """
    run, options = run or Run(), _model(model, prompts)
    setup = _prepare_selection(as_data(data), Prompts.of(prompts))
    setup.require_labels(run.seeds[0])

    from promptkit.methods.search.select import rank

    return rank(setup, options, selection or Selection(), run)


def _model(model: str | Path | Model | None, prompts: PromptsLike) -> Model:
    return asked_as_found(Model.of(model), Prompts.of(prompts)).fastest()


def _prepare_selection(data: Data, prompts: Prompts) -> Setup:
    user_pvps = prompts.user_pvps()
    if user_pvps and user_pvps[0].declared_labels == list(facts.WORDS):
        setup = Setup(load_facts(data), [], load_metrics(facts.TASK))
    else:
        setup, user_pvps = read_inputs(data, prompts)
    return with_prompts(setup, prompts, user_pvps)


def _prepare_search(
    data: DataLike, prompts: Prompts, run: Run, first: bool = False
) -> SearchInputs:
    effort = SearchEffort.at(run.effort)
    setup, user_pvps = read_inputs(data, prompts, dev_labels=effort.published)
    task, dev = setup.task, effort.published
    has_label_words = bool(prompts.verbalizers() or task.pvps or any(map(has_words, user_pvps)))
    needs_placeholders = not has_label_words and words_from_names(task.labels) is None
    if needs_placeholders:
        # Only the template is read, so any distinct words will do.
        prompts = replace(prompts, label_words={name: escape(name) for name in task.labels})
    setup = with_prompts(setup, prompts, user_pvps, first=first)
    setup.require_labels(run.seeds[0], dev=dev)
    rows = setup.draw(run.seeds[0], dev=dev).labelled
    if (count := len(effort.judges(rows, task))) < len(rows):
        warn(f"At this effort, candidates are screened on {count} of {len(rows)} labelled rows.")
    return SearchInputs(setup, [] if needs_placeholders else setup.pvps, has_label_words)
