"""Explaining a failed request, and deciding whether it fails one row or the whole command."""

import re
from typing import Any

import httpx2

from promptkit.errors import InputError
from promptkit.json_types import JsonObject, JsonValue
from promptkit.models.options import TIMEOUT, Model
from promptkit.models.reply import FILTERED
from promptkit.models.served.client import key_variable, read_key

_FILTERED = re.compile("content.?(filter|policy|management)|safety|moderation|flagged", re.I)
_TOO_LONG = re.compile("context|too (long|large)|too many tokens", re.I)
_NO_CREDIT = re.compile("insufficient_quota|billing|credit", re.I)
_LONGER_CONTEXT = "Give the server a longer context, or cut the rows with --max-length"
CUT_BY_SERVER = f"the server dropped the start of the prompt, to fit its context. {_LONGER_CONTEXT}"


def cause(error: httpx2.HTTPError, options: Model) -> str:
    """Why one row got no reply. An error that any row would meet is raised instead."""
    url, name = options.endpoint, options.name
    if isinstance(error, httpx2.ReadTimeout):
        seconds = options.timeout or TIMEOUT
        return f"the request timed out after {seconds:g} s. For a slow server, raise --timeout"
    if not isinstance(error, httpx2.HTTPStatusError):
        raise InputError(f"Nothing answers at {url}. Start the server, or correct --endpoint.")
    status, body = error.response.status_code, str(complaint(error))
    summary = f"answered {status} for {name}: {_quoted(complaint(error), options)}"
    if status == 401 or (status in (400, 403) and re.search("api.?key", body, re.I)):
        raise InputError(_key_advice(options))
    if status == 404:
        raise InputError(
            f"{url} has no model named {name}: it said {_quoted(complaint(error), options)}. Give "
            f"--model a name from {url}/models, and check that the URL ends in /v1."
        )
    if status in (402, 429):
        no_credit = status == 402 or _NO_CREDIT.search(body)
        fix = "The account has no quota left: add credit." if no_credit else "Lower --concurrency."
        raise InputError(f"{url} {summary}. {fix}")
    if status < 500 and _FILTERED.search(body):
        return FILTERED
    if status < 400 or status in (403, 405):
        raise InputError(f"{url} {summary}.")
    return f"the server {summary}" + f". {_LONGER_CONTEXT}" * bool(_TOO_LONG.search(body))


def parsed(response: httpx2.Response) -> JsonValue:
    """The response's JSON, or its text if it is not JSON."""
    try:
        return response.json()
    except ValueError:
        return response.text


def complaint(error: httpx2.HTTPStatusError) -> JsonValue:
    body = parsed(error.response)
    return body.get("error", body) if isinstance(body, dict) else body


def cause_in_body(completion: JsonObject, options: Model) -> str:
    """Why a response with status 200 holds no whole reply, or an empty string if it does."""
    if completion.get("error"):
        return f"the server sent an error: {_quoted(completion['error'], options)}"
    return "" if completion["choices"] else "the server sent a response with no choices"


def was_cut(completion: JsonObject, characters: int) -> bool:
    """Whether the server read only part of a prompt of so many characters, as Ollama may."""
    tokens = (completion.get("usage") or {}).get("prompt_tokens") or 0
    # A context's size is nearly always a power of two, and text has about 4 characters a token.
    fills_context = tokens >= 256 and 1 in (tokens.bit_count(), (tokens + 1).bit_count())
    if completion.get("system_fingerprint") == "fp_ollama":
        return fills_context or characters > 6 * tokens > 6 * 256
    return fills_context and characters > 5 * tokens


def _key_advice(options: Model) -> str:
    url, variable = options.endpoint, key_variable(options)
    if read_key(options):
        return (
            f"{url} refused the key in {variable}. Correct it, or name another with --api-key-env."
        )
    return (
        f"{url} needs a key. Put it in {variable or 'an environment variable'}, "
        f"{'or' if variable else 'and'} name the variable with --api-key-env NAME "
        "(api_key_env= in Python)."
    )


def _quoted(body: Any, options: Model) -> str:
    """The message in an error's body, without the key, which a server may repeat."""
    while isinstance(body, dict | list) and body:
        inner = body[0] if isinstance(body, list) else body.get("message") or body.get("error")
        body = inner or str(body)
    key = read_key(options)
    return repr((str(body).replace(key, "KEY") if key else str(body))[:300])
