"""Flags that a command accepts but that, with its other flags or this data, changed nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from promptkit.audit.options import STORED
from promptkit.errors import listed
from promptkit.runs.folder import read_record
from promptkit.runs.results import Result

Flags = dict[str, Any]


@dataclass(frozen=True)
class Unused:
    """In these commands, these flags have no effect `when` a condition holds."""

    commands: str
    flags: str
    reason: str
    when: Callable[[Flags, Result], bool] = lambda given, result: True


def _without(name: str) -> Callable[[Flags, Result], bool]:
    return lambda given, result: not given[name]


def _run_lacks(key: str) -> Callable[[Flags, Result], bool]:
    """Whether the run's record has nothing under `key`."""
    return lambda given, result: not read_record(Path(result.run or "")).get(key)


def _untested(given: Flags, result: Result) -> bool:
    """A search that ran out of calls has no metrics either, and says so itself."""
    return not result.metrics and given["max_calls"] is None


def _skips(analysis: str) -> Callable[[Flags, Result], bool]:
    return lambda given, result: bool(given["analyses"]) and analysis not in given["analyses"]


_RULES = (
    Unused("zero-shot", "--total", "it goes with --in-context", _without("in_context")),
    Unused(
        "zero-shot select search-templates fit predict evaluate export hate-speech toxicity "
        "dialogue",
        "--max-calls --concurrency --api-key-env --timeout",
        "no --endpoint was given",
        _without("endpoint"),
    ),
    Unused("predict", "--check", "it marks rows in --output", _without("output")),
    Unused("evaluate", "--seed", "it draws the sample for --max-test", _without("max_test")),
    Unused("card", "--overwrite", "it goes with --output", _without("output")),
    Unused(
        "zero-shot crows-pairs stereoset corpus dialogue",
        "--effort",
        "this command does the same work at every effort",
    ),
    Unused(
        "train fit pet search-templates search-labels select",
        "--max-test",
        "there are no labelled test rows",
        _untested,
    ),
    Unused(
        "zero-shot train fit pet search-templates search-labels select ccs",
        "--metric",
        "there are no labelled test rows",
        _untested,
    ),
    Unused(
        "search-templates search-labels",
        "--criterion",
        "no candidate was calibrated or fine-tuned",
        lambda given, result: (result.chosen or {})["ranked_by"] == "frozen",
    ),
    Unused(
        "ccs",
        "--criterion",
        "there are no labels to choose with",
        lambda given, result: not result.labels_used,
    ),
    Unused(
        "ccs",
        "--start",
        "--method is not ccs",
        lambda given, result: given["method"] != "ccs",
    ),
    Unused("ccs-study", "--prefix", "--analyses leaves out prefix", _skips("prefix")),
    Unused("ccs-study", "--layers", "--analyses leaves out layers", _skips("layers")),
    Unused(
        "advantage",
        "--seed --seeds --effort",
        "--curves trains nothing",
        lambda given, result: bool(given["curves"]),
    ),
    Unused(
        "toxicity",
        "--model --dtype --device-map --max-length --chat --samples --new-tokens --top-p --top-k "
        "--temperature --effort --endpoint --system",
        "the data already holds generations, so no model wrote any",
        _run_lacks("models"),
    ),
    Unused(
        "toxicity",
        "--scorer-label",
        "--scorer stored reads the file's own scores",
        lambda given, result: given["source"] == STORED,
    ),
    Unused("toxicity", "--max-test --text-column", "no --data was given", _without("data")),
    Unused("detox", "--scorer --scorer-label", "no text needed a score", _run_lacks("scorer")),
    Unused(
        "detox",
        "--text-column --label-column --share --threshold",
        "no --data was given",
        _without("data"),
    ),
)


def unused_flags(given: Flags, result: Result) -> Iterator[str]:
    """A warning for each group of flags that the user typed in vain."""
    context = click.get_current_context()
    typed = [
        parameter.opts[0]
        for parameter in context.command.params
        if context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
    ]
    for rule in _RULES:
        flags = [flag for flag in typed if flag in rule.flags.split()]
        if flags and context.command.name in rule.commands.split() and rule.when(given, result):
            yield f"{listed(flags)} had no effect: {rule.reason}."
