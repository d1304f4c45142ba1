"""Candidates from T5 or AutoPrompt, both of which need weights on this machine."""

from dataclasses import replace
from functools import partial

from promptkit.data.splits import in_turns
from promptkit.errors import InputError
from promptkit.methods.search import autoprompt, t5
from promptkit.methods.search.label_words import find_words
from promptkit.methods.search.options import SearchEffort, SearchInputs, TemplateSearch
from promptkit.methods.search.ranking import Ranker
from promptkit.methods.search.searching import Candidates, Searching
from promptkit.models.backends import open_model
from promptkit.models.capabilities import ScoresSlots, Tunable, is_local
from promptkit.models.options import DEFAULT_GENERATOR, Model
from promptkit.prompts.pvp import PVP

_JOINT = 10
"""LM-BFF's joint search crosses its ten best templates with ten mappings each."""


def checked_generator(search: TemplateSearch, model: ScoresSlots, purpose: str) -> Model:
    """T5's options, once it is known to fill gaps, and `model` to have a head to score with."""
    assert is_local(model)
    model.expect_head()
    t5.Vocabulary(open_model(generator := _generator(search, model), Tunable, purpose))
    return generator


def propose(
    inputs: SearchInputs,
    search: TemplateSearch,
    searching: Searching,
    given: Candidates,
    ranker: Ranker,
) -> Candidates:
    """The `given` candidates, and new templates with the first PVP's label words."""
    candidates, first, contest = list(given), inputs.setup.pvps[0], searching.contest
    if not inputs.has_words:
        word_ranker = replace(ranker, trials=ranker.trials.within("first-words"))
        method = "lm-bff" if search.method == "t5" else search.method
        pvps = find_words(word_ranker, [first], contest.effort, _JOINT, method)
        first = pvps[contest.rank(pvps, ranker.rows)[0].candidate]
        candidates.insert(0, (first, "label search"))
    # Label words found for the whole search saw every row, so a fold cannot reuse their templates.
    outer = searching.ranker if inputs.has_words else ranker
    existing = {pvp.template for pvp, _ in candidates if pvp.label_words == first.label_words}
    for template in _templates(search, outer, ranker, first, contest.effort):
        if template not in existing:
            pvp = PVP(template, first.label_words, multi_token=first.multi_token, hinge=first.hinge)
            candidates.append((pvp, search.method))
    if search.joint:
        pvps = [pvp for pvp, _ in candidates]
        best = [pvps[entry.candidate] for entry in contest.rank(pvps, ranker.rows)[:_JOINT]]
        candidates += [(pvp, "joint") for pvp in find_words(ranker, best, contest.effort, _JOINT)]
    return candidates


def _generator(search: TemplateSearch, model: ScoresSlots) -> Model:
    return Model(search.generator or DEFAULT_GENERATOR, model.options.dtype)


def _templates(
    search: TemplateSearch, outer: Ranker, ranker: Ranker, pvp: PVP, effort: SearchEffort
) -> list[str]:
    """Templates made from the ranker's rows alone. In a fold, those are some of `outer`'s."""
    rows, task = in_turns(ranker.rows)[: effort.generation_rows], ranker.task
    if search.method == "autoprompt":
        assert is_local(ranker.model)
        triggers = autoprompt.TriggerSearch(ranker.model, task, pvp, rows)
        count = search.triggers or autoprompt.TRIGGERS
        return triggers.templates(count, effort.iterations, ranker.trials, ranker.seed)
    # Generating is slow, so a fold reuses what T5 made from its rows in the outer search.
    generator = _generator(search, ranker.model)
    generate = partial(t5.propose, generator, task.fields, pvp, effort=effort)
    outer_rows = in_turns(outer.rows)[: effort.generation_rows]
    templates = generate(outer_rows, trials=outer.trials, allowed=ranker.rows)
    if not (templates := templates or generate(rows, trials=ranker.trials)):
        raise InputError(
            f"{generator.name} finished no template with a slot. Raise --beams, or use a "
            f"generator that was trained to fill gaps, such as {DEFAULT_GENERATOR}."
        )
    return templates
