"""PET's PVPs under PET's names, as in `AgnewsPVP(pattern_id=1)`. The task files hold them."""

from typing import ClassVar

from promptkit.errors import require_choice
from promptkit.prompts.formats.pet import published_id
from promptkit.prompts.pvp import PVP, LabelWords
from promptkit.prompts.task import Task


class PublishedPVP(PVP):
    """A subclass may bring its own `VERBALIZER`, `verbalize` or `get_parts`."""

    TASK: ClassVar[str]

    def __init__(self, pattern_id: int = 0, label_words: LabelWords | None = None) -> None:
        task, kind = Task.load(self.TASK), type(self)
        known = {str(published_id(pvp)): pvp for pvp in task.pvps if published_id(pvp) is not None}
        own_parts = kind.get_parts is not PVP.get_parts
        if not own_parts:
            require_choice("pattern id", str(pattern_id), sorted(known))
        pvp, self._task_fields = known.get(str(pattern_id), known["0"]), task.fields
        if label_words is None and not self.VERBALIZER:
            own_words = kind.verbalize is not PVP.verbalize
            label_words = (
                {name: self.verbalize(name) for name in task.labels}
                if own_words
                else pvp.label_words
            )
        super().__init__(
            None if own_parts else pvp.template,
            label_words,
            pattern_id=pattern_id,
            name=f"pet-{pattern_id}",
            multi_token=pvp.multi_token,
            hinge=pvp.hinge,
        )

    @property
    def fields(self) -> list[str]:
        """In the task's order, so that a tuple of texts means the same under every pattern."""
        used = super().fields
        return list(dict.fromkeys([*(name for name in self._task_fields if name in used), *used]))


class AgnewsPVP(PublishedPVP):
    TASK = "ag_news"


class YahooPVP(PublishedPVP):
    TASK = "yahoo_answers_topics"


class YelpFullPVP(PublishedPVP):
    TASK = "yelp_review_full"


class YelpPolarityPVP(PublishedPVP):
    TASK = "yelp_polarity"


class MnliPVP(PublishedPVP):
    TASK = "mnli"


class XStancePVP(PublishedPVP):
    TASK = "x_stance"


class RtePVP(PublishedPVP):
    TASK = "rte"


class CbPVP(PublishedPVP):
    TASK = "cb"


class BoolQPVP(PublishedPVP):
    TASK = "boolq"


class MultiRcPVP(PublishedPVP):
    TASK = "multirc"


class WicPVP(PublishedPVP):
    TASK = "wic"


class CopaPVP(PublishedPVP):
    TASK = "copa"


class WscPVP(PublishedPVP):
    TASK = "wsc"


class RecordPVP(PublishedPVP):
    TASK = "record"
