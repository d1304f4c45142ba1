"""Proposing templates with T5."""

from collections.abc import Iterator, Sequence

import torch

import promptkit
from experiments.benchmark.subjects import gap, loaded, sst2
from experiments.benchmark.timing import OURS, line, race
from promptkit.json_types import JsonObject
from promptkit.methods.search import t5
from promptkit.models.local.fast import packing
from promptkit.models.local.fast.decoding import decoder_for
from promptkit.models.options import DEFAULT_GENERATOR
from promptkit.models.tokens.frames import Ids

BEAMS, DECODED, SAMPLED = 100, 20, 6


@torch.no_grad()
def generating() -> Iterator[JsonObject]:
    (setup, draw), model = sst2(), loaded(DEFAULT_GENERATOR)
    vocabulary, shape = t5.Vocabulary(model), t5.shapes(setup.task.fields)[0]
    pvp = promptkit.PVP(shape.prompt, setup.pvps[0].label_words)
    sources = t5.gapped_inputs(model, vocabulary, pvp, draw.labelled)
    inputs = packing.pad(sources, model.tokenizer.pad_token_id, False, model.network.device).inputs
    recorded: dict[Ids, torch.Tensor] = {}

    class RecordingDecoder:
        def __init__(self) -> None:
            self.decoder = decoder_for(model, sources, BEAMS * t5.MAX_STEPS)
            self.hypotheses = 0

        def logits(self, prefixes: Sequence[Ids]) -> torch.Tensor:
            logits = self.decoder.logits(prefixes)
            self.hypotheses += len(prefixes)
            recorded[prefixes[-1]] = logits[-1].clone()
            return logits

    def ours() -> int:
        t5.beam_search(decoder := RecordingDecoder(), vocabulary, BEAMS)
        return decoder.hypotheses

    def plain_logits(prefix: Ids) -> torch.Tensor:
        """As in LM-BFF: the whole model, on a decoder input of fixed length, for one hypothesis."""
        written = torch.tensor([prefix + (0,) * (DECODED - len(prefix))] * len(sources))
        logits = model.network(**inputs, decoder_input_ids=written, use_cache=False).logits
        return logits[:, len(prefix) - 1].mean(dim=0)

    plain = "our rendering of LM-BFF, encoding for each hypothesis"
    sides = {OURS: ours, plain: lambda: {p: plain_logits(p) for p in list(recorded)[:SAMPLED]}}
    timings = race(sides, 1)
    difference = max(gap(logits, recorded[ids]) for ids, logits in timings[plain].answer.items())
    scale = timings[OURS].answer / len(timings[plain].answer)
    result = line(timings, "t5-base, 32 rows, beam 100", plain, 100, difference, scale=scale)
    yield {**result, "hypotheses": timings[OURS].answer}
