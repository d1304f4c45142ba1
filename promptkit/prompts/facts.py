"""LAMA's facts and LPAQA's prompts, where the answer may be any word of the vocabulary."""

from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.prompts.template import escape

SUBJECT, OBJECT = "sub_label", "obj_label"
ANSWER = "the answer"
# Every fact has the first label. The second stands for all the rest of the vocabulary.
WORDS = {ANSWER: f"{{{OBJECT}}}", "any other word": "…"}
TASK = Task("facts", (SUBJECT,), tuple(WORDS), open_vocabulary=True)


def is_template(text: str) -> bool:
    return "[X]" in text and "[Y]" in text and "{mask}" not in text


def to_pvp(text: str) -> PVP:
    template = escape(text.strip()).replace("[X]", f"{{{SUBJECT}}}").replace("[Y]", "{mask}")
    # With a space before it, an answer that opens the sentence is the same token as elsewhere.
    return PVP(f" {template}" if template.startswith("{mask}") else template, WORDS)
