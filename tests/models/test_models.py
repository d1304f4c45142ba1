import numpy as np
import pytest
import torch
import transformers as hf

from promptkit import PVP, InputError, Model
from promptkit.models import devices
from promptkit.models.local import states
from promptkit.models.local.fast import architectures, unpadded
from promptkit.models.local.head import HeadModel
from promptkit.models.local.language_model import ABSENT, LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Tap
from promptkit.models.tokens.queries import Query
from tests import tiny as tiny_models
from tests.helpers import WORDS, row

MIXED = {"a": ["great", "good"], "b": "a waste of money"}
TEXTS = ["Fine.", "The soup was cold. " * 25, "A funny, tender film.", "Loud. " * 40, "Fine."]
ROWS = [row(a=text, b="It works.") for text in TEXTS]


def clozes(model, template="{a}{sep} It was {mask}, {b}", words=MIXED):
    return [Prompted(model, PVP(template, words)).cloze(example) for example in ROWS]


@pytest.mark.parametrize("attention", ["default", "eager"])
@pytest.mark.parametrize("kind", sorted(architectures.HEAD_AT_SLOTS - {"mobilebert"}) + ["t5"])
def test_fast_paths_equal_the_plain_one(tiny, kind, attention):
    model = LanguageModel(Model(tiny(kind)))
    if attention == "eager":
        model.network.set_attn_implementation("eager")
    inputs = clozes(model)
    with torch.no_grad():
        fast, fast_states = model.word_scores(inputs), states.read(model, inputs, Tap())[0]
        model.fast = False
        plain = torch.cat([model.word_scores([cloze]) for cloze in inputs])
        plain_states = np.concatenate([states.read(model, [c], Tap())[0] for c in inputs])
    torch.testing.assert_close(fast, plain, atol=2e-4, rtol=0)
    np.testing.assert_allclose(fast_states, plain_states, atol=2e-4)


@pytest.mark.parametrize("kind", ["roberta", "gpt2"])
def test_fast_gradients_equal_plain_ones(tiny, kind):
    def gradients(fast):
        model = LanguageModel(Model(tiny(kind)))
        model.fast = fast
        model.word_scores(clozes(model)).sum().backward()
        return torch.cat([p.grad.flatten() for p in model.network.parameters()])

    torch.testing.assert_close(gradients(True), gradients(False), atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", sorted(architectures.BERT_LAYERS))
def test_unpadded_and_packed_equal_stock_batches(tiny, kind, monkeypatch):
    model, head = LanguageModel(Model(tiny(kind))), HeadModel(Model(tiny(kind)))
    head.labels, inputs = ["a", "b", "c"], clozes(model)
    with torch.no_grad():
        unpadded_scores, unpadded_logits = model.word_scores(inputs), head.logits(inputs)
        monkeypatch.setattr(unpadded, "suits", lambda network: False)  # As on a GPU.
        torch.testing.assert_close(unpadded_scores, model.word_scores(inputs), atol=2e-4, rtol=0)
        torch.testing.assert_close(unpadded_logits, head.logits(inputs), atol=2e-4, rtol=0)


def test_the_fused_activation_equals_the_stock_one(tiny):
    ids, stock = torch.arange(40)[None], hf.AutoModelForCausalLM.from_pretrained(tiny("gpt2"))
    fused = LanguageModel(Model(tiny("gpt2"))).network
    assert any(isinstance(module, torch.nn.GELU) for module in fused.modules())
    torch.testing.assert_close(fused(ids).logits, stock(ids).logits, atol=2e-5, rtol=0)


@pytest.mark.parametrize("kind", sorted(architectures.PREFIX_SHARING))
def test_a_shared_start_is_run_once(tiny, kind):
    model = LanguageModel(Model(tiny(kind)))
    inputs = clozes(model, "The film was good. " * 20 + "{a} It was {mask}.")
    widths = []
    model.network.get_input_embeddings().register_forward_hook(
        lambda module, args, output: widths.append(args[0].numel())
    )
    with torch.no_grad():
        fast, fast_tokens = model.word_scores(inputs), sum(widths)
        model.fast = False
        torch.testing.assert_close(fast, model.word_scores(inputs), atol=2e-4, rtol=0)
    assert fast_tokens < sum(len(cloze.before) for cloze in inputs) - 2 * 100


def test_small_batches_give_the_same_logits(tiny):
    model = LanguageModel(Model(tiny()))
    queries = [Query(cloze.filled(cloze.words[0])) for cloze in clozes(model)]

    def logits(budget):
        devices.usage(model.network).token_budget = budget
        batches = model.runner.logits(queries, [[1]] * len(queries))
        logits = {key: batch.values[n] for batch in batches for key, n in batch.rows.items()}
        return torch.stack([logits[key] for key in sorted(logits)])

    torch.testing.assert_close(logits(1), logits(4096), atol=1e-4, rtol=0)


def token_scores(model, logits, text):
    ids = model.tokenizer(text, add_special_tokens=False)["input_ids"]
    return logits.log_softmax(-1)[range(len(ids)), ids]


def score(model, rule="mean"):
    prompted = Prompted(model, PVP("{a} It was {mask}.", MIXED, multi_token=rule))
    return prompted.scores(ROWS[:1])[0, 1]


@pytest.mark.parametrize("rule", ["mean", "sum", "first"])
@torch.no_grad()
def test_masked_scores_by_hand(tiny, rule):
    model = LanguageModel(Model(tiny()))
    size = len(model.tokenizer.tokenize(" a waste of money"))
    ids = model.tokenizer("Fine. It was" + "<mask>" * size + ".", return_tensors="pt")["input_ids"]
    logits = model.network(ids).logits[ids == model.tokenizer.mask_token_id]
    scores = token_scores(model, logits, " a waste of money")
    expected = {"mean": scores.mean(), "sum": scores.sum(), "first": scores[0]}[rule]
    assert score(model, rule) == pytest.approx(float(expected), abs=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox"])
@torch.no_grad()
def test_a_causal_model_also_scores_what_follows(tiny, kind):
    model = LanguageModel(Model(tiny(kind)))
    start = len(model.tokenizer.tokenize("Fine. It was"))
    ids = model.tokenizer("Fine. It was a waste of money.", return_tensors="pt")["input_ids"]
    scores = token_scores(model, model.network(ids).logits[0, start - 1 :], " a waste of money.")
    assert score(model) == pytest.approx(float(scores[:-1].mean() + scores[-1]), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "source", "lead"),
    [("gap-filler", "Fine. It was <extra_id_0>", "<extra_id_0> "), ("t5", "Fine. It was", "")],
)
@torch.no_grad()
def test_seq2seq_fills_a_span_or_answers(tiny, kind, source, lead):
    model = LanguageModel(Model(tiny(kind)))
    ids = model.tokenizer(source)["input_ids"]
    if lead:
        ids.insert(-1, model.tokenizer.convert_tokens_to_ids("."))
    labels = torch.tensor([model.tokenizer(lead + "a waste of money")["input_ids"]])
    logits = model.network(torch.tensor([ids]), labels=labels).logits[0, bool(lead) :]
    expected = token_scores(model, logits, "a waste of money").mean()
    assert score(model) == pytest.approx(float(expected), abs=1e-4)


def test_a_missing_candidate_never_wins_and_a_skipped_row_is_nan(tiny):
    pvp = PVP("{q} {mask}", {"1": "{x}", "2": "{y}"}, when={"kind": "a"})
    rows = [row(q="Why?", x="good", y="", kind="a"), row(q="Why?", x="good", y="bad", kind="b")]
    scores = Prompted(LanguageModel(Model(tiny())), pvp).scores(rows)
    assert scores[0, 0] > scores[0, 1] == ABSENT and np.isnan(scores[1]).all()


@pytest.mark.parametrize("auto_class", [hf.AutoModel, hf.AutoModelForSequenceClassification])
def test_a_checkpoint_with_no_head_is_refused_by_name(tmp_path, auto_class):
    folder = tiny_models.build("bert", tmp_path / "headless", auto_class)
    prompted = Prompted(LanguageModel(Model(folder)), PVP("{a} {mask}", WORDS))
    with pytest.raises(InputError, match="headless has no trained language-model head"):
        prompted.scores(ROWS)
