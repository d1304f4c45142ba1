"""New label words for each of several templates, ranked together."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from promptkit.models.scoring import Prompted
from promptkit.prompts.pvp import PVP
from promptkit.runs.options import Effort
from promptkit.search.label_words import METHODS, Slots
from promptkit.search.ranking import Ranked, Ranker


def find_words(
    ranker: Ranker,
    templates: Sequence[PVP],
    effort: Effort,
    keep: int,
    method: str = "lm-bff",
    neighbours: int | None = None,
) -> tuple[list[PVP], list[Ranked]]:
    """Up to `keep` PVPs for each template, and their ranking on the frozen model.

    One pass over the rows scores all of a template's mappings.
    """
    rows = ranker.screening_rows(effort)

    def search(number: int) -> list[dict[str, Any]]:
        slots = Slots.read(Prompted(ranker.model, templates[number]), ranker.task, rows)
        return [
            {
                "words": slots.label_words(choice),
                "loss": fmean(ranker.losses(slots.label_log_probs(choice), slots.rows)),
            }
            for choice in METHODS[method](slots, keep, neighbours)
        ]

    results = ranker.trials.map("label-words", range(len(templates)), search)
    pvps, ranked = [], []
    for template, found in zip(templates, results, strict=True):
        for entry in found:
            ranked.append(Ranked(len(pvps), entry["loss"], "frozen", len(rows)))
            pvps.append(template.with_label_words(entry["words"]))
            pvps[-1].name = None
    return pvps, sorted(ranked, key=lambda entry: entry.loss)


def merged(first: Sequence[Ranked], second: Sequence[Ranked]) -> list[Ranked]:
    """Two frozen rankings as one, with the second's candidates numbered after the first's."""
    moved = [replace(entry, candidate=entry.candidate + len(first)) for entry in second]
    return sorted([*first, *moved], key=lambda entry: (-entry.rows, entry.loss))
