"""The SetFit baseline. Needs `pip install setfit==1.2.0`.

python -m experiments.fit_vs_setfit.run_setfit [TASK ...]
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from transformers import TrainerCallback

from experiments import record, sheets

RESULTS = Path(__file__).parent / "results" / "setfit.jsonl"
MOST_SECONDS = 500
"""On the user tasks, the body's training stops here, and its whole time is extrapolated."""


class Cap(TrainerCallback):
    def __init__(self, seconds: float) -> None:
        self.seconds, self.spent, self.share = seconds, 0.0, 1.0

    def on_train_begin(self, args, state, control, **unused):
        self.start = time.perf_counter()

    def on_step_end(self, args, state, control, **unused):
        self.spent, self.share = (
            time.perf_counter() - self.start,
            state.global_step / state.max_steps,
        )
        control.should_training_stop |= self.spent > self.seconds


def body(task: str) -> str:
    if task in sheets.COMPARED:
        return "all-mpnet-base-v2"
    return f"paraphrase-{'multilingual-' * ('german' in task)}mpnet-base-v2"


def texts(rows: pd.DataFrame) -> list[str]:
    """SetFit takes one text a row, so a pair is joined."""
    return rows.drop(columns="label").agg(" ".join, axis=1).tolist()


def run(task: str, seed: int) -> dict[str, float]:
    if task in sheets.COMPARED:
        drawn, cap = sheets.draw(task, seed), Cap(float("inf"))
    else:
        drawn, cap = sheets.draw_user_task(task, seed), Cap(MOST_SECONDS)
        drawn = sheets.Sheets(drawn.train.dropna(), drawn.test[drawn.test["label"] != sheets.NONE])
    start = time.perf_counter()
    model = SetFitModel.from_pretrained(f"sentence-transformers/{body(task)}")
    rows = Dataset.from_dict({"text": texts(drawn.train), "label": drawn.train["label"].tolist()})
    with tempfile.TemporaryDirectory() as scratch:
        settings = TrainingArguments(
            output_dir=scratch,
            batch_size=16,
            num_epochs=1,
            num_iterations=20,
            seed=seed,
            save_strategy="no",
            report_to="none",
        )
        Trainer(model=model, args=settings, train_dataset=rows, callbacks=[cap]).train()
    predicted = model.predict(texts(drawn.test))
    seconds = time.perf_counter() - start
    accuracy = (drawn.test["label"] == list(predicted)).mean()
    return {
        "accuracy": round(float(accuracy), 4),
        "seconds": round(seconds + cap.spent * (1 / cap.share - 1), 1),
        "share_of_steps": round(cap.share, 3),
    }


if __name__ == "__main__":
    for task in sys.argv[1:] or (*sheets.COMPARED, *sheets.USER_TASKS):
        for seed in sheets.SEEDS if task in sheets.COMPARED else sheets.SEEDS[:1]:
            record.once(RESULTS, {"task": task, "seed": seed}, partial(run, task, seed))
