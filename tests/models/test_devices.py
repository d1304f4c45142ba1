import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from promptkit import Model
from promptkit.models import devices
from promptkit.models.local.language_model import LanguageModel

ROOT = Path(__file__).parents[2]
KINDS = ["roberta", "modernbert", "t5", "llama", "qwen3", "gemma3"]


@pytest.fixture(scope="module")
def measured(tiny, steady):
    command = [sys.executable, "-m", "tests.on_pretend_device", steady, *map(tiny, KINDS)]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def test_the_pretend_device_refuses_what_a_gpu_does(measured):
    assert measured["refused"] == [True] * 5


@pytest.mark.parametrize("kind", KINDS)
def test_256_rows_take_few_passes_and_few_waits(measured, kind):
    costs = measured["costs"][KINDS.index(kind)]
    assert all(1 <= c["passes"] <= 4 and c["waits"] <= 12 for c in costs.values()), costs


def test_replies_wait_for_the_device_at_each_step_and_not_for_each_row(measured):
    assert all(8 <= waits < 64 for waits in measured["chatting"]), measured["chatting"]


def test_a_failed_allocation_halves_the_batch_and_changes_no_answer(measured):
    # Exactly equal answers would mean that no batch was split.
    assert 0 < measured["short of memory"] < 1e-3


def test_a_device_map_places_the_weights_and_changes_no_answer(cli, tiny, monkeypatch):
    command = ("zero-shot", "--model", tiny(), "--max-test", 8)
    expected = cli(*command, "--out", "plain")["metrics"]
    # Without a map, the weights now go to a device that cannot compute.
    monkeypatch.setattr(devices, "device", lambda: torch.device("meta"))
    assert LanguageModel(Model(tiny())).network.device.type == "meta"
    assert cli(*command, "--device-map", "auto", "--out", "mapped")["metrics"] == expected


def test_every_command_gives_the_cpus_answers_on_the_pretend_device(tmp_path):
    command = [sys.executable, "-m", "experiments.gpu", "--pretend", "--record", tmp_path / "json"]
    subprocess.run(command, cwd=ROOT, check=True)
    record = json.loads((tmp_path / "json").read_text())
    assert len(record["checks"]) > 30 and all(line["agrees"] for line in record["checks"])
    assert max(line.get("float32_difference", 0) for line in record["races"]) < 1e-3
