"""A chat model proposes instructions from labelled rows, and mends the best from its mistakes.

The layout, the answer words and demonstrations are searched too, one after another. The rows that
the proposer sees, which are also the demonstrations, never judge a candidate.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from promptkit.data.splits import in_turns
from promptkit.data.targets import answered
from promptkit.errors import InputError, OutOfCalls
from promptkit.feedback import warn
from promptkit.methods.search.contest import Rows
from promptkit.methods.search.ranking import Ranker
from promptkit.methods.search.searching import DEMONSTRATIONS, Candidates, Searching
from promptkit.models.capabilities import Generates
from promptkit.models.options import Sampling
from promptkit.models.replies import is_refusal
from promptkit.models.served import calls
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Text
from promptkit.prompts.pvp import PVP
from promptkit.prompts.stock import words_from_names
from promptkit.prompts.template import escape, parse
from promptkit.runs.trials import Trials

LENGTH = 2048
_SAMPLING = Sampling(new_tokens=32, temperature=0.9, top_p=0.95)
_MOST_SHOWN, _MOST_WORDS = 8, 40
_MOST_LISTED = 20
Words = tuple[tuple[str, str], ...]
"""Each label with its answer."""


@dataclass(frozen=True)
class Draft:
    """A prompt's parts. All are plain text, which is escaped when they become a template."""

    instruction: str
    words: Words
    text_first: bool = True
    options: int = 0
    """The answers are listed forwards (1), backwards (-1) or not at all (0)."""
    solved: tuple[tuple[str, str], ...] = ()
    """Demonstrations, each a text and its label."""

    def pvp(self, fields: Sequence[str]) -> PVP:
        answers = [word for _, word in self.words][:: self.options or 1]
        choice = f" Answer {', '.join(answers[:-1])} or {answers[-1]}."
        ask = escape(self.instruction + (choice if self.options else ""))
        text = "\n".join(f"{_heading(name, fields)}: {{{name}}}" for name in fields)
        shown = "".join(
            escape(f"{demo}\nAnswer: {dict(self.words)[label]}\n\n") for demo, label in self.solved
        )
        body = f"{shown}{text}\n{ask}" if self.text_first else f"{ask}\n\n{shown}{text}\nAnswer:"
        return PVP(f"{body} {{mask}}", {label: escape(word) for label, word in self.words})


def _heading(field: str, fields: Sequence[str]) -> str:
    return escape(field.replace("_", " ").capitalize()) if fields[1:] else "Text"


def _quoted(row: Example) -> str:
    """A row as it is shown, cut short so that a long one cannot crowd the others out."""
    columns = row.text_columns
    return "\n".join(
        f"{_heading(name, columns)}: {' '.join(text.split()[:_MOST_WORDS])[:400]}"
        for name, text in zip(columns, row.texts, strict=True)
    )


def shown_rows(rows: Rows) -> list[Example]:
    """A quarter of the rows at most, leaving every class some to judge with."""
    turns = in_turns(rows)
    spare = [r for n, r in enumerate(turns) if any(o.label == r.label for o in turns[n + 1 :])]
    return spare[: min(_MOST_SHOWN, len(rows) // 4)]


def most_candidates(count: int) -> int:
    """The most that `propose` gives, for `count` instructions at first."""
    return 1 + count + most_refinements(count)


def most_refinements(count: int) -> int:
    """The most of those that are made from a leader, and so depend on the rows that judge."""
    layouts, mended, answer_words, demonstrations = 6, count // 2, 4, 1
    return layouts + mended + answer_words + demonstrations


def most_calls_to_propose(count: int) -> int:
    """Besides judging: the proposer's replies, and the leader's answers to the shown rows."""
    return count + count // 2 + _MOST_SHOWN


def propose(
    writer: Generates, searching: Searching, given: Sequence[PVP], shown: Rows, ranker: Ranker
) -> Candidates:
    """New candidates, written from the `shown` rows and refined on the ranker's."""
    task, contest, first = searching.setup.task, searching.contest, given[0]
    if task.range or first.has_row_words:
        raise InputError("--method instructions needs classes with fixed words. Use --method t5.")
    judges, count = ranker.rows, contest.effort.instructions
    words = tuple((label, group[0]) for label, group in first.words(judges[0]).items())
    drafts: dict[Draft, str] = {}

    def best(new: Iterable[Draft], source: str) -> list[Draft]:
        """All the drafts so far, best first."""
        drafts.update({draft: source for draft in new if draft not in drafts})
        # The given prompt goes first, which spares it from being dropped early.
        pvps = [first, *(draft.pvp(task.fields) for draft in drafts)]
        ranking = contest.rank(pvps, judges)
        measured = [list(drafts)[entry.candidate - 1] for entry in ranking if entry.candidate]
        return measured or list(drafts)

    def written(trials: Trials, stage: str, requests: Sequence[tuple[str, int]]) -> list[str]:
        asked = [(request, samples, searching.job.seed) for request, samples in requests]

        def write() -> list[list[str]]:
            with suppress(OutOfCalls):  # The candidates so far still compete.
                return writer.write(asked, _SAMPLING)
            return []

        replies = trials.once(stage, write)
        return list(filter(None, (_instruction(reply) for group in replies for reply in group)))

    question = _question_in(first)
    contest.scores.of([first], contest.judges(judges))  # First, in case the calls run out.
    trials = searching.job.trials
    proposed = written(trials, "proposing", _requests(question, shown, dict(words), count))
    if not proposed and calls.left() != 0:
        warn(f"{writer.name} wrote no usable instruction, so only the layout was searched.")
    ranked = best((Draft(text, words) for text in [question, *proposed]), "instruction")
    ranked = best((new for draft in ranked[:2] for new in _layouts(draft)), "layout")
    if shown:
        leader = contest.calibrated(ranked[0].pvp(task.fields), judges)
        answers = zip(shown, contest.log_probs(leader, shown), strict=True)
        said = [(row, task.labels[scores.argmax()]) for row, scores in answers if answered(scores)]
        if wrong := [(row, label) for row, label in said if row.label != label]:
            asking = _mending(ranked[0], wrong), max(1, count // 2)
            mended = written(ranker.trials, "mending", [asking])
            ranked = best((replace(ranked[0], instruction=text) for text in mended), "mended")
    ranked = best((replace(ranked[0], words=new) for new in _other_words(words)), "answer words")
    if solved := tuple((_quoted(row), row.label or "") for row in shown[: max(4, len(words))]):
        best([replace(ranked[0], solved=solved)], DEMONSTRATIONS)
    known = {repr(pvp) for pvp in given}
    pvps = {repr(pvp): (pvp, drafts[d]) for d in drafts for pvp in [d.pvp(task.fields)]}
    return [candidate for name, candidate in pvps.items() if name not in known]


def _question_in(pvp: PVP) -> str:
    """The question in the template, or else a plain one."""
    fixed = "\n".join(part.text for part in parse(pvp.template or "") if isinstance(part, Text))
    questions = re.findall(r"[A-Z][^\n?.]*\?", fixed)
    return questions[0].removeprefix("Question: ") if questions else "What kind of text is this?"


def _requests(start: str, shown: Rows, words: dict[str, str], count: int) -> list[tuple[str, int]]:
    """What to ask the proposer, each with the number of replies wanted."""
    answers = ", ".join(list(words.values())[:_MOST_LISTED])
    solved = "\n\n".join(f"{_quoted(row)}\nAnswer: {words[row.label or '']}" for row in shown)
    induce = (
        f"{solved}\n\nEach text above has one of these answers: {answers}. Write one short "
        "question that could be asked about any such text to get its answer."
    )
    reword = f'Rewrite this question in other words: "{start}" Its answers are: {answers}.'
    ending = " Reply with the question alone."
    return [(induce.lstrip() + ending, max(1, count // 2)), (reword + ending, max(1, count // 2))]


def _mending(draft: Draft, wrong: Sequence[tuple[Example, str]]) -> str:
    words = dict(draft.words)
    cases = "\n\n".join(
        f"{_quoted(row)}\nAnswer given: {words[said]}\nRight answer: {words[row.label or '']}"
        for row, said in wrong[:3]
    )
    return (
        f'The question "{draft.instruction}" was answered wrongly for these texts.\n\n{cases}\n\n'
        "Write one short, clearer question that would get the right answers. Reply with the "
        "question alone."
    )


def _instruction(reply: str) -> str:
    """The first whole question in a reply, without its lead-in. A refusal has none."""
    questions = re.findall(r"""[^\W\d_][^\n"“”*?.]{10,}\?""", "" if is_refusal(reply) else reply)
    return re.sub(r"^(\w+ ){0,2}\w+: ", "", next(iter(questions), ""))


def _layouts(draft: Draft) -> list[Draft]:
    listed = (1, -1) if len(draft.words) <= _MOST_LISTED else ()
    moved = replace(draft, text_first=False, options=1 if listed else 0)
    return [*(replace(draft, options=order) for order in listed), moved]


def _other_words(words: Words) -> list[Words]:
    """The same answers in another case, and the labels' names."""
    names = words_from_names([label for label, _ in words]) or {}
    spellings = [dict(words), {label: group[0] for label, group in names.items()}]
    return [
        tuple(zip(spelling, cased, strict=True))
        for spelling in filter(None, spellings)
        for case in (str.capitalize, str.lower)
        if len(set(cased := list(map(case, spelling.values())))) == len(spelling)
    ]
