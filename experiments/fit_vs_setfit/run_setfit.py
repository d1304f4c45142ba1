"""The SetFit baseline. Needs `pip install setfit==1.2.0`."""

import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from experiments import record, sheets

RESULTS = Path(__file__).parent / "results" / "setfit.jsonl"


def texts(rows: pd.DataFrame) -> list[str]:
    """SetFit takes one text a row, so a pair is joined."""
    return rows.drop(columns="label").agg(" ".join, axis=1).tolist()


def run(task: str, seed: int) -> dict[str, float]:
    drawn = sheets.draw(task, seed)
    start = time.perf_counter()
    model = SetFitModel.from_pretrained("sentence-transformers/all-mpnet-base-v2")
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
        Trainer(model=model, args=settings, train_dataset=rows).train()
    predicted = model.predict(texts(drawn.test))
    seconds = time.perf_counter() - start
    accuracy = (drawn.test["label"] == list(predicted)).mean()
    return {"accuracy": round(float(accuracy), 4), "seconds": round(seconds, 1)}


if __name__ == "__main__":
    for seed in sheets.SEEDS:
        for task in sheets.COMPARED:
            record.once(RESULTS, {"task": task, "seed": seed}, partial(run, task, seed))
