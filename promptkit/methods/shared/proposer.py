"""A chat model reads a prompt's mistakes, and proposes edits to it.

The reflection is GEPA's (Agrawal et al., 2025). GEPA has the prompt written anew, which loses
rules. Here a rule changes only if an edit quotes it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from promptkit.models.capabilities import Chats
from promptkit.models.replies import is_refusal
from promptkit.prompts.chat import PLACEHOLDER, ChatPrompt, Message, literal
from promptkit.prompts.edits import Edit

SHOWN_ROWS = 3
_SHOWN_CHARACTERS, _MOST_EDITS, _LONGEST_EDIT, _COPIED_WORDS = 2000, 5, 600, 6
_TAGGED = re.compile(
    r"^[\W\d]*(?:ADD\W*:(?P<added>.+)|REPLACE\W*:(?P<old>.+?)\s+\W*WITH\W*:(?P<new>.*))", re.M
)
_RULE_SLOT, _WORDS_SLOT = "a new rule", "better words"
_ASK_FOR_EDITS = f"""\
Find the general rule that the prompt lacks or gets wrong. It must hold for new inputs, so do not \
quote these. Reply with one to three edits and nothing else, each on a line, in one of these forms:
ADD: {_RULE_SLOT}
REPLACE: some exact words of the prompt WITH: {_WORDS_SLOT}"""


@dataclass(frozen=True)
class Case:
    """A row as the proposer is shown it. Any part but the input may be empty."""

    input: str
    right_answer: str
    model_answer: str = ""
    feedback: str = ""

    def __str__(self) -> str:
        parts = {name.replace("_", " ").capitalize(): text for name, text in vars(self).items()}
        return "\n".join(
            f"{name}: {parts[name][:_SHOWN_CHARACTERS]}" for name in parts if parts[name]
        )


def propose_edits(proposer: Chats, texts: Sequence[str], mistakes: Sequence[Case]) -> list[Edit]:
    """One call for edits to the prompt whose messages are `texts`. It may give none."""
    prompt = "\n\n".join(texts)
    request = (
        f"A model was given this prompt.\n\n<prompt>\n{prompt}\n</prompt>\n\n"
        f"It got these inputs wrong.\n\n{_shown(mistakes)}\n\n{_ASK_FOR_EDITS}"
    )
    edits = _edits_in(_whole_reply(proposer, request), prompt)
    return [
        Edit(literal(edit.new), edit.old)
        for edit in (edits if len(edits) <= _MOST_EDITS else ())
        if edit.new != edit.old and max(len(edit.new), len(edit.old)) <= _LONGEST_EDIT
        if any(edit.old in text for text in texts) and not PLACEHOLDER.search(edit.old)
        if edit.new not in (_RULE_SLOT, _WORDS_SLOT)  # A small model may echo the forms.
        if not _memorises(edit.new, mistakes, prompt)
    ]


def write_instruction(proposer: Chats, cases: Sequence[Case]) -> str:
    """One call for an instruction that gives these inputs their answers. It may be empty."""
    request = (
        f"{_shown(cases)}\n\nWrite the instruction that was followed to get each right answer from "
        "its input. Reply with the instruction alone, in one or two sentences."
    )
    reply = _whole_reply(proposer, request).strip('"“” \n')
    return (
        literal(reply) if len(reply) <= _LONGEST_EDIT and not _memorises(reply, cases, "") else ""
    )


def _shown(cases: Sequence[Case]) -> str:
    return "\n\n".join(literal(str(case)) for case in cases)


def _whole_reply(proposer: Chats, request: str) -> str:
    """The reply's text. It is empty if the model refused or was cut off."""
    (reply,) = proposer.chat([ChatPrompt([Message(role="user", content=request)])])
    return "" if reply.cut_off or is_refusal(reply.text) else reply.text


def _edits_in(reply: str, prompt: str) -> list[Edit]:
    if tagged := list(_TAGGED.finditer(reply)):
        return [Edit(_bare(m["added"] or m["new"]), _bare(m["old"] or "")) for m in tagged]
    # A model may write a rule, or the whole prompt, in place of an edit. What is new is added.
    fenced = re.findall(r"```\w*\n(.*?)```|<prompt>(.*?)</prompt>", reply, re.S)
    lines = ("".join(fenced[-1]) if fenced else reply).splitlines()
    sentences = (_bare(part) for line in lines for part in re.split(r"(?<=[.!?]) +(?=[A-Z])", line))
    return [Edit(s) for s in sentences if s not in prompt and " " in s and not s.endswith(":")]


def _bare(text: str) -> str:
    """The text without the emphasis or the quotation marks around it."""
    text = text.strip("* \t\r")
    return quoted[1] if (quoted := re.fullmatch(r'["“`]([^"“”`]*)["”`]', text)) else text


def _memorises(sentence: str, cases: Sequence[Case], prompt: str) -> bool:
    """Whether it copies a run of words from an input, or the whole of a short input."""
    words, prompt_words = f" {' '.join(_words(sentence))} ", f" {' '.join(_words(prompt))} "
    for input_words in (_words(case.input) for case in cases):
        for start in range(max(1, len(input_words) - _COPIED_WORDS + 1)):
            run = f" {' '.join(input_words[start : start + _COPIED_WORDS])} "
            if input_words[1:] and run in words and run not in prompt_words:
                return True
    return False


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
