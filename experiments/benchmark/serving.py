"""An export beside SetFit's `predict`. It needs setfit, and `experiments.export` on banking77."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sized
from functools import partial
from pathlib import Path

from experiments import sheets
from experiments.benchmark.timing import OURS, line, race
from promptkit.json_types import JsonObject
from promptkit.models.exported import GRAPH, SMALL_GRAPH, Graph

FOLDER, BASELINE = Path("runs", "banking77-export"), "SetFit"
_COLD_SETFIT = "import setfit; setfit.SetFitModel.from_pretrained({!r}).predict(['A first text.'])"


def serving() -> Iterator[JsonObject]:
    from setfit import SetFitModel

    rows = sheets.user_rows("banking77", "test", 1)[:300]
    texts = rows["text"].tolist()
    # Training would not change the body's speed, so only its head is fitted.
    theirs = SetFitModel.from_pretrained("sentence-transformers/paraphrase-mpnet-base-v2")
    theirs.model_head.fit(theirs.encode(texts[:100]), list(rows["label"][:100]))
    graphs = {
        name: Graph(FOLDER, name) for name in (GRAPH, SMALL_GRAPH) if (FOLDER / name).exists()
    }
    for work, batches, target in (
        ("300 rows", [texts], 8),
        ("30 rows, one at a time", [[t] for t in texts[:30]], 5),
    ):
        ways = {name: graph.probabilities for name, graph in graphs.items()}
        ways[BASELINE] = theirs.predict
        timings = race({name: partial(_predict_all, way, batches) for name, way in ways.items()})
        for name in graphs:
            yield line({**timings, OURS: timings[name]}, f"{name}: {work}", BASELINE, target)
    with tempfile.TemporaryDirectory() as saved:
        theirs.save_pretrained(saved)
        readme = (FOLDER / "README.md").read_text().split("```")[1].removeprefix("python")
        scripts = {OURS: readme, BASELINE: _COLD_SETFIT.format(saved)}
        run = partial(subprocess.check_output, cwd=FOLDER)
        sides = {name: partial(run, [sys.executable, "-c", code]) for name, code in scripts.items()}
        work = f"{GRAPH}: from a cold start to the first answer"
        yield line(race(sides, rounds=2), work, BASELINE, 5)


def _predict_all(predict: Callable[[list[str]], Sized], batches: list[list[str]]) -> None:
    for batch in batches:
        predict(batch)
