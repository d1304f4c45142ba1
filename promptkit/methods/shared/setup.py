"""Reading and checking a command's inputs. All of it happens before any weights load."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data import choices
from promptkit.data.corpus import Corpus, Data, Draw, load_corpus
from promptkit.data.examples import OpenLabels, warn_contradictions
from promptkit.data.metrics import Metric, load_metrics, measure
from promptkit.errors import InputError, listed
from promptkit.feedback import note, warn
from promptkit.prompts.example import Example, cell_text
from promptkit.prompts.options import Prompts
from promptkit.prompts.parts import as_text
from promptkit.prompts.pvp import PVP
from promptkit.prompts.sources import PVPS_FILE
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.runs.identity import digest
from promptkit.runs.trials import Trials

Scorer = Callable[[list[Example]], np.ndarray]
DataLike = Data | str | Path | None


@dataclass(frozen=True)
class Setup:
    corpus: Corpus
    pvps: list[PVP]
    metrics: list[Metric]
    reads: Sequence[Path] = ()
    """The files that the task and the PVPs were read from."""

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
        draw = self.seeded_corpus(seed).draw(seed, dev=dev)
        seen = {tuple(row.texts) for row in draw.labelled}
        if repeats := sum(tuple(row.texts) in seen for row in draw.test):
            warn(
                f"{repeats} test rows are also labelled training rows, which flatters the score. "
                "Remove them from one file."
            )
        return draw

    def labels_behind(self, rows: Sequence[Example] = ()) -> Counter[str]:
        """Fingerprints of the labelled `rows`, and of those that searches chose the PVPs on."""
        behind = Counter(map(_fingerprint, rows))
        for own in {id(pvp.labels_behind): pvp.labels_behind for pvp in self.pvps}.values():
            behind |= Counter(own)
        return behind

    def written_labels_behind(self, rows: Sequence[Example]) -> str:
        """`labels_behind` as a search stores them beside its PVPs."""
        return " ".join(sorted(self.labels_behind(rows).elements()))

    def labels_used(self, rows: Sequence[Example], read: int | None = None) -> int:
        """The labels behind a result that learnt from `rows`, or from only `read` of them."""
        unread = 0 if read is None else len(rows) - read
        return max(self.labels_behind(rows).total() - unread, self.labels_behind().total())

    def with_labels(self, test: Sequence[Example]) -> list[Example]:
        """The test rows that can be scored."""
        labelled = [row for row in test if row.label is not None]
        if missing := len(test) - len(labelled):
            warn(f"{missing} of the {len(test)} test rows have no label, and are not scored.")
        return labelled

    def require_labels(self, seed: int, *, dev: bool = False) -> None:
        draw = self.draw(seed, dev=dev)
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

    def scored(self, rows: Sequence[Example], log_probs: np.ndarray) -> dict[str, Any]:
        """A result's test fields; none if no row has a label."""
        if skipped := int(np.isnan(log_probs).any(axis=1).sum()):
            warn(f"The template skips {skipped} of {len(rows)} rows, which were not scored.")
        labelled = self.with_labels(rows) if any(row.label is not None for row in rows) else []
        behind = self.labels_behind()
        if seen := behind and sum(_fingerprint(row) in behind for row in labelled):
            warn(f"The prompt was chosen on {seen} of the test rows, which flatters the score.")
        scores = measure(rows, log_probs, self.task, self.metrics)
        return {} if scores is None else vars(scores)

    def tested(self, trials: Trials, rows: Sequence[Example], scorer: Scorer) -> dict[str, Any]:
        """Score the test rows that have labels. The scorer never sees those labels."""
        if not (labelled := self.with_labels(rows)):
            return {}
        blind = [row.unlabelled() for row in labelled]
        return self.scored(labelled, trials.scores("test", blind, scorer))

    def identity(self) -> dict[str, Any]:
        """What the result depends on. The rows are known by content, so files may move."""
        options = self.corpus.options
        named = ("total", "max_test", "text_columns", "metrics", "shuffle_choices")
        return {
            "task": self.task.to_dict(),
            "data": {
                "k": self.corpus.k,
                **{name: getattr(options, name) for name in named},
                "sha256": {split: table.digest() for split, table in self.corpus.tables.items()},
            },
            "pvps": [self._pvp_identity(pvp) for pvp in self.pvps],
            # The same template counts more labels when it comes from a search.
            "labels_behind": digest(behind) if (behind := self.labels_behind()) else None,
        }

    def _pvp_identity(self, pvp: PVP) -> dict[str, Any]:
        if type(pvp) is PVP:
            return pvp_to_dict(pvp)
        try:
            code = Path(inspect.getfile(type(pvp))).read_text(encoding="utf-8")
        except (OSError, TypeError):  # Defined in a notebook or at the prompt.
            code = repr(pvp.label_scores.__code__.co_code)
        rendered = [as_text(pvp.ask(row) or []) for row in self.rows[:100]]
        return {**pvp_to_dict(pvp), "sha256": digest([code, rendered])}


def _fingerprint(row: Example) -> str:
    return digest(row.text)[:12]


def as_data(given: DataLike) -> Data:
    """A path stands for `Data(path)`, which refuses rows in memory and says what to pass."""
    return given if isinstance(given, Data) else Data(given)


def read_inputs(
    data: DataLike,
    prompts: Prompts,
    lone_file: str = "train",
    *,
    dev_labels: bool = False,
    opened: OpenLabels | None = None,
) -> tuple[Setup, list[PVP]]:
    """The checked data with no PVP yet, and the PVPs that the user gave."""
    data, given = as_data(data), prompts.given()
    words = next(iter(prompts.verbalizers()), None)
    fields = list(dict.fromkeys(name for pvp in given for name in pvp.fields))
    labels = [cell_text(label) for label in words or (given[0].own_labels if given else [])]
    corpus = load_corpus(data, fields, labels, lone_file, dev_labels=dev_labels, opened=opened)
    reads = [Path(data.task)] if isinstance(data.task, str | Path) and not data.is_builtin else []
    return Setup(corpus, [], load_metrics(corpus.task, data.metrics), reads), given


def prepare(
    data: DataLike, prompts: Prompts, lone_file: str = "train", *, first: bool = False
) -> Setup:
    setup, given = read_inputs(data, prompts, lone_file)
    return with_prompts(setup, prompts, given, first=first)


def with_prompts(
    setup: Setup, prompts: Prompts, given: Sequence[PVP], *, first: bool = False
) -> Setup:
    """`first` is for a command that uses one PVP unless it is asked for more."""
    if first and prompts.first() != prompts:
        _say_unused(setup, given, 1, len(given or setup.task.pvps))
        if (sets := len(prompts.verbalizers())) > 1:
            warn(f"Only the first of {sets} sets of label words is used. See --top, or select.")
        prompts = prompts.first()
    pvps = prompts.resolve(given, setup.task, setup.rows)
    for rows in filter(None, map(setup.corpus.rows, setup.corpus.examples)):
        for pvp in pvps:
            for name in pvp.fields:
                rows[0].field(name)
    reads = [Path(own, PVPS_FILE if os.path.isdir(own) else "") for own in prompts.files()]
    return replace(setup, pvps=pvps, reads=[*setup.reads, *reads])


def at_most(setup: Setup, prompts: Prompts, count: int) -> Setup:
    """With only the first `count` PVPs, unless --pattern or --top chose them."""
    if prompts.pattern is not None or prompts.top is not None:
        return setup
    _say_unused(setup, prompts.pvps or prompts.verbalizers()[1:], count, len(setup.pvps))
    return replace(setup, pvps=setup.pvps[:count])


def _say_unused(setup: Setup, given: object, used: int, count: int) -> None:
    """A built-in task's spare PVPs get only a note, since the user did not ask for them."""
    if count > used:
        say = warn if given or not setup.corpus.options.is_builtin else note
        say(f"Using the first {used} of {count} PVPs. Choose others with --pattern or --top.")
