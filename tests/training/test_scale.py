"""Saving memory, sharing work between processes, and resuming."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import promptkit
from promptkit.feedback import Tally, collect_warnings, warn
from promptkit.runs import trials
from promptkit.training import prompting
from tests.helpers import soft_labels

ROOT = Path(__file__).parents[2]
PET = ["pet", "--k", 3, "--updates", 3, "--learning-rate", 0.01, "--pool", 21, "--generations", 2]
PET += ["--student-updates", 4, "--student-learning-rate", 0.001, "--batch-size", 5]
STEPS = ["--k", 4, "--updates", 3, "--learning-rate", 0.001]
STUDY = ["--k", 3, "--pairs", 8, "--top", 1, "--max-test", 9, "--analyses", "transfer"]
TEXTS = ["A fine film.", "The soup was cold."]


def predictions(result):
    return promptkit.load(result["run"]).predict_proba(TEXTS)


def weights(folder):
    return safetensors.numpy.load_file(Path(folder, "model.safetensors"))


@pytest.mark.parametrize("method", ["prompt", "head"])
def test_accumulation_and_checkpointing_change_no_result(cli, steady, method):
    command = ["train", "--model", steady, "--method", method, *STEPS]
    plain = predictions(cli(*command))
    lean = predictions(cli(*command, "--accumulation", 3, "--gradient-checkpointing"))
    np.testing.assert_allclose(lean, plain, atol=1e-4)
    assert np.abs(plain - predictions(cli(*command, "--updates", 0))).max() > 1e-2
    rough = predictions(cli(*command, "--precision", "bfloat16"))
    assert 0 < np.abs(rough - plain).max() < 0.05


@pytest.mark.parametrize(
    ("kind", "more"), [("roberta", ["--dtype", "bfloat16"]), ("gpt2", []), ("t5", [])]
)
def test_lora_trains_and_saves_an_ordinary_model(cli, tiny, kind, more):
    result = cli(
        "train", "--model", tiny(kind), *STEPS, *more, "--gradient-checkpointing", "--lora", 2
    )
    assert result["chosen"]["lora"] == 2
    start = cli("train", "--model", tiny(kind), "--updates", 0, *more)
    assert np.abs(predictions(result) - predictions(start)).max() > 1e-3


def test_lora_changes_matrices_by_its_rank_and_trains_a_new_head(cli, tiny):
    command = ["train", "--model", tiny(), "--method", "head", *STEPS, "--lora", 2]
    after, before = (weights(Path(cli(*command, "--updates", n)["run"], "model")) for n in (3, 0))
    changed = {
        name: after[name] - before[name] for name in before if (after[name] != before[name]).any()
    }
    body = [name for name in changed if name.startswith("roberta")]
    assert "classifier.out_proj.weight" in changed and len(body) == 12
    assert all(np.linalg.matrix_rank(changed[name], 1e-6) <= 2 for name in body)


def test_blocks_of_rows_resume_and_warn_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "ROWS_PER_TRIAL", 4)
    seen = []

    def score(rows):
        if rows[0] == 8 and len(seen) == 8:
            seen.append("stop")
            raise KeyboardInterrupt
        seen.extend(rows)
        warn(Tally(1, len(rows), "were shortened."))
        return np.array(rows)[:, None]

    with collect_warnings() as warnings:
        with pytest.raises(KeyboardInterrupt):
            trials.Trials(tmp_path).scores("test", list(range(10)), score)
        scores = trials.Trials(tmp_path).scores("test", list(range(10)), score)
    assert scores[:, 0].tolist() == list(range(10)) and seen == [*range(8), "stop", 8, 9]
    assert warnings == ["3 of 10 rows were shortened."]


def launch(commands, processes=1, kill_at=0):
    """Run commands through `tests/worker.py`, which reports what each process did."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    launcher = [*launcher, "--nproc_per_node", str(processes)] if processes > 1 else []
    given = json.dumps({"commands": [list(map(str, c)) for c in commands], "kill_at": kill_at})
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, *launcher, ROOT / "tests" / "worker.py", given]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


def probabilities(run):
    return [list(line["probabilities"].values()) for line in soft_labels(run)]


def test_two_processes_finish_a_killed_run_and_agree_with_one(cli, tiny, steady, demo):
    model = ["--model", steady]
    (demo / "other.yaml").write_text("fields: text\nlabels: [negative, positive]\ndata: .")
    Path("words.txt").write_text("the")
    Path("chat.json").write_text('{"messages": [], "max_tokens": 2}')
    Path("corpus.txt").write_text("the one\nanother\nmore\n" * 400)
    scored, writer = ["--data", "corpus.txt", "--scorer", "words.txt"], ["--model", tiny("gpt2")]
    commands = {
        "pet": [*PET, *model],
        "select": [
            "select",
            *model,
            "--k",
            4,
            "--learner",
            "fine-tuned",
            "--updates",
            2,
            "--max-test",
            5,
        ],
        "search": ["search-labels", *model, "--k", 3, "--top", 2, "--effort", "quick"],
        "fit": ["fit", *model, "--k", 3, "--embedder", tiny("bert")],
        "ccs": ["ccs", *model, "--k", 3, "--pairs", 8, "--effort", "quick"],
        "study": [
            "ccs-study",
            "--models",
            steady,
            "--tasks",
            f"demo,{demo / 'other.yaml'}",
            *STUDY,
        ],
        "chat": ["train", "--prompt", "chat.json", "--model", tiny("llama"), "--updates", 3],
        "seeds": ["train", *model, *STEPS, "--seeds", "1,2,3"],
        "curves": ["advantage", *model, "--updates", 1, "--sizes", "2,4"],
        "rows": ["zero-shot", *model, "--max-length", 24, "--output", "rows.csv"],
        "corpus": ["audit", "corpus", *scored],
        "detox": ["detox", *scored, *writer, "--updates", 1],
        "toxicity": ["audit", "toxicity", *scored, *writer, "--max-test", 9, "--samples", 2],
    }
    alone = {name: cli(*command) for name, command in commands.items()}
    shared = [[*command, "--out", name, "--json"] for name, command in commands.items()]

    shutil.rmtree("cache")
    assert launch(shared[:1], kill_at=3).returncode == -signal.SIGKILL
    done = launch(shared, processes=2)
    assert done.returncode == 0, done.stderr
    together = dict(zip(commands, map(json.loads, done.stdout.splitlines()), strict=True))
    ranks = [json.loads(Path(f"rank-{n}.json").read_text()) for n in (0, 1)]
    assert [rank["processes"] for rank in ranks] == [2, 2]
    assert ranks[0]["student"] == ranks[1]["student"]
    # Both enter the one member that was left of three, and then they share the next three.
    assert [rank["trained"][0] for rank in ranks] == [3, 2]
    assert all(count > 0 for rank in ranks for count in rank["trained"][:2])

    np.testing.assert_allclose(probabilities("pet"), probabilities(alone["pet"]["run"]), atol=1e-4)
    np.testing.assert_allclose(predictions(together["pet"]), predictions(alone["pet"]), atol=1e-3)
    for name, result in together.items():
        assert result.get("metrics") == alone[name].get("metrics")
        assert result["warnings"] == alone[name]["warnings"]
        ranking, expected = (r.get("candidates", []) for r in (result, alone[name]))
        assert [c["loss"] for c in ranking] == pytest.approx(
            [c["loss"] for c in expected], abs=1e-4
        )
        keys = [[(c["template"], c["label_words"]) for c in ranks] for ranks in (ranking, expected)]
        assert keys[0] == keys[1]
    adapters = (f"{run}/model/adapter_model.safetensors" for run in ("chat", alone["chat"]["run"]))
    torch.testing.assert_close(*map(safetensors.numpy.load_file, adapters), atol=1e-4, rtol=0)
    assert together["curves"]["advantage"] == alone["curves"]["advantage"]


def count_trainings(monkeypatch):
    calls, fine_tune = [], prompting.PromptPredictor.fine_tune
    monkeypatch.setattr(
        prompting.PromptPredictor, "fine_tune", lambda *a, **k: calls.append(fine_tune(*a, **k))
    )
    return calls


def test_a_run_killed_in_mid_ensemble_resumes_to_the_same_result(cli, tiny, monkeypatch):
    command = [*PET, "--model", tiny()]
    whole = cli(*command, "--out", "whole")
    assert launch([[*command, "--out", "cut"]], kill_at=5).returncode == -signal.SIGKILL
    calls = count_trainings(monkeypatch)
    resumed = cli(*command, "--out", "cut")
    assert len(calls) == 2 and {**resumed, "run": "whole"} == whole
    assert soft_labels("cut") == soft_labels("whole")
    torch.testing.assert_close(weights("cut/model"), weights("whole/model"), rtol=0, atol=0)


def test_a_full_disk_loses_only_the_trial_in_hand(cli, tiny, monkeypatch):
    command, write = [*PET, "--model", tiny(), "--out", "run"], Path.write_bytes

    def fail(path, content):
        if path.parent.name == "generation-1" and path.name.startswith(".1"):
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fail)
        assert "No space left on device" in cli.refuses(*command)
    assert not list(Path("run").rglob("*.partial"))
    calls = count_trainings(monkeypatch)
    assert cli(*command)["n_test"] == 60 and len(calls) == 2
