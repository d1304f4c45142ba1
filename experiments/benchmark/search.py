"""Proposing templates with T5, and ranking them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

import promptkit
from experiments import sheets
from experiments.benchmark.subjects import SEED, gap, loaded, sst2
from experiments.benchmark.timing import OURS, line, race
from promptkit.data.targets import label_ids
from promptkit.methods.search import t5
from promptkit.methods.search.learners import Candidate, FineTuned
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.search.ranking import Ranker
from promptkit.models.local.fast import packing
from promptkit.models.local.fast.decoding import decoder_for
from promptkit.models.local.tokens.frames import Ids
from promptkit.models.options import DEFAULT_GENERATOR
from promptkit.runs.trials import Trials
from promptkit.selection import criteria

BEAMS, DECODED, SAMPLED = 100, 20, 6
# The baseline is 90 trainings, so the model is a small one.
RANKED_ON = "distilbert/distilroberta-base"


@torch.no_grad()
def generating() -> Iterator[dict[str, Any]]:
    (setup, draw), model = sst2(), loaded(DEFAULT_GENERATOR)
    vocabulary, shape = t5.Vocabulary(model), t5.shapes(setup.task.fields)[0]
    pvp = promptkit.PVP(shape.prompt, setup.pvps[0].label_words)
    sources = t5.gapped_inputs(model, vocabulary, pvp, draw.labelled)
    inputs = packing.pad(sources, model.tokenizer.pad_token_id, False, model.network.device).inputs
    kept: dict[Ids, torch.Tensor] = {}

    class Watched:
        def __init__(self) -> None:
            self.decoder = decoder_for(model, sources, BEAMS * t5.MAX_STEPS)
            self.hypotheses = 0

        def logits(self, prefixes: Sequence[Ids]) -> torch.Tensor:
            found, self.hypotheses = self.decoder.logits(prefixes), self.hypotheses + len(prefixes)
            kept[prefixes[-1]] = found[-1].clone()
            return found

    def ours() -> int:
        t5.beam_search(decoder := Watched(), vocabulary, BEAMS)
        return decoder.hypotheses

    def again(prefix: Ids) -> torch.Tensor:
        """As in LM-BFF: the whole model, on a decoder input of fixed length, for one hypothesis."""
        written = torch.tensor([prefix + (0,) * (DECODED - len(prefix))] * len(sources))
        logits = model.network(**inputs, decoder_input_ids=written, use_cache=False).logits
        return logits[:, len(prefix) - 1].mean(dim=0)

    plain = "our rendering of LM-BFF, encoding for each hypothesis"
    timings = race({OURS: ours, plain: lambda: {p: again(p) for p in list(kept)[:SAMPLED]}}, 1)
    difference = max(gap(found, kept[prefix]) for prefix, found in timings[plain].answer.items())
    scale = timings[OURS].answer / len(timings[plain].answer)
    found = line(timings, "t5-base, 32 rows, beam 100", plain, 100, difference, scale=scale)
    yield {**found, "hypotheses": timings[OURS].answer}


def ranking() -> Iterator[dict[str, Any]]:
    """Both sides use promptkit's trainer, so the ratio is that of the schedules alone."""
    file = sheets.DATA / "lm_bff/auto_template/SST-2/16-42.txt"
    (setup, draw), model = sst2(promptkit.Prompts(pvps=file, top=30)), loaded(RANKED_ON)
    effort, rows, pvps = SearchEffort.at("standard"), draw.labelled, setup.pvps
    ranker = Ranker(model, setup.task, rows, Trials(), SEED)

    def every_one() -> int:
        plan = promptkit.Training(updates=effort.fold_updates).plan(effort, len(rows))
        folds = criteria.schedule("cv", [row.label for row in rows], effort.folds, 2)
        candidates = [Candidate(pvp, plan) for pvp in pvps]
        return ranker.race("fine-tuned", candidates, folds, survivors=len(pvps))[0].candidate

    def accuracy(number: int) -> float:
        winner = Candidate(pvps[number], promptkit.Training().plan(effort, len(rows)))
        found = FineTuned(model, setup.task, SEED).log_probs(winner, rows, draw.test)
        return float(np.mean(found.argmax(axis=1) == label_ids(draw.test, setup.task)))

    plain = "fine-tuning every one on every fold"
    timings = race(
        {
            OURS: lambda: (
                ranker.final(pvps, ranker.screen(pvps, effort), effort, "cv")[0].candidate
            ),
            plain: every_one,
        },
        1,
    )
    winners = [timing.answer for timing in timings.values()]
    scores = {number: accuracy(number) for number in set(winners)}
    shortfall = scores[winners[1]] - scores[winners[0]]
    yield {
        **line(
            timings, f"Ranking {len(pvps)} templates, distilroberta", plain, 10, shortfall, 0.01
        ),
        "winners": [[pvps[number].template, round(scores[number], 4)] for number in winners],
    }
