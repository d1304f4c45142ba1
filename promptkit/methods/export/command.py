"""`promptkit export`."""

from dataclasses import dataclass
from pathlib import Path

from promptkit.data import examples
from promptkit.data.corpus import Data
from promptkit.data.splits import shuffled
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods import predict
from promptkit.methods.export.folder import is_export, require_replaceable
from promptkit.methods.optimize.winner import TUNED_KIND
from promptkit.methods.shared.execution import reporting
from promptkit.methods.shared.setup import as_data, whole_table
from promptkit.models import exported
from promptkit.models.references import server_at
from promptkit.options import Default, Effort, by_effort
from promptkit.prompts.options import PromptsLike
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.runs.results import Result
from promptkit.training.predictor import find_any_model

_FEWEST_ROWS = 5


@dataclass(frozen=True)
class ExportEffort(Effort):
    rows: int = by_effort(1000, 5000, 100_000)
    """The most rows that the saved model labels."""
    passes: int = by_effort(2, 4, 6)


@reporting
def export(
    run: str | Path,
    data: Data | str | Path | None = None,
    output: str | Path | None = None,
    *,
    student: str | Path | None = None,
    effort: str = Run.effort,
    seed: int = DEFAULT_SEED,
    pvps: PromptsLike = None,
    endpoint: str | None = None,
    max_calls: int | None = None,
    concurrency: int | None = None,
    api_key_env: str | None = None,
    timeout: float | None = None,
) -> Result:
    """Write a classifier as one small ONNX network, or a tuned chat model as merged weights.

    Args:
        run: A run folder, or a saved model's folder.
        data: A `Data`, or the path of a file. Its rows need no labels. A chat model needs none,
            and any are used to check it.
        output: The folder to write: a new or empty one, or an earlier export that has not been
            edited.
        student: The encoder to distil into. By default a small sentence embedder for the text's
            language, or none if the model is already one small network.
        effort: How much work to do: quick, standard or paper.
        seed: Seeds all randomness.
        pvps: The code of a PVP subclass that was not saved as a template: file.py:Class. In Python,
            also the `PVP` itself.
        endpoint: The URL of the server, if the run's model is served. The one that the run records
            is never used unless it is named here.
        max_calls: The most requests to send to `endpoint`.
        concurrency: Requests to send to `endpoint` at once. By default 4.
        api_key_env: The environment variable that holds the key for `endpoint`.
        timeout: The seconds that one request to `endpoint` may take. By default 120.

    Returns:
        The `agreement` with the saved model on rows that the student did not learn from, and in
        `details` each graph's size and time for a row. Either export runs without promptkit.

    Example:
        >>> result = export(zero_shot().run, "reviews.csv", "shipped", effort="quick")
        >>> result.details["graphs"][0]["file"]
        'model.onnx'
    """
    amounts = ExportEffort.at(Run(seeds=[seed], effort=effort).effort)
    server = server_at(endpoint, max_calls, concurrency, api_key_env, timeout)
    saved, data = find_any_model(run), as_data(data)
    if is_export(saved.manifest):
        raise InputError(f"{run} is already an export. Name the run that it was made from.")
    if output is None:
        raise InputError("Name the folder to write with output=.")
    require_replaceable(folder := Path(output))
    if saved.manifest["kind"] == TUNED_KIND:
        if student or pvps or endpoint or not isinstance(effort, Default):
            raise InputError(
                "A tuned chat model is exported as it is. Drop --student, --effort, --pvps and "
                "--endpoint."
            )

        from promptkit.methods.export import chat_model

        return chat_model.write(saved, data, folder, seed)
    saved, task = predict.classifier_and_task(saved, run, data, pvps)
    exported.require_extra("onnxruntime", "onnx", "onnxscript")
    table = whole_table(data, task)
    rows = examples.read_examples(table, task, None, data.text_columns, with_labels=False)[1]
    # A repeated text could be both trained on and held out.
    rows = shuffled(list({row.text: row for row in rows if row.text}.values()), seed, "export")
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"{table.source} has {len(rows)} different texts, and export needs {_FEWEST_ROWS} at "
            "the very least. Give it a few thousand, which need no labels."
        )
    if len(rows) > amounts.rows:
        warn(f"At this effort, export reads {amounts.rows:,} of the {len(rows):,} texts.")
    rows = rows[: amounts.rows]
    with predict.opened(saved, server, data, len(rows)) as teacher:
        from promptkit.methods.export.exporting import write

        return write(saved, teacher, rows, folder, str(student or ""), amounts.passes, seed)
