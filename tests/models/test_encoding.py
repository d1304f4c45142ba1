from functools import cache

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from promptkit import PVP, InputError, Model
from promptkit.feedback import collect_warnings
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from tests.helpers import WORDS, row

FAMILIES = ["roberta", "bert", "gpt2", "t5"]
SPECIAL = [
    "<mask>",
    "[MASK]",
    "[SEP]",
    "</s>",
    "＜/s＞",
    "<extra_id_0>",
    "{mask}",
    "<pad>",
    " ",
    "\ud83d",
]


@cache
def load(folder, **options):
    return LanguageModel(Model(folder, **options))


def encode(model, template, example, words=WORDS):
    return Prompted(model, PVP(template, words)).cloze(example, encoder=model.encoder)


@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.parametrize("template", ["{text} It was {mask}.", "{mask}: {text}", "{text} ({mask})"])
def test_a_filled_cloze_is_the_tokenizers_own_sentence(tiny, kind, template):
    model = load(tiny(kind))
    if kind == "t5" and "(" in template:
        template = template.replace("(", "[").replace(")", "]")
    cloze = encode(model, template, row(text=" A fine film. "), {"a": "dull", "b": "a waste"})
    for word, ids in zip(["dull", "a waste"], cloze.words, strict=True):
        sentence = template.format(text="A fine film.", mask=word)
        assert list(cloze.filled(ids).ids) == model.tokenizer(sentence)["input_ids"]


@pytest.mark.parametrize("kind", ["roberta", "bert"])
def test_a_break_is_the_tokenizers_own_pair(tiny, kind):
    model = load(tiny(kind))
    cloze = encode(
        model, "{a} {mask}{sep}{b}", row(a="It was", b="A film."), {"a": "zzq", "b": "x"}
    )
    tokens = cloze.filled(cloze.words[0])
    pair = model.tokenizer("It was zzq", "A film.", return_token_type_ids=True)
    assert list(tokens.ids) == pair["input_ids"]
    assert tokens.second_segment == (pair["token_type_ids"].index(1) if kind == "bert" else None)


@pytest.mark.parametrize("kind", FAMILIES)
@given(pieces=st.lists(st.sampled_from(SPECIAL) | st.text(max_size=30), max_size=12))
@example(pieces=SPECIAL)
def test_any_text_stays_text_and_fits(tiny, kind, pieces):
    model = load(tiny(kind), max_length=40)
    cloze = encode(model, "{text} It was {mask}.", row(text="".join(pieces)))
    special = set(model.tokenizer.all_special_ids) - {model.tokenizer.unk_token_id}
    frame = model.encoder.frame
    assert [t for t in cloze.before + cloze.after if t in special] == [*frame.start, *frame.end]
    assert all(len(cloze.filled(word).ids) <= 40 for word in cloze.words)
    assert model.tokenizer.decode(cloze.before).lower().endswith("it was")


def test_truncation_takes_from_the_longest_field_only(tiny):
    model = load(tiny("bert"), max_length=20)
    cloze = encode(model, "{a}? {mask}, {b}.", row(a="good " * 50, b="bad bad"))
    assert cloze.shortened
    assert model.tokenizer.convert_ids_to_tokens(cloze.filled(cloze.words[1]).ids) == (
        ["[CLS]", *["good"] * 12, "?", "great", ",", "bad", "bad", ".", "[SEP]"]
    )


def test_cuts_are_counted_and_an_impossible_fit_is_refused(tiny):
    model = load(tiny(), max_length=12)
    with collect_warnings() as warnings:
        Prompted(model, PVP("{text} {mask}", WORDS)).scores([row(text="good " * 30), row(text="a")])
    assert warnings == ["1 of 2 rows were shortened to fit 12 tokens."]
    with pytest.raises(InputError, match="no room"):
        encode(model, "{text}" + " good" * 12 + " {mask}", row(text="a"))


def test_a_limit_above_the_models_is_capped_aloud(tiny):
    with collect_warnings() as warnings:
        assert LanguageModel(Model(tiny(), max_length=9999)).max_length == 512
    assert "at most 512" in warnings[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [({"a": "Good", "b": "good"}, "same tokens"), ({"a": "很", "b": "x"}, "no tokens")],
)
def test_words_that_the_tokenizer_cannot_tell_apart(tiny, words, message):
    with pytest.raises(InputError, match=message):
        Prompted(load(tiny("bert")), PVP("{text} {mask}", words)).check([row(text="a")])


@pytest.mark.parametrize(
    ("template", "question"),
    [("{text} It was {mask}.", "Fine. It was"), ("{mask}: {text}", "___: Fine.")],
)
def test_chat_puts_the_slot_in_the_assistants_turn(tiny, template, question):
    model = load(tiny("llama"), chat=True)
    cloze = encode(model, template, row(text="Fine."))
    stated = model.tokenizer.decode(cloze.filled(cloze.words[1]).ids)
    assert stated == f"<s>user\n{question}</s><s>assistant\ngreat"


@pytest.mark.real
@pytest.mark.parametrize("name", ["google-t5/t5-small", "FacebookAI/roberta-base"])
def test_real_tokenizers_keep_text_literal(name):
    model = load(name)
    cloze = encode(model, "{text} It was {mask}.", row(text=" ".join(SPECIAL)))
    special = set(model.tokenizer.all_special_ids) - {model.tokenizer.unk_token_id}
    assert not special & {*cloze.before[1:], *cloze.after[:-1]}
    assert model.tokenizer.convert_ids_to_tokens(cloze.after) == [".", "</s>"]
