"""The rows that `fit` learns from, and the frozen models' features of them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from promptkit.data.splits import in_turns
from promptkit.data.targets import targets
from promptkit.methods.fit import proposals
from promptkit.methods.fit.frozen import Choice, Tables, judges
from promptkit.methods.fit.heads import Projection
from promptkit.methods.fit.meanings import Meanings
from promptkit.methods.fit.memory import Memory
from promptkit.methods.fit.options import FitEffort, Recipe
from promptkit.methods.fit.views import Views, cloze_views, embedded, pick, text_views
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
"""The most classes on which the default masked model is used, and one that the user names."""
FEW_ROWS = 1000
"""With more labelled rows than this, blank ones add little, and choosing adds no optimism."""
_LEXICON_ROWS, _LEAST_POOL = 4, 20


class Readings:
    """What every learner starts from. Its `model` and `embedder` must stay frozen.

    The learners see the classes that have rows, which are those of `task`. The others, and the
    answer for strays, are only in `whole_task`.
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
        self.strays = [row for row in rows if row.label == task.none_label and not task.multi_label]
        self.rows = in_turns(
            [row for row in rows if task.multi_label or row.label != task.none_label]
        )
        self.blanks = blanks[: self.effort.pool_size(len(task.classes))]
        wanted = targets(self.rows, replace(task, labels=task.classes)).astype(np.float32)
        self._wanted_of_all, self.learnt = wanted, (wanted.sum(axis=0) > 0) | task.multi_label
        self.learnt |= self.learnt.sum() < 2
        labels = tuple(np.array(task.classes, dtype=object)[self.learnt])
        self.task = Task(task.name, task.fields, labels, multi_label=task.multi_label)
        self.wanted = wanted[:, self.learnt]
        self.labels, self.meanings = self.wanted.argmax(1), Meanings.of(task, recipe.descriptions)
        self.judges = self.labels[:0] if task.multi_label else judges(self.labels)
        most = FEW_CLASSES if isinstance(recipe.model.name, Default) else MOST_PROMPTED
        prompts = len(self.judges) and len(labels) <= most
        self.model = LanguageModel(recipe.model, LENGTH) if prompts else None
        self.patterns = proposals.patterns(task.fields)[: self.effort.patterns]
        self.taught = np.zeros((0, len(labels)))
        """A teacher's logits for the first rows of the pool."""
        self._choices: dict[tuple[Sequence[int], int | None], Choice] = {}

    def plan(self, rows: int, learning_rate: float, batch_size: int = BATCH_SIZE) -> Plan:
        """A schedule that reads so many rows in all."""
        # An embedder has no dtype of its own, so the plan carries the user's float32 to it.
        dtype = self.recipe.model.dtype
        precision = "float32" if dtype == "float32" and not isinstance(dtype, Default) else "auto"
        return Plan(math.ceil(rows / batch_size), learning_rate, batch_size, precision=precision)

    def choose(self, among: Sequence[int], pattern: int | None = None) -> Choice:
        """What the rows numbered `among` lead to, under their best pattern or the one given."""
        if (key := (tuple(among), pattern)) not in self._choices:
            free = self.choose(among) if pattern is not None else None
            same = free is not None and free.pattern == pattern
            self._choices[key] = free if free and same else self.tables.choose(among, pattern)
        return self._choices[key]

    @property
    def choice(self) -> Choice:
        """What all the labelled rows lead to."""
        return self.choose(range(len(self.rows)))

    @cached_property
    def text_views(self) -> dict[str, Views]:
        """The views of the `rows`, `strays`, `blanks` and `meanings`, under those names."""
        groups = {"rows": self.rows, "strays": self.strays, "blanks": self.blanks}
        rows = [row for own in groups.values() for row in own]
        sides = self.trials.scores("embedding", rows, partial(embedded, self.embedder))
        views, found, start = text_views(sides, [row.text for row in rows]), {}, 0
        for name, own in groups.items():
            found[name], start = pick(views, range(start, start + len(own))), start + len(own)
        found["meanings"] = pick(views, [])
        if texts := self.meanings.texts:
            meant = self.trials.scores("embedding-names", texts, self.embedder.embed)
            found["meanings"] = text_views(meant[:, None], texts)
        return found

    def embeddings(self, *groups: str) -> np.ndarray:
        return np.concatenate([self.text_views[name]["embedding"] for name in groups])

    @cached_property
    def named(self) -> Projection | None:
        """The zero-shot classifier of all the classes. One with no meaning lends its rows."""
        known, wanted = self.meanings.known, self._wanted_of_all
        if not known.all() and wanted.any(axis=0).all():
            return None
        sums = self.meanings.wanted.T @ self.embeddings("meanings")
        sums += (wanted * ~known).T @ self.embeddings("rows")
        names = sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-9)
        return Projection.of_names(names, self.embeddings("rows", "strays", "blanks"))

    @cached_property
    def memory(self) -> Memory:
        memory = Memory.of(self.rows, self.embeddings("rows", "meanings"))
        usual, strays, blanks = (
            memory.look_up(self.embeddings(name), others=True)[:, 0]
            for name in ("rows", "strays", "blanks")
        )
        if self.task.multi_label and self.whole_task.none_label:
            has_any = self.wanted.any(axis=1)
            usual, strays = usual[has_any], usual[~has_any]
        # With too few labelled rows to show how near is usual, the blank ones must do.
        usual = usual if len(usual) > 3 else np.concatenate([usual, blanks])
        return memory.with_cut(usual, strays) if len(usual) else memory

    @cached_property
    def pool_places(self) -> np.ndarray:
        """The numbers of the blank rows that seem to belong to one of the learners' classes."""
        embeddings = self.embeddings("blanks")
        belongs = self.memory.fits(self.memory.look_up(embeddings)[:, 0]) >= 0
        if self.named and not self.learnt.all():
            belongs &= self.learnt[self.named.scores(embeddings).argmax(axis=1)]
        return np.flatnonzero(belongs)

    @property
    def pool(self) -> list[Example]:
        return [self.blanks[number] for number in self.pool_places]

    @property
    def has_pool(self) -> bool:
        """Whether the blank rows are enough to add to what the labelled ones teach."""
        enough = len(self.pool_places) >= max(len(self.rows), _LEAST_POOL)
        return enough and len(self.rows) <= FEW_ROWS and not self.task.multi_label

    @cached_property
    def pool_views(self) -> Views:
        views = pick(self.text_views["blanks"], self.pool_places)
        if not self.model:
            return views
        asking, tokens = self._asking(self.choice.pattern), self.lexicon.tokens
        return views | self.trials.once(
            "reading-pool", lambda: cloze_views(asking, self.pool, tokens)
        )

    def pvp(self, choice: Choice) -> PVP:
        """The chosen pattern with the chosen label words."""
        words = ([self.lexicon.words[column] for column in own] for own in choice.columns)
        return PVP(self.patterns[choice.pattern], dict(zip(self.task.labels, words, strict=True)))

    def _asking(self, pattern: int) -> Prompted:
        """The frozen model on a pattern. Only the slot is read, so any two words will do."""
        assert self.model
        return Prompted(self.model, PVP(self.patterns[pattern], {"a": "a", "b": "the"}))

    @cached_property
    def lexicon(self) -> proposals.Lexicon:
        """The candidate label words, among them those that the model likes best in the slots."""
        model = self.model
        assert model

        @torch.no_grad()
        def likely() -> list[int]:
            rows = self.rows[: max(_LEXICON_ROWS, len(self.task.labels))]
            prompts = map(self._asking, range(len(self.patterns)))
            clozes = [cloze for one in prompts for row in rows if (cloze := one.cloze(row))]
            mass = [found.exp().sum(0) for _, found in model.slot_log_probs(clozes)]
            return torch.stack(mass).sum(0).argsort(descending=True)[:5000].tolist()

        tokens = self.trials.once("lexicon", likely)
        return proposals.Lexicon.build(model, self.task.labels, tokens)

    @cached_property
    def meaning_places(self) -> np.ndarray:
        """The numbers of the meanings that are learnt as rows. None can stand in for a pair."""
        is_used = self.meanings.wanted[:, self.learnt].any(axis=1)
        return np.flatnonzero(is_used & (len(self.task.fields) != 2))

    @property
    def taught_meanings(self) -> tuple[list[str], np.ndarray]:
        texts = [self.meanings.texts[number] for number in self.meaning_places]
        return texts, self.meanings.wanted[self.meaning_places][:, self.learnt]

    @cached_property
    def tables(self) -> Tables:
        """Every row's features, under each pattern that is still in the running."""
        meanings = pick(self.text_views["meanings"], self.meaning_places), self.taught_meanings[1]
        # Where a class has lent it rows, the zero-shot classifier cannot be judged on them.
        unjudged = not (len(self.judges) or self.task.multi_label)
        honest = unjudged or self.meanings.known[self.learnt].all()
        named = self.named.only(self.learnt) if self.named and honest else None
        views = {n: own | self.text_views["rows"] for n, own in self._cloze_views().items()}
        verbalizers = self.lexicon.verbalizers if self.model else {}
        return Tables(views, self.wanted, verbalizers, meanings, named, self.task.multi_label)

    def _cloze_views(self) -> dict[int, Views]:
        if not self.model:
            return {0: {}}
        first = max(self.effort.screening_rows, 2 * len(self.task.labels))
        tokens = self.lexicon.tokens  # A trial of its own, which all processes must enter at once.

        def read(stage: str, patterns: Sequence[int], rows: Sequence[Example]) -> dict[int, Views]:
            found = self.trials.map(
                stage, patterns, lambda n: cloze_views(self._asking(n), rows, tokens)
            )
            return dict(zip(patterns, found, strict=True))

        views = read("reading", range(len(self.patterns)), self.rows[:first])
        if len(self.rows) <= first:
            return views
        # With this many rows, a choice among a few patterns adds no optimism to speak of.
        screening = Tables(views, self.wanted[:first], self.lexicon.verbalizers)
        return read("reading-all", [screening.best_prompt(range(first))[0]], self.rows)
