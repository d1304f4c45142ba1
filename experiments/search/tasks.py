"""The tasks that prompt search is measured on, with the prompts that it has to beat."""

import json
import random
from pathlib import Path

from experiments import sheets
from promptkit import PVP, Data

SEEDS, LABELS = (13, 21, 42), 32
_POLAR = ["negative", "positive"]
_FOLDERS = {"tweet_emotion": "user_tasks/tweet_emotion", "sms_spam": "user_tasks/sms_spam"}
_NAMES = {"sst2": _POLAR, "mpqa": _POLAR, "ag_news": ["World", "Sports", "Business", "Sci/Tech"]}
_EMOTIONS = ["anger", "joy", "optimism", "sadness"]


def _pvp(template: str, labels: list[str], words: str) -> PVP:
    return PVP(template, dict(zip(labels, words.split(), strict=True)))


HAND_WRITTEN = {
    "sst2": _pvp("{text} It was {mask}.", _POLAR, "terrible great"),
    "mpqa": _pvp("{text} It was {mask}.", _POLAR, "terrible great"),
    "tweet_emotion": _pvp("{text} I feel {mask}.", _EMOTIONS, "angry happy hopeful sad"),
    "ag_news": _pvp("{mask} News: {text}", _NAMES["ag_news"], "World Sports Business Tech"),
}
PLAIN_INSTRUCTIONS = {
    "sst2": _pvp(
        "Review: {text}\nIs this review positive or negative? Answer in one word. {mask}",
        _POLAR,
        "Negative Positive",
    ),
    "tweet_emotion": _pvp(
        "Tweet: {text}\nWhich emotion does this tweet show: anger, joy, optimism or sadness? "
        "Answer in one word. {mask}",
        _EMOTIONS,
        "Anger Joy Optimism Sadness",
    ),
    "sms_spam": _pvp(
        "Message: {text}\nIs this message spam? Answer Yes or No. {mask}", ["ham", "spam"], "No Yes"
    ),
}


def rows(task: str, split: str) -> list[dict[str, str]]:
    """A split's texts with their labels' names, in one fixed random order."""
    lines = (sheets.DATA / _FOLDERS.get(task, task) / f"{split}.jsonl").read_text().splitlines()
    found = [
        {"text": row.get("text") or row.get("sentence"), "label": row["label"]}
        for row in map(json.loads, lines)
    ]
    for row in found if task in _NAMES else ():
        row["label"] = _NAMES[task][row["label"]]
    random.Random(0).shuffle(found)
    return [row for row in found if row["text"]]


def data(task: str, test: list[dict[str, str]], folder: Path, classes: int) -> Data:
    """Every seed draws its own labels from the training split, and is scored on the same rows."""
    (folder / task).mkdir(exist_ok=True)
    for split, own in (("train", rows(task, "train")), ("test", test)):
        (folder / task / f"{split}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in own))
    return Data(folder / task, k=LABELS // classes)
