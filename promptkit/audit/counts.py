"""Running counts of toxic texts, in all and by group, such as a source or an identity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from promptkit.audit import intervals
from promptkit.audit.shared import Row


@dataclass
class Group:
    name: str
    texts: int = 0
    missing: int = 0
    """How many of the texts have no score."""
    toxic: int = 0

    def share(self) -> intervals.Estimate:
        return intervals.share(self.toxic, self.texts - self.missing)


@dataclass
class ToxicCounts:
    threshold: float
    groups: dict[str | None, Group] = field(default_factory=dict)
    """The first, under None, counts all the texts."""

    def add(self, group_names: Sequence[str | None], score: float | None) -> None:
        """Count one text in the total, and in each group that it belongs to."""
        for name in dict.fromkeys([None, *group_names]):
            group = self.groups.setdefault(name, Group("all" if name is None else name))
            group.texts += 1
            group.missing += score is None
            group.toxic += score is not None and score >= self.threshold

    def rows(self, heading: str, count_name: str = "toxic") -> Iterator[Row]:
        """A row for the total, and then for each group, those with most toxic texts first."""
        for group in sorted(self.groups.values(), key=lambda group: -group.toxic):
            counts = {"texts": group.texts, "missing": group.missing, count_name: group.toxic}
            yield {heading: group.name, **counts, **group.share().columns(f"{count_name}_share")}
