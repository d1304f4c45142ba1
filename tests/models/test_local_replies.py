"""A local chat model's reply is read as a served one's is."""

from dataclasses import replace
from itertools import product

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import promptkit
from promptkit import PVP, ChatPrompt, Model, PromptClassifier
from promptkit.models import devices
from promptkit.models.local import chatting
from promptkit.models.local.backend import LocalModel
from promptkit.models.local.generation import sampling
from promptkit.models.tokens.frames import chat_frame

QUESTION = PVP("{text} Yes or No? {mask}", {"good": "Yes", "bad": "No"})
CLOZE = PVP("{text} It was {mask}", {"good": "Yes", "bad": "No"})
REPLIES = {
    "plain": "WORD",
    "bold": "**WORD**",
    "json": '{"a": "WORD"}',
    "think": "<think>Yes? No?</think> WORD",
    "refuse": "Sorry",
    "other": "Maybe",
}


@pytest.fixture(scope="module")
def scripted(tiny, tmp_path_factory):
    """A tiny model that has learnt to answer a row such as "bold +" with "**Yes**"."""
    tokenizer = AutoTokenizer.from_pretrained(tiny("llama"))
    network, texts = AutoModelForCausalLM.from_pretrained(tiny("llama")), []
    for (form, reply), (sign, word), ending in product(
        REPLIES.items(), {"+": "Yes", "-": "No"}.items(), ("Yes or No?", "It was")
    ):
        turn = [{"role": "user", "content": f"{form} {sign} {ending}"}]
        prompt = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
        texts.append((prompt, reply.replace("WORD", word)))
    pairs = [[tokenizer.encode(text, add_special_tokens=False) for text in pair] for pair in texts]
    width, end = max(len(a + b) for a, b in pairs) + 1, [tokenizer.eos_token_id]
    ids = torch.tensor([(a + b + end * width)[:width] for a, b in pairs])
    labels = torch.tensor([([-100] * len(a) + b + end + [-100] * width)[:width] for a, b in pairs])
    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(250):
        optimizer.zero_grad()
        network(ids, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
    folder = tmp_path_factory.mktemp("scripted")
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Model(folder, chat=True)


@pytest.mark.parametrize("form", ["plain", "bold", "json", "think"])
def test_the_reply_decides_the_label(scripted, form):
    classifier, rows = PromptClassifier(QUESTION, scripted), [f"{form} +", f"{form} -"]
    assert classifier.predict(rows).tolist() == ["good", "bad"]
    assert classifier.predict_proba(rows).max(axis=1).min() > 0.8
    classifier.save("saved")
    assert promptkit.load("saved").predict(rows).tolist() == ["good", "bad"]


def test_only_a_thinking_reply_with_no_limit_of_its_own_gets_more_room(scripted, monkeypatch):
    monkeypatch.setattr(chatting, "HELPER_REPLY_TOKENS", 8)
    thinks, long = (ChatPrompt.of("{{x}} + Yes or No?").fill({"x": x}) for x in ("think", "json"))
    replies = LocalModel(scripted).chat([thinks, replace(thinks, max_tokens=8), long])
    assert [reply.cut_off for reply in replies] == [False, True, True]
    assert replies[0].text == "Yes" and replies[0].thought


def test_a_plain_answer_takes_no_writing(scripted, monkeypatch):
    monkeypatch.setattr(sampling, "write", None)
    assert PromptClassifier(QUESTION, scripted).predict(["plain -"]).tolist() == ["bad"]


@pytest.mark.filterwarnings("ignore::promptkit.feedback.PromptkitWarning")
def test_no_answer_gives_no_label_but_a_cloze_is_still_ranked(scripted):
    rows = ["refuse +", "other +"]
    assert PromptClassifier(QUESTION, scripted).predict(rows).tolist() == [None, None]
    refused, ranked = PromptClassifier(CLOZE, scripted).predict(rows)
    assert refused is None and ranked in QUESTION.labels


@pytest.mark.parametrize(
    ("opening", "answer_after"),
    [("<think>\n", "</think>\n\n"), ("<|start|>assistant", "<|channel|>final<|message|>")],
)
def test_a_template_that_ends_before_the_answers_place_is_completed(tiny, opening, answer_after):
    tokenizer = AutoTokenizer.from_pretrained(tiny("llama"))
    tokenizer.chat_template = "{{ messages[0].content }}{{ %r }}" % opening  # noqa: UP031
    assert tokenizer.decode(chat_frame(tokenizer, "thinker").end).endswith(answer_after)


def test_a_batch_is_halved_when_apples_gpu_runs_out_of_memory():
    def work(items):
        if len(items) > 1:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")
        return items[0]

    network = torch.nn.Linear(1, 1).eval()
    network.dtype = torch.float32
    assert list(devices.in_halves(network, [1, 2, 3], work)) == [1, 2, 3]
