"""One contract for every architecture: each capability agrees with a plain way of computing it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers as hf

from promptkit import PVP, InputError, Model, Sampling
from promptkit.models.local import checkpoint, states
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.generation import sampling
from promptkit.models.local.generation.continuation import Request
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Tap
from promptkit.prompts.example import Example
from promptkit.prompts.task import Task
from promptkit.training.head import HeadPredictor
from promptkit.training.options import Plan
from promptkit.training.prompting import PromptPredictor

CAUSAL = ["gpt2", "llama", "qwen3", "qwen3_5", "gemma3"]
KINDS = ["roberta", "modernbert", "t5", *CAUSAL]
PROMPT = PVP("{text} It was {mask}.", {"a": "terrible", "b": "great"})
TASK = Task("rows", ("text",), ("a", "b"))
TEXTS = ["Fine.", "The soup was cold. " * 8, "A funny, tender film.", "Loud."]
ROWS = [
    Example({"text": text}, ("text",), label) for text, label in zip(TEXTS, "abba", strict=True)
]


def gold_log_prob(predictor):
    return predictor.log_probs(ROWS)[range(4), [0, 1, 1, 0]].mean()


@pytest.mark.parametrize("kind", KINDS)
def test_states_have_the_stated_depth_and_the_heads_input_gives_the_logits(tiny, kind):
    model = LanguageModel(Model(tiny(kind)))
    clozes = list(map(Prompted(model, PROMPT).cloze, ROWS))
    assert states.read(model, clozes, Tap())[0].shape == (4, 2, states.depth(model, Tap()), 32)
    with torch.no_grad():
        expected = {
            n: x for ns, xs in model.slot_log_probs(clozes) for n, x in zip(ns, xs, strict=True)
        }
        logits = model.network.get_output_embeddings()(torch.tensor(model.head_inputs(clozes)))
    torch.testing.assert_close(logits.log_softmax(-1), torch.stack([expected[n] for n in range(4)]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_prompt_and_a_head_learn_and_a_copy_answers_alike(tiny, kind):
    options = Model(tiny(kind))
    prompted = PromptPredictor(TASK, Prompted(LanguageModel(options), PROMPT))
    for predictor in (prompted, HeadPredictor.new(TASK, options)):
        predictor.fine_tune(ROWS, Plan(0, 1e-3, 4), 0)
        before = gold_log_prob(predictor)
        predictor.fine_tune(ROWS, Plan(8, 3e-3, 4), 0)
        assert gold_log_prob(predictor) > before
        copied = pickle.loads(pickle.dumps(predictor))
        np.testing.assert_allclose(copied.log_probs(ROWS), predictor.log_probs(ROWS), atol=1e-5)


@pytest.mark.parametrize("kind", CAUSAL)
def test_prompts_written_together_give_each_ones_plain_samples(tiny, kind):
    model, settings, sizes = LanguageModel(Model(tiny(kind))), Sampling(), []
    prompts = [tuple(model.tokenizer(text[:22]).input_ids) for text in TEXTS]
    requests = {n: Request(ids, 6, 2 + n % 2, n) for n, ids in enumerate(prompts)}

    def written(stepper=None):
        found = sampling.write(model, requests, settings, stepper=stepper)
        return {n: [row.tokens for row in rows] for n, rows in found}

    plain = written(lambda: lambda ids: model.network(ids).logits[:, -1])
    model.network.register_forward_pre_hook(lambda _, args: sizes.append(tuple(args[0].shape)))
    assert written() == plain
    assert sizes == [(4, max(map(len, prompts)))] + [(10, 1)] * 5


@pytest.mark.parametrize("kind", ["roberta", "gpt2"])
def test_threads_get_the_serial_answers(tiny, kind):
    batches = [ROWS[n % 4 :] for n in range(40)]
    serial = list(map(Prompted(LanguageModel(Model(tiny(kind))), PROMPT).log_probs, batches))
    with ThreadPoolExecutor(4) as pool:
        scores = pool.map(Prompted(LanguageModel(Model(tiny(kind))), PROMPT).log_probs, batches)
    np.testing.assert_array_equal(np.concatenate(list(scores)), np.concatenate(serial))


def test_updates_too_small_for_bfloat16_still_add_up(tiny):
    def moved(dtype):
        model = LanguageModel(Model(tiny(), dtype))
        weight = model.network.base_model.encoder.layer[0].output.dense.weight
        before = weight.detach().clone()
        PromptPredictor(TASK, Prompted(model, PROMPT)).fine_tune(ROWS, Plan(30, 1e-4, 4), 0)
        assert weight.dtype == getattr(torch, dtype)
        return (weight.detach() - before).float().abs().mean()

    assert moved("bfloat16") == pytest.approx(moved("float32"), rel=0.25)


def test_an_overflow_in_float16_is_named(tiny):
    model = LanguageModel(Model(tiny(), "float16"))
    model.network.base_model.encoder.layer[0].intermediate.dense.weight.data *= 6e4
    with pytest.raises(InputError, match="overflow in float16"):
        Prompted(model, PROMPT).log_probs(ROWS)


def test_an_embedder_gets_its_prefix_and_runs_in_float32(tiny, tmp_path):
    folder = str(tmp_path / "e5-small-v2")
    hf.AutoModel.from_pretrained(tiny("bert"), dtype=torch.float16).save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(tiny("bert")).save_pretrained(folder)
    vectors = copy.deepcopy(Embedder(folder)).embed(["Fine."])
    assert vectors.dtype == np.float32
    np.testing.assert_array_equal(vectors, Embedder(folder, prefix="").embed(["query: Fine."]))


def test_a_file_managers_files_leave_the_revision_alone(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    before = checkpoint.revision(tmp_path)
    (tmp_path / ".DS_Store").write_text("icons")
    assert checkpoint.revision(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "message"), [("https://example.org/model", "is a URL"), ("no/such/folder", "spelling")]
)
def test_a_mistaken_model_name_is_named_as_that(name, message):
    with pytest.raises(InputError, match=message):
        LanguageModel(Model(name))
