"""The amounts of work in a search for a chat prompt."""

from dataclasses import dataclass

from promptkit.options import Effort, by_effort

DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


@dataclass(frozen=True)
class OptimizeEffort(Effort):
    calls: int = by_effort(100, 400, 2000)
    """The most calls for choosing a prompt. The verdict's come on top."""
    rows: int = by_effort(16, 48, 160)
    """The most labelled rows that judge a candidate. Any others can still be demonstrations."""
    rounds: int = by_effort(2, 12, 40)
    """The most times that the proposer is asked for edits."""
