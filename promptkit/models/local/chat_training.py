"""A chat model's right replies as tokens to learn, and the tuned model as servers take it."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from transformers import GenerationConfig
from transformers.utils import cached_file

from promptkit.models.local import checkpoint
from promptkit.models.local.backend import LocalModel
from promptkit.models.local.generation.continuation import end_tokens
from promptkit.models.tokens import frames
from promptkit.models.tokens.frames import Ids
from promptkit.prompts.chat import ChatPrompt

_REPLY = "\ue000"
_EXCHANGE = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _REPLY}]
_SENTENCEPIECE_FILE = "tokenizer.model"


def reply_tokens(
    model: LocalModel, prompts: Sequence[ChatPrompt], replies: Sequence[str]
) -> list[tuple[Ids, Ids]]:
    """The tokens that the model reads before it writes each reply, and the reply's."""
    return [
        (model.prompt_tokens(prompt), tuple(model.encoder.literal.opening(reply).ids))
        for prompt, reply in zip(prompts, replies, strict=True)
    ]


def end_of_reply(model: LocalModel) -> int:
    """The token with which the chat template ends a reply. It is not always the end of text."""
    text = frames.chat_text(model.tokenizer, _EXCHANGE, model.name, "Use another --model.")
    after = model.tokenizer.encode(text.partition(_REPLY)[2], add_special_tokens=False)
    ends = end_tokens(model)
    return next((token for token in after if token in ends), ends[0])


def prepare_for_servers(model: LocalModel, folder: Path) -> None:
    """Make the model's copy in `folder` answer as it does here, on a server told nothing more."""
    # vLLM takes its defaults from this file, and a base model's may have a repetition penalty.
    tokenizer = model.tokenizer
    GenerationConfig(
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=end_tokens(model),
        pad_token_id=tokenizer.pad_token_id,
    ).save_pretrained(folder)

    template = frames.undated_template(tokenizer)
    if "enable_thinking" in template:
        template = "{%- set enable_thinking = false %}" + template
    served = tokenizer.apply_chat_template(
        _EXCHANGE[:1], chat_template=template, add_generation_prompt=True, tokenize=False
    )
    tuned_on = frames.chat_text(tokenizer, _EXCHANGE[:1], model.name, "Use another --model.")
    if tuned_on != served and tuned_on.startswith(served):  # It closes a block of reasoning.
        closing = json.dumps(tuned_on.removeprefix(served))
        template += f"{{% if add_generation_prompt %}}{{{{ {closing} }}}}{{% endif %}}"
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")

    # llama.cpp's converter reads this file where there is one, and transformers does not save it.
    name, commit = checkpoint.source(model.name)
    with suppress(OSError):
        shutil.copy(str(cached_file(name, _SENTENCEPIECE_FILE, revision=commit)), folder)
