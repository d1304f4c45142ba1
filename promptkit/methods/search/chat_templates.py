"""Candidate PVPs for a chat model. Each is the user's prompt, whole, with something changed.

The changes are tried in turn on whichever leads: listing the answers, the proposer's edits, other
answer words, and demonstrations. Rows that the proposer reads, or that are shown, judge nothing.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple
from functools import partial

from promptkit.data.splits import in_turns
from promptkit.data.targets import answered
from promptkit.errors import InputError, OutOfCalls
from promptkit.methods.search.contest import Rows
from promptkit.methods.search.ranking import Ranker
from promptkit.methods.search.searching import DEMONSTRATIONS, Candidates, Searching
from promptkit.methods.shared.proposer import SHOWN_ROWS, Case, propose_edits, write_instruction
from promptkit.models.capabilities import Chats
from promptkit.prompts.edits import Edit, edited
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.stock import words_from_names
from promptkit.prompts.storage import as_template
from promptkit.prompts.template import escape

_MOST_SHOWN, _MOST_QUOTED_WORDS, _MOST_LISTED = 8, 40, 20
_FIELD = re.compile(r"(?<!\{)\{\w")
_SLOT = re.compile(r"(\s*Answer:)?\s*\{mask\}\W*\Z")
"""The end of a template that asks a question, where the list of answers can go."""


def shown_rows(rows: Rows) -> list[Example]:
    """A quarter of the rows at most, leaving every class some to judge with."""
    turns = in_turns(rows)
    spare = [r for n, r in enumerate(turns) if any(o.label == r.label for o in turns[n + 1 :])]
    return spare[: min(_MOST_SHOWN, len(rows) // 4)]


def most_candidates(rounds: int) -> int:
    listings, instruction, answer_words, demonstrations = 2, 1, 4, 1
    return listings + instruction + rounds + answer_words + demonstrations


def most_calls_to_propose(rounds: int) -> int:
    """Besides judging: the proposer's replies, and each leader's answers to the shown rows."""
    return 1 + rounds * (1 + _MOST_SHOWN)


def propose(
    proposer: Chats, searching: Searching, given: Sequence[PVP], shown: Rows, ranker: Ranker
) -> Candidates:
    """New candidates, written from the `shown` rows and ranked on the ranker's."""
    task, contest, judges = searching.setup.task, searching.contest, ranker.rows
    if task.range or given[0].has_row_words:
        raise InputError("--method instructions needs classes with fixed words. Use --method t5.")
    # Fine-tuning reads one system prompt for all candidates, so there it cannot be edited.
    system = ranker.model.options.system if contest.effort.finalists < 2 else None
    candidates = [(pvp, "given") for pvp in given]

    def leader_after(challengers: Iterable[PVP], source: str) -> PVP:
        for pvp in challengers:
            if all(_wording(pvp) != _wording(known) for known, _ in candidates):
                candidates.append((pvp, source))
        ranking = contest.rank([pvp for pvp, _ in candidates], judges)
        return _editable(candidates[ranking[0].candidate if ranking else 0][0], judges)

    def edits_from(stage: str, ask: Callable[[], list[Edit]]) -> list[Edit]:
        with suppress(OutOfCalls):  # The candidates so far still compete.
            return [
                Edit(*pair) for pair in ranker.trials.once(stage, lambda: [*map(astuple, ask())])
            ]
        return []

    leader = leader_after(_with_answers_listed(leader_after([], "given")), "listed answers")
    if cases := [Case(row.text, _answer(leader, row.label)) for row in shown]:
        edits = edits_from("instruction", lambda: [Edit(write_instruction(proposer, cases))])
        leader = leader_after([_edited(leader, edits, system)], "instruction")
    for number in range(contest.effort.rounds if shown else 0):
        answers = contest.log_probs(contest.calibrated(leader, judges), shown)
        mistakes = [
            Case(
                row.text, _answer(leader, row.label), _answer(leader, task.labels[scores.argmax()])
            )
            for row, scores in zip(shown, answers, strict=True)
            if answered(scores) and task.labels[scores.argmax()] != row.label
        ]
        if mistakes := mistakes[number : number + SHOWN_ROWS]:
            texts = [*filter(None, [leader.edited_system or system]), str(leader.template)]
            edits = edits_from(f"edits-{number}", partial(propose_edits, proposer, texts, mistakes))
            leader = leader_after([_edited(leader, edits, system)], "edited")
    leader = leader_after(_with_other_words(leader), "answer words")
    if demonstrations := shown[: max(4, len(task.labels))]:
        leader_after([_with_demonstrations(leader, demonstrations)], DEMONSTRATIONS)
    return candidates[len(given) :]


def _wording(pvp: PVP) -> tuple[str, str | None]:
    return repr(pvp), pvp.edited_system


def _editable(pvp: PVP, rows: Rows) -> PVP:
    """The PVP as a template in our syntax. One that only code can render gets a plain question."""
    if type(template := as_template(pvp, rows)) is PVP:
        return template
    fields = "\n".join(f"{{{name}}}" for name in rows[0].text_columns)
    return PVP(f"{fields}\nWhat kind of text is this? {{mask}}", pvp.label_words)


def _reworded(pvp: PVP, template: str) -> PVP:
    changed = PVP(template, pvp.label_words, when=pvp.when, multi_token=pvp.multi_token)
    changed.edited_system = pvp.edited_system
    return changed


def _answer(pvp: PVP, label: str | None) -> str:
    return pvp.label_words[label or ""][0]


def _edited(pvp: PVP, edits: Sequence[Edit], given_system: str | None) -> PVP:
    """New rules go in the system prompt, if there is one. No edit touches a field or the slot."""
    system, template = pvp.edited_system or given_system, str(pvp.template)
    fields = re.findall(r"\{[^{}]*\}", template)
    for edit in edits:
        if system and edit.old in system:
            (system,) = edited([system], [edit], re.compile("(?!)"))
        elif not re.search("[{}]", edit.old) and not any(
            edit.old and edit.old in f for f in fields
        ):
            (template,) = edited([template], [Edit(escape(edit.new), edit.old)], _FIELD)
    changed_pvp = _reworded(pvp, template)
    changed_pvp.edited_system = None if system == given_system else system
    return changed_pvp


def _with_answers_listed(pvp: PVP) -> list[PVP]:
    """In both orders, since a model leans to the first or the last."""
    template, answers = str(pvp.template), [_answer(pvp, label) for label in pvp.labels]
    if len(answers) > _MOST_LISTED:
        return []
    slot = _SLOT.search(template)
    is_question = slot and (slot[1] or template[: slot.start()].endswith(("?", ".")))
    head, tail = (
        (template[: slot.start()], slot[0]) if slot and is_question else ("", f"\n{template}")
    )
    return [
        _reworded(pvp, f"{head} Answer {', '.join(order[:-1])} or {order[-1]}.{tail}".lstrip())
        for order in (answers, answers[::-1])
    ]


def _with_other_words(pvp: PVP) -> list[PVP]:
    """The same answers in another case or, unless the prompt names its answers, the labels."""
    words = {label: _answer(pvp, label) for label in pvp.labels}
    is_named = all(word.lower() in str(pvp.template).lower() for word in words.values())
    names = {} if is_named else words_from_names(pvp.labels) or {}
    return [
        pvp.with_label_words(cased)
        for spelling in filter(None, [words, {label: group[0] for label, group in names.items()}])
        for case in (str.capitalize, str.lower)
        for cased in [{label: case(word) for label, word in spelling.items()}]
        if len(set(cased.values())) == len(cased)
    ]


def _with_demonstrations(pvp: PVP, rows: Rows) -> PVP:
    """Each row is cut short, so that a long one cannot crowd out the row that is asked."""
    solved = "".join(
        f"Text: {escape(' '.join(row.text.split()[:_MOST_QUOTED_WORDS])[:400])}\n"
        f"Answer: {_answer(pvp, row.label)}\n\n"
        for row in rows
    )
    template = str(pvp.template)
    field = _FIELD.search(template)
    line_start = template.rfind("\n", 0, field.start() if field else 0) + 1
    return _reworded(pvp, template[:line_start] + solved + template[line_start:])
