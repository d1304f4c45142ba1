import json
import pickle
from dataclasses import replace
from os.path import commonprefix

import pytest
import torch

from promptkit import ChatPrompt, Model
from promptkit.errors import InputError
from promptkit.models import devices
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Chats
from promptkit.models.local.generation import sampling
from promptkit.models.local.generation.continuation import Continuation

SYSTEM = {"role": "system", "content": "It was a great film, and a good story."}
TEXTS = ["Good.", "A terrible film with a bad story.", "It was fine, it was."]
PROMPTS = [ChatPrompt([SYSTEM, {"role": "user", "content": t}], max_tokens=6) for t in TEXTS]
SCHEMA = {
    "type": "object",
    "properties": {"the verdict": {"enum": ["good", "bad"]}, "why": {"type": "string"}},
    "required": ["the verdict", "why"],
    "additionalProperties": False,
}
HELD = {"type": "json_schema", "json_schema": {"schema": SCHEMA}}


def opened(folder, **options):
    return open_model(Model(folder, chat=True, **options), Chats, "This")


@pytest.fixture
def model(tiny):
    return opened(tiny("llama"))


def assert_plain(model, prompts):
    """Returns the replies, once they are seen to equal those written one by one."""
    replies, model.fast = model.chat(prompts), False
    plain, model.fast = model.chat(prompts), True
    assert [replace(r, confidence=0) for r in replies] == [replace(r, confidence=0) for r in plain]
    assert [r.confidence for r in replies] == pytest.approx([r.confidence for r in plain], rel=1e-3)
    return replies


def passes_of(model):
    """Fills with the shape of each pass's input."""
    shapes = []
    model.network.register_forward_pre_hook(lambda _, args: shapes.append(tuple(args[0].shape)))
    return shapes


@pytest.mark.parametrize(
    "kind", ["llama", "gpt2", "qwen2", "qwen3", "gemma3_text", "qwen3_5_text", "gpt_neox"]
)
def test_replies_are_those_of_generate(tiny, kind):
    model = opened(tiny(kind))
    other = [replace(prompt, messages=prompt.messages[1:]) for prompt in PROMPTS]
    other = [replace(prompt, max_tokens=2 + 7 * n) for n, prompt in enumerate(other)]
    for prompts in (PROMPTS, other, PROMPTS[:1], PROMPTS[1:]):
        for prompt, reply in zip(prompts, model.chat(prompts), strict=True):
            ids = torch.tensor([model.prompt_tokens(prompt)])
            plain = model.network.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=prompt.max_tokens,
                do_sample=False,
                suppress_tokens=list(range(len(model.tokenizer), 1000)),  # Qwen's spare ones.
                output_scores=True,
                return_dict_in_generate=True,
            )
            least = min(float(scores.softmax(-1).max()) for scores in plain.scores)
            assert reply.text == model.tokenizer.decode(plain.sequences[0, ids.shape[1] :])
            assert reply.confidence == pytest.approx(least, rel=1e-3)


def test_a_prompts_tokens_are_its_chat_templates(model):
    plain = model.tokenizer.apply_chat_template(PROMPTS[0].messages, add_generation_prompt=True)
    assert list(model.prompt_tokens(PROMPTS[0])) == plain["input_ids"]


@pytest.mark.parametrize("kind", ["llama", "gemma3_text"])
def test_schemas_stops_and_temperatures_in_one_call_give_the_plain_replies(tiny, kind):
    model = opened(tiny(kind))
    free = [replace(prompt, max_tokens=24) for prompt in PROMPTS]
    texts = [reply.text for reply in model.chat(free)]
    stopped = [replace(p, stop=["never", text[9:12]]) for p, text in zip(free, texts, strict=True)]
    held = [replace(prompt, response_format=HELD) for prompt in free]
    drawn = [replace(prompt, temperature=0.7) for prompt in (free[0], held[1])]
    replies = assert_plain(model, [*stopped, *held, *drawn, *free])
    for reply, text in zip(replies[:3], texts, strict=True):
        assert reply.text == text[: text.index(text[9:12])] and not reply.cut_off
    assert all(reply.text.startswith('{"the verdict": "') for reply in replies[3:6])
    assert replies[6].text != texts[0]


def test_a_start_is_read_once_and_no_padding_or_finished_row_at_all(model, monkeypatch):
    monkeypatch.setattr(Continuation, "draft", lambda self, most: ())
    prompts = [replace(prompt, max_tokens=2 + n) for n, prompt in enumerate(PROMPTS)]
    ids, shapes = list(map(model.prompt_tokens, prompts)), passes_of(model)
    start = len(commonprefix(ids))
    model.chat(prompts), model.chat(prompts)
    rest = [(1, sum(map(len, ids)) - 3 * start), (1, 3), (1, 2), (1, 1)]
    assert shapes == [(1, start), *rest, *rest]


def test_tokens_that_a_schema_forces_share_a_pass(model):
    forced = {"type": "json_schema", "json_schema": {"schema": {"const": {"verdict": "a bore"}}}}
    prompts = [replace(prompt, max_tokens=30, response_format=forced) for prompt in PROMPTS]
    assert {reply.text for reply in assert_plain(model, prompts)} == {'{"verdict": "a bore"}'}
    shapes = passes_of(model)
    model.chat(prompts)
    assert len(shapes) <= 3


def test_a_reply_that_loops_takes_few_passes(model):
    model.network.lm_head.weight.data[7:] = model.network.lm_head.weight.data[:5] = 0
    model.network.lm_head.weight.data[6] = -model.network.lm_head.weight.data[5]
    model.network.model.embed_tokens.weight.data[5:7] = 50
    prompt = replace(PROMPTS[0], max_tokens=100)
    assert assert_plain(model, [prompt])[0].tokens == 100
    shapes = passes_of(model)
    model.chat([prompt])
    assert len(shapes) < 20


@pytest.mark.parametrize("kind", ["llama", "gemma3_text"])
def test_replies_that_outgrow_their_batch_go_on_unchanged(tiny, kind, monkeypatch):
    model, batches = opened(tiny(kind)), []
    devices.usage(model.network).token_budget = 32  # Prompts take several passes, too.
    monkeypatch.setattr(sampling, "_CACHE_TOKENS", 130)
    monkeypatch.setattr(sampling, "_EXPECTED_TOKENS", 2)
    prompts = [replace(prompt, max_tokens=60) for prompt in PROMPTS]
    assert_plain(model, prompts)
    usual = devices.in_halves
    monkeypatch.setattr(devices, "in_halves", lambda *a: batches.append(len(a[1])) or usual(*a))
    model.chat(prompts)
    assert batches[0] > 1 and sum(batches) > len(prompts)


def test_a_start_from_before_training_is_not_used_after_it(model):
    before = model.chat(PROMPTS)
    model.network_to_tune().model.layers[0].self_attn.v_proj.weight.data *= -1
    assert assert_plain(model, PROMPTS) != before


@pytest.mark.parametrize("dtype", ["bfloat16", "autocast"])
def test_a_lower_precision_gives_about_the_same_confidence(model, dtype):
    lowered = opened(model.name, dtype="float32" if dtype == "autocast" else dtype)
    devices.usage(lowered.network).autocasts = dtype == "autocast"
    prompts = [replace(prompt, max_tokens=1) for prompt in PROMPTS]
    for some in (prompts, prompts[:1]):
        expected = [reply.confidence for reply in model.chat(some)]
        found = [reply.confidence for reply in lowered.chat(some)]
        assert found == pytest.approx(expected, rel=0.2)


def test_another_system_prompt_shares_the_tokenizer_and_the_weights(model):
    twin = model.with_system("Be brief.")
    assert twin.tokenizer is model.tokenizer and twin.network is model.network
    assert twin.encoder.frame == opened(model.name, system="Be brief.").encoder.frame
    assert twin.encoder.frame != model.encoder.frame


def test_a_model_that_has_kept_to_a_schema_can_be_pickled(model):
    prompts = [replace(PROMPTS[0], response_format=HELD)]
    assert model.chat(prompts) == pickle.loads(pickle.dumps(model)).chat(prompts)


def test_a_schema_that_cannot_be_met_is_a_fault_of_its_row_alone(model):
    impossible = {"type": "json_schema", "json_schema": {"schema": {"enum": []}}}
    failed, other = model.chat([replace(PROMPTS[0], response_format=impossible), PROMPTS[1]])
    assert "could not be held to the schema" in failed.fault and other.tokens == 6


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


def test_a_keyword_that_no_grammar_can_enforce_still_gets_a_reply(model):
    schema = {"type": "array", "items": {"enum": [1, 2]}, "maxItems": 1, "uniqueItems": True}
    held = {"type": "json_schema", "json_schema": {"schema": schema}}
    assert model.chat([replace(PROMPTS[0], response_format=held)])[0].text in ("[]", "[1]", "[2]")


def test_rows_at_a_temperature_draw_apart(model):
    model.network.lm_head.weight.data[:] = 0  # Every row now has the same distribution.
    replies = model.chat([replace(prompt, temperature=1) for prompt in PROMPTS])
    assert len({reply.text for reply in replies}) == len(PROMPTS)


def test_an_overflow_is_an_error_and_no_endless_draw(model):
    model.network.lm_head.register_forward_hook(lambda _, __, logits: logits + torch.inf)
    with pytest.raises(InputError, match="--dtype"):
        model.chat([replace(PROMPTS[0], temperature=1)])


def test_awkward_prompts_are_read_as_a_server_reads_them(model):
    turns = [{**SYSTEM, "role": "developer"}, {"role": "user", "content": "Good\ud800"}]
    plain = [SYSTEM, {"role": "user", "content": "Good?"}]
    awkward = ChatPrompt(turns, max_tokens=6, stop="")
    assert model.chat([awkward]) == model.chat([ChatPrompt(plain, max_tokens=6)])


@pytest.mark.parametrize("setting", [{"stop": 5}, {"stop": [None]}, {"response_format": "json"}])
def test_a_setting_of_the_wrong_type_is_refused(setting):
    with pytest.raises(InputError, match=f"`{[*setting][0]}` must be"):
        replace(PROMPTS[0], **setting)


def test_a_prompt_that_does_not_fit_is_refused_and_never_cut(cli, tiny, tmp_path):
    (tmp_path / "long.txt").write_text("A rule. " * 5000)
    assert "longer than the" in cli.refuses(
        "optimize", "--prompt", "long.txt", "--model", tiny("llama")
    )
