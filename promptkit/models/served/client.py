"""The HTTP client, which sends rows and a key only to the address that the user named."""

import os
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from promptkit.errors import InputError
from promptkit.models.options import TIMEOUT, Model

OPENAI_KEY = "OPENAI_API_KEY"
RETRIES = 4
_PLAIN_HEADERS = ("host", "accept", "content-", "user-agent", "authorization", "x-stainless-")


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


def connect(options: Model) -> openai.OpenAI:
    key = read_key(options) or "none"  # The package insists on one, and a local server needs none.
    return openai.OpenAI(
        base_url=options.endpoint,
        api_key=key,
        default_headers={"Authorization": f"Bearer {key}"},
        max_retries=RETRIES,
        timeout=options.timeout or TIMEOUT,
        # A redirect would take the rows to an address that the user never named.
        http_client=_Sender(
            follow_redirects=False,
            event_hooks={"request": [] if _is_openai(options) else [_drop_account_headers]},
        ),
    )


def _is_openai(options: Model) -> bool:
    """Whether the endpoint is one that the `openai` package's variables are meant for."""
    base_url = os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")
    is_openai_host = urlsplit(options.endpoint or "")[:2] == ("https", "api.openai.com")
    return is_openai_host or options.endpoint == base_url


def _drop_account_headers(request: httpx2.Request) -> None:
    """The package adds an organisation, a project and any custom headers from the environment."""
    for name in [name for name in request.headers if not name.startswith(_PLAIN_HEADERS)]:
        del request.headers[name]


class _Sender(openai.DefaultHttpxClient):
    """Keeps the package from retrying a request that timed out, which may have been billed."""

    def send(self, request: httpx2.Request, **settings: Any) -> httpx2.Response:
        try:
            return super().send(request, **settings)
        except httpx2.ReadTimeout as error:
            raise openai.APITimeoutError(request) from error
