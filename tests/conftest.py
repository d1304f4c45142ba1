import gc
import json
import os
import shutil
from functools import cache
from importlib.resources import files
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from promptkit.cli.main import main
from promptkit.models import options

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Results are compared in float32, even where the CPU has bfloat16. Subprocesses inherit this.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"

SHARED = Path(os.environ.get("PROMPTKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_runtest_logstart():
    """A collection would otherwise walk all that torch and transformers import, for 0.3 s."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "1000")  # So that no sentence that a test looks for is wrapped.
    monkeypatch.setenv("PROMPTKIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"needs the public data sets in {SHARED} (or set PROMPTKIT_DATA)")
    return SHARED


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tests import tiny as models

    @cache
    def folder(kind="roberta"):
        path = tmp_path_factory.mktemp(kind)
        return models.gap_filler(path) if kind == "gap-filler" else models.build(kind, path)

    return folder


@pytest.fixture(scope="session")
def steady(tmp_path_factory):
    """With no dropout, splitting a batch changes nothing but rounding."""
    from tests import tiny as models

    dropouts = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    return models.build("roberta", tmp_path_factory.mktemp("steady"), **dropouts)


@pytest.fixture
def stand_ins(tiny):
    """Tiny models under the default ones' names: a folder is read in preference to the hub."""
    from promptkit.methods.optimize.options import DEFAULT_CHAT_MODEL
    from promptkit.methods.shared.language import EMBEDDER, STUDENT

    for name, kind in {
        options.DEFAULT_MODEL: "roberta",
        options.DEFAULT_GENERATOR: "gap-filler",
        options.DEFAULT_PROBE_MODEL: "t5",
        options.DEFAULT_WRITER: "gpt2",
        DEFAULT_CHAT_MODEL: "llama",
        EMBEDDER: "bert",
        STUDENT: "bert",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(tiny(kind))


@pytest.fixture
def demo(tmp_path):
    """A copy of the demo's train.csv and test.csv, as a user's own folder."""
    return Path(shutil.copytree(str(files("promptkit.templates") / "demo"), tmp_path / "reviews"))


class Command:
    def __call__(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def text(self, *arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def refuses(self, *arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr


@pytest.fixture
def cli():
    return Command()
