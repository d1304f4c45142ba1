"""Each mistake gets one message, before the long work where that is possible."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from promptkit import PVP, InputError, Model, texts
from promptkit.cli.main import main
from promptkit.models.local import checkpoint
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.prompts import template
from promptkit.prompts.formats import lm_bff
from promptkit.prompts.parts import SLOT
from tests.helpers import WORDS, read_csv, row, write_csv


@pytest.fixture
def no_weights(monkeypatch):
    def stop(*arguments, **options):
        raise InputError("Loading weights.")

    monkeypatch.setattr(checkpoint, "read_weights", stop)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "no/such/folder"], "could not be loaded"),
        (["--k", 500], "--k 500 needs 500"),
        (["--test", "odd.csv"], "odd.csv, line 2: the label 'neutral'"),
        (["--out", "odd.csv/run"], "Cannot write to odd.csv/run"),
        (["--method", "head", "--template", "{text} {mask}"], "uses no prompt"),
        (["--demo-draws", 2], "go with --demos"),
        (["--batch-size", 0], "1 or more"),
    ],
)
def test_training_is_refused_early(cli, tiny, no_weights, flags, message):
    write_csv("odd.csv", [{"text": "So-so", "label": "neutral"}])
    assert message in cli.refuses("train", "--model", tiny(), *flags)


def test_doubtful_rows_are_named_once_before_weights_load(tiny, demo, request):
    rows = read_csv(demo / "train.csv")
    other = "negative" if rows[0]["label"] == "positive" else "positive"
    write_csv(
        demo / "train.csv", [*rows, {**rows[0], "label": other}, read_csv(demo / "test.csv")[0]]
    )
    command = ["train", "--data", str(demo), "--model", tiny(), "--updates", "0"]
    finished = CliRunner().invoke(main, command).stderr
    request.getfixturevalue("no_weights")
    stopped = CliRunner().invoke(main, [*command, "--overwrite"]).stderr
    message = "same text different labels (lines 2 and 142)"
    assert finished.count(message) == stopped.count(message) == 1
    assert "Loading weights" in stopped and "0 updates read 0 of the 142" in finished


def test_an_unwritable_output_is_refused_early(cli, tiny, no_weights, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert "read-only" in cli.refuses("zero-shot", "--model", tiny(), "--output", "out.csv")


def test_with_no_network_a_folder_works_and_a_hub_name_is_explained(tiny, monkeypatch, cli):
    command = [sys.executable, "-m", "promptkit", "preview", "--model", "nobody/no-such-model"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 2 and "With no network" in done.stderr
    assert "Traceback" not in done.stderr
    monkeypatch.setattr(socket.socket, "connect", None)
    assert cli("zero-shot", "--model", tiny())["n_test"] == 60


def test_running_out_of_memory(cli, tiny, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "read_weights", lambda *arguments: torch.empty(2**60))
        assert "Out of memory. Try a smaller" in cli.refuses("zero-shot", "--model", tiny())
    nothing = SimpleNamespace(available=0, free=0, rss=0)
    for owner, name in (
        (psutil, "virtual_memory"),
        (psutil, "swap_memory"),
        (psutil.Process, "memory_info"),
    ):
        monkeypatch.setattr(owner, name, lambda *arguments: nothing)
    assert "Training needs" in cli.refuses("train", "--model", tiny())


def test_an_ambiguous_label_column_names_the_flag(cli):
    write_csv(
        "rows.csv", [{"text": f"Row {n}", "topic": "ab"[n % 2], "class": n % 2} for n in range(8)]
    )
    assert "topic or class. Choose with --label-column" in cli.refuses("fit", "--data", "rows.csv")


def test_each_limit(cli, tiny, no_weights, monkeypatch):
    Path("long.jsonl").write_text(json.dumps({"text": "a" * 1_000_001, "label": "positive"}))
    Path("deep.yaml").write_text("labels: " + "[" * 100_000)
    Path("many.yaml").write_text(f"fields: [text]\nlabels: {list(range(1001))}")
    write_csv("many.csv", [{"text": "A row", "label": n} for n in range(1001)])
    for flags, message in [
        (
            ["--task", "demo", "--data", "long.jsonl"],
            "line 1: a text is over the limit of 1,000,000",
        ),
        (["--task", "deep.yaml"], "more than 50 deep"),
        (["--task", "many.yaml"], "the limit is 1,000"),
        (["--data", "many.csv"], "the limit is 1,000"),
        (["--template", "{text} {mask}" + "a" * 20_000], "at most 20,000"),
    ]:
        assert message in cli.refuses("zero-shot", "--model", tiny(), *flags)
    monkeypatch.setattr(texts, "MAX_BYTES", 10_000)
    assert "Split it" in cli.refuses("fit", "--data", "many.csv")


@given(
    st.lists(
        st.sampled_from(["*cls*", "*mask*", "*sent_0*", "*sep+*", "*", "_"]) | st.text(max_size=4)
    )
)
def test_lm_bffs_syntax_gives_one_slot_or_is_refused(pieces):
    try:
        pvp = PVP(lm_bff.to_template("".join(pieces)), WORDS)
    except InputError as error:
        assert str(error)
    else:
        assert template.parse(pvp.template).count(SLOT) == 1


def test_a_word_in_another_script_is_scored_on_all_its_tokens(tiny):
    prompted = Prompted(
        LanguageModel(Model(tiny())), PVP("{text}{mask}", {"a": "很好", "b": "很差"})
    )
    first, second = prompted.cloze(row(text="电影")).words
    scores = prompted.scores([row(text="电影")])[0]
    assert first[:3] == second[:3] and scores[0] != scores[1]
