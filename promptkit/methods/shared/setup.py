"""Reading and checking a command's inputs. All of it happens before any weights load."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TypedDict

import numpy as np

from promptkit.data import choices
from promptkit.data.corpus import Corpus, Data, Draw, load_corpus
from promptkit.data.datasets.originals import reshape
from promptkit.data.examples import OpenLabels, warn_contradictions
from promptkit.data.files.tables import Table
from promptkit.data.metrics import Metric, load_metrics, measure
from promptkit.data.sources import read_source
from promptkit.errors import InputError, listed
from promptkit.feedback import note, warn
from promptkit.json_types import JsonObject
from promptkit.methods.shared.row_results import classified_rows
from promptkit.prompts.example import Example, cell_text
from promptkit.prompts.options import Prompts
from promptkit.prompts.parts import as_text
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.prompts.winners import PVPS_FILE
from promptkit.runs.identity import digest
from promptkit.runs.trials import Trials
from promptkit.training.labels_used import LabelsUsed, labels_behind

Scorer = Callable[[list[Example]], np.ndarray]
DataLike = Data | str | Path | None


class TestFields(TypedDict, total=False):
    """The fields of a `Result` that come from the test rows."""

    metrics: dict[str, float]
    n_test: int
    n_skipped: int
    n_unanswered: int
    n_seen: int
    diagnostics: JsonObject | None
    predictions: list[JsonObject]
    row_results: list[JsonObject]


@dataclass(frozen=True)
class Setup:
    """A command's checked data, PVPs and metrics."""

    corpus: Corpus
    pvps: list[PVP]
    metrics: list[Metric]
    reads: Sequence[Path] = ()
    """The files that the task and the PVPs were read from."""
    used: LabelsUsed = LabelsUsed()
    """The labelled rows that shaped the model to be scored, as `having_used` sets them."""

    @property
    def task(self) -> Task:
        return self.corpus.task

    @property
    def rows(self) -> list[Example]:
        return [row for split in self.corpus.examples for row in self.corpus.rows(split)]

    @property
    def sources(self) -> dict[str, str]:
        return {split: table.source for split, table in self.corpus.tables.items()}

    def seeded_corpus(self, seed: int) -> Corpus:
        if not self.corpus.options.shuffle_choices:
            return self.corpus
        columns = choices.choice_columns([*self.pvps, *self.task.pvps])
        examples = {
            split: choices.shuffle_choices(rows, columns, seed)
            for split, rows in self.corpus.examples.items()
        }
        return replace(self.corpus, examples=examples)

    def draw(self, seed: int, *, dev: bool = False) -> Draw:
        return self.seeded_corpus(seed).draw(seed, dev=dev)

    def having_used(
        self, rows: Sequence[Example], read: int | None = None, models: Sequence[str | Path] = ()
    ) -> "Setup":
        """A copy that leaves `rows` out of test scores. Arguments are as in `LabelsUsed.of`."""
        return replace(self, used=LabelsUsed.of(rows, self.pvps, read, models))

    def written_labels_behind(self, rows: Sequence[Example]) -> str:
        """The fingerprints of `rows` and of the rows behind the PVPs, as a search stores them."""
        return " ".join(sorted(labels_behind(self.pvps, rows).elements()))

    def labels_used(self, rows: Sequence[Example]) -> int:
        """How many labels are behind a result that learnt from `rows`."""
        return LabelsUsed.of(rows, self.pvps).count

    def is_seen(self, test: Sequence[Example]) -> np.ndarray:
        """Marks the labelled test rows that shaped the model, or that its PVPs were chosen on."""
        sources = (self.used, LabelsUsed.of([], self.pvps))
        seen = [row.label is not None and any(used.covers(row) for used in sources) for row in test]
        if any(seen) and sum(seen) == sum(row.label is not None for row in test):
            warn(no_test_rows_left(sum(seen)))
        return np.array(seen, dtype=bool)

    def with_labels(self, test: Sequence[Example]) -> list[Example]:
        """The test rows that can be scored."""
        labelled = [row for row in test if row.label is not None]
        if missing := len(test) - len(labelled):
            warn(f"{missing} of the {len(test)} test rows have no label, and are not scored.")
        return labelled

    def require_labels(self, seed: int, *, dev: bool = False) -> None:
        draw = self.draw(seed, dev=dev)
        self.having_used(draw.labelled).is_seen(draw.test)  # Says early if no test row is left.
        if "train" in self.corpus.tables and not self.task.range and self.task.classes:
            warn_contradictions(self.corpus.tables["train"], self.corpus.examples["train"])
        present = {row.label for row in draw.labelled}
        if 0 in (self.corpus.k, self.corpus.options.total):
            raise InputError(
                "--k 0 or --total 0 allows no labels, and this needs some. "
                "Use zero-shot, pet or ccs."
            )
        # A PVP that generates its answer learns from one label's rows alone.
        generated = [pvp.generated_label for pvp in self.pvps]
        needed = generated if generated and all(generated) else self.task.classes
        if not present and not needed:
            raise InputError("No training row has a label. Name the column with --label-column.")
        if missing := [label for label in dict.fromkeys(needed) if label not in present]:
            raise InputError(
                f"There is no labelled training row for {listed(missing)}. Label some rows of "
                "each class, raise any --total, or name the labels' column with --label-column."
            )
        if dev and not draw.dev:
            raise InputError(
                "--effort paper chooses on a dev set. Put a dev file in the folder, or give a --k "
                "that leaves as many labelled rows again."
            )

    def scored(self, rows: Sequence[Example], log_probs: np.ndarray) -> TestFields:
        """A result's test fields; none if no row has a label that the model has not seen."""
        if skipped := int(np.isnan(log_probs).any(axis=1).sum()):
            warn(f"The template skips {skipped} of {len(rows)} rows, which were not scored.")
        if any(row.label is not None for row in rows):
            self.with_labels(rows)  # For its warning.
        seen = self.is_seen(rows)
        scores = measure(list(compress(rows, ~seen)), log_probs[~seen], self.task, self.metrics)
        if scores is None:
            return {}
        return {
            "metrics": scores.metrics,
            "n_test": scores.n_test,
            "n_skipped": scores.n_skipped,
            "n_unanswered": scores.n_unanswered,
            "diagnostics": dict(scores.diagnostics) if scores.diagnostics else None,
            "n_seen": int(seen.sum()),
            "row_results": [*classified_rows(rows, log_probs, seen, self.task, scores.row_metrics)],
        }

    def tested(self, trials: Trials, rows: Sequence[Example], scorer: Scorer) -> TestFields:
        """Score the test rows that have labels. The scorer never sees those labels."""
        if not (labelled := self.with_labels(rows)):
            return {}
        blind = [row.unlabelled() for row in labelled]
        return self.scored(labelled, trials.scores("test", blind, scorer))

    def identity(self) -> JsonObject:
        """What the result depends on. Rows are identified by content, so files may move."""
        options = self.corpus.options
        names = ("total", "max_test", "text_columns", "metrics", "shuffle_choices")
        return {
            "task": self.task.to_dict(),
            "data": {
                "k": self.corpus.k,
                **{name: getattr(options, name) for name in names},
                "sha256": {split: table.digest() for split, table in self.corpus.tables.items()},
            },
            "pvps": [self._pvp_identity(pvp) for pvp in self.pvps],
            # The same template counts more labels when it comes from a search.
            "labels_behind": digest(behind) if (behind := labels_behind(self.pvps)) else None,
        }

    def _pvp_identity(self, pvp: PVP) -> JsonObject:
        if type(pvp) is PVP:
            return pvp_to_dict(pvp)
        try:
            code = Path(inspect.getfile(type(pvp))).read_text(encoding="utf-8")
        except (OSError, TypeError):  # Defined in a notebook or at the prompt.
            code = repr(pvp.label_scores.__code__.co_code)
        rendered = [as_text(pvp.ask(row) or []) for row in self.rows[:100]]
        return {**pvp_to_dict(pvp), "sha256": digest([code, rendered])}


def no_test_rows_left(count: int) -> str:
    return (
        f"There is no score: all {count} test rows are among the labelled rows that the model or "
        "its prompt was made from. Test it on other rows."
    )


def as_data(data: DataLike) -> Data:
    """Wrap a path in a `Data`, which raises a helpful error for anything else."""
    return data if isinstance(data, Data) else Data(data)


def source_of(data: Data) -> str | Path:
    """Where the rows for a saved model are."""
    if not (source := data.test or data.source):
        raise InputError("Name the rows with --data.")
    return source


def whole_table(data: Data, task: Task | None = None) -> Table:
    """The rows for a saved model. Of several splits, the one likeliest to be meant."""
    tables = read_source(source_of(data), data.layout(task), task)
    table = next(tables[s] for s in ("file", "test", "dev", "unlabeled", "train") if s in tables)
    if others := [other.source for other in tables.values() if other is not table]:
        warn(f"{table.source} was read, and not {listed(others)}. To choose, name one file.")
    return reshape(table, task)


def read_inputs(
    data: DataLike,
    prompts: Prompts,
    lone_file: str = "train",
    *,
    dev_labels: bool = False,
    opened: OpenLabels | None = None,
) -> tuple[Setup, list[PVP]]:
    """The checked data with no PVP yet, and the PVPs that the user gave."""
    data, user_pvps = as_data(data), prompts.user_pvps()
    words = next(iter(prompts.verbalizers()), None)
    fields = list(dict.fromkeys(name for pvp in user_pvps for name in pvp.fields))
    labels = [
        cell_text(label) for label in words or (user_pvps[0].declared_labels if user_pvps else [])
    ]
    corpus = load_corpus(data, fields, labels, lone_file, dev_labels=dev_labels, opened=opened)
    reads = [Path(data.task)] if isinstance(data.task, str | Path) and not data.is_builtin else []
    return Setup(corpus, [], load_metrics(corpus.task, data.metrics), reads), user_pvps


def prepare(
    data: DataLike, prompts: Prompts, lone_file: str = "train", *, first: bool = False
) -> Setup:
    setup, user_pvps = read_inputs(data, prompts, lone_file)
    return with_prompts(setup, prompts, user_pvps, first=first)


def with_prompts(
    setup: Setup, prompts: Prompts, user_pvps: Sequence[PVP], *, first: bool = False
) -> Setup:
    """The setup with its PVPs. With `first`, it keeps only one unless the user asked for more."""
    if first and prompts.first() != prompts:
        _report_unused(setup, bool(user_pvps), 1, len(user_pvps or setup.task.pvps))
        if (count := len(prompts.verbalizers())) > 1:
            warn(f"Only the first of {count} sets of label words is used. See --top, or select.")
        prompts = prompts.first()
    pvps = prompts.resolve(user_pvps, setup.task, setup.rows)
    for rows in filter(None, map(setup.corpus.rows, setup.corpus.examples)):
        for pvp in pvps:
            for name in pvp.fields:
                rows[0].field(name)  # Raises if the split lacks this column.
    reads = [Path(path, PVPS_FILE if os.path.isdir(path) else "") for path in prompts.files()]
    return replace(setup, pvps=pvps, reads=[*setup.reads, *reads])


def at_most(setup: Setup, prompts: Prompts, count: int) -> Setup:
    """The setup with only its first `count` PVPs, unless --pattern or --top chose them."""
    if prompts.pattern is not None or prompts.top is not None:
        return setup
    _report_unused(setup, bool(prompts.pvps or prompts.verbalizers()[1:]), count, len(setup.pvps))
    return replace(setup, pvps=setup.pvps[:count])


def _report_unused(setup: Setup, from_user: bool, used: int, count: int) -> None:
    """A built-in task's spare PVPs get only a note, since the user did not ask for them."""
    if count > used:
        report = warn if from_user or not setup.corpus.options.is_builtin else note
        report(f"Using the first {used} of {count} PVPs. Choose others with --pattern or --top.")
