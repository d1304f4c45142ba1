"""The instruction search on SmolLM2-360M-Instruct, beside the plain instruction. It resumes.

python -m experiments.search.chat [ENDPOINT]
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
from promptkit.cli.allocator import keep_freed_memory

RESULTS, TEST_ROWS = Path(__file__).parent / "results" / "chat.jsonl", 60
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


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
        "source": found.chosen["source"],
        # Demonstrations are rows of the data, so only the end of the template is kept.
        "ending": found.chosen["template"].rpartition("\n\n")[2],
    }


if __name__ == "__main__":
    keep_freed_memory()
    where = {"endpoint": sys.argv[1]} if sys.argv[1:] else {"dtype": "auto"}
    smol = promptkit.Model(MODEL, chat=True, **where)
    for seed in tasks.SEEDS:
        for task in tasks.PLAIN_INSTRUCTIONS:
            key = {"task": task, "seed": seed, "effort": "quick"}
            record.once(RESULTS, key, partial(measure, smol, **key))
