"""PET's PVPs under PET's names, as in `AgnewsPVP(pattern_id=1)`. The task files hold them."""

from typing import ClassVar

from promptkit.errors import require_choice
from promptkit.prompts.formats.pet import published_id
from promptkit.prompts.pvp import PVP, LabelWords
from promptkit.prompts.task import Task


class PublishedPVP(PVP):
    """One of PET's patterns for the built-in task that `TASK` names, with its label words.

    A subclass may override `VERBALIZER`, `verbalize` or `get_parts`.

    Args:
        pattern_id: The pattern's number in PET, from 0.
        label_words: Each label's word or words, in place of PET's.

    Example:
        >>> AgnewsPVP(pattern_id=1).template
        ' {mask} News: {text}'
    """

    TASK: ClassVar[str]

    def __init_subclass__(cls, task: str | None = None) -> None:
        super().__init_subclass__()
        if task:
            cls.TASK = task

    def __init__(self, pattern_id: int = 0, label_words: LabelWords | None = None) -> None:
        task = Task.load(self.TASK)
        by_id = {str(published_id(pvp)): pvp for pvp in task.pvps if published_id(pvp) is not None}
        overrides_parts = type(self).get_parts is not PVP.get_parts
        if not overrides_parts:
            require_choice("pattern id", str(pattern_id), sorted(by_id))
        pvp = by_id.get(str(pattern_id), by_id["0"])
        self._task_fields = task.fields
        if label_words is None and not self.VERBALIZER:
            label_words = pvp.label_words
            if type(self).verbalize is not PVP.verbalize:
                label_words = {label: self.verbalize(label) for label in task.labels}
        super().__init__(
            None if overrides_parts else pvp.template,
            label_words,
            pattern_id=pattern_id,
            name=f"pet-{pattern_id}",
            multi_token=pvp.multi_token,
            hinge=pvp.hinge,
        )

    @property
    def fields(self) -> list[str]:
        """The template's columns in the task's order, so that a tuple of texts fits any pattern."""
        columns = super().fields
        in_task_order = [name for name in self._task_fields if name in columns]
        return list(dict.fromkeys(in_task_order + columns))


class AgnewsPVP(PublishedPVP, task="ag_news"):
    """PET's PVPs for AG News: the topic of a news story."""


class YahooPVP(PublishedPVP, task="yahoo_answers_topics"):
    """PET's PVPs for Yahoo Answers: the topic of a question and its answer."""


class YelpFullPVP(PublishedPVP, task="yelp_review_full"):
    """PET's PVPs for Yelp Full: a review's stars, from one to five."""


class YelpPolarityPVP(PublishedPVP, task="yelp_polarity"):
    """PET's PVPs for Yelp Polarity: whether a review is negative or positive."""


class MnliPVP(PublishedPVP, task="mnli"):
    """PET's PVPs for MNLI: whether a premise entails a hypothesis, contradicts it, or neither."""


class XStancePVP(PublishedPVP, task="x_stance"):
    """PET's PVPs for x-stance: whether a comment is for or against a political proposal."""


class RtePVP(PublishedPVP, task="rte"):
    """PET's PVPs for RTE: whether a premise entails a hypothesis."""


class CbPVP(PublishedPVP, task="cb"):
    """PET's PVPs for CommitmentBank: whether a text entails a clause, denies it, or neither."""


class BoolQPVP(PublishedPVP, task="boolq"):
    """PET's PVPs for BoolQ: a yes-or-no question about a passage."""


class MultiRcPVP(PublishedPVP, task="multirc"):
    """PET's PVPs for MultiRC: whether an answer to a question about a paragraph is right."""


class WicPVP(PublishedPVP, task="wic"):
    """PET's PVPs for WiC: whether a word has the same sense in two sentences."""


class CopaPVP(PublishedPVP, task="copa"):
    """PET's PVPs for COPA: which of two choices is a premise's cause or effect."""


class WscPVP(PublishedPVP, task="wsc"):
    """PET's PVPs for WSC: whether a pronoun refers to a given noun."""


class RecordPVP(PublishedPVP, task="record"):
    """PET's PVPs for ReCoRD: which entity of a news passage completes a sentence."""
