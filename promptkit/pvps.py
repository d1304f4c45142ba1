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

    def __init__(self, pattern_id: int = 0, label_words: LabelWords | None = None) -> None:
        task = Task.load(self.TASK)
        by_id = {str(published_id(pvp)): pvp for pvp in task.pvps if published_id(pvp) is not None}
        overrides_parts = type(self).get_parts is not PVP.get_parts
        if not overrides_parts:
            require_choice("pattern id", str(pattern_id), sorted(by_id))
        pvp, self._task_fields = by_id.get(str(pattern_id), by_id["0"]), task.fields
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


class AgnewsPVP(PublishedPVP):
    """PET's PVPs for AG News: the topic of a news story."""

    TASK = "ag_news"


class YahooPVP(PublishedPVP):
    """PET's PVPs for Yahoo Answers: the topic of a question and its answer."""

    TASK = "yahoo_answers_topics"


class YelpFullPVP(PublishedPVP):
    """PET's PVPs for Yelp Full: a review's stars, from one to five."""

    TASK = "yelp_review_full"


class YelpPolarityPVP(PublishedPVP):
    """PET's PVPs for Yelp Polarity: whether a review is negative or positive."""

    TASK = "yelp_polarity"


class MnliPVP(PublishedPVP):
    """PET's PVPs for MNLI: whether a premise entails a hypothesis, contradicts it, or neither."""

    TASK = "mnli"


class XStancePVP(PublishedPVP):
    """PET's PVPs for x-stance: whether a comment is for or against a political proposal."""

    TASK = "x_stance"


class RtePVP(PublishedPVP):
    """PET's PVPs for RTE: whether a premise entails a hypothesis."""

    TASK = "rte"


class CbPVP(PublishedPVP):
    """PET's PVPs for CommitmentBank: whether a text entails a clause, denies it, or neither."""

    TASK = "cb"


class BoolQPVP(PublishedPVP):
    """PET's PVPs for BoolQ: a yes-or-no question about a passage."""

    TASK = "boolq"


class MultiRcPVP(PublishedPVP):
    """PET's PVPs for MultiRC: whether an answer to a question about a paragraph is right."""

    TASK = "multirc"


class WicPVP(PublishedPVP):
    """PET's PVPs for WiC: whether a word has the same sense in two sentences."""

    TASK = "wic"


class CopaPVP(PublishedPVP):
    """PET's PVPs for COPA: which of two choices is a premise's cause or effect."""

    TASK = "copa"


class WscPVP(PublishedPVP):
    """PET's PVPs for WSC: whether a pronoun refers to a given noun."""

    TASK = "wsc"


class RecordPVP(PublishedPVP):
    """PET's PVPs for ReCoRD: which entity of a news passage completes a sentence."""

    TASK = "record"
