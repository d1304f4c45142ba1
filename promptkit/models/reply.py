"""What a chat model, served or local, wrote for one request."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from math import exp

from promptkit.json_types import JsonObject
from promptkit.models.replies import without_thinking

Step = tuple[str, Sequence[tuple[str, float]]]
"""The token that the model wrote, and the likeliest tokens there with their log-probabilities."""

CHARACTERS_PER_TOKEN = 4
FILTERED = "the model refused, or the server filtered the row"


@dataclass(frozen=True)
class Reply:
    text: str = ""
    """What the model wrote, without its thinking."""
    steps: Sequence[Step] = ()
    """The tokens of `text`, and perhaps some before them. Empty with no log-probabilities."""
    tokens: int = 0
    """How many tokens `text` has. It is estimated where the server does not say."""
    thought: bool = False
    """Whether the model spent tokens on thinking."""
    cut_off: bool = False
    had_room: bool = False
    """Whether the request allowed for a long reply."""
    fault: str = ""
    """Why there is no text. It completes the sentence "These rows got no answer, since ..."."""
    confidence: float | None = None
    """The probability of its least likely token, if the model gave any."""
    settings: JsonObject | None = None
    """The temperature, limit and stop texts, as the server took them."""

    @classmethod
    def of(cls, completion: JsonObject, limit: int, had_room: bool) -> "Reply":
        """Read a chat completion whose request allowed `limit` tokens."""
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        message, finish_reason = choice.get("message") or {}, choice.get("finish_reason")
        if message.get("refusal") or finish_reason == "content_filter":
            return cls(fault=FILTERED)
        content = message.get("content") or ""
        if isinstance(content, list):  # Mistral sends thinking and text as separate parts.
            content = "".join(part.get("text", "") for part in content)
        text, wrote = without_thinking(content), usage.get("completion_tokens") or 0
        hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
        thinks_aloud = text != content or any(map(message.get, ("reasoning", "reasoning_content")))
        cut_off = finish_reason == "length" or (finish_reason is None and wrote >= limit)
        entries = (choice.get("logprobs") or {}).get("content") or ()
        log_probs = [entry["logprob"] for entry in entries if entry.get("logprob") is not None]
        steps, confidence = _steps(entries, len(text)), exp(min(log_probs)) if log_probs else None
        tokens = wrote - hidden if wrote and not thinks_aloud else len(text) // CHARACTERS_PER_TOKEN
        thought = bool(thinks_aloud or hidden or (cut_off and not text))
        return cls(text, steps, tokens, thought, cut_off, had_room, confidence=confidence)

    def first_tokens(self, count: int) -> str:
        """The text, cut to about `count` tokens."""
        return self.text[: len(self.text) * count // max(self.tokens, count)]


def _steps(entries: Sequence[JsonObject], characters: int) -> list[Step]:
    """The last tokens, enough to cover so many characters. Those before them are thinking."""
    steps: list[Step] = []
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    for step in entries:
        unfinished = decoder.getstate()[0]  # A character may be split over several tokens.
        alternatives = [
            ((unfinished + _bytes(other)).decode(errors="ignore"), other["logprob"])
            for other in step.get("top_logprobs") or [step]
            if other["logprob"] is not None
        ]
        steps.append((decoder.decode(_bytes(step)), alternatives))
    # A character is at most 4 tokens, and a few end-of-turn tokens may follow the text.
    return steps[-(4 * characters + 16) :]


def _bytes(token: JsonObject) -> bytes:
    encoded = bytes(token.get("bytes") or token["token"].encode(errors="ignore"))
    # Some servers leave in the tokenizer's mark for a space.
    return encoded.replace("▁".encode(), b" ").replace("Ġ".encode(), b" ")
