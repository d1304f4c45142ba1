"""`search-templates` on frozen roberta-base, beside the hand-written prompt with and without
`--calibrate`. It resumes. A template's scores and T5's proposals are computed once for all runs.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import promptkit
from experiments import record
from experiments.search import tasks
from promptkit.cli.allocator import keep_freed_memory
from promptkit.methods.search import t5
from promptkit.models.local.scoring import Prompted

RESULTS, TEST_ROWS = Path(__file__).parent / "results" / "masked.jsonl", 200
_known: dict[Any, Any] = {}


def _scores_once(
    self: Prompted, rows: Any, context: Any = None, plain: Any = Prompted.scores
) -> Any:
    if new := [row for row in rows if (repr(self.pvp), row.text) not in _known]:
        _known.update(zip(((repr(self.pvp), r.text) for r in new), plain(self, new), strict=True))
    return np.array([_known[repr(self.pvp), row.text] for row in rows])


def _proposed_once(model: Any, *asked: Any, plain: Any = t5.generate_templates) -> list[str]:
    if repr(asked) not in _known:
        _known[repr(asked)] = plain(model, *asked)
    return _known[repr(asked)]


def measure(task: str, seed: int, effort: str) -> dict[str, Any]:
    pvp = tasks.HAND_WRITTEN[task]
    with tempfile.TemporaryDirectory() as folder:
        test = tasks.rows(task, "test")[:TEST_ROWS]
        data = tasks.data(task, test, Path(folder), len(pvp.labels))
        run = partial(promptkit.Run, seeds=[seed], effort=effort)
        found = promptkit.search_templates(data, pvp, run=run(f"{folder}/search"))
        calibrated = promptkit.zero_shot(data, pvp, calibrate=True, run=run(f"{folder}/zero"))
    return {
        **{own["prompt"]: own["accuracy"] for own in found.details["comparison"]},
        "given, --calibrate": calibrated.metrics["accuracy"],
        "blend": [own["template"] for own in found.details["blend"]],
    }


if __name__ == "__main__":
    keep_freed_memory()
    with (
        patch.object(Prompted, "scores", _scores_once),
        patch.object(t5, "generate_templates", _proposed_once),
    ):
        for task in tasks.HAND_WRITTEN:
            for seed in tasks.SEEDS:
                for effort in ("standard", "quick"):
                    key = {"task": task, "seed": seed, "effort": effort}
                    record.once(RESULTS, key, partial(measure, **key))
