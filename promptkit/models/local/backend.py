"""The capabilities of a model whose weights are on this machine."""

import weakref
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
import torch

from promptkit.feedback import progress
from promptkit.models import calls
from promptkit.models.capabilities import Question
from promptkit.models.local import checkpoint, infilling, likelihood, states
from promptkit.models.local.chatting import Chat
from promptkit.models.local.generation.writer import Writer
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import Sampling, Tap
from promptkit.models.replies import without_thinking
from promptkit.models.reply import Reply
from promptkit.models.tokens.frames import MARKER, Ids, chat_text
from promptkit.prompts.chat import ChatPrompt
from promptkit.runs.identity import digest


class LocalModel(LanguageModel):
    revision = staticmethod(checkpoint.revision)

    @torch.no_grad()
    def score_slots(self, questions: Sequence[Question], rule: str) -> np.ndarray:
        clozes = [self.asking_encoder.cloze(q.parts, q.words) for q in questions]
        return infilling.word_scores(self, clozes, rule).cpu().numpy()

    def write(
        self, prompts: Sequence[tuple[str, int, Hashable]], settings: Sampling
    ) -> list[list[str]]:
        self.require_causal("Writing text")
        texts = Writer(self).write(prompts, settings)
        if not self.options.chat:
            return texts
        return [list(map(without_thinking, samples)) for samples in texts]

    def chat(self, prompts: Sequence[ChatPrompt], with_confidence: bool = False) -> list[Reply]:
        """Replies are counted, capped and stored as a served model's are."""
        usage = calls.join(self.options.max_calls)
        keys = [digest([self.name, prompt.to_dict()]) for prompt in prompts]
        replies = {key: reply for key in keys if usage.store and (reply := usage.store.get(key))}
        missing = {key: p for key, p in zip(keys, prompts, strict=True) if key not in replies}
        usage.add(cached=len(keys) - len(missing))
        written = self._chat.replies(missing)
        for key, reply in progress(written, f"Asking {self.name}", len(missing)):
            usage.add(made=1)
            replies[key] = reply
            if usage.store:
                usage.store.put(key, reply)
        return [replies[key] for key in keys]

    def log_likelihood(self, prompts: Sequence[ChatPrompt], replies: Sequence[str]) -> float:
        pairs = self.reply_tokens(prompts, replies)
        if len(pairs) < len(prompts):
            return -np.inf
        return -likelihood.total_nll(self, self.with_ends(pairs))[0]

    def reply_tokens(
        self, prompts: Sequence[ChatPrompt], replies: Sequence[str]
    ) -> list[tuple[Ids, Ids]]:
        """Each prompt's tokens and its reply's, but for pairs that leave no room for an end."""
        tokens = (tuple(self.encoder.literal.opening(reply).ids) for reply in replies)
        pairs = zip(map(self.prompt_tokens, prompts), tokens, strict=True)
        return [pair for pair in pairs if sum(map(len, pair)) < self.max_length]

    def with_ends(self, pairs: Sequence[tuple[Ids, Ids]]) -> list[tuple[Ids, Ids]]:
        """Each reply with the token that ends it in the chat template. This reads the weights."""
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": MARKER}]
        text = chat_text(self.tokenizer, turns, self.name, "Use another --model.")
        after = self.tokenizer.encode(text.partition(MARKER)[2], add_special_tokens=False)
        end = next((token for token in after if token in self.end_tokens), self.end_tokens[0])
        return [(context, (*reply, end)) for context, reply in pairs]

    def prompt_tokens(self, prompt: ChatPrompt) -> Ids:
        """The messages in the model's chat template, up to where its reply starts."""
        return self._chat.token_ids(prompt)

    @cached_property
    def _chat(self) -> Chat:
        return Chat(weakref.proxy(self))  # A cycle would keep the weights after the last use.

    def read_statements(
        self, questions: Sequence[Question], tap: Tap, rule: str | None
    ) -> list[dict[str, np.ndarray]]:
        clozes = [states.cloze(self, q.parts, q.words, tap) for q in questions]
        hidden_states, scores = states.read(self, clozes, tap, rule)
        return [
            {"states": hidden_states[n], "shortened": np.array([cloze.shortened])}
            | ({} if scores is None else {"scores": scores[n]})
            for n, cloze in enumerate(clozes)
        ]
