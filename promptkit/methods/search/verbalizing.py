"""New label words for each of several templates."""

from collections.abc import Callable, Sequence

from promptkit.methods.search.label_words import METHODS, Choice, Slots
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import Ranker
from promptkit.models.capabilities import is_local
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
    groups, choose = [[template] for template in templates], METHODS[method]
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
