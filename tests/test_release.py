"""What a release promises: its names, its stored runs and its package."""

import dataclasses
import inspect
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

import promptkit
from promptkit import pvps
from promptkit.cli.main import main
from promptkit.prompts.example import Example
from tests import stored

ROOT = Path(__file__).parents[1]
SNAPSHOT = stored.HERE / "public.txt"


def python_names():
    def arguments(name, function):
        """Those that may be passed by position keep their places."""
        yield name, ""
        for place, own in enumerate(inspect.signature(function).parameters.values()):
            where = f"{place}:" if own.kind is own.POSITIONAL_OR_KEYWORD else ""
            yield name, f"{where}{own.name}{'' if own.default is own.empty else '='}"

    def methods(name, value):
        for method, function in inspect.getmembers(value, inspect.isroutine):
            ours = "promptkit" in (getattr(function, "__module__", "") or "")
            if ours and not method.startswith("_"):
                yield from arguments(f"{name}.{method}", function)

    for name in promptkit.__all__:
        value = getattr(promptkit, name)
        yield from [(name, "")] if value is promptkit.InputError else arguments(name, value)
        if inspect.isclass(value) and (
            value is promptkit.Result or not dataclasses.is_dataclass(value)
        ):
            yield from methods(name, value)
    yield from arguments("Task.load", promptkit.Task.load)
    for name, value in vars(pvps).items():
        if inspect.isclass(value) and issubclass(value, pvps.PublishedPVP):
            yield from arguments(f"pvps.{name}", value)
            yield f"pvps.{name}", f"TASK:{getattr(value, 'TASK', '')}"
    # What a PVP subclass may set or read, and the row and the text part that it is handed.
    row, text = Example({}, ()), promptkit.PVP.shortenable("")
    for name, value in {"PVP": promptkit.PVP, "example": row, "shortenable()": text}.items():
        members = (own for own in dir(value) if not own.startswith("_"))
        yield from ((f"{name} attributes", own) for own in members)
    yield from methods("example", Example)


def flags(command, name="promptkit"):
    for parameter in command.params:
        spellings = [*parameter.opts, *parameter.secondary_opts]
        choices = getattr(parameter.type, "choices", ())
        yield from ((name, own) for own in [*spellings, *(f"{spellings[0]}={c}" for c in choices)])
    for own, inner in command.commands.items() if isinstance(command, click.Group) else ():
        yield from flags(inner, f"{name} {own}")


def public():
    grouped = {}
    for owner, own in [*python_names(), *flags(main)]:
        grouped.setdefault(owner, []).extend(own.split())
    return grouped


def test_the_public_names_and_flags_are_the_snapshots():
    """Add to the snapshot freely. Take nothing out: programs rely on it."""
    lines = (line.partition(" | ") for line in SNAPSHOT.read_text().splitlines())
    snapshot, found = {owner.rstrip(" |"): own.split() for owner, _, own in lines}, public()
    for owner in (name for name in found if name.endswith("attributes")):
        # Only the listed ones are promised.
        found[owner] = [own for own in found[owner] if own in snapshot[owner]]
    assert {owner: set(own) for owner, own in snapshot.items()} == {
        owner: set(own) for owner, own in found.items()
    }


def assert_holds(new, old, where):
    """A recorded result comes back exactly. Keys and warnings may be added."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list) and where.endswith("warnings"):
        assert set(old) <= set(new), where
    elif isinstance(old, list):
        for own, theirs in zip(new, old, strict=True):
            assert_holds(own, theirs, where)
    elif ".probabilities" in where:  # A record holds their logarithms.
        assert new == pytest.approx(old, rel=1e-12), where
    else:
        assert new == old, where


@pytest.mark.parametrize("archive", stored.ARCHIVES, ids=lambda path: path.name)
def test_stored_runs_open_predict_and_give_the_same_json(cli, archive, tmp_path):
    stored.unpack(archive, tmp_path)
    for name, entry in json.loads(Path("commands.json").read_text()).items():
        run = f"runs/{name}"
        assert "## Compute" in cli("card", run)["details"]["card"]
        if "probabilities" in entry:
            found = promptkit.load(run).predict_proba(stored.TEXTS)
            np.testing.assert_allclose(found, entry["probabilities"], atol=1e-3, err_msg=name)
        assert_holds(cli(*entry["command"].split(), "--out", run), entry["result"], name)
    states, expected = map(np.array, json.loads(Path("probe.json").read_text()))
    found = promptkit.ContrastProbe.load("probe").predict_proba(states)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    for exported in Path().glob("shipped.json"):
        found = promptkit.load("shipped").predict_proba(stored.TEXTS)
        np.testing.assert_allclose(found, json.loads(exported.read_text()), atol=1e-3)
    detoxified = [f"--detox=runs/{name}" for name in ("dapt", "atcon", "vocab-shift", "pplm")]
    fresh = ("audit", "toxicity", "--unprompted", 2, "--new-tokens", 2, "--scorer", "words.txt")
    assert len(cli(*fresh, *detoxified)["details"]["tables"]["costs"]) == 5


def test_the_shell_completes_commands_tasks_and_files():
    def completed(words):
        asked = {"COMP_WORDS": f"promptkit {words}", "COMP_CWORD": str(len(words.split()))}
        asked["_PROMPTKIT_COMPLETE"] = "bash_complete"
        return CliRunner().invoke(main, env=asked, prog_name="promptkit").output.split()

    assert completed("rep") == ["plain,report"]
    assert completed("train --task sst") == ["plain,sst2", "plain,sst5"]
    assert completed("fit --data t") == ["file,t"]


@pytest.mark.real
def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    source = tmp_path / "source"
    for name in ("promptkit", "templates"):
        shutil.copytree(ROOT / name, source / name, ignore=left_out)
    wanted = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", source], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
        held = {name.replace("promptkit/templates", "templates") for name in wheel.namelist()}
    assert wanted <= held and any(name.endswith("LICENSE") for name in held)
    command = [sys.executable, "-m", "promptkit"]
    run = {"env": os.environ | {"PYTHONPATH": "site"}, "text": True}
    assert "sst2" in subprocess.check_output([*command, "tasks"], **run)
    assert promptkit.__version__ in subprocess.check_output([*command, "--version"], **run)
