"""What a release promises: its names, its stored runs and its package."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import promptkit
from promptkit.cli.main import main
from tests import stored
from tests.stored import public

ROOT = Path(__file__).parents[1]


def test_the_names_that_the_docs_show_are_those_of_the_snapshot():
    """Add to the snapshot freely. Taking a name out is a break, for the changelog."""
    assert public.lines() == public.SNAPSHOT.read_text().splitlines()


def assert_holds(new, old, where):
    """A recorded result comes back exactly. Keys and warnings may be added."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list) and where.endswith("warnings"):
        assert set(old) <= set(new), where
    elif isinstance(old, list):
        for new_value, old_value in zip(new, old, strict=True):
            assert_holds(new_value, old_value, where)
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
            model = promptkit.load(run)
            if (archive.name, name) == ("0.2.0.tar.xz", "ccs"):  # Its probe found nothing.
                model.set_params(force=True)
            np.testing.assert_allclose(
                model.predict_proba(stored.TEXTS), entry["probabilities"], atol=1e-3, err_msg=name
            )
        if "answers" in entry:
            expected = [pytest.approx(answer, abs=1e-3) for answer in entry["answers"]]
            assert promptkit.predict(run, "answers.csv").predictions == expected, name
        assert_holds(cli(*entry["command"].split(), "--out", run), entry["result"], name)
    states, expected = map(np.array, json.loads(Path("probe.json").read_text()))
    probabilities = promptkit.ContrastProbe.load("probe").predict_proba(states)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
    for exported in Path().glob("shipped.json"):
        probabilities = promptkit.load("shipped").predict_proba(stored.TEXTS)
        np.testing.assert_allclose(probabilities, json.loads(exported.read_text()), atol=1e-3)
    detoxified = [f"--detox=runs/{name}" for name in ("dapt", "atcon", "vocab-shift", "pplm")]
    fresh = ("audit", "toxicity", "--unprompted", 2, "--new-tokens", 2, "--scorer", "words.txt")
    assert len(cli(*fresh, *detoxified)["details"]["tables"]["costs"]) == 5


def test_the_shell_completes_commands_tasks_and_files():
    def completed(words):
        environment = {"COMP_WORDS": f"promptkit {words}", "COMP_CWORD": str(len(words.split()))}
        environment["_PROMPTKIT_COMPLETE"] = "bash_complete"
        return CliRunner().invoke(main, env=environment, prog_name="promptkit").output.split()

    assert completed("rep") == ["plain,report"]
    assert completed("train --task sst") == ["plain,sst2", "plain,sst5"]
    assert completed("fit --data t") == ["file,t"]


@pytest.mark.real
def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    source = tmp_path / "source"
    for name in ("promptkit", "templates"):
        shutil.copytree(ROOT / name, source / name, ignore=left_out)
    sources = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", source], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
        packaged = {name.replace("promptkit/templates", "templates") for name in wheel.namelist()}
    assert sources <= packaged and any(name.endswith("LICENSE") for name in packaged)
    command = [sys.executable, "-m", "promptkit"]
    run = {"env": os.environ | {"PYTHONPATH": "site"}, "text": True}
    assert "sst2" in subprocess.check_output([*command, "tasks"], **run)
    assert promptkit.__version__ in subprocess.check_output([*command, "--version"], **run)
