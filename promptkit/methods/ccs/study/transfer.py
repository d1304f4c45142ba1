"""Transfer: each task's probe, and one fitted on all the tasks, is tested on every task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from promptkit.json_types import JsonObject
from promptkit.methods.ccs.baselines import accuracy
from promptkit.methods.ccs.contrast_sets import PAIRS
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.study.case import Case

ALL_DATA = "all data"


def transfer(cases: Mapping[str, Case], method: str) -> Iterator[JsonObject]:
    """A row per source and target. `accuracy` uses the target's sign, `same_sign` the source's."""
    sources = {name: case for name, case in cases.items() if case.can_fit(method)}
    # A supervised probe's priors are only for the labels of the task it learnt.
    probes = {name: replace(case.fit(method), priors=None) for name, case in sources.items()}
    if method == "ccs":
        pooled = _pooled([case.sets.states(PAIRS)[0] for case in cases.values()])
        probes[ALL_DATA] = next(iter(cases.values())).sets.fit("ccs", pooled[None, :, None])
    for source, readout in probes.items():
        needs_sign = source in cases and method not in SUPERVISED
        sign = -1 if needs_sign and cases[source].signs(readout).sum() < 0 else 1
        for target, case in cases.items():
            scores = sign * case.test_scores(readout, signed=True)
            same_sign = accuracy(case.sets.test_credit(scores)) if source in cases else None
            score = accuracy(case.credit(readout))
            yield {"source": source, "task": target, "accuracy": score, "same_sign": same_sign}


def _pooled(states: Sequence[np.ndarray]) -> np.ndarray:
    """(sets, answers, hidden), with NaN where a task has fewer answers than another."""
    answers, padded = max(task.shape[-2] for task in states), []
    for task in states:
        padding = (0, 0), (0, answers - task.shape[-2]), (0, 0)
        padded.append(np.pad(task.reshape(-1, *task.shape[-2:]), padding, constant_values=np.nan))
    return np.concatenate(padded)
