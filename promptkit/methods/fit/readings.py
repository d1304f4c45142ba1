"""The labelled rows that `fit` learns from, and the frozen models' features of them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from promptkit.data.splits import in_turns, spread
from promptkit.data.targets import label_ids
from promptkit.feedback import warn
from promptkit.methods.fit import proposals
from promptkit.methods.fit.frozen import Choice, Tables
from promptkit.methods.fit.options import FitEffort
from promptkit.methods.fit.views import cloze_views, text_views
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Model
from promptkit.options import Default
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.stock import words_from_names
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.training.options import BATCH_SIZE, Plan

LENGTH = 256
"""The most tokens that are read of a row."""
_LEXICON_ROWS = 4


def in_shares(rows: Sequence[Example], most: int) -> list[Example]:
    """At most so many rows, in their order, with each class's share and at least two of each."""
    labels, seen, beyond_two = [row.label for row in rows], Counter[str | None](), []
    for label in labels:
        seen[label] += 1
        beyond_two.append(seen[label] > 2)
    return [rows[n] for n in sorted(sorted(spread(labels), key=beyond_two.__getitem__)[:most])]


class Readings:
    """What every learner starts from. Its `model` and `embedder` must stay frozen."""

    def __init__(
        self,
        task: Task,
        rows: Sequence[Example],
        model: Model,
        embedder: str,
        effort: FitEffort,
        trials: Trials,
        seed: int,
    ) -> None:
        self.task, self.effort, self.trials, self.seed = task, effort, trials, seed
        self.rows = in_turns(in_shares(rows, effort.fit_rows))
        if len(self.rows) < len(rows):
            warn(
                f"At this effort, fit reads {len(self.rows)} of the {len(rows)} labelled rows, "
                "drawn in the classes' shares."
            )
        self.model, self.embedder = LanguageModel(model, LENGTH), Embedder(embedder, LENGTH)
        self.labels = label_ids(self.rows, task)
        self.patterns = proposals.patterns(task.fields)[: effort.patterns]

    def plan(self, rows: int, passes: int, learning_rate: float) -> Plan:
        """A schedule of so many passes over the rows, or as many as the effort allows."""
        updates = min(math.ceil(passes * rows / BATCH_SIZE), 2 * self.effort.updates)
        # An embedder has no dtype of its own, so the plan carries the user's float32 to it.
        dtype = self.model.options.dtype
        exact = dtype == "float32" and not isinstance(dtype, Default)
        return Plan(updates, learning_rate, BATCH_SIZE, precision="float32" if exact else "auto")

    def pvp(self, choice: Choice) -> PVP:
        """The chosen pattern with the chosen label words."""
        words = ([self.lexicon.words[column] for column in own] for own in choice.columns)
        return PVP(self.patterns[choice.pattern], dict(zip(self.task.labels, words, strict=True)))

    def _asking(self, pattern: int) -> Prompted:
        """The frozen model on a pattern. Only the slot is read, so any two words will do."""
        return Prompted(self.model, PVP(self.patterns[pattern], {"a": "a", "b": "the"}))

    @cached_property
    def lexicon(self) -> proposals.Lexicon:
        """The candidate label words, among them those that the model likes best in the slots."""

        @torch.no_grad()
        def likely() -> list[int]:
            rows = self.rows[: max(_LEXICON_ROWS, len(self.task.labels))]
            prompts = map(self._asking, range(len(self.patterns)))
            clozes = [cloze for one in prompts for row in rows if (cloze := one.cloze(row))]
            mass = [found.exp().sum(0) for _, found in self.model.slot_log_probs(clozes)]
            return torch.stack(mass).sum(0).argsort(descending=True)[:5000].tolist()

        tokens = self.trials.once("lexicon", likely)
        return proposals.Lexicon.build(self.model, self.task.labels, tokens)

    @cached_property
    def tables(self) -> Tables:
        """Every row's features, under each pattern that is still in the running."""
        classes, everything = len(self.task.labels), range(len(self.patterns))
        first = max(self.effort.screening_rows, 2 * classes)
        tokens = self.lexicon.tokens  # A trial of its own, which all processes must enter at once.

        def read(stage: str, patterns: Sequence[int], rows: Sequence[Example]) -> Tables:
            found = self.trials.map(
                stage, patterns, lambda n: cloze_views(self._asking(n), rows, tokens)
            )
            views = dict(zip(patterns, found, strict=True))
            return Tables(views, self.labels[: len(rows)], classes, self.lexicon.verbalizers)

        tables = read("reading", everything, self.rows[:first])
        if len(self.rows) > first:
            # With this many rows, a choice among a few patterns adds no optimism to speak of.
            tables = read("reading-all", [tables.best_prompt(range(first))[0]], self.rows)
        shared = self.trials.once("embedding", self._embedded)
        names = shared.pop("names", None)
        # Sorted, since arrays come back from disk in another order and sums would then differ.
        views = {n: dict(sorted((own | shared).items())) for n, own in tables.views.items()}
        return replace(tables, views=views, names=names)

    def _embedded(self) -> dict[str, np.ndarray]:
        views = text_views(self.embedder, self.rows)
        if words_from_names(self.task.labels):
            views["names"] = self.embedder.embed([n.replace("_", " ") for n in self.task.labels])
        return views
