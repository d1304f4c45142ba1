"""Run as a program, since the pretend device lasts for its process. Prints what it measured."""

import json
import sys
from dataclasses import replace

import numpy as np
import torch

from experiments.gpu import pretend
from promptkit import PVP, ChatPrompt, Model, Sampling
from promptkit.models.local import likelihood, states
from promptkit.models.local.backend import LocalModel
from promptkit.models.local.generation.writer import Writer
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Tap
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.options import Plan
from promptkit.training.prompting import PromptPredictor

ROWS = [Example({"text": f"{n}: a fine film."}, ("text",), "ab"[n % 2]) for n in range(256)]
WORDS = {"a": "terrible", "b": "great"}
PROMPT = PVP("{text} It was {mask}.", WORDS)
STEPWISE = PVP("{text} It was {mask}.", {"a": "very bad", "b": "great"}, multi_token="max-first")


def refused(mistake):
    try:
        mistake()
    except (RuntimeError, TypeError):
        return True
    return False


def mistakes():
    there = torch.ones(2, device=device.device)
    return [
        refused(lambda: there + torch.ones(2)),
        refused(lambda: torch.ones(2)[there.long()]),
        refused(there.numpy),
        refused(there.double),
        refused(lambda: there.multinomial(1, generator=torch.Generator())),
    ]


@torch.no_grad()
def costs(model):
    """Each kind of work's passes and waits."""
    prompted, passes = Prompted(model, PROMPT), []
    clozes, texts = (
        list(map(prompted.cloze, ROWS)),
        [likelihood.uncut_token_ids(model, r.text) for r in ROWS],
    )
    work = {
        "scores": lambda: prompted.log_probs(ROWS),
        "states": lambda: states.read(model, clozes, Tap()),
        "head inputs": lambda: model.head_inputs(clozes),
    }
    if model.kind == "masked":
        work["stepwise"] = lambda: Prompted(model, STEPWISE).log_probs(ROWS)
        work["each masked"] = lambda: likelihood.masked_one_at_a_time(
            model, [(t, [0]) for t in texts]
        )
    if model.kind == "causal":
        asked, one_token = [(row.text, 1, 0) for row in ROWS], Sampling(new_tokens=1)
        work["likelihood"] = lambda: likelihood.left_to_right(model, texts, True)
        work["writing"] = lambda: Writer(model).write(asked, one_token)
    prompted.log_probs(ROWS[:1])
    body = model.network.get_encoder() if model.kind == "seq2seq" else model.network
    body.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1))
    for name, run in work.items():
        passes.clear()
        device.waits = 0
        run()
        yield name, {"passes": len(passes), "waits": device.waits}


def chatting(folder):
    """The waits for 64 replies of 8 tokens, of which half keep to a schema."""
    model, request = LocalModel(Model(folder)), ChatPrompt.of("Is this good? {{text}}")
    prompts = [
        replace(request.fill({"text": row.text}), max_tokens=8, response_format=held)
        for row, held in zip(ROWS, [None, {"type": "json_object"}] * 32, strict=False)
    ]
    model.require_head()
    device.waits = 0
    assert all(reply.tokens for reply in model.chat(prompts))
    return device.waits


def short_of_memory(folder):
    """How far training and scoring move when no tensor may outgrow the embeddings."""

    def answers(limit):
        model = LanguageModel(Model(folder))
        predictor = PromptPredictor(Task("rows", ("text",), ("a", "b")), Prompted(model, PROMPT))
        model.require_head()
        device.largest_tensor = limit
        predictor.fine_tune(ROWS, Plan(2, 1e-3, 128), 0)
        return predictor.log_probs(ROWS)

    return float(np.abs(answers(float("inf")) - answers(120_000)).max())


device = pretend.install()
steady, *folders = sys.argv[1:]
found = {
    "refused": mistakes(),
    "costs": [dict(costs(LanguageModel(Model(folder)))) for folder in folders],
    "chatting": list(map(chatting, folders[-2:])),
    "short of memory": short_of_memory(steady),
}
print(json.dumps(found))
