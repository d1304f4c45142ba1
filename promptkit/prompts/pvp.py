"""The pattern-verbalizer pair."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from promptkit.errors import InputError, require_choice
from promptkit.prompts import template as syntax
from promptkit.prompts.example import Example, Label, cell_text, folded
from promptkit.prompts.parts import BREAK, SLOT, Marker, Part, Text, as_text, fill

if TYPE_CHECKING:
    from torch import Tensor

    from promptkit.data.inputs import InputRow
    from promptkit.models.local.annotations import Tokenizer
    from promptkit.models.tokens.standalone import Encoded

TextT = TypeVar("TextT", str, Text)
LabelWords = Mapping[Any, str | Sequence[str]]
Segment = Sequence[str | Part]
STEPWISE_RULES = ("max-first", "left-to-right")
MULTI_TOKEN_RULES = ("mean", "sum", "first", *STEPWISE_RULES, "generate")

# A part from `get_parts` that starts with one of these gets no space before it, as in prose.
_CLOSING = tuple(".,;:!?)] \n")


class SharedWord(InputError):
    """One word stands for two labels."""


class PVP:
    """A pattern-verbalizer pair: a cloze pattern, and the words that stand for each label.

    Give a template and label words, or subclass as in PET with `get_parts` and `VERBALIZER`.

    Args:
        template: The pattern: columns in braces, and one {mask} for the label's word.
        label_words: Each label's word, or its list of words. By default, the class's `VERBALIZER`.
        pattern_id: A number that a subclass's `get_parts` may use to choose among its patterns.
        name: What `--pattern` calls this PVP.
        when: Columns with a value each. The PVP skips rows that hold any other value.
        multi_token: How a word of several tokens is scored: mean (the default), sum, first,
            max-first, left-to-right or generate.
        hinge: Under max-first and left-to-right, whether training compares words by the sum (the
            default) or the mean of their tokens' log-probabilities.

    Example:
        >>> pvp = PVP("{text} It was {mask}.", {"negative": "bad", "positive": ["good", "great"]})
        >>> pvp.fields, pvp.labels
        (['text'], ['negative', 'positive'])
    """

    VERBALIZER: ClassVar[LabelWords] = {}
    mask: ClassVar[Marker] = SLOT

    # Defaults live on the class so that a subclass's __init__ need not call ours.
    template: str | None = None
    pattern_id: int = 0
    name: str | None = None
    when: Mapping[str, str] = {}
    multi_token: str = "mean"
    hinge: str = "sum"
    labels_behind: Sequence[str] = ()
    """A fingerprint of each labelled row on which a search found or ranked this PVP."""
    _words: Mapping[str, list[str]] | None = None
    _declared_labels: Sequence[Label] = ()
    edited_system: str | None = None
    """Within a search, the system prompt that this candidate has in place of the model's."""

    def __init__(
        self,
        template: str | None = None,
        label_words: LabelWords | None = None,
        *,
        pattern_id: int = 0,
        name: str | None = None,
        when: Mapping[str, str] | None = None,
        multi_token: str | None = None,
        hinge: str | None = None,
    ) -> None:
        self.template = template or self.template
        self.pattern_id, self.name = pattern_id, name or self.name
        self.when = {column: cell_text(value) for column, value in (when or self.when).items()}
        self.multi_token = multi_token or self.multi_token
        require_choice("multi-token rule", self.multi_token, MULTI_TOKEN_RULES)
        self.hinge = hinge or self.hinge
        require_choice("hinge", self.hinge, ("sum", "mean"))
        if self.template is not None:
            syntax.check_pattern(self.template)
        elif type(self).get_parts is PVP.get_parts:
            raise InputError("A PVP needs a template, such as '{text} It was {mask}.'")
        if label_words is not None:
            self._set_words(label_words)

    def get_parts(self, example: Example) -> tuple[Segment, Segment] | None:
        """Build the pattern for one row. Override this in place of giving a template.

        Args:
            example: The row without its label, with `text_a`, `text_b` and its columns in `meta`.

        Returns:
            Two lists of strings and `shortenable` texts, with `self.mask` once among them, or None
            to skip the row. The second list may be empty.
        """
        raise NotImplementedError

    def verbalize(self, label: Label) -> str | Sequence[str]:
        """Look up a label in `VERBALIZER`. Override this to compute the words.

        Args:
            label: A key of `VERBALIZER` or, where that is empty, a label of the task.

        Returns:
            The label's word, or its list of words.
        """
        return self.VERBALIZER.get(label, [])

    def label_scores(self, word_scores: Mapping[str, "Tensor"]) -> Mapping[str, "Tensor"]:
        """Average the scores of each label's words. Override this for a new verbalizer.

        Args:
            word_scores: Each label's (rows, words) tensor of log-probabilities.

        Returns:
            Each label's (rows,) tensor of scores. Gradients flow through them in training.
        """
        # A sum would let a label's score grow with its number of synonyms.
        return {label: scores.mean(-1) for label, scores in word_scores.items()}

    @staticmethod
    def shortenable(text: str | None) -> Text:
        """Mark a text as one that may be cut when a row is too long for the model.

        Args:
            text: A row's text. None counts as empty.

        Returns:
            A part for `get_parts` to return.
        """
        return Text(cell_text(text), shortenable=True)

    @staticmethod
    def remove_final_punc(text: TextT) -> TextT:
        """Drop the punctuation and spaces at the end of a text.

        Args:
            text: A string, or a part from `shortenable`.

        Returns:
            The shorter text, of the type that was given.
        """
        return _edited(text, syntax.strip_punct)

    @staticmethod
    def lowercase_first(text: TextT) -> TextT:
        """Put the first letter of a text in lower case.

        Args:
            text: A string, or a part from `shortenable`.

        Returns:
            The changed text, of the type that was given.
        """
        return _edited(text, syntax.lower_first)

    @property
    def declared_labels(self) -> list[Label]:
        """The labels as their author wrote them; empty if only `verbalize` knows the words."""
        return list(self._declared_labels or self.VERBALIZER)

    @property
    def label_words(self) -> dict[str, list[str]]:
        """Each label's list of words, in which a {column} is not yet filled in."""
        if self._words is not None:
            return dict(self._words)
        return checked_label_words({label: self.verbalize(label) for label in self.VERBALIZER})

    @property
    def labels(self) -> list[str]:
        """The labels' names, in the order of their ids."""
        return list(self.label_words)

    @property
    def fields(self) -> list[str]:
        """The columns that the template names; empty for a subclass with `get_parts`."""
        if self.template is None:
            return []
        sources = [self.template, *chain(*(self._words or {}).values())]
        return list(dict.fromkeys(name for text in sources for name in syntax.field_names(text)))

    @property
    def generated_label(self) -> str | None:
        """Under the `generate` rule, the label whose word the model is asked to write."""
        if self.multi_token != "generate":
            return None
        words = self.label_words
        column_labels = [label for label in words if syntax.field_names(words[label][0])]
        if len(column_labels) != 1 or sum(map(len, words.values())) != 2:
            raise InputError(
                "The rule `generate` needs two labels with a word each, one of which is a column, "
                "as in true={noun},false=other."
            )
        return column_labels[0]

    @property
    def has_row_words(self) -> bool:
        """Whether a label word names a column, so that the words differ from row to row."""
        return any(map(syntax.field_names, chain(*self.label_words.values())))

    def applies_to(self, example: Example) -> bool:
        """Check a row against `when`.

        Args:
            example: The row.

        Returns:
            Whether each column in `when` holds its value, in upper or lower case.
        """
        return all(folded(example.field(name)) == folded(self.when[name]) for name in self.when)

    def ask(self, example: Example) -> list[Part] | None:
        """Write a row into the pattern, and leave the slot open.

        Args:
            example: The row.

        Returns:
            The cloze as a list of texts and markers, or None if the PVP skips the row.
        """
        if not self.applies_to(example):
            return None
        if self.template is not None:
            return syntax.render(self.template, example)
        segments = self.get_parts(example.unlabelled())
        return None if segments is None else self._join(*segments)

    def encode(
        self, example: "InputRow", tokenizer: "Tokenizer", max_length: int | None = None
    ) -> "Encoded | None":
        """Turn a row into the tokens that a masked or causal model reads under this PVP.

        Args:
            example: A string, a tuple of texts, a dict of columns or an `Example`.
            tokenizer: The model's transformers tokenizer.
            max_length: The most tokens, by default 512 or the tokenizer's limit. The row's longest
                texts are cut to fit, and the template never is.

        Returns:
            A dict, or None if the PVP skips the row. It has `input_ids`, any `token_type_ids`,
            the `slot` whose logits predict the word, and each label word's tokens as `word_ids`.
            A masked model's slot holds one mask. A causal model's is its last token.
        """
        from promptkit.models.tokens.standalone import encode  # That module imports this one.

        return encode(self, example, tokenizer, max_length)

    def words(self, example: Example) -> dict[str, list[str]]:
        """Fill a row's columns into the label words.

        Args:
            example: The row.

        Returns:
            Each label's words for this row. An empty word is a candidate that the row lacks.
        """
        return {
            label: [as_text(syntax.render(word, example)) for word in words]
            for label, words in self.label_words.items()
        }

    def state(self, example: Example, label: str) -> list[Part] | None:
        """Write a row into the pattern, with a label's first word in the slot.

        Args:
            example: The row.
            label: The label to state.

        Returns:
            The statement as a list of texts and markers, or None if the PVP skips the row.
        """
        parts = self.ask(example)
        return None if parts is None else fill(parts, self.words(example)[label][0])

    def with_label_words(self, label_words: LabelWords) -> "PVP":
        """Pair the same pattern with other words.

        Args:
            label_words: Each label's word, or its list of words.

        Returns:
            A copy of this PVP that has those words.
        """
        pvp = copy.copy(self)
        pvp._set_words(label_words)
        return pvp

    def _set_words(self, label_words: LabelWords) -> None:
        self._words, self._declared_labels = checked_label_words(label_words), list(label_words)

    def _join(self, first: Segment, second: Segment | None) -> list[Part]:
        parts: list[Part] = []
        for piece in [*first, *([BREAK, *second] if second else [])]:
            part = _as_part(piece)
            if isinstance(part, Text) and not part.text:
                continue
            attaches = part is BREAK or (
                isinstance(part, Text)
                and (not parts or (not part.shortenable and part.text.startswith(_CLOSING)))
            )
            ends_in_space = as_text(parts[-1:])[-1:].isspace()
            parts += [part] if attaches or ends_in_space else [Text(" "), part]
        if parts.count(SLOT) != 1:
            raise InputError(
                f"{type(self).__name__}.get_parts must return self.mask exactly once, as a part "
                f"of its own; pattern {self.pattern_id} has it {parts.count(SLOT)} times."
            )
        return parts

    def __repr__(self) -> str:
        if self.template is None:
            return f"{type(self).__name__}(pattern_id={self.pattern_id})"
        return f"{type(self).__name__}({self.template!r}, {self._words!r})"


def _as_part(piece: str | Part | tuple[str, bool] | None) -> Part:
    if isinstance(piece, Text | Marker):
        return piece
    # PET also writes a part as (text, shortenable).
    return Text(*piece) if isinstance(piece, tuple) else Text("" if piece is None else str(piece))


def _edited(text: TextT, edit: Callable[[str], str]) -> TextT:
    if isinstance(text, Text):
        return replace(text, text=edit(text.text))
    return edit(text)


def checked_label_words(label_words: LabelWords) -> dict[str, list[str]]:
    words_by_label: dict[str, list[str]] = {}
    label_of_word: dict[str, str] = {}
    for key, entry in label_words.items():
        label = cell_text(key)
        words = [cell_text(word) for word in ([entry] if isinstance(entry, str) else entry or [])]
        if not words or not all(words):
            raise InputError(f"The label '{label}' has no word. Give one, as in {label}=great.")
        for word in words:
            syntax.check_word(word)
            if label_of_word.setdefault(word, label) != label:
                raise SharedWord(
                    f"The labels '{label_of_word[word]}' and '{label}' share the word '{word}'. "
                    "Give each label words of its own."
                )
        words_by_label[label] = list(dict.fromkeys(words))
    if len(words_by_label) < 2:
        raise InputError(
            "A PVP needs words for two labels or more, as in negative=terrible,positive=great."
        )
    return words_by_label
