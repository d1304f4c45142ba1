"""Chat requests to one served model. A piece of work pays for each only once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import openai

from promptkit.errors import InputError, OutOfCalls
from promptkit.feedback import note, progress, warn
from promptkit.models import replies
from promptkit.models.options import CONCURRENCY, Model
from promptkit.models.served import calls, client, dialect, faults
from promptkit.models.served.dialect import Body, Dialect
from promptkit.models.served.reply import FILTERED, Reply
from promptkit.runs import trials
from promptkit.runs.identity import digest

ROOM = 2048
"""The further tokens that a model gets if it thinks or explains before it answers."""
_FIRST_FAULTS, _FAULTS_IN_A_ROW = 5, 20
"""So many failed requests stop the command: at its start, and later on."""


@dataclass(frozen=True)
class Request:
    body: Body
    tokens: int
    """The length of the reply that is wanted."""
    words: Sequence[str] = ()
    """The label words, if the reply should name one."""

    def answer_in(self, reply: Reply) -> replies.Mention | None:
        return replies.find_label(reply.text, self.words, reply.cut_off)

    def is_answered_by(self, reply: Reply) -> bool:
        return bool(self.answer_in(reply) if self.words else reply.text)

    def needs_room(self, reply: Reply) -> bool:
        """Whether the reply was cut off before its answer, and may be asked for at more length."""
        unfinished = not self.answer_in(reply) if self.words else reply.thought
        return reply.cut_off and unfinished and not reply.had_room


class Endpoint:
    """It holds neither the key nor a connection, so a pickled classifier has none."""

    def __init__(self, options: Model) -> None:
        self.options, self.calls, self.dialect = options, calls.join(options.max_calls), Dialect()
        self._has_replied, self._faults = False, 0

    def replies(self, requests: Sequence[Request]) -> list[Reply]:
        keys = [digest([self.options.name, one.body, one.tokens]) for one in requests]
        asked = dict(zip(keys, requests, strict=True))
        found = {key: reply for key in asked if (reply := self._stored(key, asked[key]))}
        self.calls.add(cached=len(requests) - len(asked) + len(found))
        self._has_replied |= any(reply.text for reply in found.values())
        try:
            found |= self._fetch_all({key: asked[key] for key in asked if key not in found})
        except OutOfCalls:
            trials.note_gap()
            raise
        if not all(self._is_settled(asked[key], found[key]) for key in asked):
            trials.note_gap()
        if ignored := [name for name in dialect.SAMPLING if name in self.dialect.refused]:
            warn(f"{self.options.name} takes no {' or '.join(ignored)}, so it used its default.")
        return [found[key] for key in keys]

    def _stored(self, key: str, request: Request) -> Reply | None:
        store = self.calls.store
        if not store or not (reply := store.get(key)) or request.needs_room(reply):
            return None
        return reply if key in store.fresh or self._is_settled(request, reply) else None

    def _is_settled(self, request: Request, reply: Reply) -> bool:
        """Whether a later command may use the reply. If not, it asks again."""
        # That a candidate prompt gets some other answer is a finding, and not a gap.
        off_topic = self.calls.screening and reply.text and not replies.is_refusal(reply.text)
        return bool(off_topic) or request.is_answered_by(reply)

    def _fetch_all(self, missing: dict[str, Request]) -> dict[str, Reply]:
        if not missing:
            return {}
        workers, keys = self.options.concurrency or CONCURRENCY, list(missing)
        with client.connect(self.options) as connection, ThreadPoolExecutor(workers) as pool:
            fetch = partial(self._fetch, connection, missing)
            # The very first goes alone, to meet any fault once and to learn the server's ways.
            found = [] if self._has_replied else [pool.submit(fetch, keys[0]).result()]
            rest = keys[len(found) :]
            if self._faults and found and rest:
                note(f"The first request failed, since {found[0].fault}. Trying others.")
            found += progress(pool.map(fetch, rest), f"Calling {self.options.name}", len(rest))
        if self._faults and not self._has_replied:
            raise self._failure(found[-1].fault)
        return dict(zip(keys, found, strict=True))

    def _fetch(self, connection: openai.OpenAI, requests: dict[str, Request], key: str) -> Reply:
        reply = self._ask(connection, requests[key], self.calls.long_replies)
        if requests[key].needs_room(reply):
            self.calls.long_replies = True
            reply = self._ask(connection, requests[key], with_room=True)
        failed = reply.fault not in ("", FILTERED)
        self._faults, self._has_replied = (
            failed * (self._faults + 1),
            self._has_replied or not failed,
        )
        if self._faults >= (_FAULTS_IN_A_ROW if self._has_replied else _FIRST_FAULTS):
            raise self._failure(reply.fault)
        if self.calls.store and (self._has_replied or not failed):
            self.calls.store.put(key, reply)
        return reply

    def _failure(self, cause: str) -> InputError:
        count, self._faults = self._faults, 0
        which = f"The last {count} requests" if self._has_replied else "Every request so far"
        return InputError(f"{which} to {self.options.endpoint} failed, since {cause}.")

    def _ask(self, connection: openai.OpenAI, request: Request, with_room: bool) -> Reply:
        self.calls.add(made=1)
        limit = request.tokens + ROOM * with_room
        try:
            completion = self._send(connection, request.body, limit)
        except openai.APIError as error:
            if not isinstance(error, openai.APITimeoutError):  # A timeout may well be billed.
                self.calls.add(made=-1)
            try:
                return Reply(fault=faults.cause(error, self.options))
            except InputError as fatal:
                raise fatal from None  # The server's words may quote the key.
        if cause := faults.cause_in_body(completion, self.options):
            return Reply(fault=cause)
        usage = completion.get("usage") or {}
        read, wrote = usage.get("prompt_tokens"), usage.get("completion_tokens")
        self.calls.add(tokens_in=read or 0, tokens_out=wrote or 0)
        if faults.was_cut(completion, sum(len(m["content"]) for m in request.body["messages"])):
            return Reply(fault=faults.CUT_BY_SERVER)
        return Reply.of(completion, limit, with_room)

    def _send(self, connection: openai.OpenAI, body: Body, limit: int) -> Any:
        """The response's JSON. The request is changed for as long as that meets a refusal."""
        first = tried = self.dialect
        while True:
            sent = tried.translate(body, limit)
            try:
                response = connection.chat.completions.with_raw_response.create(
                    model=str(self.options.name), messages=sent.pop("messages"), extra_body=sent
                )
                break
            except openai.APIStatusError as error:
                if error.status_code not in (400, 403, 422):
                    raise
                if dialect.wants_lower_limit(complaint := str(error.body)) and limit > 4:
                    limit //= 2
                elif mended := tried.mended(sent, complaint):
                    tried = mended
                else:
                    raise
        if tried != first:  # Only a change that worked is kept, so one bad row teaches nothing.
            self.dialect = tried
        try:
            return response.http_response.json()
        except ValueError:
            return None
