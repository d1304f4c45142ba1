"""`promptkit predict` and `promptkit evaluate`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from promptkit import process_group
from promptkit.data import examples
from promptkit.data.corpus import Corpus, Data, with_unknown_classes
from promptkit.data.datasets.originals import reshape
from promptkit.data.files.tables import Table, open_table
from promptkit.data.guesses import added_columns
from promptkit.data.metrics import load_metrics
from promptkit.errors import InputError
from promptkit.feedback import collect_warnings, progress, warn, warn_over_parts
from promptkit.files import read_json
from promptkit.json_types import JsonObject
from promptkit.lazy import Replay, Spool
from promptkit.methods.ccs import verdict
from promptkit.methods.loading import method_loaders
from promptkit.methods.optimize import predicting, winner
from promptkit.methods.optimize.metrics import MetricLike
from promptkit.methods.optimize.sheet import Output
from promptkit.methods.shared import sheets
from promptkit.methods.shared.execution import Job, reporting
from promptkit.methods.shared.predictions import over_all_rows, predictions
from promptkit.methods.shared.setup import Setup, as_data, no_test_rows_left, source_of, whole_table
from promptkit.methods.shared.split_scoring import SplitScoring
from promptkit.models import calls, exported
from promptkit.models.options import Model
from promptkit.models.references import server_at
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.task import Task
from promptkit.runs.folder import RUN_FILE
from promptkit.runs.options import DEFAULT_SEED
from promptkit.runs.results import Result
from promptkit.runs.trials import ROWS_PER_TRIAL, Trials
from promptkit.training.labels_used import EXCERPT_LENGTH, LabelsUsed, fingerprints_of
from promptkit.training.loading import open_predictor, reached_at
from promptkit.training.predictor import (
    MANIFEST,
    Explains,
    Predictor,
    Saved,
    as_classifier,
    find_any_model,
)

_IN_MEMORY = 5000
"""More predictions than this are kept in a temporary file."""


@reporting
def predict(
    run: str | Path,
    data: Data | str | Path,
    *,
    output: str | Path | None = None,
    check: float = sheets.CHECK_SHARE,
    force: bool = False,
    pvps: PromptsLike = None,
    endpoint: str | None = None,
    max_calls: int | None = None,
    concurrency: int | None = None,
    api_key_env: str | None = None,
    timeout: float | None = None,
) -> Result:
    """Answer a file's rows with the classifier, probe or prompt that a run saved.

    Args:
        run: A run folder, or a saved model's folder.
        data: A `Data`, or the path of a file.
        output: Write the rows with their predictions to this file.
        check: The share of the rows, least confident first, that `output` marks for checking.
        force: Answer with a probe from `ccs` even though it found nothing.
        pvps: The code of a PVP subclass that was not saved as a template: file.py:Class. In Python,
            also the `PVP` itself.
        endpoint: The URL of the server, if the run's model is served. The one that the run records
            is never used unless it is named here.
        max_calls: The most requests to send to `endpoint`.
        concurrency: Requests to send to `endpoint` at once. By default 4.
        api_key_env: The environment variable that holds the key for `endpoint`.
        timeout: The seconds that one request to `endpoint` may take. By default 120.

    Returns:
        The `predictions`, one for each row. Past 5,000 rows they are kept in a temporary file. A
        model from `fit` adds each row's most `similar` labelled row, and whether it is `unlike`
        them all. `similar` has that row's `text` only if the row is in `data` too. Where the
        answers are written, each has an `id`, an `answer` and a `confidence`.

    Example:
        >>> sorted(predict(zero_shot().run, "reviews.csv").predictions[0])
        ['id', 'label', 'probabilities']
    """
    if not 0 <= check <= 1:
        raise InputError(f"--check is {check}; it must be a share from 0 to 1.")
    server = server_at(endpoint, max_calls, concurrency, api_key_env, timeout)
    saved, data = verdict.permitted(find_any_model(run), force), as_data(data)
    if _writes_answers(saved, pvps):
        inputs = [run, *model_folders(saved), source_of(data)]
        sheet = None if output is None else Output(Path(output), inputs, check)
        # One process asks and writes, or each would pay for every row.
        work = partial(predicting.predict, saved, data, server, sheet)
        return replace(process_group.current().lead(work), run=str(run))
    saved, task = classifier_and_task(saved, run, data, pvps)
    rows = _Rows.checked(data, task, saved.used)
    if output is not None:
        inputs = [run, *model_folders(saved), *data.paths(task), *Prompts.of(pvps).files()]
        sheets.check_output(Path(output), inputs, task, rows.blocks)
    with opened(saved, server, data, rows.count) as predictor:
        stream = rows.predictions(predictor)
        predictions = Spool(stream) if rows.count > _IN_MEMORY else list(stream)
        if output is not None and process_group.current().leads:
            sheets.write_sheet(Path(output), rows.blocks, predictions, task, check)
    return Result(saved.manifest.get("labels_used", 0), predictions=predictions, run=str(run))


@reporting
def evaluate(
    run: str | Path,
    data: Data | str | Path,
    *,
    seed: int = DEFAULT_SEED,
    metric: MetricLike = None,
    pvps: PromptsLike = None,
    endpoint: str | None = None,
    max_calls: int | None = None,
    concurrency: int | None = None,
    api_key_env: str | None = None,
    timeout: float | None = None,
) -> Result:
    """Score the classifier, probe or prompt that a run saved, on labelled rows.

    Rows whose labels the model has seen are left out, and counted in `n_seen`.

    Args:
        run: A run folder, or a saved model's folder.
        data: A `Data`, or the path of a file.
        seed: Seeds the sample of test rows.
        metric: For written answers, a metric as `optimize` takes it. By default the run's, if that
            is built in.
        pvps: The code of a PVP subclass that was not saved as a template: file.py:Class. In Python,
            also the `PVP` itself.
        endpoint: The URL of the server, if the run's model is served. The one that the run records
            is never used unless it is named here.
        max_calls: The most requests to send to `endpoint`.
        concurrency: Requests to send to `endpoint` at once. By default 4.
        api_key_env: The environment variable that holds the key for `endpoint`.
        timeout: The seconds that one request to `endpoint` may take. By default 120.

    Returns:
        The `metrics`, and `diagnostics` with the confusion table and the most confident mistakes.

    Example:
        >>> evaluate(zero_shot().run, Data("reviews.csv", max_test=20)).n_test
        20
    """
    server = server_at(endpoint, max_calls, concurrency, api_key_env, timeout)
    saved, data = find_any_model(run), as_data(data)
    if _writes_answers(saved, pvps):
        work = partial(predicting.evaluate, saved, data, server, metric, seed)
        return replace(process_group.current().lead(work), run=str(run))
    if metric:
        raise InputError("metric= is for written answers. For classes, use Data(metrics=).")
    saved, task = classifier_and_task(saved, run, data, pvps)
    table, used = whole_table(data, task), saved.used
    # `fit` knows only the classes that its labelled rows had, and so does an export of its model.
    from_fit = saved.manifest["kind"] in ("fitted", exported.KIND)
    test_task = with_unknown_classes(task, table, data.label_column) if from_fit else task
    table, rows = examples.read_examples(table, test_task, data.label_column, data.text_columns)
    if not (labelled := [row for row in rows if row.label is not None and row.text]):
        reason = " of yours: our guesses do not count" if added_columns(table) else ""
        raise InputError(
            f"No row has a label{reason}. Name the column with --label-column, or use predict "
            "instead."
        )
    if all(map(used.covers, labelled)):
        raise InputError(no_test_rows_left(len(labelled)))
    if used.count and not used.fingerprints:
        warn(
            f"The model in {saved.folder} does not record the {used.count} rows that it was made "
            "from, so any of them in this file are scored too. Make it again to record them."
        )
    corpus = Corpus(task, data, {"test": table}, {"test": rows})
    split = SplitScoring(Setup(corpus, [], load_metrics(task, data.metrics), used=used), "test")
    drawn = corpus.test_sample(corpus.rows("test"), data.max_test, seed)
    saved = verdict.permitted(saved, force=saved.manifest["kind"] == "probe")
    with opened(saved, server, data, len(drawn)) as predictor:
        fields = split.score(Job(seed, Trials(), saved.folder), predictor.log_probs)
        controls = verdict.controls(predictor, split.setup, drawn, seed)
    return replace(Result(used.count, run=str(run), **fields), predictions=None, **controls)


@dataclass(frozen=True)
class _Rows:
    """A file's rows, a block at a time."""

    task: Task
    blocks: Iterable[Table]
    read: Callable[[Table], list[Example]]
    count: int
    excerpts: dict[str, str]
    """The start of each row that is one of the model's labelled rows, by its fingerprint."""

    @classmethod
    def checked(cls, data: Data, task: Task, used: LabelsUsed) -> "_Rows":
        """Read the file once through, so that any mistake shows before the model loads."""
        blocks: Iterable[Table]
        if (path := Path(source_of(data))).is_file():
            file = open_table(path, data.layout(task))
            blocks = Replay(lambda: (reshape(block, task) for block in file.blocks(ROWS_PER_TRIAL)))
        else:
            blocks = [whole_table(data, task)]
        first, count, blank = next(iter(blocks)), 0, []
        read = examples.example_reader(
            first, task, data.label_column, data.text_columns, with_labels=False
        )
        excerpts: dict[str, str] = {}
        for block in blocks:
            count += len(rows := read(block))
            blank += examples.blank_rows(block, rows)
            for row in filter(used.covers, rows):
                excerpts |= dict.fromkeys(fingerprints_of(row.text), row.text[:EXCERPT_LENGTH])
        examples.warn_blank(first, blank, count)
        return cls(task, blocks, read, count, excerpts)

    def predictions(self, predictor: Predictor) -> Iterator[JsonObject]:
        explainer = predictor if isinstance(predictor, Explains) else None
        scorer = explainer.with_evidence if explainer else predictor.log_probs
        score = partial(Trials().scores, "answers", score=scorer)
        done, parts = 0, []
        for block in progress(self.blocks, "Answering the file", -(-self.count // ROWS_PER_TRIAL)):
            rows = self.read(block)
            with collect_warnings() as warnings:
                scores = over_all_rows(rows, self.task, score)
            parts.append((len(rows), warnings))
            log_probs, evidence = np.hsplit(scores, [len(self.task.labels)])
            plain = predictions(rows, log_probs, self.task, range(done, done + len(rows)))
            for row, prediction, row_evidence in zip(rows, plain, evidence, strict=True):
                if explainer and row.text:
                    prediction |= explainer.explain(row, row_evidence, self.excerpts)
                yield prediction
            done += len(rows)
        warn_over_parts(parts)


def _writes_answers(saved: Saved, pvps: PromptsLike) -> bool:
    if (is_chat := saved.manifest["kind"] in winner.KINDS) and pvps:
        raise InputError("--pvps is for classes, and these answers are written. Drop it.")
    return is_chat


def classifier_and_task(
    saved: Saved, run: str | Path, data: Data, pvps: PromptsLike = None
) -> tuple[Saved, Task]:
    """The model that was found in `run`, and its task with the data's label column options."""
    saved = as_classifier(saved, run, Prompts.of(pvps).user_pvps())
    names = [name for name in ("label_column", "label_separator") if getattr(data, name)]
    return saved, replace(saved.task, **{name: getattr(data, name) for name in names})


def model_folders(saved: Saved) -> Iterator[str | Path]:
    """The saved model's folder, any run that it is part of, and the models that it refers to."""
    yield saved.folder
    if ((parent := saved.folder.resolve().parent) / RUN_FILE).exists():
        yield parent
    for manifest in map(read_json, saved.folder.rglob(MANIFEST)):
        for role in ("model", "embedder"):
            if name := (manifest.get(role) or {}).get("name"):
                yield name


@contextmanager
def opened(saved: Saved, server: Model, data: Data, row_count: int) -> Iterator[Predictor]:
    """Load the saved model, to predict `row_count` rows of `data`.

    If the `with` block stops early, a served model's replies are kept for the next attempt.
    """
    with reached_at(saved, server):
        predictor = open_predictor(saved, method_loaders)
    if server.endpoint:
        calls.announce(row_count * saved.calls_per_row(), server)
    key = saved.folder.resolve(), Path(source_of(data)).resolve(), server.endpoint
    with calls.stored_until_done(*key) if server.endpoint else nullcontext():
        yield predictor
