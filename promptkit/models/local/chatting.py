"""A local chat model's replies to whole conversations, held to a JSON Schema where one is asked."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer

from promptkit.json_types import JsonObject
from promptkit.models import calls
from promptkit.models.local.fast.shared_start import StartCache
from promptkit.models.local.generation import sampling
from promptkit.models.local.generation.continuation import Continuation, Request
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import HELPER_REPLY_TOKENS, THINKING_TOKENS, Sampling
from promptkit.models.replies import without_thinking
from promptkit.models.reply import Reply
from promptkit.models.tokens.frames import Ids, chat_text
from promptkit.prompts.chat import ChatPrompt, contents
from promptkit.runs.identity import digest

_GRAMMAR_OPTIONS = {
    # As demonstrations are written. Free whitespace lets a small model write nothing else.
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    # A keyword that no grammar can enforce, such as uniqueItems, is checked in the answer instead.
    "lenient": True,
}


class Chat:
    def __init__(self, model: LanguageModel) -> None:
        self.model, self._start_cache = model, StartCache()

    def replies(self, prompts: Mapping[str, ChatPrompt]) -> Iterator[tuple[str, Reply]]:
        """Each prompt's key and reply, in the order that they are finished."""
        model, context = self.model, self.model.max_length
        too_long = f"the prompt is longer than the {context:,} tokens that {model.name} reads"
        by_temperature: dict[float, dict[str, Request]] = {}
        for key, prompt in prompts.items():
            if len(ids := self.token_ids(prompt)) < context:
                by_temperature.setdefault(prompt.temperature, {})[key] = self._request(prompt, ids)
            else:
                yield key, Reply(fault=too_long)
        kept = None if model.tuned else self._start_cache  # Training makes what is cached stale.
        for temperature, requests in by_temperature.items():
            settings = Sampling(temperature=temperature, top_p=1)
            for key, (row,) in sampling.write(model, requests, settings, start_cache=kept):
                calls.join(None).add(tokens_in=len(row.request.prompt), tokens_out=len(row.tokens))
                yield key, _reply(row)

    def token_ids(self, prompt: ChatPrompt) -> Ids:
        tokenizer, special = self.model.tokenizer, self._special_token
        texts = [special.sub("\\g<0>\u200b", text) for text in contents(prompt)]
        # A template that does not know OpenAI's newer name for the role may drop its message.
        roles = {} if "developer" in str(tokenizer.chat_template) else {"developer": "system"}
        messages = [
            {"role": roles.get(turn["role"], turn["role"]), "content": text}
            for turn, text in zip(prompt.messages, texts, strict=True)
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

    def _request(self, prompt: ChatPrompt, ids: Ids) -> Request:
        room, tokens = self.model.max_length - len(ids), prompt.max_tokens or HELPER_REPLY_TOKENS
        stops = [prompt.stop] if isinstance(prompt.stop, str) else prompt.stop or []

        def raised_limit(text: str) -> int:
            may_think = not prompt.max_tokens and without_thinking(text) != text
            return min(tokens + THINKING_TOKENS * may_think, room)

        return Request(
            ids,
            min(tokens, room),
            seed=int(digest(ids)[:15], 16),  # With one seed, all rows would have the same luck.
            stops=list(filter(None, stops)),  # An empty one would end every reply at once.
            grammar=self._matcher(prompt.response_format),
            raised_limit=raised_limit,
        )

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        return from_tokenizer(self.model.tokenizer, eos_token=self.model.end_tokens)

    def _matcher(self, response_format: JsonObject | None) -> LLMatcher | None:
        if not response_format or response_format.get("type") == "text":
            return None
        schema = response_format.get("json_schema", {}).get("schema", {"type": "object"})
        grammar = LLMatcher.grammar_from_json_schema({**schema, "x-guidance": _GRAMMAR_OPTIONS})
        return LLMatcher(self._vocabulary, grammar, log_level=0)


def _reply(row: Continuation) -> Reply:
    if row.matcher and row.matcher.is_error():
        cause = row.matcher.get_error().splitlines()[0]
        return Reply(fault=f"the reply could not be held to the schema: {cause}")
    text = without_thinking(row.text)
    return Reply(
        text,
        tokens=len(row.tokens),
        thought=text != row.text,
        cut_off=not row.has_ended,
        confidence=float(np.exp(row.least_log_prob)),
    )
