"""New label words for each of several templates, ranked together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from promptkit.methods.search.label_words import METHODS, Choice, Slots
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.petal import petal_choice
from promptkit.methods.search.ranking import Ranked, Ranker
from promptkit.models.local.scoring import Prompted
from promptkit.prompts.pvp import PVP

Found = tuple[list[PVP], list[Ranked]]
"""New PVPs, and their ranking on the frozen model."""


def find_words(
    ranker: Ranker,
    templates: Sequence[PVP],
    effort: SearchEffort,
    keep: int,
    method: str = "lm-bff",
    neighbours: int | None = None,
) -> Found:
    """Up to `keep` PVPs for each template."""
    groups = [[template] for template in templates]
    return _search(
        ranker, groups, effort, lambda slots: METHODS[method](slots[0], keep, neighbours)
    )


def find_petal_words(
    ranker: Ranker,
    templates: Sequence[PVP],
    effort: SearchEffort,
    count: int,
    vocabulary: Collection[str] | None,
    joint: bool,
) -> Found:
    """One PVP for each template. If `joint`, they all have the same words."""
    groups = [list(templates)] if joint else [[template] for template in templates]
    return _search(ranker, groups, effort, lambda slots: [petal_choice(slots, count, vocabulary)])


def _search(
    ranker: Ranker,
    groups: Sequence[Sequence[PVP]],
    effort: SearchEffort,
    choose: Callable[[Sequence[Slots]], Sequence[Choice]],
) -> Found:
    """A group of templates shares its mappings. One pass over the rows scores all of those."""
    rows = ranker.screening_rows(effort)

    def search(number: int) -> list[dict[str, Any]]:
        read = [Slots.read(Prompted(ranker.model, t), ranker.task, rows) for t in groups[number]]
        return [
            {
                "template": place,
                "words": read[0].label_words(choice),
                "loss": fmean(ranker.losses(slots.label_log_probs(choice), slots.rows)),
            }
            for choice in choose(read)
            for place, slots in enumerate(read)
        ]

    results = ranker.trials.map("label-words", range(len(groups)), search)
    pvps: list[PVP] = []
    ranked = []
    for group, found in zip(groups, results, strict=True):
        for entry in found:
            ranked.append(Ranked(len(pvps), entry["loss"], "frozen", len(rows)))
            pvps.append(group[entry["template"]].with_label_words(entry["words"]))
            pvps[-1].name = None
    return pvps, sorted(ranked, key=lambda entry: entry.loss)


def merged(first: Sequence[Ranked], second: Sequence[Ranked]) -> list[Ranked]:
    """Two frozen rankings as one, with the second's candidates numbered after the first's."""
    moved = [replace(entry, candidate=entry.candidate + len(first)) for entry in second]
    return sorted([*first, *moved], key=lambda entry: (-entry.rows, entry.loss))
