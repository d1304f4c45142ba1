"""Proposing templates for the given label words, and ranking them with the given ones."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from promptkit.data.splits import in_turns
from promptkit.errors import InputError
from promptkit.methods.search import autoprompt, instructions, t5
from promptkit.methods.search.options import SearchEffort, SearchInputs, TemplateSearch
from promptkit.methods.search.ranking import Ranker
from promptkit.methods.search.searching import Candidates, Searching, most_calls, open_checked
from promptkit.methods.search.verbalizing import find_words
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Generates, ScoresSlots, Tunable
from promptkit.models.options import DEFAULT_GENERATOR, Model
from promptkit.options import Default
from promptkit.prompts.pvp import PVP
from promptkit.runs.options import Run
from promptkit.runs.results import Result

_JOINT = 10
"""LM-BFF's joint search crosses its ten best templates with ten mappings each."""


def find(inputs: SearchInputs, options: Model, search: TemplateSearch, run: Run) -> Result:
    search = replace(search, method=_method(search, options))
    amounts = {name: getattr(search, name) for name in ("beams", "finalists", "iterations")}
    effort, setup, models = SearchEffort.at(run.effort, **amounts), inputs.setup, {"model": options}
    asks_only = search.method == "instructions" and effort.finalists < 2 and not search.joint
    purpose = f"search-templates --method {search.method}"
    need = ScoresSlots if asks_only else Tunable
    model = open_checked(options, need, purpose, setup, inputs.contestants)
    if search.method == "t5":
        models["generator"] = Model(search.generator or DEFAULT_GENERATOR, options.dtype)
        model.expect_head()
        t5.Vocabulary(open_model(models["generator"], Tunable, purpose))
    elif search.method == "instructions":
        models["generator"] = replace(
            options, name=search.generator or Default(options.name), chat=True
        )
        writer = open_model(models["generator"], Generates, purpose, instructions.LENGTH)
        writer = model if models["generator"] == options else writer

    def work(job: Job) -> Result:
        searching = Searching.start(setup, job, model, effort, search.criterion)
        given = [(pvp, "given") for pvp in inputs.contestants if not search.only_found]
        if search.method == "instructions":
            shown = instructions.shown_rows(searching.ranker.rows)
            write = partial(instructions.propose, writer, searching, setup.pvps, shown)
            return searching.result(lambda ranker: given + write(ranker), shown)

        def propose(ranker: Ranker) -> Candidates:
            candidates, first, contest = list(given), setup.pvps[0], searching.contest
            if not inputs.has_words:
                starter = replace(ranker, trials=ranker.trials.within("first-words"))
                method = "lm-bff" if search.method == "t5" else search.method
                worded = find_words(starter, [first], effort, _JOINT, method)
                first = worded[contest.rank(worded, ranker.rows)[0].candidate]
                candidates.insert(0, (first, "label search"))
            # The words of a label search have seen every row, and so have templates made for them.
            whole = searching.ranker if inputs.has_words else ranker
            templates = _templates(search, models, whole, ranker, first, effort)
            known = {pvp.template for pvp, _ in candidates if pvp.label_words == first.label_words}
            rules: Any = {"multi_token": first.multi_token, "hinge": first.hinge}
            candidates += [
                (PVP(template, first.label_words, **rules), search.method)
                for template in templates
                if template not in known
            ]
            if search.joint:
                pvps = [pvp for pvp, _ in candidates]
                best = [pvps[own.candidate] for own in contest.rank(pvps, ranker.rows)[:_JOINT]]
                candidates += [(pvp, "joint") for pvp in find_words(ranker, best, effort, _JOINT)]
            return candidates

        return searching.result(propose)

    count = len(setup.pvps) + instructions.most_candidates(effort.instructions)
    anew = instructions.most_refinements(effort.instructions)
    writing = instructions.most_calls_to_propose(effort.instructions)
    most = most_calls(setup, effort, run, count, anew, writing)
    return execute(
        "search-templates", setup, models, asdict(search), run, work, effort, most_calls=most
    )


def _method(search: TemplateSearch, options: Model) -> str:
    """A chat model writes its own instructions, unless a flag of another method was given."""
    if not (isinstance(search.method, Default) and options.chat) or search.beams or search.joint:
        return search.method
    named = replace(options, name=search.generator or options.name, chat=False)
    is_t5 = open_model(named, Generates, "search-templates").kind == "seq2seq"
    return search.method if is_t5 else Default("instructions")


def _templates(
    search: TemplateSearch,
    models: dict[str, Model],
    whole: Ranker,
    ranker: Ranker,
    pvp: PVP,
    effort: SearchEffort,
) -> list[str]:
    """Templates that come from the ranker's rows alone, which are some of the `whole` search's."""
    rows, task = in_turns(ranker.rows)[: effort.generation_rows], ranker.task
    if search.method == "autoprompt":
        triggers = autoprompt.TriggerSearch(ranker.model, task, pvp, rows)
        count = search.triggers or autoprompt.TRIGGERS
        return triggers.templates(count, effort.iterations, ranker.trials, ranker.seed)
    # Proposing is the slow part, so what T5 made from these rows for the whole search serves again.
    propose = partial(t5.propose, models["generator"], task.fields, pvp, effort=effort)
    read = in_turns(whole.rows)[: effort.generation_rows]
    found = propose(read, trials=whole.trials, allowed=ranker.rows)
    found = found or propose(rows, trials=ranker.trials)
    if not found:
        raise InputError(
            f"{models['generator'].name} finished no template with a slot. Raise --beams, or use a "
            f"generator that was trained to fill gaps, such as {DEFAULT_GENERATOR}."
        )
    return found
