"""Proposing templates for the given label words, and ranking them with the given ones."""

import sys
from dataclasses import asdict, replace
from functools import partial

from promptkit.methods.search import chat_templates
from promptkit.methods.search.options import SearchEffort, SearchInputs, TemplateSearch
from promptkit.methods.search.searching import (
    Searching,
    most_calls,
    open_checked,
    refuse_unused_criterion,
)
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Chats
from promptkit.models.options import Model
from promptkit.options import Default
from promptkit.runs.options import Run
from promptkit.runs.results import Result


def find(inputs: SearchInputs, options: Model, search: TemplateSearch, run: Run) -> Result:
    search = replace(search, method=_method(search, options))
    amounts = {name: getattr(search, name) for name in ("beams", "finalists", "iterations")}
    effort, setup, models = SearchEffort.at(run.effort, **amounts), inputs.setup, {"model": options}
    refuse_unused_criterion(search.criterion, setup, effort)
    needs_weights = search.method != "instructions" or effort.finalists > 1 or search.joint
    purpose = f"search-templates --method {search.method}"
    model = open_checked(options, purpose, setup, inputs.given_pvps, tunable=needs_weights)
    if search.method == "instructions":
        name = search.generator or Default(options.name)
        models["generator"] = replace(options, name=name, chat=True)
        proposer = open_model(models["generator"], Chats, purpose, sys.maxsize)
    else:
        from promptkit.methods.search import local_templates  # It loads torch.

        if search.method == "t5":
            models["generator"] = local_templates.checked_generator(search, model, purpose)

    def work(job: Job) -> Result:
        searching = Searching.start(setup, job, model, effort, search.criterion)
        given = [(pvp, "given") for pvp in inputs.given_pvps if not search.only_found]
        if search.method != "instructions":
            propose = partial(local_templates.propose, inputs, search, searching, given)
            return searching.result(propose)
        shown = chat_templates.shown_rows(searching.ranker.rows)
        write = partial(chat_templates.propose, proposer, searching, setup.pvps, shown)
        return searching.result(lambda ranker: given + write(ranker), shown)

    per_search = chat_templates.most_candidates(effort.rounds)
    writing = chat_templates.most_calls_to_propose(effort.rounds)
    calls = most_calls(setup, effort, run, len(setup.pvps) + per_search, per_search, writing)
    settings = asdict(search)
    return execute("search-templates", setup, models, settings, run, work, effort, most_calls=calls)


def _method(search: TemplateSearch, options: Model) -> str:
    """For a chat model the default is `instructions`, unless a flag of T5's search was given."""
    if not (isinstance(search.method, Default) and options.chat) or search.beams or search.joint:
        return search.method
    generator = replace(options, name=search.generator or options.name, chat=False, system=None)
    is_t5 = open_model(generator, Chats, "search-templates").kind == "seq2seq"
    return search.method if is_t5 else Default("instructions")
