"""The prompt that was given, and the shorter one that the model is tuned on."""

from collections.abc import Sequence
from dataclasses import replace

from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.json_types import JsonObject
from promptkit.methods.optimize import schemas
from promptkit.methods.optimize.prompter import Prompter
from promptkit.methods.optimize.setup import quoted
from promptkit.methods.optimize.winner import KINDS
from promptkit.prompts import chat
from promptkit.prompts.chat import ChatPrompt, PromptLike
from promptkit.runs.folder import MODEL_FOLDER
from promptkit.runs.model_folder import read_manifest


def read_given(prompt: PromptLike) -> tuple[Prompter, JsonObject | None]:
    """The prompt or a run's whole winner, and any schema of the user's that comes with it."""
    path = chat.prompt_path(prompt)
    folder = path and (path if path.name == MODEL_FOLDER else path / MODEL_FOLDER)
    manifest = read_manifest(folder) if folder else {}
    if manifest.get("kind") in KINDS:
        return Prompter.from_dict(manifest["prompter"]), manifest["answer_task"]["schema"]
    given = ChatPrompt.of(prompt)
    return Prompter(given), given.schema


def shortened(given: Prompter, task: AnswerTask, rows: Sequence[AnswerRow]) -> ChatPrompt:
    """The given prompt without its demonstrations, or what a search added to shape the reply."""
    *turns, question = given.prompt.messages
    for number in reversed(range(len(turns) - 1)):
        exchange = ChatPrompt(turns[number : number + 2])
        is_exchange = [turn["role"] for turn in exchange.messages] == ["user", "assistant"]
        # For a model with no system role, the instructions are in an opening exchange.
        may_instruct = number == 0 and not quoted(exchange, rows)
        if is_exchange and not (may_instruct or chat.placeholders(exchange)):
            del turns[number : number + 2]
    if given.reasons_first:  # The request to reason is the last paragraph.
        question = {**question, "content": question["content"].rpartition("\n\n")[0]}
    # A schema that was inferred from a few rows would forbid whatever those rows lack.
    held_to = None if given.prompt.schema else given.prompt.response_format
    if task.schema:
        is_given = task.schema == given.prompt.schema
        held_to = given.prompt.response_format if is_given else schemas.response_format(task.schema)
    return replace(given.prompt, messages=[*turns, question], response_format=held_to)
