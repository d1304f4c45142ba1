"""Finding the label in a chat model's reply, which may be in bold, JSON or prose."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from os.path import commonprefix

import regex

from promptkit.errors import InputError
from promptkit.feedback import Tally, warn

_THINKING_STARTS = re.compile(
    r"\s*(<(think|thinking|thought|reasoning)>|\[THINK\]|◁think▷|<\|channel\|>)", re.I
)
_THINKING_ENDS = re.compile(
    r".*(</(think|thinking|thought|reasoning)>|\[/THINK\]|◁/think▷|final<\|message\|>)", re.I | re.S
)
_REFUSAL = re.compile(
    r"\W*(sorry|unfortunately|as an ai"
    r"|i(['’]m| am)? (\w+ )?(sorry|apologi[sz]e|can['’]?t|cannot|won['’]t|unable|not able))\b",
    re.I,
)
# These scripts put no spaces around a word, so any of their letters may stand beside one.
_UNSPACED = r"\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_MARKUP = r"""(?:[ \t*_`"'“”‘’«»„「」()\[\]{}#$]|</?\w+>|\\boxed|\\text)*"""

# What comes just before a label word.
_OPENS = re.compile(
    rf"""\s*(```\w*)?\s*(\{{\s*)?{_MARKUP}([\w ]{{1,20}}{_MARKUP}[:：]\s*)?{_MARKUP}"""
)
_ANNOUNCED = re.compile(
    rf"(\b(answer|label|class|category|verdict)\b[\w ]*{_MARKUP}([:：=]|\bis)\s*|<answer>|\\boxed)"
    rf"{_MARKUP}\Z",
    re.I,
)
_SET_APART = re.compile(rf"""([\n:：=*`"“«„「\[{{>]){_MARKUP}\Z""")
_CONCLUDED = re.compile(r"\b(overall|therefore|thus|so|but|however|final\w*)\b[^.!?\n]*\Z", re.I)
_NEGATED = re.compile(
    r"(\b(not|cannot|never|nothing|neither|nor|no|whether|than|instead of|nicht|kein\w*|pas|non"
    r"|não|niet|nie|не)\b|n['’]t\b|[不非没])((?!\b(but|and|so|sondern|mais|sino)\b)[^,.;:!?\n，。；])*\Z",
    re.I,
)
# What comes just after one.
_CLOSES = re.compile(rf"{_MARKUP}([.,;!\n。，；！]|[-–—] |\Z)|[*`\"”»」)\]}}<]| \(")
_UNASSERTED = re.compile(rf"""{_MARKUP}([?？]|では(な|あり)|じゃな)|["']\s*:""")
_JOINS_A_LIST = re.compile(
    rf"{_MARKUP}(,|,? ?(/|\||or|and|vs\.?|oder|ou|o|или|或者?|还是)){_MARKUP}"
)
_EVERYDAY_WORDS = ("a", "i", "no")


@dataclass(frozen=True)
class Mention:
    """A label word, and where a reply has it."""

    word: str
    start: int
    end: int


@dataclass
class Unanswered:
    """Says why one model left rows unanswered, and stops a command in which it answers none."""

    example: str = ""
    """The first reply that gave no label. All warnings quote it, so their counts add up."""
    last_cause: str = ""
    has_answered: bool = False

    def cause(self, reply: str, cut_off: bool) -> str:
        if not reply.strip():
            return "the model was still thinking at its limit" if cut_off else "the reply was empty"
        self.example = self.example or reply.strip()[:80]
        return (
            f"the reply did not give one of the label words, as in {self.example!r}. Name the "
            "words in the template, and ask for one of them"
        )

    def warn(self, causes: Sequence[str], row_count: int) -> None:
        for self.last_cause, count in Counter(causes).items():
            warn(Tally(count, row_count, f"got no answer, since {self.last_cause}."))

    def require_any(self, answered: Collection[bool]) -> None:
        """Stop, unless the model has answered one of its first rows."""
        self.has_answered = any(answered)
        if not self.has_answered:
            raise InputError(
                f"None of the first {len(answered)} rows got an answer, since {self.last_cause}."
            )


def short_reply_tokens(words: Collection[str]) -> int:
    """Enough tokens for any of the words with some markup, such as a JSON object around it."""
    return 16 * (1 + max(len(word.encode(errors="ignore")) for word in words) // 16)


def without_thinking(reply: str) -> str:
    """What follows the model's reasoning. It is empty if the reasoning never ends."""
    if thinking := _THINKING_ENDS.match(reply):
        return reply[thinking.end() :].lstrip()
    return "" if _THINKING_STARTS.match(reply) else reply


def is_refusal(reply: str) -> bool:
    """Whether a reply opens as English refusals do."""
    return bool(_REFUSAL.match(reply))


def find_label(reply: str, words: Collection[str], cut_off: bool = False) -> Mention | None:
    """The word that a reply gives as its answer, or None if it gives none or leaves a doubt.

    A reply that opens with a word is settled by it. Any other must be read to its end, and so
    gives no answer if it was `cut_off`.
    """
    asserted = _asserted(reply, mentions(reply, words))
    # The end of a reply that was cut off is not the end of a clause.
    ending_clause = [m for m in asserted if _CLOSES.match(reply + "x" * cut_off, m.end)]
    if ending_clause and _opens(reply, ending_clause[0]):
        return ending_clause[0]
    if cut_off:
        return None

    def preceded_by(cue: re.Pattern[str]) -> list[Mention]:
        return [mention for mention in ending_clause if cue.search(_just_before(reply, mention))]

    # The clearest kind of mention comes first. The first kind to name only one word decides.
    kinds = [preceded_by(_ANNOUNCED)[-1:], preceded_by(_SET_APART)]
    if not is_refusal(reply):
        in_prose = [m for m in asserted if m in ending_clause or m.word not in _EVERYDAY_WORDS]
        kinds += [in_prose, ending_clause, preceded_by(_CONCLUDED)[-1:], _other_form(reply, words)]
    return next((kind[0] for kind in kinds if len({mention.word for mention in kind}) == 1), None)


def mentions(text: str, words: Collection[str]) -> list[Mention]:
    """Each place where a text has one of the words, in any letter case."""
    longest_first = tuple(sorted(words, key=lambda word: (-len(word), word)))
    return [
        Mention(longest_first[match.lastindex - 1], *match.span())
        for match in _pattern(longest_first).finditer(text)
        if match.lastindex
    ]


@lru_cache(maxsize=256)
def _pattern(words: tuple[str, ...]) -> regex.Pattern[str]:
    """One group for each word. The number 1 is not found in 10, 1.5 or -1."""

    def group(word: str) -> str:
        spelling = "[ _-]".join(map(regex.escape, re.split(r"(?<=\w)[ _-](?=\w)", word)))
        before = rf"(?<!{_LETTER}|\w[-'’]|\d[.,]|-(?=\d))" if _is_spaced(word[0]) else ""
        after = rf"(?!{_LETTER}|[.,]\d|[-'’]\w)" if _is_spaced(word[-1]) else ""
        return f"{before}({spelling}){after}"

    return regex.compile("|".join(map(group, words)), regex.I | regex.V1)


def _is_spaced(character: str) -> bool:
    return bool(regex.match(_LETTER, character, regex.V1))


def _asserted(reply: str, candidates: Sequence[Mention]) -> list[Mention]:
    """The mentions that are not negated, asked about, listed as choices, or a JSON key."""
    choices = {
        mention
        for first, second in pairwise(candidates)
        if first.word != second.word and _JOINS_A_LIST.fullmatch(reply, first.end, second.start)
        if not _NEGATED.search(_just_before(reply, first))
        for mention in (first, second)
    }
    return [
        mention
        for mention in candidates
        if mention not in choices and not _UNASSERTED.match(reply, mention.end)
        if not _NEGATED.search(_just_before(reply, mention)) and not _numbers_a_step(reply, mention)
    ]


def _opens(reply: str, mention: Mention) -> bool:
    """Whether only markup, or a heading such as `Label:`, comes before the word."""
    opening = _OPENS.fullmatch(reply, 0, mention.start)
    return bool(opening) and not re.search(r"\d|reason|thought|step", reply[: mention.start], re.I)


def _numbers_a_step(reply: str, mention: Mention) -> bool:
    """Whether the word is the number of a list's item, as in `1. First, ...`."""
    starts_line = reply[: mention.start].rpartition("\n")[2].strip(" *#").lower() in ("", "step")
    goes_on = re.match(r"[.):] +\S", reply[mention.end :])
    return mention.word.isdigit() and starts_line and bool(goes_on) and "\n" in reply.strip()


def _just_before(reply: str, mention: Mention) -> str:
    return reply[max(0, mention.start - 100) : mention.start]


def _other_form(reply: str, words: Collection[str]) -> list[Mention]:
    """The words that a one-word reply shortens or inflects, as "Sad" does "sadness"."""
    if not (match := re.fullmatch(r"\W*([^\W\d_]{3,})\W*", reply)):
        return []
    stem = match[1].casefold()
    return [
        Mention(word, *match.span(1))
        for word in words
        for shared in [len(commonprefix([stem, word]))]
        if word.isalpha() and shared >= max(3, len(stem) - 3, 0.8 * min(len(stem), len(word)))
    ]
