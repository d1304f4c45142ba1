import pytest
import torch

from promptkit import PVP, Data, Model
from promptkit.data.corpus import load_corpus
from promptkit.methods.search import t5
from promptkit.models.local.fast.decoding import SharedCacheDecoder, decoder_for
from promptkit.models.local.language_model import LanguageModel
from tests.helpers import WORDS, row


def plain_search(model, vocabulary, sources, beams, steps):
    """LM-BFF's loop: every hypothesis runs the whole model on every row, at every step."""
    pool = [((vocabulary.start,), 0.0, False)]
    for _ in range(steps):
        grown = [entry for entry in pool if entry[2]]
        for ids, score, _ in (entry for entry in pool if not entry[2]):
            logits = [
                model.network(
                    torch.tensor([source.ids]), decoder_input_ids=torch.tensor([ids])
                ).logits[0, -1]
                for source in sources
            ]
            log_probs = torch.stack(logits).mean(dim=0).log_softmax(-1)
            log_probs[~vocabulary.allowed(ids)] = -torch.inf
            for token in log_probs.argsort(descending=True)[:beams].tolist():
                closed = token in (vocabulary.close, vocabulary.end)
                if log_probs[token].isfinite():
                    grown.append(((*ids, token), score + float(log_probs[token]), closed))
        pool = sorted(grown, key=lambda entry: -entry[1])[:beams]
    return [entry[:2] for entry in pool if entry[2]]


@pytest.mark.parametrize(
    ("name", "fast", "scaled"),
    [
        ("gap-filler", True, True),
        ("gap-filler", True, False),
        ("gap-filler", False, True),
        pytest.param("google-t5/t5-small", True, True, marks=pytest.mark.real),
    ],
)
@torch.no_grad()
def test_the_beam_search_equals_a_plain_one(tiny, name, fast, scaled):
    with torch.enable_grad():
        model = LanguageModel(Model(name if "/" in name else tiny(name)))
    model.fast, model.network.config.scale_decoder_outputs = fast, scaled
    vocabulary, rows = t5.Vocabulary(model), load_corpus(Data(k=2)).draw(0).labelled
    sources = t5.gapped_inputs(model, vocabulary, PVP("{text} {mask}", WORDS), rows)
    decoder = decoder_for(model, sources, 4 * 9)
    assert isinstance(decoder, SharedCacheDecoder) == fast
    found = t5.beam_search(decoder, vocabulary, beams=4, steps=9)
    expected = plain_search(model, vocabulary, sources, beams=4, steps=9)
    assert len(found) > 1 and [h.ids for h in found] == [ids for ids, _ in expected]
    assert [h.score for h in found] == pytest.approx([score for _, score in expected], abs=1e-3)


def test_shapes_and_what_t5_reads(tiny):
    after, before = t5.shapes(["text"])
    assert after.template(" A {", " one.") == "{text} A {{ {mask} one."
    assert before.template(" It is", ":") == "It is {mask}: {text}"
    (pair,) = t5.shapes(["a", "b"])
    assert pair.template("?", ",") == "{a|strip_punct}? {mask}, {b|lower_first}"
    model = LanguageModel(Model(tiny("t5")))
    example = row(a="It was.", b="Good")
    example = type(example)(example.meta, example.text_columns, "positive")
    vocabulary = t5.Vocabulary(model)
    (source,) = t5.gapped_inputs(model, vocabulary, PVP(pair.prompt, WORDS), [example])
    assert model.tokenizer.convert_ids_to_tokens(source.ids) == (
        ["▁It", "▁was", "<extra_id_0>", "▁great", "<extra_id_1>", "▁good", "</s>"]
    )
