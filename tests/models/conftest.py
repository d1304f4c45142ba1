from pathlib import Path

import pytest

from tests import stand_in
from tests.helpers import WORDS, write_csv
from tests.models.served import KEY, PROMPT


@pytest.fixture(autouse=True)
def made_up_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def server():
    with stand_in.serving() as running:
        running.flags = ("--model", "chatty", "--endpoint", running.url)
        yield running


@pytest.fixture
def zero_shot(server):
    """The command, on 8 rows that each hold their label's word."""
    Path("data").mkdir()
    for split in ("train", "test"):
        rows = [{"text": f"{split} {n}: {WORDS[k]}", "label": k} for k in WORDS for n in range(4)]
        write_csv(f"data/{split}.csv", rows)
    return ("zero-shot", "--data", "data", *PROMPT, *server.flags)
