"""A PVP on a local chat model, whose reply decides the label as a served model's does.

1. If the reply is certain to open with one label word, the scores at its start are the answer.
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
from promptkit.models.local.generation.continuation import Request
from promptkit.models.local.scoring import Prompted, spellings, without_repeats
from promptkit.models.options import THINKING_TOKENS, Sampling
from promptkit.models.tokens.encoding import Cloze, Encoder
from promptkit.prompts.example import Example
from promptkit.prompts.parts import Text

_GREEDY = Sampling(temperature=0)
_EXPLAINING_TOKENS = 256
"""The tokens of a reply that explains before it answers."""


@dataclass(frozen=True)
class Replying(Prompted):
    def cloze(
        self, row: Example, context: Context | None = None, encoder: Encoder | None = None
    ) -> Cloze | None:
        if not (cloze := super().cloze(row, context, encoder)):
            return None
        parts = [part for part in self.pvp.ask(row) or () if isinstance(part, Text)]
        instructions = [part.text for part in parts if not part.shortenable]
        text = " ".join([self.model.options.system or "", *instructions])
        mentions = replies.mentions(text, self._words)
        labels = {self.word_labels[self._words.index(mention.word)] for mention in mentions}
        return replace(cloze, names_words=len(labels) == len(self.pvp.labels))

    def label_scores(self, clozes: Sequence[Cloze]) -> Tensor:
        if self.model.tuned:  # Training has put the answer at the slot.
            return super().label_scores(clozes)
        scores = self._scores_after(clozes, [""] * len(clozes))
        answers = self._certain_openings(scores)
        undecided = {n: self._request(cloze) for n, cloze in enumerate(clozes) if n not in answers}
        written = sampling.write(self.model, undecided, _GREEDY) if undecided else ()
        prefixes, causes = {}, {}
        for row, (reply,) in sorted(written):
            text, cut_off = replies.without_thinking(reply.text), not reply.has_ended
            if mention := replies.find_label(text, self._words, cut_off):
                answers[row] = self._words.index(mention.word)
                if prefix := reply.text[: len(reply.text) - len(text) + mention.start]:
                    prefixes[row] = prefix
            elif clozes[row].names_words or _declines(text):
                causes[row] = self.model.unanswered.cause(text, cut_off)
        if prefixes:
            rows = list(prefixes)
            scores[rows] = self._scores_after([clozes[n] for n in rows], list(prefixes.values()))
        scores[list(causes)] = NO_ANSWER
        self.model.unanswered.warn(list(causes.values()), len(clozes))
        return self.with_answers(self.verbalize(scores), answers)

    @cached_property
    def _words(self) -> list[str]:
        return [word.casefold() for word in self._fixed_words]

    def _scores_after(self, clozes: Sequence[Cloze], prefixes: Sequence[str]) -> Tensor:
        """(rows, words): the log-probability of any spelling, once the reply has a given prefix."""
        encoder, continued = self.model.encoder, []
        for cloze, prefix in zip(clozes, prefixes, strict=True):
            spelt = without_repeats(
                [encoder.word(text, prefix[-1:]) for text in spellings(word)]
                for word in self._fixed_words
            )
            before = cloze.before + tuple(encoder.literal.opening(prefix.removesuffix(" ")).ids)
            # A row was shortened to fit the words as given, and another spelling may be longer.
            room = max(1, self._length_limit - len(before))
            words = tuple(ids[:room] for ids in spelt)
            continued.append(replace(cloze, before=before, words=words))
        return self._summed_over_spellings(continued)

    def _certain_openings(self, scores: Tensor) -> dict[int, int]:
        """Row to best word, where that word is likelier than all non-label text together."""
        # "A" may be an article, and "No" the start of "No way".
        pairs = permutations(self._words, 2)
        if any(len(word) == 1 or other.startswith(word) for word, other in pairs):
            return {}
        probabilities = scores.exp().cpu()
        best, words = probabilities.max(dim=1)
        certain = (best > 1 - probabilities.sum(dim=1)).nonzero().flatten().tolist()
        return {row: int(words[row]) for row in certain}

    def _request(self, cloze: Cloze) -> Request:
        """A short reply, which gets more room only if it is cut off before its answer."""
        room = max(1, self._length_limit - len(cloze.before))

        def raised_limit(reply: str) -> int:
            text = replies.without_thinking(reply)
            if replies.find_label(text, self._words, cut_off=True):
                return 0
            thinks = text.strip() != reply.strip()
            return min(THINKING_TOKENS if thinks else _EXPLAINING_TOKENS * cloze.names_words, room)

        limit = min(replies.short_reply_tokens(self._words), room)
        return Request(cloze.before, limit, raised_limit=raised_limit)

    @cached_property
    def _length_limit(self) -> int:
        return architectures.length_limit(self.model.config, self.model.tokenizer)


def _declines(reply: str) -> bool:
    return not reply.strip() or replies.is_refusal(reply)
