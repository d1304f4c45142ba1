"""Reading and checking a command's inputs. All of it happens before any weights load."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.data import choices
from promptkit.data.corpus import Corpus, Data, Draw, load_corpus
from promptkit.data.examples import warn_contradictions
from promptkit.data.metrics import Metric, load_metrics, measure
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.prompts.example import Example, cell_text
from promptkit.prompts.options import Prompts
from promptkit.prompts.parts import as_text
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.runs.folder import digest
from promptkit.runs.trials import Trials

Scorer = Callable[[list[Example]], np.ndarray]


@dataclass(frozen=True)
class Setup:
    corpus: Corpus
    pvps: list[PVP]
    metrics: list[Metric]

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
        scores = measure(rows, log_probs, self.task, self.metrics)
        return {} if scores is None else vars(scores)

    def tested(self, trials: Trials, rows: Sequence[Example], scorer: Scorer) -> dict[str, Any]:
        """Score the test rows that have labels. The scorer never sees those labels."""
        labelled = [row for row in rows if row.label is not None]
        if not labelled:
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


def read_inputs(
    data: Data | None, prompts: Prompts, lone_file: str = "train", *, dev_labels: bool = False
) -> tuple[Setup, list[PVP]]:
    """The checked data with no PVP yet, and the PVPs that the user gave."""
    data, given = data or Data(), prompts.given()
    words = next(iter(prompts.verbalizers()), None)
    fields = list(dict.fromkeys(name for pvp in given for name in pvp.fields))
    labels = [cell_text(label) for label in words or (given[0].own_labels if given else [])]
    corpus = load_corpus(data, fields, labels, lone_file, dev_labels=dev_labels)
    return Setup(corpus, [], load_metrics(corpus.task, data.metrics)), given


def prepare(
    data: Data | None, prompts: Prompts, lone_file: str = "train", *, dev_labels: bool = False
) -> Setup:
    setup, given = read_inputs(data, prompts, lone_file, dev_labels=dev_labels)
    return with_prompts(setup, prompts, given)


def with_prompts(setup: Setup, prompts: Prompts, given: Sequence[PVP]) -> Setup:
    pvps = prompts.resolve(given, setup.task, setup.rows)
    for rows in filter(None, map(setup.corpus.rows, setup.corpus.examples)):
        for pvp in pvps:
            for name in pvp.fields:
                rows[0].field(name)
    return replace(setup, pvps=pvps)
