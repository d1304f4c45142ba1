"""A local chat model's replies to whole conversations, held to a JSON Schema where one is asked."""

import re
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from os.path import commonprefix

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache

from promptkit.json_types import JsonObject
from promptkit.models import calls, devices
from promptkit.models.local import likelihood
from promptkit.models.local.fast import architectures
from promptkit.models.local.generation.sampling import draw, end_tokens, refuse_nan
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import HELPER_REPLY_TOKENS, Sampling
from promptkit.models.replies import without_thinking
from promptkit.models.reply import Reply
from promptkit.models.tokens.frames import Ids, chat_text
from promptkit.prompts.chat import ChatPrompt

BATCH_ROWS = 8
_BATCH_TOKENS = 16_384
"""The most prompt tokens in a batch, which bounds the key-value cache."""
_JSON_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
"""How demonstrations are written. Free whitespace lets a small model write nothing else."""


class Chat:
    """Keeps the cache of the last shared start, since the next rows usually have it too."""

    def __init__(self, model: LanguageModel) -> None:
        self.model, self._start, self._start_cache = model, Ids(), DynamicCache()

    def replies(self, prompts: Sequence[ChatPrompt]) -> list[Reply]:
        token_ids, context = list(map(self._token_ids, prompts)), self.model.max_length
        too_long = f"the prompt is longer than the {context:,} tokens that {self.model.name} reads"
        replies = [Reply(fault=too_long)] * len(prompts)

        def write(numbers: Sequence[int]) -> None:
            batch = self._write([prompts[n] for n in numbers], [token_ids[n] for n in numbers])
            for number, reply in zip(numbers, batch, strict=True):
                replies[number] = reply

        fitting = [number for number, ids in enumerate(token_ids) if len(ids) < context]
        size = max(1, _BATCH_TOKENS // max(map(len, token_ids))) if self.model.fast else 1
        for start in range(0, len(fitting), size):
            list(devices.in_halves(self.model.network, fitting[start : start + size], write))
        tokens_in = sum(len(token_ids[number]) for number in fitting)
        calls.join(None).add(tokens_in=tokens_in, tokens_out=sum(r.tokens for r in replies))
        return replies

    def log_likelihood(self, prompts: Sequence[ChatPrompt], replies: Sequence[str]) -> float:
        opening, end = self.model.encoder.literal.opening, self.model.tokenizer.eos_token_id
        pairs = [
            (self._token_ids(prompt), (*opening(reply).ids, end))
            for prompt, reply in zip(prompts, replies, strict=True)
        ]
        if any(len(context + target) > self.model.max_length for context, target in pairs):
            return -np.inf
        return -likelihood.total_nll(self.model, pairs)[0]

    def _token_ids(self, prompt: ChatPrompt) -> Ids:
        tokenizer, special = self.model.tokenizer, self._special_token
        messages = [
            {"role": message["role"], "content": special.sub("\\g<0>\u200b", message["content"])}
            for message in prompt.messages
        ]
        text = chat_text(tokenizer, messages, self.model.name, "Change the prompt's messages.")
        return tuple(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    @cached_property
    def _special_token(self) -> re.Pattern[str]:
        """Matches the first character of each, so that a message's text can be kept as text."""
        tokens = [
            t.content for t in self.model.tokenizer.added_tokens_decoder.values() if t.special
        ]
        return re.compile(f"(?={'|'.join(map(re.escape, tokens)) or '(?!)'}).")

    @torch.no_grad()
    def _write(self, prompts: Sequence[ChatPrompt], token_ids: Sequence[Ids]) -> list[Reply]:
        """Each row is the shared start, padding, and the rest of its prompt. Done rows drop out."""
        network, (start, cache) = self.model.network, self._shared_start(token_ids)
        width = max(map(len, token_ids))
        padded = [
            (self.model.start_token_id,) * (width - len(ids)) + ids[start:] for ids in token_ids
        ]
        is_real = [[1] * start + [0] * (width - len(i)) + [1] * (len(i) - start) for i in token_ids]
        new, mask = (torch.tensor(rows, device=network.device) for rows in (padded, is_real))
        drafts = [
            _Draft(prompt, self.model.max_length - len(ids), self._matcher(prompt.response_format))
            for prompt, ids in zip(prompts, token_ids, strict=True)
        ]
        writing = drafts
        while writing:
            output = network(
                new,
                attention_mask=mask,
                position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -new.shape[1] :],
                use_cache=True,
                logits_to_keep=1,
                **{architectures.CACHE: cache},
            )
            logits = output.logits[:, -1, : len(self.model.tokenizer)].float().cpu()
            refuse_nan(self.model, logits)
            tokens = [
                [draft.advance(row, self)] for draft, row in zip(writing, logits, strict=True)
            ]
            rows = [row for row, draft in enumerate(writing) if not draft.is_done]
            cache, kept = output[architectures.CACHE], mask.new_tensor(rows)
            if 0 < len(rows) < len(writing):
                cache.reorder_cache(kept)
            new, mask = mask.new_tensor(tokens)[kept], pad(mask[kept], (0, 1), value=1)
            writing = [writing[row] for row in rows]
        return [draft.reply() for draft in drafts]

    def _shared_start(self, token_ids: Sequence[Ids]) -> tuple[int, DynamicCache | None]:
        """How many tokens all the prompts start with, and a cache of those for each prompt."""
        network = self.model.network
        start = Ids(commonprefix([ids[:-1] for ids in token_ids]))
        if not (start and self.model.fast and architectures.shares_prefixes(self.model.config)):
            return 0, None
        # Taken out first, so that a failed pass leaves no cache at odds with its tokens.
        cache, known = self._start_cache, len(commonprefix([start, self._start]))
        self._start, self._start_cache = (), DynamicCache()
        cache = cache if known else DynamicCache()
        if surplus := cache.get_seq_length() - known:
            cache.crop(-surplus)
        if unseen := start[known:]:
            unseen_ids = torch.tensor([unseen], device=network.device)
            network(unseen_ids, use_cache=True, logits_to_keep=1, **{architectures.CACHE: cache})
        self._start, self._start_cache, batch_cache = start, cache, deepcopy(cache)
        batch_cache.batch_repeat_interleave(len(token_ids))
        return len(start), batch_cache

    @cached_property
    def end_tokens(self) -> list[int]:
        return end_tokens(self.model)

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        return from_tokenizer(self.model.tokenizer, eos_token=self.end_tokens)

    def _matcher(self, response_format: JsonObject | None) -> LLMatcher | None:
        if not response_format or response_format.get("type") == "text":
            return None
        schema = response_format.get("json_schema", {}).get("schema", {"type": "object"})
        grammar = LLMatcher.grammar_from_json_schema({**schema, "x-guidance": _JSON_LAYOUT})
        return LLMatcher(self._vocabulary, grammar, log_level=0)


class _Draft:
    """One reply as it is being written."""

    def __init__(self, prompt: ChatPrompt, room: int, matcher: LLMatcher | None) -> None:
        self._limit, self._matcher = min(prompt.max_tokens or HELPER_REPLY_TOKENS, room), matcher
        self._sampling = Sampling(temperature=prompt.temperature, top_p=1)
        self._stops = [prompt.stop] if isinstance(prompt.stop, str) else prompt.stop or []
        self._generator = torch.Generator().manual_seed(0)
        self._tokens, self._text, self._least_log_prob = list[int](), "", 0.0
        self._has_ended = False

    @property
    def is_done(self) -> bool:
        has_failed = bool(self._matcher and self._matcher.is_error())
        return self._has_ended or has_failed or len(self._tokens) >= self._limit

    def advance(self, logits: Tensor, chat: Chat) -> int:
        """Choose the next token."""
        if self._matcher:
            allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(logits)]
            allowed = allowed if allowed.any() else np.ones_like(allowed)  # The matcher has failed.
            logits = logits.masked_fill(torch.tensor(allowed == 0), -torch.inf)
        token = int(draw(logits[None], self._sampling, self._uniform_draws))
        self._least_log_prob = min(self._least_log_prob, float(logits.log_softmax(0)[token]))
        self._has_ended = token in chat.end_tokens
        if not self._has_ended:
            self._tokens.append(token)
            self._text = str(chat.model.tokenizer.decode(self._tokens))
            if self._matcher:
                self._matcher.consume_token(token)
        if stops := [self._text.index(stop) for stop in self._stops if stop in self._text]:
            self._text, self._has_ended = self._text[: min(stops)], True
        return token

    def reply(self) -> Reply:
        if self._matcher and self._matcher.is_error():
            cause = self._matcher.get_error().splitlines()[0]
            return Reply(fault=f"the reply could not be held to the schema: {cause}")
        text = without_thinking(self._text)
        return Reply(
            text,
            tokens=len(self._tokens),
            thought=text != self._text,
            cut_off=not self._has_ended,
            confidence=float(np.exp(self._least_log_prob)),
        )

    def _uniform_draws(self, rows: list[int]) -> Tensor:
        return torch.rand(len(rows), generator=self._generator)
