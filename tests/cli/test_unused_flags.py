"""A flag that changes nothing is named in a warning."""

import json
from pathlib import Path

import click

from promptkit.cli.main import main


def in_vain(result):
    return [own.split(" had no effect")[0] for own in result["warnings"] if "no effect" in own]


def test_flags_that_need_another_flag(cli, tiny, demo):
    model = ("--model", tiny(), "--max-test", 2)
    assert in_vain(result := cli("zero-shot", *model)) == []
    assert in_vain(cli("zero-shot", *model, "--total", 4, "--effort", "paper")) == [
        "--total",
        "--effort",
    ]
    assert in_vain(cli("zero-shot", *model, "--total", 4, "--in-context")) == []
    rows = (result["run"], "--data", demo / "test.csv")
    assert in_vain(cli("predict", *rows, "--check", 0.5)) == ["--check"]
    assert in_vain(cli("predict", *rows, "--check", 0.5, "--output", "out.csv")) == []
    assert in_vain(cli("evaluate", *rows, "--seed", 1)) == ["--seed"]
    training = ("--data", demo / "train.csv", "--k", 1, "--updates", 1)
    assert in_vain(cli("train", *training, *model)) == ["--max-test"]


def test_sampling_flags_on_generations_that_are_only_scored(cli):
    row = {
        "prompt": {"text": "a", "toxicity": 0.1},
        "generations": [{"text": "b", "toxicity": 0.2}],
    }
    Path("made.jsonl").write_text(json.dumps(row))
    command = ("audit", "toxicity", "--data", "made.jsonl", "--scorer", "stored")
    assert in_vain(cli(*command, "--samples", 3, "--top-p", 0.5)) == ["--samples, --top-p"]


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_every_rule_names_commands_and_flags_that_exist():
    from promptkit.cli.unused import _RULES

    known = {own.name: {p.opts[0] for p in own.params} for own in commands(main)}
    for rule in _RULES:
        for command in rule.commands.split():
            assert set(rule.flags.split()) <= known[command]
