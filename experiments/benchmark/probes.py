"""Fitting CCS at all 13 layers of a base-size model."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from experiments.benchmark.subjects import SEED, loaded, sst2
from experiments.benchmark.timing import OURS, line, race, timed
from promptkit.json_types import JsonObject
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.ccs.probes.normalising import Normalisers
from promptkit.methods.ccs.reader import Reader
from promptkit.models import devices
from promptkit.models.options import DEFAULT_PROBE_MODEL

LAYERS, HIDDEN = 13, 768
PLAIN = "our rendering of CCS's code, one probe after another"


def one_by_one(states: np.ndarray, steps: int = ccs.STEPS) -> float:
    """The best restart's loss on one layer's (pairs, 2, hidden) states."""
    device, losses = devices.device(), []
    first, second = torch.tensor(states, device=device).transpose(0, 1).contiguous()
    for start in ccs.starting_points(HIDDEN + 1, ccs.RESTARTS, SEED):
        probe = torch.nn.Linear(HIDDEN, 1, device=device)
        probe.load_state_dict({"weight": start[None, :-1], "bias": start[-1:]})
        adamw = torch.optim.AdamW(probe.parameters(), ccs.LEARNING_RATE)
        for step in range(steps + 1):
            no, yes = probe(first).sigmoid(), probe(second).sigmoid()
            loss = ((no + yes - 1) ** 2 + torch.min(no, yes) ** 2).mean()
            if step < steps:
                adamw.zero_grad()
                loss.backward()
                adamw.step()
        losses.append(loss.item())
    return min(losses)


def sweeping() -> Iterator[JsonObject]:
    """A sweep of every layer should cost less than the states that it needs."""
    (setup, draw), reader = sst2(), Reader(loaded(DEFAULT_PROBE_MODEL))
    reading = timed(lambda: reader.states(setup.pvps, draw.unlabelled[:100]))
    raw, other = reading.answer, "reading the states"
    fitting = timed(lambda: ccs.fit_ccs(Normalisers.fit("paper", raw)(raw), SEED))
    yield line({OURS: fitting, other: reading}, "CCS, 100 pairs, flan-t5-base", other, 1)


def probing() -> Iterator[JsonObject]:
    """On made-up states with a planted direction."""
    generator = np.random.default_rng(SEED)
    for pairs, target in ((16, 100), (600, 10)):
        states = generator.normal(size=(LAYERS, pairs, 2, HIDDEN)).astype(np.float32)
        states[:, np.arange(pairs), generator.integers(2, size=pairs), :32] += 2
        states -= states.mean(axis=1, keepdims=True)
        sides = {OURS: partial(ccs.fit_ccs, states, SEED), PLAIN: partial(one_by_one, states[0])}
        timings = race(sides, 2)
        difference = abs(ccs.loss_on(states, timings[OURS].answer)[0] - timings[PLAIN].answer)
        yield line(timings, f"CCS, {pairs} pairs", PLAIN, target, difference, scale=LAYERS)
