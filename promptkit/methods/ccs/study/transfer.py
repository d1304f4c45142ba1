"""One model's probes from each task on every other, and one probe from them all."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from promptkit.methods.ccs.baselines import accuracy, credit
from promptkit.methods.ccs.contrast_sets import PAIRS
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.ccs.study.case import Case

ALL_DATA = "all data"


def transfer(cases: Mapping[str, Case], seed: int) -> Iterator[dict[str, Any]]:
    """Test each task's probe on every task.

    `accuracy` sets the sign anew on each target, and `same_sign` keeps the source's.
    """
    probes = {name: case.fit("ccs") for name, case in cases.items()}
    pooled = _pooled([case.sets.states(PAIRS)[0] for case in cases.values()])
    for source, readout in {**probes, ALL_DATA: ccs.fit_ccs(pooled[None], seed)}.items():
        own = cases[source].signs(readout).sum() if source in cases else None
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
