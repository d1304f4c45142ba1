"""Chat requests to one served model. A run pays for each distinct request only once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import httpx2

from promptkit.errors import InputError, OutOfCalls
from promptkit.feedback import note, progress, warn
from promptkit.json_types import JsonValue
from promptkit.models import calls, replies
from promptkit.models.options import CONCURRENCY, THINKING_TOKENS, Model
from promptkit.models.reply import FILTERED, Reply
from promptkit.models.served import client, dialect, faults
from promptkit.models.served.dialect import Body, Dialect
from promptkit.runs import trials
from promptkit.runs.identity import digest

_REPLY_SETTINGS = ("temperature", "max_tokens", "max_completion_tokens", "stop")
_FIRST_FAULTS, _FAULTS_IN_A_ROW = 5, 20
"""So many failed requests stop the command: at its start, and later on."""


@dataclass(frozen=True)
class Request:
    body: Body
    tokens: int
    """The most tokens in the reply, unless it needs room to think."""
    words: Sequence[str] = ()
    """The label words, if the reply should name one."""
    verbatim: bool = False
    """Whether to send it as a user's client would: with no hint about thinking, and only once."""

    def answer_in(self, reply: Reply) -> replies.Mention | None:
        return replies.find_label(reply.text, self.words, reply.cut_off)

    def is_answered_by(self, reply: Reply) -> bool:
        return bool(self.answer_in(reply) if self.words else reply.text)

    def needs_room(self, reply: Reply) -> bool:
        """Whether the reply was cut off before its answer, and may be asked for at more length."""
        unfinished = not self.answer_in(reply) if self.words else reply.thought
        return reply.cut_off and unfinished and not (reply.had_room or self.verbatim)


class Endpoint:
    """Sends requests. It keeps neither the key nor a connection, so a pickle of it has none."""

    def __init__(self, options: Model) -> None:
        self.options, self.calls, self.dialect = options, calls.join(options.max_calls), Dialect()
        self._has_replied, self._faults = False, 0

    def replies(self, requests: Sequence[Request]) -> list[Reply]:
        keys = [digest([self.options.name, request.body, request.tokens]) for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        by_key = {key: reply for key in distinct if (reply := self._stored(key, distinct[key]))}
        self.calls.add(cached=len(requests) - len(distinct) + len(by_key))
        self._has_replied |= any(reply.text for reply in by_key.values())
        try:
            by_key |= self._fetch_all({key: distinct[key] for key in distinct if key not in by_key})
        except OutOfCalls:
            trials.note_gap()
            raise
        if not all(self._is_settled(distinct[key], by_key[key]) for key in distinct):
            trials.note_gap()
        if ignored := [name for name in dialect.SAMPLING if name in self.dialect.refused]:
            warn(f"{self.options.name} takes no {' or '.join(ignored)}, so it used its default.")
        return [by_key[key] for key in keys]

    def _stored(self, key: str, request: Request) -> Reply | None:
        store = self.calls.store
        if not store or not (reply := store.get(key)) or request.needs_room(reply):
            return None
        return reply if key in store.fresh or self._is_settled(request, reply) else None

    def _is_settled(self, request: Request, reply: Reply) -> bool:
        """Whether a later command may use the reply. If not, it asks again."""
        # An off-topic reply counts against a candidate prompt, so it is not asked for again.
        off_topic = self.calls.screening and reply.text and not replies.is_refusal(reply.text)
        return bool(off_topic) or request.is_answered_by(reply)

    def _fetch_all(self, missing: dict[str, Request]) -> dict[str, Reply]:
        if not missing:
            return {}
        workers, keys = self.options.concurrency or CONCURRENCY, list(missing)
        with client.connect(self.options) as connection, ThreadPoolExecutor(workers) as pool:
            fetch = partial(self._fetch, connection, missing)
            # The first goes alone, so that a fault is met once and the dialect is learnt once.
            fetched = [] if self._has_replied else [pool.submit(fetch, keys[0]).result()]
            rest = keys[len(fetched) :]
            if self._faults and fetched and rest:
                note(f"The first request failed, since {fetched[0].fault}. Trying others.")
            fetched += progress(pool.map(fetch, rest), f"Calling {self.options.name}", len(rest))
        if self._faults and not self._has_replied:
            raise self._failure(fetched[-1].fault)
        return dict(zip(keys, fetched, strict=True))

    def _fetch(self, connection: httpx2.Client, requests: dict[str, Request], key: str) -> Reply:
        with_room = self.calls.long_replies and not requests[key].verbatim
        reply = self._ask(connection, requests[key], with_room)
        if requests[key].needs_room(reply):
            self.calls.long_replies = True
            reply = self._ask(connection, requests[key], with_room=True)
        failed = reply.fault not in ("", FILTERED)
        self._faults = self._faults + 1 if failed else 0
        if not failed:
            self._has_replied = True
        if self._faults >= (_FAULTS_IN_A_ROW if self._has_replied else _FIRST_FAULTS):
            raise self._failure(reply.fault)
        if self.calls.store and self._has_replied:
            self.calls.store.put(key, reply)
        return reply

    def _failure(self, cause: str) -> InputError:
        count, self._faults = self._faults, 0
        which = f"The last {count} requests" if self._has_replied else "Every request so far"
        return InputError(f"{which} to {self.options.endpoint} failed, since {cause}.")

    def _ask(self, connection: httpx2.Client, request: Request, with_room: bool) -> Reply:
        self.calls.add(made=1)
        limit = request.tokens + THINKING_TOKENS * with_room
        try:
            completion, settings = self._send(connection, request, limit)
        except httpx2.HTTPError as error:
            if not isinstance(error, httpx2.ReadTimeout):  # A timeout may well be billed.
                self.calls.add(made=-1)
            try:
                return Reply(fault=faults.cause(error, self.options))
            except InputError as fatal:
                raise fatal from None  # The server's words may quote the key.
        if not isinstance(completion, dict) or not {"choices", "error"} & completion.keys():
            url = self.options.endpoint
            raise InputError(
                f"{url} does not answer in OpenAI's protocol. The URL usually ends in /v1."
            )
        if cause := faults.cause_in_body(completion, self.options):
            return Reply(fault=cause)
        usage = completion.get("usage") or {}
        tokens_in, tokens_out = usage.get("prompt_tokens"), usage.get("completion_tokens")
        self.calls.add(tokens_in=tokens_in or 0, tokens_out=tokens_out or 0)
        if faults.was_cut(completion, sum(len(m["content"]) for m in request.body["messages"])):
            return Reply(fault=faults.CUT_BY_SERVER)
        return replace(Reply.of(completion, limit, with_room), settings=settings)

    def _send(
        self, connection: httpx2.Client, request: Request, limit: int
    ) -> tuple[JsonValue, Body]:
        """The response's JSON, and the settings that the server took.

        A refused request is changed and sent again, while that may help.
        """
        body = request.body if request.verbatim else dialect.THINKING_OFF | request.body
        initial = tried = self.dialect
        while True:
            sent = tried.translate(body, limit)
            try:
                response = client.post(connection, {"model": str(self.options.name), **sent})
                break
            except httpx2.HTTPStatusError as error:
                if error.response.status_code not in (400, 403, 422):
                    raise
                if (
                    dialect.wants_lower_limit(complaint := str(faults.complaint(error)))
                    and limit > 4
                ):
                    limit //= 2
                elif adapted := tried.adapted(sent, complaint):
                    tried = adapted
                else:
                    raise
        if tried != initial:  # Only a change that worked is kept, so one bad row teaches nothing.
            self.dialect = tried
        settings = {name: sent[name] for name in _REPLY_SETTINGS if name in sent}
        return faults.parsed(response), settings
