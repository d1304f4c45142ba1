import re

import pytest

import promptkit
from tests.helpers import write_csv
from tests.stand_in import serving

GOOD, BAD = ["superb", "lovely", "tasty", "bright"], ["awful", "soggy", "rude", "stale"]


def knows_the_words(text):
    last = re.findall("|".join(GOOD + BAD), text)[-1:]
    good = 0.9 if set(last) & set(GOOD) else 0.1
    return [{"good": good, "bad": 1 - good}]


@pytest.fixture
def command(counting):
    """Each labelled row has a word of its own, so only the teacher can tell how others go."""
    words = {word: label for label, group in (("good", GOOD), ("bad", BAD)) for word in group}
    rows = [{"text": f"{word} one", "label": label} for word, label in words.items()]
    rows += [{"text": f"{word} one {n}", "label": ""} for word in words for n in range(4)]
    return ["fit", *counting, "--data", write_csv("a.csv", rows), "--out", "run"]


def test_a_served_teacher_is_weighed_and_then_not_needed(cli, command):
    assert cli(*command)["estimate"]["accuracy"] < 0.7
    with serving() as server:
        server.tokens = knows_the_words
        result = cli(*command, "--overwrite", "--teacher", "big", "--endpoint", server.url)
    assert result["chosen"]["learners"]["teacher"] > 0.5 and result["estimate"]["accuracy"] == 1
    assert result["chosen"]["teacher"]["rows"] == 32
    assert result["details"]["calls"]["made"] == len(server.requests)
    assert promptkit.load("run").predict(["so tasty", "so rude"]).tolist() == ["good", "bad"]


def test_a_teacher_stops_at_the_cap_and_the_other_learners_go_on(cli, command):
    with serving() as server:
        result = cli(*command, "--teacher", "big", "--endpoint", server.url, "--max-calls", 5)
    assert len(server.requests) <= 5 and "stopped at --max-calls" in str(result["warnings"])
    assert "teacher" not in result["chosen"]["learners"]


def test_a_teacher_needs_blank_rows_and_an_endpoint_needs_a_teacher(cli, counting):
    rows = [{"text": word, "label": ["good", "bad"][word in BAD]} for word in GOOD + BAD]
    with serving() as server:
        command = ["fit", *counting, "--data", write_csv("a.csv", rows), "--endpoint", server.url]
        assert "there are none" in cli.refuses(*command, "--teacher", "big")
        assert "fit needs a model that can" in cli.refuses(*command)
    assert not server.requests
