"""The parameters that one server takes, as learnt from the requests that it has refused."""

import re
from dataclasses import dataclass, replace

from promptkit.json_types import JsonObject

Body = JsonObject
"""The body of a chat-completions request, without the model's name."""

THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
"""llama.cpp and vLLM heed the first of these, and Ollama and OpenAI the second."""
SAMPLING = ("top_k", "seed", "top_p", "temperature")
_OPTIONAL = (*THINKING_OFF, "logprobs", "top_logprobs", *SAMPLING)
"""What a request can do without. Of several that a refusal names, the earliest goes first."""
_TOO_MANY = re.compile("too (large|long|big|high)|context|exceed|less than|at most|maximum|range")


@dataclass(frozen=True)
class Dialect:
    refused: frozenset[str] = frozenset()
    limit_name: str = "max_tokens"
    max_top_logprobs: int | None = None
    """The highest `top_logprobs` that the server allows, once it has named one."""
    one_sampler: bool = False
    """Whether the server takes a temperature or top-p, but not both."""

    def translate(self, body: Body, limit: int) -> Body:
        """The request as this server takes it, for a reply of `limit` tokens at most."""
        body = {**body, self.limit_name: limit}
        dropped = set(self.refused)
        if "top_logprobs" in body and self.max_top_logprobs:
            body["top_logprobs"] = self.max_top_logprobs
        if "logprobs" in dropped:
            dropped.add("top_logprobs")
        if self.one_sampler and "top_p" in body:
            dropped.add("temperature" if body.get("temperature") == 1 else "top_p")
        return {name: value for name, value in body.items() if name not in dropped}

    def adapted(self, sent: Body, complaint: str) -> "Dialect | None":
        """A dialect that meets the server's complaint about a request, if one can."""
        words = set(re.findall(r"\w+", complaint := complaint.lower()))
        blamed = [name for name in _OPTIONAL if name in words and name in sent]
        if "logprobs" in complaint and "top_logprobs" in sent:
            numbers = map(int, re.findall(r"\b\d+\b", complaint))
            if most := max((n for n in numbers if n < sent["top_logprobs"]), default=0):
                return replace(self, max_top_logprobs=most)
        if {"temperature", "top_p"} <= {*blamed} and not self.one_sampler:
            return replace(self, one_sampler=True)
        if blamed:
            return replace(self, refused=self.refused | {blamed[0]})
        if "max_tokens" in words & {*sent} and not _TOO_MANY.search(complaint):
            return replace(self, limit_name="max_completion_tokens")
        if THINKING_OFF.keys() & sent.keys() and re.search("think|reason|unknown|unrec", complaint):
            return replace(self, refused=self.refused | {*THINKING_OFF})
        return None


def wants_lower_limit(complaint: str) -> bool:
    """Whether a server may take the request if it allows for fewer tokens in the reply."""
    complaint = complaint.lower()
    return bool(
        re.search("max_(\\w+_)?tokens|completion", complaint) and _TOO_MANY.search(complaint)
    )
