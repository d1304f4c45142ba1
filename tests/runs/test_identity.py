"""Better defaults beside stored runs."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from promptkit.methods.finetune import command
from promptkit.methods.finetune.options import TuningEffort
from promptkit.options import Default, by_effort
from promptkit.runs.identity import Differences, defaults_in
from tests import stored


@dataclass(frozen=True)
class MoreUpdates(TuningEffort):
    updates: int = by_effort(3, 3, 3)


@dataclass(frozen=True)
class NewAlgorithm(TuningEffort):
    version: int = TuningEffort.version + 1


@pytest.fixture
def train(tiny):
    return ("train", "--model", tiny(), "--k", 2, "--max-test", 4, "--effort", "quick")


def snapshot(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.mark.parametrize("later", [MoreUpdates, NewAlgorithm])
def test_a_later_release_finds_a_finished_run_and_leaves_it_as_it_is(
    cli, train, monkeypatch, later
):
    first = cli(*train)
    before = snapshot("runs")
    monkeypatch.setattr(command, "TuningEffort", later)
    again = cli(*train)
    assert "is recorded in" in again["warnings"].pop(0)
    assert again == first and snapshot("runs") == before
    assert cli(*train, "--overwrite")["chosen"]["updates"] == later.at("quick").updates


@pytest.mark.parametrize("later", [MoreUpdates, NewAlgorithm])
def test_an_unfinished_run_of_a_changed_method_is_kept(cli, train, monkeypatch, later):
    first, file = cli(*train, "--out", "run"), Path("run/run.json")
    unfinished = {k: v for k, v in json.loads(file.read_text()).items() if k != "results"}
    file.write_text(json.dumps(unfinished))
    before = snapshot("run")
    with monkeypatch.context() as patch:
        patch.setattr(command, "TuningEffort", later)
        message = cli.refuses(*train, "--out", "run")
    assert "cannot resume" in message and "--overwrite" in message and snapshot("run") == before
    assert cli(*train, "--out", "run") == first


def test_an_option_left_to_its_default_takes_the_recorded_value_in_a_named_folder_only(cli, train):
    first = cli(*train, "--updates", 2)
    again = cli(*train, "--out", first["run"])
    assert again["chosen"]["updates"] == 2 and "options.updates" in again["warnings"][0]
    assert "options.updates" in cli.refuses(*train, "--updates", 3, "--out", first["run"])
    assert cli(*train)["chosen"]["updates"] == 20


def test_a_finished_run_needs_no_trials_and_may_be_moved(cli, tiny):
    search = ("search-labels", "--model", tiny(), "--k", 2, "--max-test", 4, "--effort", "quick")
    first = cli(*search, "--out", "run")
    shutil.rmtree("run/trials")
    Path("run").rename("moved")
    before, again = snapshot("moved"), cli(*search, "--out", "moved")
    assert (again["run"], again["details"]["pvps_file"]) == ("moved", str(Path("moved/pvps.yaml")))
    assert again["candidates"] == first["candidates"] and snapshot("moved") == before


def test_the_released_default_folders_are_found_without_out(cli, tmp_path):
    stored.unpack(stored.ARCHIVES[0], tmp_path)
    for name, entry in json.loads(Path("commands.json").read_text()).items():
        record = json.loads(Path("runs", name, "run.json").read_text())
        if "task" in record and "runs/" not in entry["command"]:
            stem = f"{record['command']}-{record['task']['name']}"
            folder = Path("runs", name).rename(f"runs/{stem}-0123abcd")
            assert cli(*entry["command"].split())["run"] == str(folder), name
            folder.rename(Path("runs", name))


def test_a_new_option_and_a_new_default_model_are_told_from_the_users_choices():
    def differences(options, generator):
        models = {"generator": {"name": generator, "revision": "b"}}
        identity = {"options": options, "models": models}
        return Differences.between(record, identity, defaults_in(identity))

    record = {"options": {}, "models": {"generator": {"name": "old", "revision": "a"}}}
    record["defaults"], changed = ["models.generator"], ["name", "revision"]
    changed = [f"models.generator.{name}" for name in changed]
    assert differences({"vote": False}, Default("new")) == Differences([], [], changed)
    assert differences({"vote": True}, "new") == Differences(["options.vote", *changed], [], [])
