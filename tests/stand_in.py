"""A chat server on this machine that answers as a test tells it to."""

import json
import math
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def sentiment(text):
    """Likelier to say the word that the text has more of."""
    great, terrible = (text.count(word) + 0.1 for word in ("great", "terrible"))
    return [
        {"great": 0.9 * great / (great + terrible), "terrible": 0.9 * terrible / (great + terrible)}
    ]


def says(*tokens):
    """A reply of these tokens. Each has the label words as unlikely rivals, the wrong one ahead."""
    return [{"terrible": 1e-5, "great": 1e-6} | {token: 0.99} for token in tokens]


class StandIn:
    """`tokens(text)` gives each token of the answer as its rivals' probabilities.

    `fault(body)` may give a status and a message, or a whole body, to send instead. `requests`
    holds every body received. `chat(body)`, if set, gives the whole reply in place of `tokens`.
    """

    def __init__(self):
        self.tokens, self.fault, self.log_probs = sentiment, lambda body: None, True
        self.requests, self.keys, self.url, self.chat = [], set(), "", None

    def reply(self, body):
        self.requests.append(body)
        if fault := self.fault(body):
            status, error = fault
            return status, {"error": {"message": error}} if isinstance(error, str) else error
        room = body.get("max_tokens") or body["max_completion_tokens"]
        whole = (
            [{self.chat(body): 0.9}] if self.chat else self.tokens(body["messages"][-1]["content"])
        )
        steps = whole[:room]
        listed = [
            [{"token": token, "logprob": math.log(step[token])} for token in ranked[:20]]
            for step in steps
            for ranked in [sorted(step, key=step.get, reverse=True)]
        ]
        choice = {"message": {"content": "".join(top[0]["token"] for top in listed)}}
        choice["finish_reason"] = "length" if whole[room:] else "stop"
        if self.log_probs and body.get("logprobs"):
            choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top} for top in listed]}
        usage = {"prompt_tokens": 10, "completion_tokens": len(steps)}
        return 200, {"choices": [choice], "usage": usage}


@contextmanager
def serving():
    stand_in = StandIn()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            stand_in.keys.add(self.headers["Authorization"])
            stand_in.headers = str(self.headers)
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply = stand_in.reply(body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.send_header("Location", self.path)
            with suppress(ConnectionError):  # The client may have stopped waiting.
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        stand_in.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield stand_in
        finally:
            server.shutdown()
