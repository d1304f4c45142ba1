"""The command to run next, which works as it is printed."""

import os
import shlex
import subprocess
from itertools import count
from pathlib import Path

from promptkit.cli.common_flags import READING
from promptkit.cli.flags import Flags
from promptkit.runs.folder import RUN_FILE
from promptkit.runs.results import Result

SERVER = "endpoint concurrency api_key_env timeout"
DATA = f"task {READING} test k total shuffle_choices seed"
PROMPTS = "template label_words pvps pattern top multi_token"
MODEL = f"name dtype device_map max_length chat system {SERVER}"


def step(purpose: str, *words: str | None) -> str:
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return f"Next, to {purpose}:\n  promptkit {quote(list(map(str, words)))}"


def report(result: Result) -> str:
    """The step to the run's page. A saved model's folder has no page, and so no step."""
    is_run = result.run and Path(result.run, RUN_FILE).is_file()
    return step("see the whole run on one page", "report", result.run) if is_run else ""


def predict(flags: Flags, result: Result, folder: str | None = None) -> str:
    """The step that answers the rows of `--data` with the run's model, or with that in `folder`."""
    if not flags["source"]:
        return report(result)
    # An export is never served, and with a teacher the server was only the teacher's.
    is_served = flags["endpoint"] and not (folder or flags.values.get("teacher"))
    needs_code = ".py:" in (flags.values.get("pvps") or "") and not folder
    names = f"{READING} force {SERVER if is_served else ''} {'pvps' if needs_code else ''}"
    words = [*flags.repeated(names), "--output", new_file(flags, "filled")]
    return step("write its answers to a file", "predict", folder or result.run, *words)


def new_file(flags: Flags, stem: str) -> str:
    """A name that no file has yet, in the format of `--data` if we can write that."""
    suffix = Path(flags["source"]).suffix.lower()
    suffix = suffix if suffix in (".xlsx", ".xlsm", ".jsonl") else ".csv"
    names = (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix for number in count(1))
    return next(name for name in names if not Path(name).exists())


def after_zero_shot(flags: Flags, result: Result) -> str:
    """A search, if there are classes and labelled rows to search on."""
    source = Path(flags["source"] or "")
    is_lone_file = source.is_file() and not flags["test"]
    can_search = not flags["source"] or source.is_file() or any(source.glob("train.*"))
    if flags["pvps"] or not (can_search and result.diagnostics) or flags["k"] == 0:
        return report(result)
    words = flags.repeated(f"{DATA} {PROMPTS} {MODEL} {'' if is_lone_file else 'max_test'}")
    return step("search for a better prompt", "search-templates", *words, "--effort", "quick")


def after_search(flags: Flags, result: Result) -> str:
    if "blend" not in (result.details or {}):  # No model was saved.
        return report(result)
    if flags["source"] or flags["chat"] or flags["endpoint"]:
        return predict(flags, result)
    words = flags.repeated(f"{DATA} max_test {MODEL} effort")
    return step("fine-tune with the leading prompt", "train", "--pvps", result.run, *words)
