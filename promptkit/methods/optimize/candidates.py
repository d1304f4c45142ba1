"""What the search may change about the given prompt, and the prompt that each change gives."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from promptkit.data.answer_metrics import leaves, normalised
from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.json_types import JsonObject
from promptkit.methods.optimize import schemas
from promptkit.methods.optimize.prompter import Prompter, Solved, with_demonstrations
from promptkit.prompts import chat
from promptkit.prompts.chat import ChatPrompt, Message, as_text, literal
from promptkit.prompts.edits import Edit, edited

Form = Literal["as given", "schema", "spans", "reasoning"]
"""`spans` is a schema for each row, whose values must be copied from that row."""

_REASON_FIRST = (
    'First work it out step by step. Then end with a line that starts with "Answer:", and gives '
    "the answer as it is asked for."
)
_MOST_DEMONSTRATIONS, _DEMONSTRATION_CHARACTERS = 32, 12_000
_REPEATED_CHARACTERS = 300
"""A user's turn that is longer than this is not repeated in each demonstration."""


class Demonstration(NamedTuple):
    row: int
    reply: str = ""
    """A reply of the model's that was graded right. By default the row's right answer is shown."""


@dataclass(frozen=True)
class Candidate:
    demonstrations: tuple[Demonstration, ...] = ()
    nearest: int = 0
    form: Form = "as given"
    edits: tuple[Edit, ...] = ()
    shaped_by: frozenset[int] = field(default=frozenset(), compare=False)
    """The rows that the proposer read to write its edits, which therefore cannot judge it."""

    @property
    def is_plain(self) -> bool:
        """Whether one request, with the row filled in, serves every row."""
        return not self.nearest and self.form != "spans"

    def description(self) -> JsonObject:
        counts = {"demonstrations": len(self.demonstrations), "nearest": self.nearest}
        return {**counts, "form": self.form, "edits": len(self.edits)}


GIVEN = Candidate()


@dataclass(frozen=True)
class Space:
    """The given prompt, and the labelled rows that a candidate refers to by number."""

    task: AnswerTask
    given: ChatPrompt
    rows: Sequence[AnswerRow]

    @cached_property
    def solved(self) -> list[int]:
        return [number for number, row in enumerate(self.rows) if row.answer is not None]

    @cached_property
    def schema(self) -> JsonObject | None:
        answers = [self.rows[number].answer for number in self.solved]
        is_inferable = self.task.kind == "json" and answers and not self.task.schema
        return schemas.inferred_schema(answers) if is_inferable else self.task.schema

    @cached_property
    def copied_fields(self) -> tuple[list[str], int]:
        return schemas.copied_fields(self.schema or {}, self.rows)

    def instructions(self, candidate: Candidate) -> list[str]:
        """The given prompt's messages, after the candidate's edits."""
        texts = edited(chat.contents(self.given), candidate.edits, chat.PLACEHOLDER)
        if candidate.form == "reasoning":
            texts[-1] += f"\n\n{_REASON_FIRST}"
        return texts

    def prompter(self, candidate: Candidate, hidden: Collection[int] = ()) -> Prompter:
        """`hidden` rows are about to be asked, so they are not shown as demonstrations."""
        prompt = chat.with_contents(self.given, self.instructions(candidate))
        if candidate.form in ("schema", "spans") and self.schema:
            prompt = replace(prompt, response_format=schemas.response_format(self.schema))
        shown = self._without(candidate.demonstrations, hidden)
        turns = [turn for demonstration in shown for turn in self._turns(prompt, demonstration)]
        pool = [
            Solved(text=self.rows[row].text, turns=self._turns(prompt, Demonstration(row)))
            for row in (self.solved if candidate.nearest else ())
            if row not in hidden
        ]
        fields, longest = self.copied_fields if candidate.form == "spans" else ([], 0)
        reasons = candidate.form == "reasoning"
        prompt = with_demonstrations(prompt, turns)
        return Prompter(prompt, reasons, candidate.nearest, pool, fields, longest)

    def covering(self, count: int = _MOST_DEMONSTRATIONS) -> tuple[Demonstration, ...]:
        """Up to `count` rows, each with the kinds of answer that the earlier ones show least."""
        traits = {row: self._traits(self.rows[row]) for row in self.solved}
        shown, chosen, room = Counter[str](), list[int](), _DEMONSTRATION_CHARACTERS
        while traits and len(chosen) < count:
            row = max(traits, key=lambda row: sum(0.5 ** shown[trait] for trait in traits[row]))
            row_traits = traits.pop(row)
            if (size := len(self.rows[row].text + as_text(self.rows[row].answer))) <= room:
                shown.update(row_traits)
                chosen.append(row)
                room -= size
        return tuple(map(Demonstration, sorted(chosen)))

    def _without(
        self, demonstrations: Sequence[Demonstration], hidden: Collection[int]
    ) -> list[Demonstration]:
        """Spare rows stand in for hidden ones, or a few demonstrations might be judged as none."""
        kept = [shown for shown in demonstrations if shown.row not in hidden]
        taken = {*hidden, *(shown.row for shown in demonstrations)}
        spare = [Demonstration(row) for row in self.solved if row not in taken]
        missing = sum(shown.row in hidden and not shown.reply for shown in demonstrations)
        return kept + spare[:missing]

    def _traits(self, row: AnswerRow) -> list[str]:
        """An answer's fields, each with its value where that is a class and not a row's words."""
        values = ((path, normalised(value)) for path, value in leaves(row.answer))
        return [path if v in normalised(row.text) else f"{path} = {v}" for path, v in values]

    def _turns(self, prompt: ChatPrompt, demonstration: Demonstration) -> list[Message]:
        row, question = self.rows[demonstration.row], ChatPrompt(prompt.messages[-1:])
        is_whole = {*self.task.input_columns} <= {*chat.placeholders(question)}
        if not is_whole or len(question.messages[0]["content"]) > _REPEATED_CHARACTERS:
            question = chat.for_columns(ChatPrompt([]), self.task.input_columns)
        answer = schemas.in_schema_order(row.answer, prompt.schema or {})
        texts = chat.contents(question.fill(row.inputs))[0], demonstration.reply or as_text(answer)
        return [
            Message(role=role, content=literal(text))
            for role, text in zip(("user", "assistant"), texts, strict=True)
        ]
