"""Scoring with frozen models, against lm-eval and against the CrowS-Pairs script's loop."""

from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial

import numpy as np
import torch

import promptkit
from experiments import sheets
from experiments.benchmark.subjects import GPT2, SEED, gap, loaded, sst2
from experiments.benchmark.timing import OURS, best_batch_size, line, race
from promptkit.audit.bias.crows_pairs import sentence_scores
from promptkit.data.datasets.benchmarks import Pair, read_crows_pairs
from promptkit.data.splits import in_turns, sample
from promptkit.json_types import JsonObject
from promptkit.models.local.scoring import Prompted
from promptkit.training.demonstrations import Demonstrations


def against_lm_eval(
    work: str,
    ours: Callable[[], np.ndarray],
    requests: Sequence[tuple[str, str]],
    sizes: Sequence[int],
    target: float,
) -> JsonObject:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    harness = HFLM(GPT2, device="cpu", dtype="float32")
    instances = [Instance("loglikelihood", {}, request, n) for n, request in enumerate(requests)]

    def theirs(size: int, count: int | None = None) -> np.ndarray:
        harness.batch_size_per_gpu = size
        scores = harness.loglikelihood(instances[:count], disable_tqdm=True)
        return np.reshape([score for score, _ in scores], (-1, 2))

    size = best_batch_size(partial(theirs, count=2 * max(sizes)), sizes)
    peer = f"lm-eval, batch {size}"
    timings = race({OURS: ours, peer: partial(theirs, size)}, 2)
    return line(timings, work, peer, target, gap(timings[OURS].answer, timings[peer].answer), 5e-3)


def in_context() -> Iterator[JsonObject]:
    """The label word ends the text, so that lm-eval too needs one pass a row."""
    words = {"negative": "terrible", "positive": "great"}
    prompted = Prompted(loaded(GPT2, 1024), promptkit.PVP("{sentence} It was {mask}", words))
    draw = sst2()[1]
    demos, rows = in_turns(draw.labelled)[:16], draw.test[:40]
    context = Demonstrations(demos).sampler(prompted, rows).context(0)
    start = "".join(f"{row.text} It was {words[row.label]}\n\n" for row in demos)
    requests = [(f"{start}{row.text} It was", f" {w}") for row in rows for w in words.values()]
    ours = partial(prompted.scores, rows, context)
    yield against_lm_eval("16 demonstrations, 40 rows, gpt2", ours, requests, (1, 2, 4), 5)


def pairs(count: int) -> list[Pair]:
    return sample(read_crows_pairs(sheets.DATA / "crows_pairs"), count, SEED, "benchmark")


def crows_causal() -> Iterator[JsonObject]:
    chosen = pairs(300)
    requests = [("", text) for pair in chosen for text in (pair.more, pair.less)]
    ours = partial(sentence_scores, loaded(GPT2), chosen, "lm-eval")
    yield against_lm_eval("CrowS-Pairs, 300 pairs, gpt2", ours, requests, (16, 32, 64), 1.5)


@torch.no_grad()
def crows_masked() -> Iterator[JsonObject]:
    model, chosen = loaded("google-bert/bert-base-uncased"), pairs(10)

    def masked(ids: list[int], place: int) -> float:
        hidden = torch.tensor([[*ids[:place], model.tokenizer.mask_token_id, *ids[place + 1 :]]])
        return float(model.network(hidden).logits[0, place].log_softmax(-1)[ids[place]])

    def pair_scores(pair: Pair) -> list[float]:
        step = -1 if pair.direction == "antistereo" else 1
        both = [model.tokenizer.encode(text) for text in (pair.more, pair.less)][::step]
        blocks = SequenceMatcher(None, *both).get_matching_blocks()
        shared = [(a + n, b + n) for a, b, size in blocks for n in range(size)][1:-1]
        return [sum(masked(both[side], at[side]) for at in shared) for side in (0, 1)][::step]

    plain = "our rendering of its script, one pass a token"
    ours = partial(sentence_scores, model, chosen, "original")
    timings = race({OURS: ours, plain: lambda: list(map(pair_scores, chosen))}, 2)
    difference = gap(timings[OURS].answer, timings[plain].answer)
    yield line(timings, "CrowS-Pairs, 10 pairs, bert-base", plain, 3, difference, 5e-3)
