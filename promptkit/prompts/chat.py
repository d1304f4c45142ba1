"""Chat prompts: lists of messages with `{{column}}` placeholders, whose answer is written."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TypedDict

import yaml

from promptkit.errors import InputError, closest, listed, require_choice
from promptkit.json_types import JsonObject, JsonValue
from promptkit.prompts import yaml_files
from promptkit.prompts.example import folded
from promptkit.texts import encodable, read_text, without_special_tokens

PROMPT_FILE = "prompt.json"
PLACEHOLDER = re.compile(r"\{\{ *(\w[^{}\"'\n:]*?) *\}\}")
_TEXT_SUFFIXES, _MESSAGE_SUFFIXES = (".txt", ".md", ".markdown"), (".json", ".yaml", ".yml")


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class ChatPrompt:
    """The body of a chat-completions request, less `model`, with a row's columns left open.

    Args:
        messages: Each message's `role` and `content`. `{{column}}` stands for a row's cell, and
            any other brace is plain text.
        temperature: 0 always takes the likeliest token.
        max_tokens: The most tokens in the reply.
        stop: Texts at which the reply ends.
        response_format: What the server holds the reply to, in OpenAI's protocol.

    Example:
        >>> prompt = ChatPrompt.of("Translate into French: {{text}}")
        >>> prompt.fill({"text": "Good day"}).messages
        [{'role': 'user', 'content': 'Translate into French: Good day'}]
    """

    messages: Sequence[Message]
    temperature: float = 0
    max_tokens: int | None = None
    stop: Sequence[str] | str | None = None
    response_format: JsonObject | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.messages, list | tuple):
            raise InputError("`messages` must be a list, each with a `role` and a `content`.")
        for number, message in enumerate(self.messages, 1):
            is_whole = isinstance(message, dict) and message.keys() == {"role", "content"}
            if not (is_whole and isinstance(message["content"], str)):
                raise InputError(
                    f"Message {number} of the prompt must have just a `role` and a `content` that "
                    "is text. In YAML, quote a text that starts with a brace."
                )
            require_choice("role", message["role"], ("system", "developer", "user", "assistant"))
        messages = [{**turn, "content": encodable(turn["content"])} for turn in self.messages]
        object.__setattr__(self, "messages", messages)
        if not isinstance(self.temperature, int | float) or not 0 <= self.temperature < math.inf:
            raise InputError("The prompt's `temperature` must be a number, 0 or more.")
        limit = 1 if self.max_tokens is None else self.max_tokens
        if not isinstance(limit, int) or limit < 1:
            raise InputError("The prompt's `max_tokens` must be a whole number above 0.")
        yaml_files.strings(self.stop or (), "The prompt's `stop`")
        form = yaml_files.mapping(self.response_format or {}, "The prompt's `response_format`")
        yaml_files.mapping(form.get("json_schema", {}), "The prompt's `json_schema`")

    @classmethod
    def of(cls, prompt: "PromptLike") -> "ChatPrompt":
        """Make a prompt from any of the forms that `prompt=` takes.

        Args:
            prompt: A text or Markdown file, a JSON or YAML file of messages, a run folder, the text
                itself, or a list of messages. A text is the system message, unless it has a
                `{{column}}`, which makes it the user's turn.

        Returns:
            The prompt.
        """
        if isinstance(prompt, ChatPrompt):
            return prompt
        if path := prompt_path(prompt):
            return _read(path / PROMPT_FILE if path.is_dir() else path)
        return _from_text(prompt) if isinstance(prompt, str) else _from_document(prompt)

    @property
    def schema(self) -> JsonObject | None:
        """The JSON Schema in `response_format`, if there is one."""
        return (self.response_format or {}).get("json_schema", {}).get("schema")

    def fill(self, row: Mapping[str, JsonValue]) -> "ChatPrompt":
        """Put a row's cells in place of the placeholders. A placeholder in a cell stays as it is.

        Args:
            row: The cells by column name.

        Returns:
            The prompt for that row, ready to send.
        """

        def cell(match: re.Match[str]) -> str:
            return without_special_tokens(as_text(row[match[1]])) if match[1] in row else match[0]

        return with_contents(self, [PLACEHOLDER.sub(cell, text) for text in contents(self)])

    def to_dict(self) -> JsonObject:
        """Copy the prompt as plain data.

        Returns:
            What `prompt.json` holds: keyword arguments for `openai`'s `chat.completions.create`.
        """
        return {name: value for name, value in asdict(self).items() if value is not None}


PromptLike = ChatPrompt | str | Path | Sequence[Message] | JsonObject


def prompt_path(prompt: PromptLike | None) -> Path | None:
    """The file or folder that `prompt` names, or None if it is the prompt itself."""
    if not isinstance(prompt, str):
        return prompt if isinstance(prompt, Path) else None
    is_one_word = bool(re.fullmatch(r"[\w~./\\:-]*[./\\][\w-]+[/\\]?", prompt, re.ASCII))
    exists = len(prompt.encode(errors="replace")) < 255 and prompt.strip() and Path(prompt).exists()
    return Path(prompt) if is_one_word or exists else None


def as_text(cell: JsonValue) -> str:
    """A cell as the model reads it: text unchanged, and a list or an object as JSON."""
    if isinstance(cell, dict | list | bool):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def literal(text: str) -> str:
    """The text with a zero-width space inside whatever would be filled in or read as a token."""
    defused = PLACEHOLDER.sub(lambda match: "{\u200b" + match[0][1:], text)
    return without_special_tokens(defused)


def contents(prompt: ChatPrompt) -> list[str]:
    return [message["content"] for message in prompt.messages]


def with_contents(prompt: ChatPrompt, texts: Sequence[str]) -> ChatPrompt:
    roles = (message["role"] for message in prompt.messages)
    messages = [Message(role=role, content=text) for role, text in zip(roles, texts, strict=True)]
    return replace(prompt, messages=messages)


def placeholders(prompt: ChatPrompt) -> list[str]:
    names = (name for text in contents(prompt) for name in PLACEHOLDER.findall(text))
    return list(dict.fromkeys(names))


def named_columns(prompt: ChatPrompt, columns: Sequence[str]) -> list[str]:
    """The columns that the prompt's placeholders name. One that looks mistyped is refused."""
    by_folded_name = {folded(column): column for column in columns}
    names = placeholders(prompt)
    named = [by_folded_name[folded(name)] for name in names if folded(name) in by_folded_name]
    for name in (name for name in names if folded(name) not in by_folded_name):
        close = closest(name, set(columns) - set(named))
        if close or (not named and prompt.messages[-1]["role"] == "user"):
            fix = f"Write {{{{{close}}}}}" if close else "Name one of those"
            raise InputError(
                f"The prompt needs {{{{{name}}}}}, but the data has {listed(columns)}. {fix}, or "
                "put a space between the braces if they are plain text."
            )
    return list(dict.fromkeys(named))


def for_columns(prompt: ChatPrompt, columns: Sequence[str]) -> ChatPrompt:
    """The prompt with its placeholders spelt as the `columns` are, and a user's turn at its end."""
    by_folded_name = {folded(column): "{{" + column + "}}" for column in columns}
    texts = [
        PLACEHOLDER.sub(lambda match: by_folded_name.get(folded(match[1]), match[0]), text)
        for text in contents(prompt)
    ]
    prompt = with_contents(prompt, texts)
    if missing := [column for column in columns if column not in placeholders(prompt)]:
        lines = [f"{column}: " * (len(columns) > 1) + "{{" + column + "}}" for column in missing]
        turn = Message(role="user", content="\n".join(lines))
        if prompt.messages and prompt.messages[-1]["role"] == "user":
            return with_contents(prompt, [*texts[:-1], f"{texts[-1]}\n\n{turn['content']}"])
        return replace(prompt, messages=[*prompt.messages, turn])
    if prompt.messages[-1]["role"] != "user":
        raise InputError("The prompt's last message must be the user's, for the model to answer.")
    return prompt


def _read(path: Path) -> ChatPrompt:
    if (suffix := path.suffix.lower()) not in _TEXT_SUFFIXES + _MESSAGE_SUFFIXES and path.is_file():
        formats = listed(_TEXT_SUFFIXES + _MESSAGE_SUFFIXES)
        raise InputError(f"{path} is not a prompt file that can be read. Use {formats}.")
    text = re.sub("\r\n?", "\n", read_text(path))
    if suffix in _TEXT_SUFFIXES:
        return _from_text(text.strip())
    try:
        return _from_document(json.loads(text) if suffix == ".json" else yaml.safe_load(text))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not a file of messages: {error}") from error


def _from_text(text: str) -> ChatPrompt:
    if not text.strip():
        raise InputError("The prompt is empty. Leave --prompt out to have one written.")
    role = "user" if PLACEHOLDER.search(text) else "system"
    return ChatPrompt([Message(role=role, content=text)])


def _from_document(document: Sequence[Message] | JsonObject | Path) -> ChatPrompt:
    """A list of messages, or a whole request as an application sends it."""
    request = dict(document) if isinstance(document, dict) else {"messages": document}
    request.pop("model", None)
    if "max_completion_tokens" in request:
        request["max_tokens"] = request.pop("max_completion_tokens")
    for name in request:
        require_choice("setting of a prompt", name, [field.name for field in fields(ChatPrompt)])
    return ChatPrompt(**{"messages": None, **request})
