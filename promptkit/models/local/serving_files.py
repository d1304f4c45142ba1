"""The files that a server needs beside a tuned chat model's weights."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from transformers import GenerationConfig
from transformers.utils import cached_file

from promptkit.models.local import checkpoint
from promptkit.models.local.backend import LocalModel
from promptkit.models.tokens import frames

_QUESTION = [{"role": "user", "content": "?"}]
_SENTENCEPIECE_FILE = "tokenizer.model"


def prepare_for_servers(model: LocalModel, folder: Path) -> None:
    """Make the model's copy in `folder` answer as it does here, on a server told nothing more."""
    # vLLM takes its defaults from this file, and a base model's may have a repetition penalty.
    tokenizer = model.tokenizer
    GenerationConfig(
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=model.end_tokens,
        pad_token_id=tokenizer.pad_token_id,
    ).save_pretrained(folder)

    template = frames.undated_template(tokenizer)
    if "enable_thinking" in template:
        template = "{%- set enable_thinking = false %}" + template
    served = tokenizer.apply_chat_template(
        _QUESTION, chat_template=template, add_generation_prompt=True, tokenize=False
    )
    tuned_on = frames.chat_text(tokenizer, _QUESTION, model.name, "Use another --model.")
    if tuned_on != served and tuned_on.startswith(served):  # It closes a block of reasoning.
        closing = json.dumps(tuned_on.removeprefix(served))
        template += f"{{% if add_generation_prompt %}}{{{{ {closing} }}}}{{% endif %}}"
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")

    # llama.cpp's converter reads this file where there is one, and transformers does not save it.
    name, commit = checkpoint.source(model.name)
    with suppress(OSError):
        shutil.copy(str(cached_file(name, _SENTENCEPIECE_FILE, revision=commit)), folder)
