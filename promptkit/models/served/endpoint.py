"""Chat requests to one served model. Each is paid for once, and then read from the cache."""

import json
import os
import re
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import openai

from promptkit import files
from promptkit.errors import InputError
from promptkit.feedback import progress, warn
from promptkit.models.options import CONCURRENCY, Model
from promptkit.models.served import calls
from promptkit.runs.identity import digest

Request = dict[str, Any]
"""The body of a chat completion, without the model's name."""
Answer = dict[str, Any]
"""The `text`, and in `steps` each token of it with the [token, log-probability] of its rivals."""

KEY = "OPENAI_API_KEY"
RETRIES = 4
_TEXT_TOKENS = 32
"""Room for a label in a sentence, from a server that may give no log-probabilities."""
_REASONING_TOKENS = 2048
"""OpenAI's reasoning models count their hidden thoughts toward the limit."""
_SAMPLING = ("temperature", "top_p", "top_k", "seed")
_OPTIONAL = ("chat_template_kwargs", "logprobs", "max_tokens", *_SAMPLING)
"""The parameters that a request does without, once the server has refused them by name."""


class Endpoint:
    """It holds neither the key nor a connection, so a pickled classifier has none."""

    def __init__(self, options: Model) -> None:
        self.options, self.calls = options, calls.join(options.max_calls)
        self._refused: set[str] = set()
        self._gives_log_probs = False

    def answers(self, requests: Sequence[Request]) -> list[Answer]:
        folder, model = files.cache_folder() / "served", [self.options.endpoint, self.options.name]
        names = [digest([*model, request]) for request in requests]
        paths = [folder / name[:2] / f"{name[2:32]}.json" for name in names]
        asked = dict(zip(paths, requests, strict=True))
        missing = {path: own for path, own in asked.items() if files.is_damaged(path)}
        self.calls.add(cached=len(requests) - len(missing))
        if missing:
            self._fetch_all(missing)
        if ignored := [name for name in _SAMPLING if name in self._refused]:
            warn(f"{self.options.name} takes no {' or '.join(ignored)}, so it used its own.")
        return list(map(files.read_json, paths))

    def _fetch_all(self, missing: dict[Path, Request]) -> None:
        key = os.environ.get(KEY, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY} holds a character that no key has. Set it again.")
        client = openai.OpenAI(
            base_url=self.options.endpoint,
            api_key=key or "none",  # The package insists on one, and a local server needs none.
            max_retries=RETRIES,
            # A redirect would take the rows to an address that the user never named.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        with client, ThreadPoolExecutor(self.options.concurrency or CONCURRENCY) as pool:
            fetch, rest = partial(self._fetch, client, key), list(missing.items())
            # The first goes alone, to meet any fault once and to learn the server's ways.
            pool.submit(fetch, rest.pop(0)).result()
            list(progress(pool.map(fetch, rest), f"Calling {self.options.name}", len(rest)))

    def _fetch(self, client: openai.OpenAI, key: str, entry: tuple[Path, Request]) -> None:
        path, request = entry
        self.calls.add(made=1)
        try:
            reply = self._send(client, request).http_response.json()
            answer, usage = _answer(reply["choices"][0]), reply.get("usage") or {}
        except (openai.APIError, ValueError, LookupError, TypeError, AttributeError) as error:
            self.calls.add(made=-1)
            # With no cause attached: a server's own words may quote the key.
            raise InputError(_explained(error, self.options, key)) from None
        self._gives_log_probs |= bool(answer["steps"])
        del answer["steps"][request["max_tokens"] :]
        with files.atomic(path, writer=uuid.uuid4().hex) as scratch:
            scratch.write_text(json.dumps(answer), encoding="utf-8")
        read, wrote = usage.get("prompt_tokens"), usage.get("completion_tokens")
        self.calls.add(tokens_in=read or 0, tokens_out=wrote or 0)

    def _send(self, client: openai.OpenAI, request: Request) -> Any:
        # As for a local model, the chat template is told not to think before the answer.
        body = {**request, "chat_template_kwargs": {"enable_thinking": False}}
        if "logprobs" in body and not self._gives_log_probs:
            body["max_tokens"] = _TEXT_TOKENS
        if "max_tokens" in (refused := set(self._refused)):
            body["max_completion_tokens"] = body["max_tokens"] + _REASONING_TOKENS
        body = {name: own for name, own in body.items() if _family(name) not in refused}
        try:
            return client.chat.completions.with_raw_response.create(
                model=str(self.options.name), messages=body.pop("messages"), extra_body=body
            )
        except openai.APIStatusError as error:
            named = set(map(_family, re.findall(r"\w+", error.message))) & {*_OPTIONAL} & {*body}
            if error.status_code not in (400, 403, 422) or not named:
                raise
        self._refused.update(named)
        return self._send(client, request)


def _family(parameter: str) -> str:
    return "logprobs" if parameter == "top_logprobs" else parameter


def _answer(choice: dict[str, Any]) -> Answer:
    steps = []
    for step in (choice.get("logprobs") or {}).get("content") or ():
        rivals = step.get("top_logprobs") or [step]
        listed = [[own["token"], own["logprob"]] for own in rivals if own["logprob"] is not None]
        steps.append([step["token"], listed])
    return {"text": choice["message"].get("content") or "", "steps": steps}


def _explained(error: Exception, options: Model, key: str) -> str:
    """One message for each way in which a request fails."""
    url, name = options.endpoint, options.name
    if isinstance(error, openai.APIConnectionError):
        return f"Nothing answers at {url}. Start the server, or correct --endpoint."
    if not isinstance(error, openai.APIStatusError):
        return f"{url} does not answer in OpenAI's protocol. The URL usually ends in /v1."
    if (status := error.status_code) == 401:
        return f"{url} refused the key in {KEY}." if key else f"{url} needs a key. Set {KEY}."
    said = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error)
    said = repr((said.replace(key, KEY) if key else said)[:300])
    if status == 404:
        return (
            f"{url} has no model named {name}: it said {said}. Give --model a name from "
            f"{url}/models, and check that the URL ends in /v1."
        )
    fixes = {400: " If a row is too long, give --max-length.", 429: " Lower --concurrency."}
    return f"{url} answered {status} for {name}: {said}.{fixes.get(status, '')}"
