"""New label words for each of several templates."""

from collections.abc import Callable, Collection, Sequence

from promptkit.methods.search.label_words import METHODS, Choice, Slots
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.petal import petal_choice
from promptkit.methods.search.ranking import Ranker
from promptkit.models.weights import Prompted
from promptkit.prompts.pvp import PVP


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
) -> list[PVP]:
    """One PVP for each template. If `joint`, they all have the same words."""
    groups = [list(templates)] if joint else [[template] for template in templates]
    return _search(ranker, groups, effort, lambda slots: [petal_choice(slots, count, vocabulary)])


def _search(
    ranker: Ranker,
    groups: Sequence[Sequence[PVP]],
    effort: SearchEffort,
    choose: Callable[[Sequence[Slots]], Sequence[Choice]],
) -> list[PVP]:
    """PVPs with the words that `choose` finds. The templates of a group share their words."""
    rows = effort.judges(ranker.rows, ranker.task)

    def search(number: int) -> list[dict[str, list[str]]]:
        read = [Slots.read(Prompted(ranker.model, t), ranker.task, rows) for t in groups[number]]
        return [read[0].label_words(choice) for choice in choose(read)]

    found = zip(groups, ranker.trials.map("label-words", range(len(groups)), search), strict=True)
    pvps = [own.with_label_words(words) for group, each in found for words in each for own in group]
    for pvp in pvps:
        pvp.name = None
    return pvps
