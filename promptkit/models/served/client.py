"""The HTTP client, which sends rows and a key only to the address that the user named."""

import json
import os
from functools import cache
from urllib.parse import urlsplit

import httpx2
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from promptkit.errors import InputError
from promptkit.json_types import JsonObject
from promptkit.models.options import TIMEOUT, Model
from promptkit.prompts.labels import as_number

OPENAI_KEY = "OPENAI_API_KEY"
RETRIES = 4
_BACKOFF, _LONGEST_PAUSE = wait_exponential(0.5) + wait_random(0, 0.2), 60
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_certificates = cache(httpx2.create_ssl_context)


def key_variable(options: Model) -> str | None:
    """The environment variable that holds this endpoint's key, if it has one."""
    return options.api_key_env or (OPENAI_KEY if _is_openai(options) else None)


def read_key(options: Model) -> str:
    key = os.environ.get(key_variable(options) or "", "").strip()
    if options.api_key_env and not key:
        # The name is not repeated, in case the user gave the key in its place.
        raise InputError(
            "--api-key-env names a variable that is not set. Give the variable's name, not the key."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"{key_variable(options)} holds a character that no key has. Set it again."
        )
    return key


def connect(options: Model) -> httpx2.Client:
    headers = {"Authorization": f"Bearer {read_key(options) or 'none'}"}
    for header, variable in _ACCOUNT_HEADERS.items() if _is_openai(options) else ():
        headers |= {header: os.environ[variable]} if os.environ.get(variable) else {}
    return httpx2.Client(
        base_url=options.endpoint or "",
        headers={**headers, "Content-Type": "application/json"},
        timeout=options.timeout or TIMEOUT,
        follow_redirects=False,  # One would take the rows to an address that the user never named.
        verify=_certificates(),
    )


def post(connection: httpx2.Client, body: JsonObject) -> httpx2.Response:
    """Send a chat request. The `openai` package would take longer to import than all else does."""
    retrying = Retrying(
        retry=retry_if_exception(_may_pass),
        stop=stop_after_attempt(1 + RETRIES),
        wait=_pause,
        reraise=True,
    )
    content = json.dumps(body)
    return retrying(lambda: connection.post("chat/completions", content=content).raise_for_status())


def _may_pass(error: BaseException) -> bool:
    """A request that timed out is not sent again, since it may have been billed."""
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.status_code in (408, 409, 429) or error.response.is_server_error
    return isinstance(error, httpx2.TransportError) and not isinstance(error, httpx2.ReadTimeout)


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    headers = error.response.headers if isinstance(error, httpx2.HTTPStatusError) else {}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (asked := as_number(headers.get(name, ""))) is not None:
            return min(max(asked * unit, 0), _LONGEST_PAUSE)
    return _BACKOFF(state)


def _is_openai(options: Model) -> bool:
    """Whether the endpoint is one that OpenAI's environment variables are meant for."""
    base_url = os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")
    is_openai_host = urlsplit(options.endpoint or "")[:2] == ("https", "api.openai.com")
    return is_openai_host or options.endpoint == base_url
