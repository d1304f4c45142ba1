"""`PVP.encode` and `PVPCollator`, against the tokens and scores of promptkit's own commands."""

import pickle
import subprocess
import sys
from pathlib import Path

import datasets
import pytest
import torch

from promptkit import PVP, Example, InputError, Model, PVPCollator
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted

WORDS = {"negative": ["bad", "terrible"], "positive": "great"}
PAIRS = [("The soup was cold. " * 30, "A <mask> [MASK] film."), ("Good.", "")]
REVIEW = PVP("{text} It was {mask}.", WORDS)


class BestWord(PVP):
    VERBALIZER = WORDS

    def get_parts(self, example):
        second = [self.shortenable(example.text_b), "It was", self.mask]
        return None if example.text_a == "skip" else ([self.shortenable(example.text_a)], second)

    def label_scores(self, word_scores):
        return {label: scores.amax(dim=1) for label, scores in word_scores.items()}


@pytest.fixture
def tokenizer(tiny):
    return LanguageModel(Model(tiny())).tokenizer


@pytest.mark.parametrize("kind", ["roberta", "bert", "distilbert", "gpt2", "llama"])
@pytest.mark.parametrize("pvp", [PVP("{text_a}{sep}{text_b} It was {mask}", WORDS), BestWord()])
@torch.no_grad()
def test_a_batch_scores_as_promptkit_does(tiny, kind, pvp):
    model = LanguageModel(Model(tiny(kind), max_length=40))
    collator = pickle.loads(pickle.dumps(PVPCollator(pvp, model.tokenizer, 40)))
    batch = collator(PAIRS)
    assert batch["input_ids"].shape[1] <= 40 and "labels" not in batch
    rows = [Example(dict(zip("ab", pair, strict=True)), ("a", "b")) for pair in PAIRS]
    expected = torch.tensor(Prompted(model, pvp).scores(rows), dtype=torch.float32)
    torch.testing.assert_close(collator.scores(model.network, batch), expected, atol=2e-4, rtol=0)


def test_every_form_of_a_row_gives_the_same_batch(tokenizer):
    collator, texts = PVPCollator(REVIEW, tokenizer), ["A joy.", "So cold and dull.", "Hm"]
    dicts = [{"text": text, "label": n} for text, n in zip(texts, [1, 0, None], strict=True)]
    names = ["Positive", "negative", None]
    examples = [Example({"text": t}, ("text",), n) for t, n in zip(texts, names, strict=True)]
    mapped = datasets.Dataset.from_list(dicts).map(lambda row: REVIEW.encode(row, tokenizer))
    expected = collator(texts) | {"labels": torch.tensor([1, 0, -100])}
    for rows in (dicts, examples, list(mapped), list(mapped.with_format("torch"))):
        torch.testing.assert_close(collator(rows), expected)
    assert (expected["input_ids"][range(3), expected["slot"]] == tokenizer.mask_token_id).all()


@pytest.mark.parametrize(
    ("kind", "pvp", "row", "message"),
    [
        ("t5", REVIEW, "Fine", "for masked and causal models"),
        ("gpt2", PVP("A {mask} film: {text}", WORDS), "Fine", "cannot see past the slot"),
        ("roberta", REVIEW.with_label_words({0: "bad", 1: "xyzzy"}), "Fine", "'xyzzy' is"),
        ("bert", REVIEW.with_label_words({0: "bad", 1: "Bad"}), "Fine", "'Bad' is"),
        ("bert", REVIEW.with_label_words({0: "bad", 1: "好"}), "Fine", "UNK"),
        ("roberta", REVIEW, {"label": 1}, "remove_unused_columns=False"),
        ("roberta", REVIEW, {"text": "Fine", "label": "postive"}, "Did you mean 'positive'"),
        ("roberta", BestWord(), ("skip", ""), "skips a row"),
        ("roberta", BestWord(), {"premise": "a", "claim": "b"}, "Which of .* is text_a"),
    ],
)
def test_what_cannot_be_batched_is_refused(tiny, kind, pvp, row, message):
    with pytest.raises(InputError, match=message):
        PVPCollator(pvp, LanguageModel(Model(tiny(kind))).tokenizer)([row])


def test_a_pvp_and_an_example_load_no_torch():
    code = "import sys; from promptkit import PVP, Example; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
