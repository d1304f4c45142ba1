"""`train --effort paper` keeps the checkpoint that won, though training may not be repeatable."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import promptkit
from promptkit import files, process_group
from promptkit.models.local.scoring import Prompted
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.training import grid, head, prompting
from promptkit.training.options import Plan, Training

SCORES = [0.1, 0.5, 0.2, 0.3, 0.9, 0.9, 0.9, 0.1, 0.1]
"""Of three trials' three checkpoints. The fifth is the earliest of the best."""


class Watched:
    """Makes every training differ, and gives the checkpoints `SCORES`."""

    def __init__(self, monkeypatch):
        self.seeds, self.looks, self.on_disk, self.stop_at = itertools.count(), [], [], None
        self.scores = iter(SCORES)
        for trainable in (prompting.PromptPredictor, head.HeadPredictor):
            monkeypatch.setattr(trainable, "fine_tune", self.watching(trainable.fine_tune))
        monkeypatch.setattr(grid, "measure", self.measure)

    def watching(self, fine_tune):
        def watched(predictor, rows, plan, seed, stop):
            self.on_disk.append(len(list(Path("run").rglob("model.safetensors"))))
            if len(self.on_disk) == self.stop_at:
                raise KeyboardInterrupt
            fine_tune(predictor, rows, plan, next(self.seeds), stop)

        return watched

    def measure(self, rows, log_probs, *_):
        self.looks.append(([row.text for row in rows], np.exp(log_probs)))
        return SimpleNamespace(metrics={"accuracy": next(self.scores)})

    def saved_look(self):
        """The checkpoints whose dev answers the saved model gives."""
        saved = promptkit.load("run").predict_proba(self.looks[0][0])
        return [
            n for n, (_, probs) in enumerate(self.looks) if np.allclose(probs, saved, atol=1e-5)
        ]


def train(model, **more):
    training = Training(updates=3, learning_rate=0.003, precision="float32", **more)
    run = promptkit.Run(out="run", effort="paper")
    data = promptkit.Data(task="demo", k=4, max_test=4)
    return promptkit.train(data, model=model, training=training, run=run)


@pytest.mark.parametrize("more", [{}, {"lora": 2}, {"method": "head", "lora": 2}])
def test_the_saved_model_is_the_checkpoint_that_won(tiny, monkeypatch, more):
    watched = Watched(monkeypatch)
    chosen = train(tiny(), **more).chosen
    assert (chosen["batch_size"], chosen["stop_after"], watched.saved_look()) == (4, 2, [4])
    assert watched.on_disk == [0, 1, 1]
    assert not list(Path("run").rglob("checkpoints"))


def test_a_stopped_grid_keeps_its_best_so_far_and_a_lost_model_is_rebuilt(tiny, monkeypatch):
    watched = Watched(monkeypatch)
    watched.stop_at = 3
    with pytest.raises(KeyboardInterrupt):
        train(tiny())
    assert not Path("run/model").exists()
    train(tiny())
    assert (len(watched.on_disk), watched.saved_look()) == (4, [4])

    Path("run/model/model.safetensors").unlink()
    watched.scores = iter([0.7, 0.1, 0.1])
    chosen = train(tiny()).chosen
    assert (chosen["batch_size"], chosen["stop_after"], watched.saved_look()) == (4, 1, [9])
    assert not list(Path("run").rglob("checkpoints"))


def test_select_trains_with_each_of_the_batch_sizes(cli, tiny, monkeypatch):
    batch_sizes, label_scores = set(), Prompted.label_scores

    def recording(prompted, clozes):
        if prompted.model.network.training:
            batch_sizes.add(len(clozes))
        return label_scores(prompted, clozes)

    monkeypatch.setattr(Prompted, "label_scores", recording)
    flags = ["--learner", "fine-tuned", "--k", 6, "--folds", 2, "--top", 1, "--updates", 2]
    cli("select", *flags, "--batch-sizes", "2,3", "--model", tiny())
    assert batch_sizes == {2, 3}


class Stamped:
    """A predictor whose saved model says which training it came from."""

    task = Task("rows", ("text",), ("a", "b"))

    def save(self, folder):
        return {"kind": "stamped", "stamp": self.stamp}


@pytest.mark.parametrize("winner", [1, 4, 8])
def test_processes_agree_on_the_winner_and_hold_few_models(monkeypatch, winner):
    """Threads stand in for two processes. Both of them enter the ninth trial."""
    scores, held = itertools.count(), []
    settings = list(itertools.product(grid.BATCH_SIZES, grid.LEARNING_RATES))

    def trained(predictor, train, dev, plan, seed, rewind):
        held.append(len(list(Path("trials/checkpoints").glob("[0-9]"))))
        wins = (plan.batch_size, plan.learning_rate) == settings[winner]
        predictor.stamp = next(scores)
        return grid.Checkpoint(float(wins), predictor.stamp)

    barrier, table = threading.Barrier(2, timeout=30), [None, None]

    def gather(rank, value):
        table[rank] = value
        barrier.wait()
        values = list(table)
        barrier.wait()
        return values

    def process(rank):
        with process_group.working_as(process_group.ProcessGroup(rank, 2, partial(gather, rank))):
            search = grid.Grid(Stamped, [], [], Trials(Path("trials")), 0).search
            return search(Plan(3, 0.1, 8), Training(), Path("model"))

    monkeypatch.setattr(grid, "best_checkpoint", trained)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(process, range(2))
    assert first == second and (first.batch_size, first.learning_rate) == settings[winner]
    assert json.loads(Path("model/promptkit.json").read_text())["stamp"] == first.stop_after
    assert len(held) == 10 and max(held) <= 2
    assert {path.parent.name for path in files.files_under(Path("trials"))} == {"grid"}
