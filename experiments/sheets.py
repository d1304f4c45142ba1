"""Public tasks cut down to what a practitioner has: text columns and label names."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

DATA = Path(os.environ.get("PROMPTKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))

COMPARED = ("sst2", "trec", "ag_news", "sst5", "mnli")
SEEDS = (1, 2)
USER_TASKS = ("banking77", "clinc150", "sofmattress", "tweet_emotion", "sms_spam", "sib200_german")
USER_TEST_ROWS = {"tweet_emotion": 400, "sms_spam": 300}
NONE = "none of these"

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


def user_rows(task: str, split: str, seed: int) -> pd.DataFrame:
    rows = pd.read_json(DATA / "user_tasks" / task / f"{split}.jsonl", lines=True)
    return rows.sample(frac=1, random_state=seed).reset_index(drop=True)


def draw_user_task(task: str, seed: int) -> Sheets:
    """Five labelled rows a class, or 200 in all where a row has several, and the rest blank."""
    train = user_rows(task, "train", seed)
    several = isinstance(train["label"][0], list)
    labelled = train.index < 200 if several else train.groupby("label").cumcount() < 5
    train["label"] = train["label"].astype(object).where(labelled, None)
    return Sheets(train, user_rows(task, "test", seed).head(USER_TEST_ROWS.get(task, 1000)))


def draw(task: str, seed: int, k: int = 8, test_rows: int = 300, pool: int = 0) -> Sheets:
    """`k` rows a class, `pool` blank ones and a sample of test rows, the same for every tool."""
    columns, names = SOURCES[task]

    def shuffled(split: str) -> pd.DataFrame:
        rows = pd.read_json(DATA / task / f"{split}.jsonl", lines=True)[[*columns, "label"]]
        rows["label"] = [names[index] for index in rows["label"]]
        return rows.sample(frac=1, random_state=seed).reset_index(drop=True)

    rows = shuffled("train")
    labelled = rows.groupby("label").head(k)
    blanks = rows.drop(labelled.index).head(pool).assign(label=None)
    return Sheets(
        pd.concat([labelled, blanks], ignore_index=True), shuffled("test").head(test_rows)
    )
