"""Values and small functions that many test modules use."""

import csv
import json
from pathlib import Path

from promptkit.prompts.example import Example

FAST = ["--updates", 4, "--learning-rate", 0.01]
WORDS = {"negative": "terrible", "positive": "great"}


def row(**fields):
    return Example(fields, tuple(fields))


def read_csv(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def soft_labels(run):
    return [json.loads(line) for line in Path(run, "soft_labels.jsonl").read_text().splitlines()]
