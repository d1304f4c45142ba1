"""Only what a run wrote is ever replaced, and what is damaged is rebuilt."""

import json
import os
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import promptkit
from tests import stored
from tests.helpers import write_csv

CORPUS = ["audit", "corpus", "--data", "texts.csv", "--scorer", "words.txt"]


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def plant(folder, *names):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text("mine")
    return dict.fromkeys(names, b"mine")


def cut_short(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-9])


@pytest.fixture
def train(tiny):
    return ["train", "--model", tiny(), "--k", 2, "--max-test", 4, "--updates", 1, "--out", "run"]


@pytest.fixture
def corpus():
    write_csv("texts.csv", [{"text": "Cold soup"}, {"text": "A fine film"}])
    Path("words.txt").write_text("soup")


def test_overwrite_removes_the_runs_files_and_no_others(cli, train, demo):
    cli(*train, "--seeds", "1,2")
    cli("report", "run")
    planted = plant(
        "run", "tables/a.csv", "plots/a.png", "model/README.md", "trials/a", "seeds/2/a"
    )
    shutil.copy(demo / "train.csv", "run/scores.csv")
    cli(*train, "--data", "run/scores.csv", "--test", demo / "test.csv", "--overwrite")
    after = contents("run")
    assert planted.items() <= after.items() and "scores.csv" in after
    assert [n for n in after if "seed-1" in n or "2/model" in n or "report" in n] == []
    assert not Path("run/.promptkit-replaced").exists()


def test_overwrite_in_each_folder_of_the_first_release(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("promptkit.methods.finetune.advantage.plot_curves", lambda *arguments: None)
    stored.unpack(stored.ARCHIVES[0], tmp_path)
    shutil.copy("runs/advantage/curves.csv", "curves.csv")
    for run in Path("runs").iterdir():
        planted = plant(
            run, "tables/a.csv", "model/README.md", "generations/a.jsonl", "prompts.jsonl"
        )
        cli("advantage", "--curves", "curves.csv", "--out", run, "--overwrite")
        written = {"run.json", ".promptkit-written", "curves.csv"}
        assert {k: v for k, v in contents(run).items() if k not in written} == planted, run


def test_a_refused_run_replaces_nothing(cli, train, tiny, corpus):
    cli(*train)
    plant("run", "scores.csv")
    before = contents("run")
    assert "is an input" in cli.refuses(*train, "--model", "run/model", "--overwrite")
    assert "did not write" in cli.refuses(*CORPUS, "--out", "run", "--overwrite")
    # This mistake shows only once the texts have been scored.
    late = ["detox", "--data", "texts.csv", "--scorer", "none.txt", "--model", tiny("gpt2")]
    Path("none.txt").write_text("zebra")
    assert "needs toxic texts" in cli.refuses(
        *late, "--method=atcon", "--out", "run", "--overwrite"
    )
    assert contents("run") == before


def test_inputs_that_an_earlier_run_wrote_are_kept(cli, train, tiny, corpus):
    select = ["select", "--model", tiny(), "--k", 2, "--max-test", 2, "--out", "run"]
    cli(*select)
    ranked = Path("run/pvps.yaml").read_bytes()
    assert "is an input" in cli.refuses(*select, "--pvps", "run", "--overwrite")
    cli(*train, "--pvps", "run", "--overwrite")
    model = contents("run/model")
    cli(*CORPUS, "--scorer", "run", "--scorer-label", "negative", "--out", "run", "--overwrite")
    assert Path("run/pvps.yaml").read_bytes() == ranked and contents("run/model") == model


@pytest.mark.parametrize("command", ["report", "card"])
def test_a_write_up_replaces_no_input(cli, corpus, command):
    cli(*CORPUS, "--out", "run")
    for name in ("texts.csv", "words.txt", "run/run.json", "run/scores.csv"):
        assert "never replaced" in cli.refuses(command, "run", "--output", name, "--overwrite")
    plant("run", "report.html")
    assert "exists" in cli.refuses("report", "run")
    cli(command, "run", "--output", "run/report.html", "--overwrite")
    assert Path("run/report.html").read_text() != "mine"


@pytest.mark.parametrize("command", ["zero-shot", "ccs"])
def test_an_output_replaces_no_file_of_the_model(cli, tiny, command):
    model = shutil.copytree(tiny(), "model")
    assert "never overwritten" in cli.refuses(
        command, "--model", model, "--output", "model/config.json"
    )


@pytest.mark.parametrize("harm", [cut_short, os.unlink])
def test_a_rerun_rebuilds_each_damaged_file(cli, train, demo, harm):
    first, model = cli(*train), contents("run/model")
    for name in ("model.safetensors", "promptkit.json", "tokenizer.json"):
        harm(f"run/model/{name}")
        message = cli.refuses("predict", "run", "--data", demo)
        assert f"{name} is missing or damaged. Run its command again to" in message
        assert cli(*train) == first and contents("run/model") == model
    for name in ("trials/seed-42/test/0.json", "trials/seed-42/test/0.safetensors", "run.json"):
        harm(f"run/{name}")
        if name == "run.json":
            assert "Run its command again to" in cli.refuses("report", "run")
            assert "--overwrite" in cli.refuses(*train, "--k", 3)
        assert cli(*train) == first
    harm("run/.promptkit-written")
    assert cli(*train, "--overwrite") == first


def test_damaged_folders_of_the_first_release(cli, tmp_path):
    stored.unpack(stored.ARCHIVES[0], tmp_path)
    commands = json.loads(Path("commands.json").read_text())
    for name, file in [("pplm", "detox.safetensors"), ("demos", "member-1/model.safetensors")]:
        cut_short(path := Path("runs", name, "model", file))
        size = path.stat().st_size
        assert f"{file} is missing or" in cli.refuses("predict", f"runs/{name}", "--data", "demo")
        again = [*commands[name]["command"].split(), "--out", f"runs/{name}"]
        # The defaults have changed, so the same model cannot be rebuilt.
        assert "is damaged. To run anew, pass --overwrite" in " ".join(cli(*again)["warnings"])
        cli(*again, "--overwrite")
        assert path.stat().st_size > size
    cut_short("runs/corpus/run.json")
    assert "again with --overwrite" in cli.refuses("card", "runs/corpus")
    cli(*commands["corpus"]["command"].split(), "--out", "runs/corpus", "--overwrite")
    assert "select, which saves no" in cli.refuses("predict", "runs/select", "--data", "demo")


@pytest.mark.parametrize("kind", ["classifier", "probe"])
@pytest.mark.parametrize("killed", [False, True])
def test_a_save_stopped_at_any_step_leaves_a_whole_model(tiny, monkeypatch, kind, killed):
    if kind == "probe":
        rows = np.random.default_rng(0).normal(size=(8, 2, 4))
        old, new = (promptkit.ContrastProbe("mass-mean").fit(rows, y * 4) for y in ([0, 1], [1, 0]))
    else:
        rows, words = ["Fine"], ({"a": "bad", "b": "good"}, {"a": "good", "b": "bad"})
        pvps = (promptkit.PVP("{text} {mask}", verbalizer) for verbalizer in words)
        old, new = (promptkit.PromptClassifier(pvp, tiny()) for pvp in pvps)
    expected = [model.predict_proba(rows) for model in (old, new)]
    old.save("start")
    planted = plant("start", "README.md", "notes/a.txt")

    def stopping(function):
        def call(*arguments, **options):
            # Nothing more happens in a killed process, its cleaning up included.
            if (now := next(calls)) == step or (killed and now > step):
                raise KeyboardInterrupt
            return function(*arguments, **options)

        return call

    for step in count(0, 1 if kind == "probe" else 3):
        folder, calls = shutil.copytree("start", f"step-{step}"), count()
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink", "rmdir"):
                patch.setattr(os, name, stopping(getattr(os, name)))
            try:
                new.save(folder)
                break
            except KeyboardInterrupt:
                pass
        assert planted.items() <= contents(folder).items()
        loaded = type(new).load(folder).predict_proba(rows)
        assert any(np.allclose(loaded, answers, atol=1e-5) for answers in expected)
    assert step > 5 and contents(folder).keys() == contents("start").keys()
    np.testing.assert_allclose(type(new).load(folder).predict_proba(rows), expected[1], atol=1e-5)
