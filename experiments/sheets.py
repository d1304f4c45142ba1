"""Public tasks cut down to what a practitioner has: text columns and label names."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

DATA = Path(os.environ.get("PROMPTKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))

COMPARED = ("sst2", "trec", "ag_news", "sst5", "mnli")
SEEDS = (1, 2)

SENTIMENT = ["negative", "positive"]
SOURCES = {
    "sst2": (["sentence"], SENTIMENT),
    "trec": (["text"], ["abbreviation", "entity", "description", "human", "location", "number"]),
    "ag_news": (["text"], ["World", "Sports", "Business", "Sci/Tech"]),
    "sst5": (["text"], ["very negative", "negative", "neutral", "positive", "very positive"]),
    "mnli": (["premise", "hypothesis"], ["entailment", "neutral", "contradiction"]),
    "mr": (["text"], SENTIMENT),
    "mpqa": (["text"], SENTIMENT),
    "cola": (["sentence"], ["unacceptable", "acceptable"]),
    "qqp": (["question1", "question2"], ["not duplicate", "duplicate"]),
}


@dataclass(frozen=True)
class Sheets:
    train: pd.DataFrame
    test: pd.DataFrame


def draw(task: str, seed: int, k: int = 8, test_rows: int = 300) -> Sheets:
    """`k` rows a class and a sample of test rows, the same for every tool compared."""
    columns, names = SOURCES[task]

    def shuffled(split: str) -> pd.DataFrame:
        rows = pd.read_json(DATA / task / f"{split}.jsonl", lines=True)[[*columns, "label"]]
        rows["label"] = [names[index] for index in rows["label"]]
        return rows.sample(frac=1, random_state=seed).reset_index(drop=True)

    train = shuffled("train").groupby("label").head(k).reset_index(drop=True)
    return Sheets(train, shuffled("test").head(test_rows))
