"""Which PVPs a command should use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from promptkit.errors import InputError, listed, require_at_least, require_choice
from promptkit.feedback import warn
from promptkit.prompts.example import Example, MissingField
from promptkit.prompts.formats.pet import published_id
from promptkit.prompts.pvp import MULTI_TOKEN_RULES, PVP, LabelWords
from promptkit.prompts.sources import (
    LINE_SUFFIXES,
    parse_template,
    parse_verbalizers,
    read_pvps,
    words_by_pattern,
)
from promptkit.prompts.stock import stock_pvps, words_from_names
from promptkit.prompts.task import Task
from promptkit.prompts.winners import Winner, read_winner


@dataclass(frozen=True)
class Prompts:
    """Which PVPs a command uses. With nothing given, the task's.

    Args:
        template: A pattern, such as '{text} It was {mask}.'
        label_words: Each label's words, such as 'negative=terrible|bad,positive=great'. In Python,
            also a dict.
        pvps: A YAML file of PVPs, a search's run folder, or file.py:Class. In Python, also a `PVP`
            or a list of them.
        pattern: Use only the PVP with this name or number, or several: pet-0,pet-2.
        top: Use the first so many PVPs.
        multi_token: How a word of several tokens is scored: mean, sum, first, max-first or
            left-to-right. By default the PVP's rule, or mean.

    Example:
        >>> Prompts("{text} It was {mask}.", "negative=bad,positive=good").verbalizers()
        [{'negative': ['bad'], 'positive': ['good']}]
    """

    template: str | None = None
    label_words: str | LabelWords | None = None
    pvps: str | Path | PVP | Sequence[PVP] | None = None
    pattern: str | int | None = None
    top: int | None = None
    multi_token: str | None = None

    def __post_init__(self) -> None:
        require_at_least(1, top=self.top)
        if self.template is not None and self.pvps is not None:
            raise InputError("Give --template or --pvps, not both.")
        if self.pattern is not None and self.top is not None:
            raise InputError("Give --pattern or --top, not both.")
        if self.multi_token is not None:
            require_choice("multi-token rule", self.multi_token, MULTI_TOKEN_RULES)

    @classmethod
    def of(cls, prompts: "PromptsLike") -> "Prompts":
        return prompts if isinstance(prompts, Prompts) else cls(pvps=prompts)

    def first(self) -> "Prompts":
        """These options with only the first PVP, unless `pattern` or `top` asks for others."""
        return replace(self, top=1) if self.pattern is None and self.top is None else self

    def verbalizers(self) -> list[LabelWords]:
        """The sets of label words that were given. Each is tried with each template."""
        if (source := self.label_words) is not None:
            return parse_verbalizers(source) if isinstance(source, str) else [source]
        if isinstance(self.pvps, str | Path) and Path(self.pvps).suffix.lower() in LINE_SUFFIXES:
            return parse_verbalizers(str(self.pvps))
        return []

    def files(self) -> list[str | Path]:
        """The values of `pvps` and `label_words` that may be paths to read from."""
        return [value for value in (self.pvps, self.label_words) if isinstance(value, str | Path)]

    def winner(self) -> Winner | None:
        """The winner of the search that `pvps` names, if it names one."""
        return read_winner(Path(self.pvps)) if isinstance(self.pvps, str | Path) else None

    def user_pvps(self) -> list[PVP]:
        """The PVPs in `template` or `pvps`, which may still lack label words."""
        if self.template is not None:
            return [parse_template(self.template)]
        if isinstance(self.pvps, str | Path):
            return read_pvps(self.pvps)
        return [self.pvps] if isinstance(self.pvps, PVP) else list(self.pvps or [])

    def resolve(self, user_pvps: Sequence[PVP], task: Task, rows: Sequence[Example]) -> list[PVP]:
        """PVPs that carry the task's labels and are known to render on `rows`."""
        resolved = []
        for pvp in self._with_each_verbalizer(user_pvps, task, rows[0]):
            if not has_words(pvp):
                pvp = pvp.with_label_words(default_words(task))
            pvp = task.label_set.bind(pvp)
            pvp.multi_token = self.multi_token or pvp.multi_token
            _check_renders(pvp, rows)
            resolved.append(pvp)
        return resolved

    def _with_each_verbalizer(
        self, user_pvps: Sequence[PVP], task: Task, row: Example
    ) -> list[PVP]:
        """The chosen templates, each with each set of words that was given for it."""
        verbalizers = self.verbalizers()
        pvps = list(user_pvps) or [pvp for pvp in task.pvps if has_columns(pvp, row)]
        if not pvps:
            pvps = stock_pvps(task.fields, verbalizers[0] if verbalizers else default_words(task))
        if isinstance(self.label_words, str) and (by_id := words_by_pattern(self.label_words)):
            return self._selected(_with_pattern_words(pvps, by_id))
        if self.pattern is not None:
            pvps = self._selected(pvps)
        elif not user_pvps:
            # Most commands need a score for every label, which the `generate` rule cannot give.
            pvps = [pvp for pvp in pvps if not pvp.generated_label] or pvps
            pvps = pvps[:1] if len(verbalizers) > 1 else pvps
        if verbalizers:
            pvps = [pvp.with_label_words(words) for pvp in pvps for words in verbalizers]
        return pvps if self.pattern is not None else self._selected(pvps)

    def _selected(self, pvps: list[PVP]) -> list[PVP]:
        if self.pattern is None:
            if self.top is not None and self.top > len(pvps):
                warn(f"--top is {self.top}, but there are only {len(pvps)} PVPs.")
            return pvps[: self.top]
        by_name = {str(number): pvp for number, pvp in enumerate(pvps)}
        by_name |= {pvp.name: pvp for pvp in reversed(pvps) if pvp.name}
        names = list(dict.fromkeys(name.strip() for name in str(self.pattern).split(",")))
        for name in names:
            require_choice("pattern", name, by_name)
        return [by_name[name] for name in names]


PromptsLike = Prompts | PVP | Sequence[PVP] | str | Path | None


class NoLabelWords(InputError):
    """Neither the user, the task nor the labels' names give words."""


def has_words(pvp: PVP) -> bool:
    return bool(pvp.declared_labels) or type(pvp).verbalize is not PVP.verbalize


def default_words(task: Task) -> LabelWords:
    words = task.pvps[0].label_words if task.pvps else words_from_names(task.labels)
    if words is None:
        example = ",".join(f"{label}=WORD" for label in task.labels[:3])
        raise NoLabelWords(
            f"The labels' names are not words. Give each one a word: --label-words {example}."
        )
    return words


def _with_pattern_words(pvps: Sequence[PVP], words: Mapping[int, LabelWords]) -> list[PVP]:
    """Pair words with PVPs by PET's pattern id, else a subclass's, else the place in the list."""
    by_id = {number: pvp for pvp in pvps if (number := published_id(pvp)) is not None}
    by_id = by_id or {n if pvp.template else pvp.pattern_id: pvp for n, pvp in enumerate(pvps)}
    if not by_id.keys() & words.keys():
        raise InputError(f"The words are for patterns {listed(words)}, not {listed(by_id)}.")
    return [pvp.with_label_words(words[number]) for number, pvp in by_id.items() if number in words]


def has_columns(pvp: PVP, row: Example) -> bool:
    try:
        for name in [*pvp.fields, *pvp.when]:
            row.field(name)
    except MissingField:
        return False
    return True


def _check_renders(pvp: PVP, rows: Sequence[Example]) -> None:
    for row in rows:
        try:
            if pvp.ask(row) is not None:
                pvp.words(row)
                return
        except (KeyError, AttributeError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{pvp!r} fails on a row: {type(error).__name__}: {error}") from error
    raise InputError(f"{pvp!r} skips every row. Check its `when`.")
