"""The instruction search beside the plain instruction with `--calibrate`. It resumes.

python -m experiments.search.chat ENDPOINT, where SmolLM2-360M-Instruct is served under any name.
"""

import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import promptkit
from experiments import record
from experiments.search import tasks

RESULTS, TEST_ROWS = Path(__file__).parent / "results" / "chat.jsonl", 80


def test_rows(task: str) -> list[dict[str, str]]:
    """Spam is rare, so its classes are evened out, which makes accuracy balanced accuracy."""
    rows = tasks.rows(task, "test")
    if task != "sms_spam":
        return rows[:TEST_ROWS]
    each = ((row for row in rows if row["label"] == label) for label in ("ham", "spam"))
    return [row for own in each for row in islice(own, TEST_ROWS // 2)]


def measure(model: promptkit.Model, task: str, seed: int, effort: str) -> dict[str, Any]:
    pvp = tasks.PLAIN_INSTRUCTIONS[task]
    with tempfile.TemporaryDirectory() as folder:
        data = tasks.data(task, test_rows(task), Path(folder), len(pvp.labels))
        run = partial(promptkit.Run, seeds=[seed], effort=effort)
        found = promptkit.search_templates(data, pvp, model, run=run(f"{folder}/search"))
        plain = promptkit.zero_shot(data, pvp, model, calibrate=True, run=run(f"{folder}/zero"))
    return {
        **{own["prompt"]: own["accuracy"] for own in found.details["comparison"]},
        "given, --calibrate": plain.metrics["accuracy"],
        "calls": found.details["calls"],
        "source": found.chosen["source"],
    }


if __name__ == "__main__":
    served = promptkit.Model("smol", endpoint=sys.argv[1])
    for seed in tasks.SEEDS:
        for task in tasks.PLAIN_INSTRUCTIONS:
            key = {"task": task, "seed": seed, "effort": "standard"}
            record.once(RESULTS, key, partial(measure, served, **key))
