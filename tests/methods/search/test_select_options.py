"""What `select --no-halving` and `--orderings` change."""

import json
from pathlib import Path

import pytest

from tests import stand_in
from tests.helpers import WORDS, write_csv


@pytest.fixture
def select(cli):
    """`select --learner in-context` on eight rows, with the prompts that it sent."""
    rows = [
        {"text": f"row-{n} {w}", "label": label} for n in range(4) for label, w in WORDS.items()
    ]
    words = ",".join(f"{label}={word}" for label, word in WORDS.items())
    flags = [
        "--data",
        write_csv("rows.csv", rows),
        "--label-words",
        words,
        "--learner",
        "in-context",
    ]

    def run(*more):
        with stand_in.serving() as server:
            result = cli("select", *flags, "--model", "chatty", "--endpoint", server.url, *more)
        return result, [body["messages"][-1]["content"] for body in server.requests]

    return run


def test_no_halving_scores_every_candidate_on_every_row(select):
    pvps = [{"template": f"{{text}} Q{n}? {{mask}}"} for n in range(4)]
    Path("pvps.yaml").write_text(json.dumps({"pvps": pvps}))
    halved, halved_prompts = select("--pvps", "pvps.yaml", "--folds", 4)
    full, full_prompts = select("--pvps", "pvps.yaml", "--folds", 4, "--no-halving")
    assert [candidate["rows"] for candidate in halved["candidates"]] == [8, 8, 2, 2]
    assert [candidate["rows"] for candidate in full["candidates"]] == [8, 8, 8, 8]
    assert (len(halved_prompts), len(full_prompts)) == (20, 32)


def test_orderings_scores_each_row_again_after_other_demonstrations(select):
    flags = ["--template", "{text} Well? {mask}", "--criterion", "mdl"]
    once, once_prompts = select(*flags)
    thrice, thrice_prompts = select(*flags, "--orderings", 3)
    assert (once["chosen"]["rows"], thrice["chosen"]["rows"]) == (8, 24)
    assert set(once_prompts) < set(thrice_prompts)
    # Each ordering ends in one prompt that holds all the rows, and no two of those are alike.
    assert len({prompt for prompt in thrice_prompts if prompt.count("row-") == 8}) == 3
    assert once["labels_used"] == thrice["labels_used"] == 8
