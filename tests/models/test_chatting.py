import json
from dataclasses import replace

import pytest
import torch

from promptkit import ChatPrompt, Model
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Chats

SYSTEM = {"role": "system", "content": "It was a great film, and a good story."}
TEXTS = ["Good.", "A terrible film with a bad story.", "It was fine, it was."]
PROMPTS = [ChatPrompt([SYSTEM, {"role": "user", "content": t}], max_tokens=6) for t in TEXTS]


@pytest.fixture
def model(tiny):
    return open_model(Model(tiny("llama"), chat=True), Chats, "This")


def test_a_shared_start_changes_no_reply(model):
    other = [replace(prompt, messages=prompt.messages[1:]) for prompt in PROMPTS]
    other = [replace(prompt, max_tokens=2 + 2 * n) for n, prompt in enumerate(other)]
    for prompts in (PROMPTS, other, PROMPTS[:1], PROMPTS):
        for prompt, reply in zip(prompts, model.chat(prompts), strict=True):
            inputs = model.tokenizer.apply_chat_template(
                prompt.messages, add_generation_prompt=True, return_tensors="pt"
            )
            plain = model.network.generate(
                **inputs,
                max_new_tokens=prompt.max_tokens,
                do_sample=False,
                output_logits=True,
                return_dict_in_generate=True,
            )
            least = min(float(logits.softmax(-1).max()) for logits in plain.logits)
            assert reply.text == model.tokenizer.decode(
                plain.sequences[0, inputs["input_ids"].shape[1] :]
            )
            assert reply.confidence == pytest.approx(least, rel=1e-3)


def test_a_replys_likelihood_is_the_plain_one(model):
    context = model.tokenizer.apply_chat_template(PROMPTS[0].messages, add_generation_prompt=True)[
        "input_ids"
    ]
    target = [
        *model.tokenizer.encode("great", add_special_tokens=False),
        model.tokenizer.eos_token_id,
    ]
    labels = torch.tensor([[-100] * len(context) + target])
    loss = model.network(torch.tensor([context + target]), labels=labels).loss.item()
    assert model.log_likelihood(PROMPTS[:1], ["great"]) == pytest.approx(
        -loss * len(target), abs=1e-3
    )


def test_a_reply_is_held_to_its_schema(model):
    schema = {
        "type": "object",
        "properties": {"a": {"enum": ["good", "bad"]}},
        "required": ["a"],
        "additionalProperties": False,
    }
    held = {"type": "json_schema", "json_schema": {"schema": schema}}
    replies = model.chat(
        [replace(prompt, max_tokens=30, response_format=held) for prompt in PROMPTS]
    )
    assert all(json.loads(reply.text)["a"] in ("good", "bad") for reply in replies)


def test_a_prompt_that_does_not_fit_is_refused_and_never_cut(cli, tiny, tmp_path):
    (tmp_path / "long.txt").write_text("A rule. " * 5000)
    assert "longer than the" in cli.refuses(
        "optimize", "--prompt", "long.txt", "--model", tiny("llama")
    )
