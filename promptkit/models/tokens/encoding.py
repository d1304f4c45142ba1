"""Turning a filled template's parts into tokens that fit the model, for every method."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from promptkit.errors import InputError
from promptkit.models.tokens.frames import Frame, Ids
from promptkit.models.tokens.literal import LiteralTokenizer
from promptkit.prompts.parts import BREAK, SLOT, Marker, Part, Text, as_question

_FieldTokens = list[tuple[int, int | None]]
"""Each token, with the number of the shortenable part that it ends in. None is template text."""


@dataclass(frozen=True)
class Tokens:
    ids: Ids
    second_segment: int | None = None
    """Where token type 1 starts."""


@dataclass(frozen=True)
class Cloze:
    """The tokens on each side of the slot, and of each word that may fill it."""

    before: Ids
    after: Ids
    words: tuple[Ids, ...]
    """Each word's tokens. They are empty for a candidate that the row lacks."""
    second_segment: int | None = None
    shortened: bool = False
    context: str = ""
    """The character before the slot, which decides how a word is tokenized there."""
    text: Ids = ()
    """The positions in `before + after` that hold the row's text, and not the template's."""
    names_words: bool = False
    """Whether a chat model's instructions tell it a word for each label."""

    def text_places(self, word: Ids) -> list[int]:
        """The positions of the row's text, once `word` is in the slot."""
        return [place + len(word) * (place >= len(self.before)) for place in self.text]

    def filled(self, word: Ids) -> Tokens:
        second = self.second_segment
        if second is not None and second > len(self.before):
            second += len(word)
        return Tokens(self.before + word + self.after, second)


@dataclass
class _Run:
    """The text between two markers. It is tokenized whole, as it would be in a sentence."""

    marker: Marker | None
    """The marker just before the text, or None at the start."""
    text: str = ""
    fields: list[tuple[int, int, int]] = field(default_factory=list)
    """Each shortenable part's number, start and end."""


class Encoder:
    def __init__(self, literal: LiteralTokenizer, frame: Frame, max_length: int) -> None:
        self.literal, self.frame, self.max_length = literal, frame, max_length
        self.word = lru_cache(maxsize=100_000)(self._word)

    def cloze(self, parts: Sequence[Part], words: Sequence[str], reserve: int = 0) -> Cloze:
        """Encode `parts`, with room for the longest of `words`, so that all see the same text."""
        frame = self.frame
        runs = self._runs(as_question(parts) if frame.answers else parts)
        slot_run = next((n for n, run in enumerate(runs) if run.marker is SLOT), None)
        context = "" if slot_run is None else runs[slot_run - 1].text[-1:]
        word_ids = tuple(self.word(word, context) for word in words)
        tokens = [self._tokens(run) for run in runs]
        breaks = sum(run.marker is BREAK for run in runs) * len(frame.between or ())
        fixed = len(frame.start) + len(frame.end) + breaks + max(map(len, word_ids), default=0)
        fitted = self._shorten(tokens, self.max_length - fixed - reserve)

        ids, slot, second = list(frame.start), None, None
        text: list[int] = []
        for run, run_tokens in zip(runs, fitted, strict=True):
            if run.marker is SLOT:
                slot = len(ids)
            elif run.marker is BREAK:
                ids += frame.between or ()
                second = len(ids) if second is None and frame.typed else second
            text += [len(ids) + n for n, (_, part) in enumerate(run_tokens) if part is not None]
            ids += [token for token, _ in run_tokens]
        ids += frame.end
        slot = len(ids) if slot is None else slot
        shortened = sum(map(len, fitted)) < sum(map(len, tokens))
        before, after = tuple(ids[:slot]), tuple(ids[slot:])
        return Cloze(before, after, word_ids, second, shortened, context, tuple(text))

    def _word(self, word: str, context: str) -> Ids:
        """`word` as it is tokenized after the character `context`."""
        if not word:
            return ()
        if context == " ":
            return tuple(self.literal.following(" " + word).ids)
        if context.strip():
            return tuple(self.literal.following(word, (context,)).ids)
        return tuple(self.literal.opening(word).ids)

    def _runs(self, parts: Sequence[Part]) -> list[_Run]:
        runs = [_Run(None)]
        for number, part in enumerate(parts):
            run = runs[-1]
            if part is BREAK and self.frame.between is None:
                run.text = run.text.rstrip(" ") + "\n"
            elif isinstance(part, Text):
                if part.shortenable:
                    run.fields.append((number, len(run.text), len(run.text) + len(part.text)))
                run.text += part.text
            else:
                runs.append(_Run(part))
        return runs

    def _tokens(self, run: _Run) -> _FieldTokens:
        # A trailing space belongs to the label word, or to nothing.
        text = run.text.rstrip(" ")
        pieces = self.literal.following(text) if run.marker is SLOT else self.literal.opening(text)
        return [
            (token, next((number for number, a, b in run.fields if a < end <= b), None))
            for token, end in zip(pieces.ids, pieces.ends, strict=True)
        ]

    def _shorten(self, runs: list[_FieldTokens], room: int) -> list[_FieldTokens]:
        sizes = Counter(part for run in runs for _, part in run)
        room -= sizes.pop(None, 0)
        if room < min(len(sizes), sizes.total()):
            raise InputError(
                f"The template's words and the label word take {self.max_length - room} of "
                f"the {self.max_length} tokens allowed, which leaves no room for the text. "
                "Shorten the template or raise --max-length."
            )
        allowed: dict[int | None, int] = {}
        # Short fields stay whole; the long ones share what is left equally.
        for done, (part, size) in enumerate(sorted(sizes.items(), key=lambda entry: entry[1])):
            allowed[part] = min(size, room // (len(sizes) - done))
            room -= allowed[part]
        allowed[None] = sum(map(len, runs))  # The template's tokens all stay.
        shortened: list[_FieldTokens] = [[] for _ in runs]
        for run, shortened_run in zip(runs, shortened, strict=True):
            for token, part in run:
                if allowed[part] > 0:
                    shortened_run.append((token, part))
                    allowed[part] -= 1
        return shortened
