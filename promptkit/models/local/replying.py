"""A PVP on a local chat model, whose reply decides the label as a served model's does.

1. If the reply is sure to open with one label word, the scores at its start are the answer.
2. Otherwise the model writes its reply, and the words are scored where that names one.
3. A reply that names none is no answer. But a cloze such as "It was {mask}." never tells the model
   its words, so there they are ranked at the reply's start, unless the model refuses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

from torch import Tensor

from promptkit.data.targets import NO_ANSWER
from promptkit.models import replies
from promptkit.models.asking import Context
from promptkit.models.local.fast import architectures
from promptkit.models.local.generation import sampling
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Sampling
from promptkit.models.tokens.encoding import Cloze, Encoder
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Text

_ROOM, _THINKING_ROOM = 256, 2048
"""The tokens of a reply that explains before it answers, and of one that thinks first."""


@dataclass(frozen=True)
class _Written:
    whole: str
    cut_off: bool

    @cached_property
    def text(self) -> str:
        return replies.without_thinking(self.whole)


@dataclass(frozen=True)
class Replying(Prompted):
    def cloze(
        self, row: Example, context: Context | None = None, encoder: Encoder | None = None
    ) -> Cloze | None:
        if not (cloze := super().cloze(row, context, encoder)):
            return None
        parts = [part for part in self.pvp.ask(row) or () if isinstance(part, Text)]
        fixed = [part.text for part in parts if not part.shortenable]
        named = replies.mentions(" ".join([self.model.options.system or "", *fixed]), self._words)
        labels = {self.word_labels[self._words.index(mention.word)] for mention in named}
        return replace(cloze, names_words=len(labels) == len(self.pvp.labels))

    def label_scores(self, clozes: Sequence[Cloze]) -> Tensor:
        if self.model.tuned:  # Training has put the answer at the slot.
            return super().label_scores(clozes)
        scores = self._scores_after(clozes, [""] * len(clozes))
        answers = self._sure_openings(scores)
        doubtful = [row for row in range(len(clozes)) if row not in answers]
        leads, causes = {}, {}
        for row, reply in zip(doubtful, self._replies([clozes[n] for n in doubtful]), strict=True):
            if found := replies.find_label(reply.text, self._words, reply.cut_off):
                answers[row] = self._words.index(found.word)
                if lead := reply.whole[: len(reply.whole) - len(reply.text) + found.start]:
                    leads[row] = lead
            elif clozes[row].names_words or _declines(reply.text):
                causes[row] = self.model.unanswered.cause(reply.text, reply.cut_off)
        if leads:
            scores[list(leads)] = self._scores_after([clozes[n] for n in leads], [*leads.values()])
        scores[list(causes)] = NO_ANSWER
        self.model.unanswered.warn(list(causes.values()), len(clozes))
        return self.with_answers(self.verbalize(scores), answers)

    @cached_property
    def _words(self) -> list[str]:
        return [word.casefold() for word in self._spelt_words]

    @cached_property
    def _spelt_words(self) -> list[str]:
        return [word for words in self.pvp.words(Example({}, ())).values() for word in words]

    def _scores_after(self, clozes: Sequence[Cloze], leads: Sequence[str]) -> Tensor:
        """(rows, words): the log-probability of any of a word's spellings, after a reply's lead."""
        encoder, asked = self.model.encoder, []
        for cloze, lead in zip(clozes, leads, strict=True):
            spellings = [
                () if ids in forms[:number] else ids
                for word in self._spelt_words
                for cases in [(word, word.lower(), word.capitalize())]
                for forms in [[encoder.word(spelling, lead[-1:]) for spelling in cases]]
                for number, ids in enumerate(forms)
            ]
            before = cloze.before + tuple(encoder.literal.opening(lead.removesuffix(" ")).ids)
            # A row was shortened to fit the words as given, and another spelling may be longer.
            room = max(1, self._context - len(before))
            words = tuple(ids[:room] for ids in spellings)
            asked.append(replace(cloze, before=before, words=words))
        scores = self.model.word_scores(asked, "sum")
        return scores.view(len(clozes), len(self._words), -1).logsumexp(-1)

    def _sure_openings(self, scores: Tensor) -> dict[int, int]:
        """Each row whose best word is likelier than all openings but the words, with that word."""
        # "A" may be an article, and "No" the start of "No way".
        pairs = permutations(self._words, 2)
        if any(len(word) == 1 or other.startswith(word) for word, other in pairs):
            return {}
        chances = scores.exp().cpu()
        best, words = chances.max(dim=1)
        sure = (best > 1 - chances.sum(dim=1)).nonzero().flatten().tolist()
        return {row: int(words[row]) for row in sure}

    def _replies(self, clozes: Sequence[Cloze]) -> list[_Written]:
        """Each reply gets more room only if it is cut off before its answer."""
        written = self._write(clozes, replies.short_reply_tokens(self._words))
        for room in (_ROOM, _THINKING_ROOM):
            again = [
                row
                for row, reply in enumerate(written)
                if reply.cut_off and not replies.find_label(reply.text, self._words, cut_off=True)
                if reply.whole.strip() != reply.text.strip()
                or (room == _ROOM and clozes[row].names_words)
            ]
            for row, reply in zip(
                again, self._write([clozes[n] for n in again], room), strict=True
            ):
                written[row] = reply
        return written

    def _write(self, clozes: Sequence[Cloze], tokens: int) -> list[_Written]:
        if not clozes:
            return []
        tokens = max(1, min(tokens, self._context - max(len(cloze.before) for cloze in clozes)))
        requests = [sampling.Request(cloze.before, samples=1, seed=0) for cloze in clozes]
        found = sampling.write(self.model, requests, Sampling(new_tokens=tokens, temperature=0))
        # Special tokens stay, since some models mark their thinking with them.
        return [_Written(self.model.tokenizer.decode(ids), len(ids) == tokens) for (ids,) in found]

    @cached_property
    def _context(self) -> int:
        return architectures.length_limit(self.model.config, self.model.tokenizer)


def _declines(reply: str) -> bool:
    return not reply.strip() or replies.is_refusal(reply)
