"""One model's probes from each task on every other, and one probe from them all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from promptkit.methods.ccs.baselines import accuracy, credit
from promptkit.methods.ccs.contrast_sets import PAIRS
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.study.case import Case

ALL_DATA = "all data"


def transfer(cases: Mapping[str, Case], method: str = "ccs") -> Iterator[dict[str, Any]]:
    """Test each task's probe on every task.

    `accuracy` sets the sign anew on each target, and `same_sign` keeps the source's.
    """
    able = {name: case for name, case in cases.items() if case.can_fit(method)}
    # A supervised probe's priors are for its own task's labels.
    probes = {name: replace(case.fit(method), priors=None) for name, case in able.items()}
    if method == "ccs":
        pooled = _pooled([case.sets.states(PAIRS)[0] for case in cases.values()])
        probes[ALL_DATA] = next(iter(cases.values())).sets.fit("ccs", pooled[None, :, None])
    for source, readout in probes.items():
        own = None
        if source in cases:
            own = 1 if method in SUPERVISED else cases[source].signs(readout).sum()
        for target, case in cases.items():
            kept = None
            if own is not None:
                scores = case.test_scores(readout, signed=True) * (1 if own >= 0 else -1)
                kept = accuracy(credit(scores, case.test_gold))
            score = accuracy(case.credit(readout))
            yield {"source": source, "task": target, "accuracy": score, "same_sign": kept}


def _pooled(states: Sequence[np.ndarray]) -> np.ndarray:
    """(sets, answers, hidden), with NaN where a task has fewer answers than another."""
    answers = max(own.shape[-2] for own in states)
    sets = [own.reshape(-1, *own.shape[-2:]) for own in states]
    spare = [((0, 0), (0, answers - own.shape[1]), (0, 0)) for own in sets]
    both = zip(sets, spare, strict=True)
    return np.concatenate([np.pad(own, pad, constant_values=np.nan) for own, pad in both])
