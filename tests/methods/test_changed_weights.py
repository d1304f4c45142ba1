"""A saved model answers with the base weights that it was made on, or not at all."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

import promptkit
from promptkit import InputError
from tests import stored

OLD, NEW = "a" * 40, "b" * 40
FIT = ["fit", "--k", 3, "--max-test", 2, "--effort", "quick", "--out", "run"]


def retrain(folder):
    path = Path(folder, "model.safetensors")
    generator = np.random.default_rng(0)
    weights = {
        name: generator.normal(size=array.shape).astype(array.dtype)
        for name, array in safetensors.numpy.load_file(path).items()
    }
    safetensors.numpy.save_file(weights, path, {"format": "pt"})


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a folder in an offline hub cache, as the latest commit of org/NAME."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def commit(folder, name, revision):
        home = tmp_path / "hub" / f"models--org--{name}"
        snapshot = shutil.copytree(folder, home / "snapshots" / revision)
        (home / "refs").mkdir(exist_ok=True)
        (home / "refs" / "main").write_text(revision)
        return snapshot

    return commit


@pytest.mark.parametrize("changed", ["roberta", "bert"])
def test_a_hub_model_that_moved_on_is_loaded_at_its_recorded_commit(cli, tiny, publish, changed):
    old = {kind: publish(tiny(kind), kind, OLD) for kind in ("roberta", "bert")}
    cli(*FIT, "--model", "org/roberta", "--embedder", "org/bert")
    expected = promptkit.load("run").predict_proba(stored.TEXTS)
    retrain(publish(tiny(changed), changed, NEW))
    promptkit.load("run").save("copy")
    for folder in ("run", "copy"):
        np.testing.assert_allclose(promptkit.load(folder).predict_proba(stored.TEXTS), expected)
    shutil.rmtree(old[changed])
    with pytest.raises(InputError, match=f"org/{changed} has changed.*revision {OLD}"):
        promptkit.load("run")


@pytest.mark.parametrize("changed", ["roberta", "bert"])
def test_a_folder_whose_weights_changed_is_refused(cli, tiny, demo, changed):
    for kind in ("roberta", "bert"):
        shutil.copytree(tiny(kind), kind)
    cli(*FIT, "--model", "roberta", "--embedder", "bert")
    Path(changed, "README.md").write_text("A note changes no answer.")
    assert cli("predict", "run", "--data", demo / "test.csv")["warnings"] == []
    retrain(changed)
    assert f"{changed} has changed" in cli.refuses("predict", "run", "--data", demo / "test.csv")


def test_so_is_one_under_an_earlier_model(tmp_path):
    stored.unpack(stored.HERE / "format-3.tar.xz", tmp_path)
    retrain("roberta")
    with pytest.raises(InputError, match="roberta has changed.*Put its files back"):
        promptkit.load("runs/zero-shot")
