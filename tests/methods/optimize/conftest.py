import pytest

from tests import stand_in
from tests.methods.optimize import scripted


@pytest.fixture
def server():
    with stand_in.serving() as served:
        served.chat = scripted.follows_rules
        yield served


@pytest.fixture
def flags(server, tmp_path):
    (tmp_path / "prompt.md").write_text(scripted.PROMPT)
    scripted.write_rows("train.jsonl", scripted.tickets(32))
    scripted.write_rows("test.jsonl", scripted.tickets(30, 100))
    metric = f"{scripted.__file__}:with_feedback"
    return [
        *("optimize", "--data", "train.jsonl", "--prompt", "prompt.md", "--metric", metric),
        *("--model", "chatty", "--endpoint", server.url, "--out", "run"),
    ]
