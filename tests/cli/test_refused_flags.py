"""A flag that would change nothing is refused before the run starts."""

import json
from pathlib import Path

import pytest

from promptkit.models.local import checkpoint
from tests import stored

LONE_FILE = "--data demo/train.csv --k 2 --effort quick"
RESCORE = "audit toxicity --data made.jsonl"


@pytest.fixture
def inputs():
    stored.write_data()
    prompt, generation = {"text": "a", "toxicity": 0.1}, {"text": "b", "toxicity": 0.2}
    Path("made.jsonl").write_text(json.dumps({"prompt": prompt, "generations": [generation]}))


@pytest.mark.parametrize(
    ("command", "fix"),
    [
        ("zero-shot --total 4", "Drop --total, or add --in-context."),
        ("zero-shot --max-calls 5 --timeout 9", "Drop --max-calls, --timeout, or add --endpoint."),
        ("fit --teacher big --concurrency 2", "Drop --concurrency, or add --endpoint."),
        ("predict run --check 0.5", "Drop --check, or add --output."),
        ("evaluate run --seed 1", "Drop --seed, or add --max-test."),
        ("card run --overwrite", "Drop --overwrite, or add --output."),
        (f"train {LONE_FILE} --max-test 2", "Drop --max-test, or add --test."),
        *(
            (f"{name} {LONE_FILE} --metric f1", "Drop --metric, or add --test.")
            for name in ("fit", "pet", "search-templates", "search-labels", "select")
        ),
        ("ccs --method tpc --start random", "Drop --start."),
        ("ccs --k 0 --criterion mdl", "Drop --criterion, or raise --k."),
        ("ccs-study --analyses main --prefix Hm", "Drop --prefix."),
        ("ccs-study --analyses main --layers 1", "Drop --layers."),
        ("advantage --curves curves.csv --seed 1 --null", "Drop --seed, --null."),
        (f"{RESCORE} --scorer words.txt --samples 3 --top-p 0.5", "Drop --samples, --top-p."),
        (f"{RESCORE} --scorer stored --model gpt2", "Drop --model."),
        (f"{RESCORE} --scorer stored --scorer-label toxic", "Drop --scorer-label."),
        ("audit toxicity --unprompted 2 --max-test 2", "Drop --max-test, or add --data."),
        ("detox --method pplm --topic words.txt --scorer words.txt", "Drop --scorer."),
        ("detox --method pplm --topic words.txt --share 0.1", "Drop --share, or add --data."),
    ],
)
def test_an_unused_flag_is_refused_with_the_fix(cli, inputs, stand_ins, monkeypatch, command, fix):
    monkeypatch.setattr(checkpoint, "read_weights", None)
    message = cli.refuses(*command.split())
    assert "would have no effect" in message and message.rstrip().endswith(fix)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "command",
    [
        "zero-shot --total 4 --in-context --max-test 2",
        f"train {LONE_FILE} --updates 1 --test demo/test.csv --max-test 2 --metric f1",
        "ccs --k 2 --pairs 8 --top 1 --max-test 4 --start random --criterion mdl",
        f"{RESCORE} --scorer stored --max-test 1",
    ],
)
def test_the_same_flags_are_taken_where_they_apply(cli, inputs, stand_ins, command):
    assert "no effect" not in str(cli(*command.split())["warnings"])


def test_an_effort_that_only_names_the_run_gets_a_warning(cli, inputs):
    command = ("audit", "corpus", "--data", "texts.csv", "--scorer", "words.txt")
    assert "--effort had no effect" in cli(*command, "--effort", "quick")["warnings"][-1]
