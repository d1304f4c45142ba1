"""What `suggest` and `suspects` are worth, at quick effort. It skips the runs that are recorded."""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import promptkit
from experiments import record, sheets
from promptkit.models.local.embedder import Embedder

RESULTS = Path(__file__).parent / "results" / "labelling.jsonl"
ROUNDS, SWAPPED = 3, 0.05
EMBEDDED: dict[str, np.ndarray] = {}


def embed_each_text_once() -> None:
    """A quick fit tunes nothing, so one frozen embedder reads every text of every round."""
    embed = Embedder.embed

    def remembered(embedder: Embedder, texts: list[str]) -> np.ndarray:
        if new := [text for text in dict.fromkeys(texts) if text not in EMBEDDED]:
            EMBEDDED.update(zip(new, embed(embedder, new), strict=True))
        return np.stack([EMBEDDED[text] for text in texts])

    Embedder.embed = remembered


def run(task: str, seed: int) -> dict[str, Any]:
    """Both ways spend five labels a class. The file's own labels stand in for the labeller."""
    train, test = sheets.user_rows(task, "train", seed), sheets.draw_user_task(task, seed).test
    test, count = test[test["label"] != sheets.NONE], 5 * train["label"].nunique() // ROUNDS
    with tempfile.TemporaryDirectory() as scratch:
        sheet, out, picked = Path(scratch, "sheet.csv"), Path(scratch, "run"), []

        def fit(rows: list[int]) -> None:
            train.assign(label=train["label"].where(train.index.isin(rows))).to_csv(
                sheet, index=False
            )
            promptkit.fit_data(sheet, run=promptkit.Run(out, [seed], "quick", overwrite=True))

        def accuracy() -> float:
            return round(promptkit.load(out).score(test["text"], test["label"]), 4)

        train[["text"]].to_csv(sheet, index=False)
        for _ in range(ROUNDS):
            found = promptkit.suggest(out if picked else None, sheet, count=count, seed=seed)
            fit(picked := picked + [row["id"] - 1 for row in found.rows])
        suggested = accuracy()
        fit(list(range(len(picked))))
        return {
            "suggested": suggested,
            "random": accuracy(),
            "swaps_found": swaps_found(train, seed),
        }


def swaps_found(train: pd.DataFrame, seed: int) -> float:
    """The share of swapped labels that are among twice as many suspects."""
    rows, generator = train.groupby("label").head(5), np.random.default_rng(seed)
    labels = rows["label"].tolist()
    swapped = generator.choice(len(rows), round(SWAPPED * len(rows)), replace=False)
    for n in swapped:
        labels[n] = str(generator.choice(sorted(set(labels) - {labels[n]})))
    suspects = promptkit.fit(rows["text"], labels, effort="quick", seed=seed).suspects_
    first = [own["id"] - 1 for own in suspects[: 2 * len(swapped)]]
    return round(float(np.isin(swapped, first).mean()), 4)


def main() -> None:
    warnings.simplefilter("ignore")
    embed_each_text_once()
    for task in sys.argv[1:] or ("banking77", "sofmattress"):
        for seed in sheets.SEEDS:
            record.once(RESULTS, {"task": task, "seed": seed}, partial(run, task, seed))


if __name__ == "__main__":
    main()
