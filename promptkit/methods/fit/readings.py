"""The rows that `fit` learns from, and the frozen models' features of them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, compress

import numpy as np
import torch

from promptkit.data.splits import in_turns
from promptkit.data.targets import targets
from promptkit.methods.fit import proposals
from promptkit.methods.fit.frozen import Choice, Tables, validation_rows
from promptkit.methods.fit.heads import Projection
from promptkit.methods.fit.meanings import Meanings
from promptkit.methods.fit.memory import Memory
from promptkit.methods.fit.options import FitEffort, Recipe
from promptkit.methods.fit.ridge import unit_rows
from promptkit.methods.fit.views import Views, cloze_views, embed_rows, take_rows, text_views
from promptkit.models.weights import Embedder, LanguageModel, Prompted
from promptkit.options import Default
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials
from promptkit.training.options import BATCH_SIZE, Plan

LENGTH = 256
"""The most tokens that are read of a row."""
FEW_CLASSES, MOST_PROMPTED = 20, 100
"""The most classes for which a masked model is used: the default one, and one the user names."""
FEW_ROWS = 1000
"""With more labelled rows than this, blank ones add little, and choosing adds no optimism."""
_LEXICON_ROWS, _LEAST_POOL = 4, 20


class Readings:
    """What every learner starts from. Its `model` and `embedder` must stay frozen.

    The learners see `task`, which has only the classes that have rows. `whole_task` also has the
    other classes, and the none label. Rows with the none label are `outliers`, and not in `rows`.
    """

    def __init__(
        self,
        task: Task,
        rows: Sequence[Example],
        blanks: Sequence[Example],
        recipe: Recipe,
        trials: Trials,
        seed: int,
    ) -> None:
        self.whole_task, self.recipe, self.trials, self.seed = task, recipe, trials, seed
        self.effort, self.embedder = FitEffort.at(recipe.effort), Embedder(recipe.embedder, LENGTH)
        self.outliers = [] if task.multi_label else [r for r in rows if r.label == task.none_label]
        self.rows = in_turns([r for r in rows if task.multi_label or r.label != task.none_label])
        pool_size = max(self.effort.least_pool, 30 * len(task.classes))
        self.blanks = blanks[: min(pool_size, self.effort.most_pool)]
        self._all_targets = targets(self.rows, replace(task, labels=task.classes)).astype("float32")
        self.is_learnt: np.ndarray = (self._all_targets.sum(axis=0) > 0) | task.multi_label
        self.is_learnt |= self.is_learnt.sum() < 2  # A learner needs two classes.
        labels = tuple(compress(task.classes, self.is_learnt))
        self.task = Task(task.name, task.fields, labels, multi_label=task.multi_label)
        self.targets = self._all_targets[:, self.is_learnt]
        self.labels, self.meanings = self.targets.argmax(1), Meanings.of(task, recipe.descriptions)
        self.can_validate = not task.multi_label and len(validation_rows(self.labels)) > 0
        most_classes = FEW_CLASSES if isinstance(recipe.model.name, Default) else MOST_PROMPTED
        is_prompted = self.can_validate and len(labels) <= most_classes
        self.model = LanguageModel(recipe.model, LENGTH) if is_prompted else None
        self.patterns = proposals.patterns(task.fields)[: self.effort.patterns]
        self.teacher_logits = np.zeros((0, len(labels)))
        """A teacher's logits for the first rows of the pool."""
        self._choices: dict[tuple[Sequence[int], int | None], Choice] = {}

    def plan(self, rows: int, learning_rate: float, batch_size: int = BATCH_SIZE) -> Plan:
        """A training plan that reads `rows` rows in all, counting each pass."""
        # An embedder has no dtype option, so the plan carries the user's float32 to it.
        dtype = self.recipe.model.dtype
        precision = "float32" if dtype == "float32" and not isinstance(dtype, Default) else "auto"
        return Plan(math.ceil(rows / batch_size), learning_rate, batch_size, precision=precision)

    def choose(self, indices: Sequence[int], pattern: int | None = None) -> Choice:
        """The choice made from the labelled rows at `indices`. `pattern` fixes its pattern."""
        if pattern is not None and (best := self.choose(indices)).pattern == pattern:
            return best
        if (key := (tuple(indices), pattern)) not in self._choices:
            self._choices[key] = self.tables.choose(indices, pattern)
        return self._choices[key]

    @property
    def choice(self) -> Choice:
        """The choice made from all the labelled rows."""
        return self.choose(range(len(self.rows)))

    @cached_property
    def text_views(self) -> dict[str, Views]:
        """The views of the `rows`, `outliers`, `blanks` and `meanings`, under those names."""
        groups = {"rows": self.rows, "outliers": self.outliers, "blanks": self.blanks}
        rows = list(chain(*groups.values()))
        sides = self.trials.scores("embedding", rows, partial(embed_rows, self.embedder))
        views, by_group, end = text_views(sides, [row.text for row in rows]), {}, 0
        for name, group in groups.items():
            start, end = end, end + len(group)
            by_group[name] = take_rows(views, range(start, end))
        by_group["meanings"] = take_rows(views, [])
        if texts := self.meanings.texts:
            embeddings = self.trials.scores("embedding-names", texts, self.embedder.embed)
            by_group["meanings"] = text_views(embeddings[:, None], texts)
        return by_group

    def embeddings(self, *groups: str) -> np.ndarray:
        return np.concatenate([self.text_views[name]["embedding"] for name in groups])

    @cached_property
    def zero_shot(self) -> Projection | None:
        """The zero-shot classifier of all classes. An undescribed class is embedded by its rows."""
        is_described = self.meanings.is_described
        if not is_described.all() and self._all_targets.any(axis=0).all():
            return None
        sums = self.meanings.targets.T @ self.embeddings("meanings")
        sums += (self._all_targets * ~is_described).T @ self.embeddings("rows")
        return Projection.of_names(unit_rows(sums), self.embeddings("rows", "outliers", "blanks"))

    @cached_property
    def memory(self) -> Memory:
        memory = Memory.of(self.rows, self.embeddings("rows", "meanings"))
        inliers, outliers, blanks = (
            memory.look_up(self.embeddings(name), skip_self=True)[:, 0]
            for name in ("rows", "outliers", "blanks")
        )
        if self.task.multi_label and self.whole_task.none_label:
            has_label = self.targets.any(axis=1)
            inliers, outliers = inliers[has_label], inliers[~has_label]
        # With too few labelled rows to show the usual similarity, the blank ones are added.
        inliers = inliers if len(inliers) > 3 else np.concatenate([inliers, blanks])
        return memory.with_cut(inliers, outliers) if len(inliers) else memory

    @cached_property
    def pool_indices(self) -> np.ndarray:
        """The indices of the blank rows that seem to belong to one of the learners' classes."""
        embeddings = self.embeddings("blanks")
        belongs = self.memory.inlier_logit(self.memory.look_up(embeddings)[:, 0]) >= 0
        if self.zero_shot and not self.is_learnt.all():
            belongs &= self.is_learnt[self.zero_shot.scores(embeddings).argmax(axis=1)]
        return np.flatnonzero(belongs)

    @property
    def pool(self) -> list[Example]:
        return [self.blanks[number] for number in self.pool_indices]

    @property
    def has_pool(self) -> bool:
        """Whether the blank rows are enough to add to what the labelled ones teach."""
        enough = len(self.pool_indices) >= max(len(self.rows), _LEAST_POOL)
        return enough and len(self.rows) <= FEW_ROWS and not self.task.multi_label

    @cached_property
    def pool_views(self) -> Views:
        views = take_rows(self.text_views["blanks"], self.pool_indices)
        if not self.model:
            return views
        prompted, token_ids = self._prompted(self.choice.pattern), self.lexicon.token_ids
        read_pool = partial(cloze_views, prompted, self.pool, token_ids)
        return views | self.trials.once("reading-pool", read_pool)

    def pvp(self, choice: Choice) -> PVP:
        """The chosen pattern with the chosen label words."""
        words = ([self.lexicon.words[column] for column in columns] for columns in choice.columns)
        return PVP(self.patterns[choice.pattern], dict(zip(self.task.labels, words, strict=True)))

    def _prompted(self, pattern: int) -> Prompted:
        """The frozen model on a pattern. Only the slot is read, so any two words will do."""
        assert self.model
        return Prompted(self.model, PVP(self.patterns[pattern], {"a": "a", "b": "the"}))

    @cached_property
    def lexicon(self) -> proposals.Lexicon:
        """The candidate label words, among them those that the model likes best in the slots."""
        model = self.model
        assert model

        @torch.no_grad()
        def likely_token_ids() -> list[int]:
            rows = self.rows[: max(_LEXICON_ROWS, len(self.task.labels))]
            prompts = map(self._prompted, range(len(self.patterns)))
            clozes = [cloze for prompt in prompts for row in rows if (cloze := prompt.cloze(row))]
            mass = [log_probs.exp().sum(0) for _, log_probs in model.slot_log_probs(clozes)]
            return torch.stack(mass).sum(0).argsort(descending=True)[:5000].tolist()

        token_ids = self.trials.once("lexicon", likely_token_ids)
        return proposals.Lexicon.build(model, self.task.labels, token_ids)

    @cached_property
    def meaning_indices(self) -> np.ndarray:
        """The indices of the meanings that are trained on as rows. In a task of pairs, none are."""
        is_used = self.meanings.targets[:, self.is_learnt].any(axis=1)
        return np.flatnonzero(is_used & (len(self.task.fields) != 2))

    @property
    def meaning_rows(self) -> tuple[list[str], np.ndarray]:
        texts = [self.meanings.texts[number] for number in self.meaning_indices]
        return texts, self.meanings.targets[self.meaning_indices][:, self.is_learnt]

    @cached_property
    def tables(self) -> Tables:
        """Every labelled row's features, under each pattern that screening has left."""
        meaning_views = take_rows(self.text_views["meanings"], self.meaning_indices)
        meanings = meaning_views, self.meaning_rows[1]
        # The zero-shot classifier cannot be validated on rows that it was built from.
        is_validated = self.can_validate or self.task.multi_label
        usable = not is_validated or self.meanings.is_described[self.is_learnt].all()
        zero_shot = self.zero_shot.for_labels(self.is_learnt) if self.zero_shot and usable else None
        views = {n: clozes | self.text_views["rows"] for n, clozes in self._cloze_views().items()}
        verbalizers = self.lexicon.verbalizers if self.model else {}
        return Tables(views, self.targets, verbalizers, meanings, zero_shot, self.task.multi_label)

    def _cloze_views(self) -> dict[int, Views]:
        if not self.model:
            return {0: {}}
        screened_count = max(self.effort.screening_rows, 2 * len(self.task.labels))
        token_ids = self.lexicon.token_ids  # A trial, which all processes must enter together.

        def read(stage: str, patterns: Sequence[int], rows: Sequence[Example]) -> dict[int, Views]:
            def under_pattern(pattern: int) -> Views:
                return cloze_views(self._prompted(pattern), rows, token_ids)

            return dict(zip(patterns, self.trials.map(stage, patterns, under_pattern), strict=True))

        views = read("reading", range(len(self.patterns)), self.rows[:screened_count])
        if len(self.rows) <= screened_count:
            return views
        # With this many rows, a choice among a few patterns adds no optimism to speak of.
        screening = Tables(views, self.targets[:screened_count], self.lexicon.verbalizers)
        return read("reading-all", [screening.best_prompt(range(screened_count))[0]], self.rows)
