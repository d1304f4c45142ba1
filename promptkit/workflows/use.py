"""`promptkit predict` and `promptkit evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.data.corpus import Corpus, Data
from promptkit.data.examples import read_examples
from promptkit.data.metrics import load_metrics
from promptkit.data.originals import reshape
from promptkit.data.sources import read_source
from promptkit.errors import InputError
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.runs.options import DEFAULT_SEED
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials
from promptkit.workflows.answering import Answering
from promptkit.workflows.answers import CHECK_SHARE
from promptkit.workflows.execution import Job, reporting
from promptkit.workflows.setup import Setup

if TYPE_CHECKING:
    from promptkit.training.predictor import Saved


@reporting
def predict(
    run: str | Path,
    data: Data | str | Path,
    *,
    output: str | Path | None = None,
    check: float = CHECK_SHARE,
    pvps: PromptsLike = None,
) -> Result:
    """An answer for each row of a file. `check` is the share to mark for checking by hand."""
    saved, setup = _open(run, data, pvps, with_labels=False)
    answering = Answering(setup, "test", output, check)
    return answering.written(_answer(run, saved, answering, DEFAULT_SEED))


@reporting
def evaluate(
    run: str | Path, data: Data | str | Path, *, seed: int = DEFAULT_SEED, pvps: PromptsLike = None
) -> Result:
    """A saved model's scores on labelled rows. `seed` draws the `max_test` sample."""
    saved, setup = _open(run, data, pvps, with_labels=True)
    if all(row.label is None for row in setup.rows):
        raise InputError(
            "No row has a label. Name the column with --label-column, or use predict instead."
        )
    return replace(_answer(run, saved, Answering(setup, "test"), seed), predictions=None)


def _open(
    run: str | Path, data: Data | str | Path, pvps: PromptsLike, *, with_labels: bool
) -> tuple["Saved", Setup]:
    from promptkit.training.predictor import find_saved

    saved = find_saved(run, Prompts.of(pvps).given())
    data, task = data if isinstance(data, Data) else Data(data), saved.task
    source = data.test or data.source
    if source is None:
        raise InputError("Name the rows with --data.")
    tables = read_source(source, data.layout(task), task)
    table = next(tables[s] for s in ("file", "test", "dev", "unlabeled", "train") if s in tables)
    table = reshape(table, task)
    rows = read_examples(table, task, data.label_column, data.text_columns, with_labels=with_labels)
    task = replace(task, label_column=data.label_column or task.label_column)
    corpus = Corpus(task, data, {"test": table}, {"test": rows})
    return saved, Setup(corpus, [], load_metrics(task, data.metrics) if with_labels else [])


def _answer(run: str | Path, saved: "Saved", answering: Answering, seed: int) -> Result:
    from promptkit.loading import LOADERS
    from promptkit.training.predictor import load_predictor

    scored = answering.score(
        Job(seed, Trials(), saved.folder), load_predictor(saved, LOADERS).log_probs
    )
    return Result(saved.manifest.get("labels_used", 0), run=str(run), **scored)
