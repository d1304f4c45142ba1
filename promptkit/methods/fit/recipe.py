"""`fit` from end to end: read the rows, choose, fine-tune if the effort allows, and estimate."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from promptkit.data.splits import in_turns, spread
from promptkit.data.targets import label_ids
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.methods.fit import proposals
from promptkit.methods.fit.blend import FrozenBlend
from promptkit.methods.fit.contrastive import TunedEmbedder
from promptkit.methods.fit.frozen import Choice, Tables, folds
from promptkit.methods.fit.options import FitEffort
from promptkit.methods.fit.views import cloze_views, text_views
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.stock import words_from_names
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.selection.criteria import Block
from promptkit.selection.estimate import estimate
from promptkit.selection.stacking import blend, stack
from promptkit.training.ensemble import Ensemble
from promptkit.training.options import BATCH_SIZE, Plan
from promptkit.training.predictor import Loaders, Predictor
from promptkit.training.prompting import PromptPredictor

MAX_CLASSES = 100
LENGTH = 256
EMBEDDER = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_PROMPT, _EMBEDDER, _FROZEN = "tuned prompt", "tuned embedder", "frozen blend"
_RATES = {_PROMPT: 3e-5, _EMBEDDER: 1.5e-4}
_PASSES = {_PROMPT: 6, _EMBEDDER: 3}
_LEXICON_ROWS = 4
LOADERS: Loaders = {"blend": FrozenBlend.load, "embedder": TunedEmbedder.load}

Scores = dict[str, np.ndarray]
"""Each learner's, as (rows, labels)."""


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    chosen: dict[str, Any]
    estimate: dict[str, Any]
    labels_used: int


def default_embedder(model: LanguageModel) -> str:
    multilingual = model.config.model_type == "xlm-roberta" or "multilingual" in model.name.lower()
    return MULTILINGUAL_EMBEDDER if multilingual else EMBEDDER


def check(task: Task, rows: Sequence[Example], model: LanguageModel) -> None:
    if task.range:
        raise InputError("fit learns classes, and this task is a regression. Use train.")
    if len(task.labels) > MAX_CLASSES:
        raise InputError(f"There are {len(task.labels)} classes; fit takes up to {MAX_CLASSES}.")
    model.require_masked("fit")
    counts = Counter(row.label for row in rows)
    if rare := [label for label in task.labels if counts[label] < 2]:
        raise InputError(
            f"fit needs two labelled rows of each class, and {listed(rare)} has fewer. "
            "Label another, or correct the label if it is misspelt."
        )
    letters = [c for row in rows[:200] for c in row.text if c.isalpha()]
    if (
        default_embedder(model) == EMBEDDER
        and sum(not c.isascii() for c in letters) > len(letters) / 100
    ):
        warn("The text may not be English. If so, use --model FacebookAI/xlm-roberta-base.")


def in_shares(rows: Sequence[Example], most: int) -> list[Example]:
    """At most so many rows, in their order, with each class's share and at least two of each."""
    labels, seen, beyond_two = [row.label for row in rows], Counter[str | None](), []
    for label in labels:
        seen[label] += 1
        beyond_two.append(seen[label] > 2)
    return [rows[n] for n in sorted(sorted(spread(labels), key=beyond_two.__getitem__)[:most])]


class Recipe:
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
            # Version 0.1.0 drew other rows, so its trials must not be resumed.
            self.trials = trials.within("in-shares")
        self.model, self.embedder = LanguageModel(model, LENGTH), Embedder(embedder, LENGTH)
        self.labels = label_ids(self.rows, task)
        self.patterns = proposals.patterns(task.fields)[: effort.patterns]

    def run(self) -> Fitted:
        choice = self._tables.choose(range(len(self.rows)))
        held_out = self._outer("estimating", folds(self.labels), [_FROZEN])
        # All learners are weighed on the same folds: more folds would flatter the frozen one.
        rivals = held_out
        if self.effort.fit_folds:
            blocks = folds(self.labels, self.effort.fit_folds)
            rivals = self._outer("weighing", blocks, [_FROZEN, _PROMPT, _EMBEDDER])
        weights = {name: w for name, w in _weights(rivals, self.labels).items() if w > 0}
        members = [self._learner(name, choice, range(len(self.rows))) for name in weights]
        chosen = {
            **pvp_to_dict(self._pvp(choice)),
            "words_from": choice.verbalizer,
            "learners": _shares(
                {name: w * rivals[name].std(1).mean() for name, w in weights.items()}
            ),
        }
        ensemble = Ensemble.of(self.task, members, list(weights.values()))
        return Fitted(ensemble, chosen, self._estimate(rivals, rivals | held_out), len(self.rows))

    def _estimate(self, rivals: Scores, held_out: Scores) -> dict[str, Any]:
        """Each row's held-out scores, blended with weights that were set without it."""
        scores = np.zeros_like(held_out[_FROZEN])
        for block in folds(self.labels):
            train, test = list(block.train), list(block.test)
            weights = _weights(
                {name: own[train] for name, own in rivals.items()}, self.labels[train]
            )
            scores[test] = blend({name: own[test] for name, own in held_out.items()}, weights)
        return estimate(scores, self.labels, self.task.labels)

    def _outer(self, stage: str, blocks: Sequence[Block], names: Sequence[str]) -> Scores:
        """Each learner's scores for every row, with all the choosing done without that row."""

        def score(key: tuple[int, int]) -> dict[str, np.ndarray]:
            block, name = blocks[key[0]], names[key[1]]
            choice = self._tables.choose(block.train)
            if name == _FROZEN:
                return {"scores": self._tables.held_out(choice, block.test)}
            test = [self.rows[n] for n in block.test]
            return {"scores": self._learner(name, choice, block.train).log_probs(test)}

        keys = [(fold, learner) for fold in range(len(blocks)) for learner in range(len(names))]
        found = {name: np.zeros((len(self.rows), len(self.task.labels))) for name in names}
        for (fold, learner), result in zip(keys, self.trials.map(stage, keys, score), strict=True):
            found[names[learner]][list(blocks[fold].test)] = result["scores"]
        return found

    def _learner(self, name: str, choice: Choice, among: Sequence[int]) -> Predictor:
        if name == _FROZEN:
            prompted = Prompted(self.model, self._pvp(choice))
            return FrozenBlend(
                self.task, prompted, self._lexicon.tokens, self.embedder, choice.heads
            )
        rows = [self.rows[n] for n in among]
        updates = min(math.ceil(_PASSES[name] * len(rows) / BATCH_SIZE), 2 * self.effort.updates)
        plan = Plan(updates, _RATES[name], BATCH_SIZE)
        if name == _EMBEDDER:
            embedder = Embedder(self.embedder.name, LENGTH)
            return TunedEmbedder.train(self.task, embedder, rows, plan, self.seed)
        model = LanguageModel(self.model.options, LENGTH)
        predictor = PromptPredictor(self.task, Prompted(model, self._pvp(choice)))
        predictor.fine_tune(rows, plan, self.seed)
        return predictor

    def _pvp(self, choice: Choice) -> PVP:
        words = ([self._lexicon.words[column] for column in own] for own in choice.columns)
        return PVP(self.patterns[choice.pattern], dict(zip(self.task.labels, words, strict=True)))

    def _asking(self, pattern: int) -> Prompted:
        """Only the slot is read, so any two words will do."""
        return Prompted(self.model, PVP(self.patterns[pattern], {"a": "a", "b": "the"}))

    @cached_property
    def _lexicon(self) -> proposals.Lexicon:
        @torch.no_grad()
        def likely() -> list[int]:
            rows = self.rows[: max(_LEXICON_ROWS, len(self.task.labels))]
            prompts = map(self._asking, range(len(self.patterns)))
            clozes = [cloze for one in prompts for row in rows if (cloze := one.cloze(row))]
            mass = torch.stack(
                [found.exp().sum(0) for _, found in self.model.slot_log_probs(clozes)]
            )
            return mass.sum(0).argsort(descending=True)[:5000].tolist()

        return proposals.Lexicon.build(
            self.model, self.task.labels, self.trials.once("lexicon", likely)
        )

    @cached_property
    def _tables(self) -> Tables:
        classes, everything = len(self.task.labels), range(len(self.patterns))
        first = max(self.effort.screening_rows, 2 * classes)
        tokens = self._lexicon.tokens  # A trial of its own, which all processes must enter at once.

        def read(stage: str, patterns: Sequence[int], rows: Sequence[Example]) -> Tables:
            found = self.trials.map(
                stage, patterns, lambda n: cloze_views(self._asking(n), rows, tokens)
            )
            views = dict(zip(patterns, found, strict=True))
            return Tables(views, self.labels[: len(rows)], classes, self._lexicon.verbalizers)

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


def _weights(scores: Scores, labels: np.ndarray) -> dict[str, float]:
    """Where no learner beat chance, keep the frozen one's order, with next to no confidence."""
    weights = stack(scores, labels)
    return weights if any(weights.values()) else {**weights, _FROZEN: 1e-3}


def _shares(sizes: dict[str, float]) -> dict[str, float]:
    return {
        name: round(float(size / (sum(sizes.values()) or 1)), 3) for name, size in sizes.items()
    }
