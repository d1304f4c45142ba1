"""Finding label words with a frozen model: LM-BFF's search, and AutoPrompt's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch

from promptkit.data.targets import label_ids, targets
from promptkit.errors import InputError, listed
from promptkit.methods.search.combinations import best_combinations, best_pairs
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import Ranker
from promptkit.models.asking import normalised
from promptkit.models.capabilities import is_local
from promptkit.models.tokens.encoding import Cloze
from promptkit.models.weights import Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task

CANDIDATES = 100
_NEIGHBOURHOOD = 1000
_WORDS_PER_LABEL = (1, 3, 5, 10)

Choice = Sequence[Sequence[int]]
"""The tokens of each label's words."""


@dataclass(frozen=True)
class Slots:
    """What a frozen model would put in the slot of each labelled row."""

    prompted: Prompted
    task: Task
    rows: Sequence[Example]
    clozes: Sequence[Cloze]
    log_probs: np.ndarray
    """(rows, vocabulary): each token's log-probability in each row's slot."""

    @classmethod
    @torch.no_grad()
    def read(cls, prompted: Prompted, task: Task, rows: Sequence[Example]) -> "Slots":
        pairs = [(row, cloze) for row in rows if (cloze := prompted.cloze(row))]
        if missing := set(task.labels) - {row.label for row, _ in pairs}:
            raise InputError(f"{prompted.pvp!r} skips every row of {listed(sorted(missing))}.")
        rows, clozes = zip(*pairs, strict=True)
        by_row: dict[int, np.ndarray] = {}
        for indices, log_probs in prompted.model.slot_log_probs(clozes):
            by_row.update(zip(indices, log_probs.cpu().numpy(), strict=True))
        return cls(prompted, task, rows, clozes, np.stack([by_row[n] for n in range(len(rows))]))

    def word(self, token: int) -> str | None:
        return self.prompted.model.whole_word(token, self.clozes[0].context)

    def first_words(self, ranked: Iterable[int], count: int) -> list[int]:
        """The first `count` of the tokens that are whole words."""
        tokens = list(islice((int(token) for token in ranked if self.word(int(token))), count))
        if not tokens:
            raise InputError(
                f"No whole word is a single token at the slot of {self.prompted.pvp!r}. "
                "Put a space before {mask}."
            )
        return tokens

    def label_words(self, choice: Choice) -> dict[str, list[str]]:
        named = zip(self.task.labels, choice, strict=True)
        return {label: [self.word(token) or "" for token in tokens] for label, tokens in named}


def lm_bff_choices(slots: Slots, keep: int, neighbours: int | None = None) -> list[Choice]:
    """Combine each label's likeliest words, and keep the combinations that classify best."""
    labels, shortlists = label_ids(slots.rows, slots.task), []
    if slots.task.range:
        values = targets(slots.rows, slots.task)[:, 1]
        above = values > np.median(values)
        labels = above.astype(int) if above.any() else labels
    for label in range(len(slots.task.labels)):
        ranked = np.argsort(-slots.log_probs[labels == label].mean(axis=0), kind="stable")
        words = slots.first_words(ranked, _NEIGHBOURHOOD if neighbours else CANDIDATES)
        shortlists.append(_nearest(slots, label, words)[:neighbours] if neighbours else words)
    tokens = np.array(shortlists)
    scores = slots.log_probs.T[tokens]
    if slots.task.range:
        chosen = best_pairs(scores, tokens, values, keep)
    else:
        chosen = best_combinations(scores, tokens, labels, keep)
    if not len(chosen):
        raise InputError("The labels' candidate words all coincide. Raise --neighbours.")
    return [[[int(tokens[label, word])] for label, word in enumerate(row)] for row in chosen]


def _nearest(slots: Slots, label: int, tokens: list[int]) -> list[int]:
    """The tokens, sorted by their output embeddings' cosine to the label's given word."""
    counts = [len(words) for words in slots.prompted.pvp.label_words.values()]
    word_ids = slots.clozes[0].words[sum(counts[:label])]
    table = slots.prompted.model.network.get_output_embeddings().weight.detach()
    cosines = torch.cosine_similarity(table[tokens], table[list(word_ids)].mean(0, keepdim=True))
    return [tokens[n] for n in cosines.argsort(descending=True, stable=True).tolist()]


def autoprompt_choices(slots: Slots, keep: int, neighbours: int | None = None) -> list[Choice]:
    """Fit a classifier on the slot's state, and take the words that it gives to each label.

    AutoPrompt trains it for ten epochs of Adam, which on a few rows barely moves it, so here it
    is logistic regression run to convergence.
    """
    from sklearn.linear_model import LogisticRegression

    model = slots.prompted.model
    states = model.head_inputs(slots.clozes)
    weights = LogisticRegression(max_iter=1000).fit(states, label_ids(slots.rows, slots.task)).coef_
    weights = np.concatenate([-weights, weights]) if len(weights) == 1 else weights
    table = model.network.get_output_embeddings().weight.detach().float().cpu().numpy()
    shares = normalised(table @ weights.T)
    ranked = [np.argsort(-column, kind="stable") for column in shares.T]
    words = [
        slots.first_words(order[shares.argmax(axis=1)[order] == label], max(_WORDS_PER_LABEL))
        for label, order in enumerate(ranked)
    ]
    return [[tokens[:count] for tokens in words] for count in _WORDS_PER_LABEL[:keep]]


def find_words(
    ranker: Ranker,
    templates: Sequence[PVP],
    effort: SearchEffort,
    keep: int,
    method: str = "lm-bff",
    neighbours: int | None = None,
) -> list[PVP]:
    """Up to `keep` PVPs for each template."""
    groups = [[template] for template in templates]
    choose = lm_bff_choices if method == "lm-bff" else autoprompt_choices
    return find_by_group(ranker, groups, effort, lambda slots: choose(slots[0], keep, neighbours))


def find_by_group(
    ranker: Ranker,
    groups: Sequence[Sequence[PVP]],
    effort: SearchEffort,
    choose: Callable[[Sequence[Slots]], Sequence[Choice]],
) -> list[PVP]:
    """PVPs with the words that `choose` finds. The templates of a group share their words."""
    rows = effort.judges(ranker.rows, ranker.task)

    def search(number: int) -> list[dict[str, list[str]]]:
        assert is_local(ranker.model)
        slots = [Slots.read(Prompted(ranker.model, t), ranker.task, rows) for t in groups[number]]
        return [slots[0].label_words(choice) for choice in choose(slots)]

    results = ranker.trials.map("label-words", range(len(groups)), search)
    pvps = []
    for group, verbalizers in zip(groups, results, strict=True):
        pvps += [template.with_label_words(words) for words in verbalizers for template in group]
    for pvp in pvps:
        pvp.name = None
    return pvps
