"""Every kind of probe, by name."""

from collections.abc import Callable, Mapping

import numpy as np

from promptkit.methods.ccs.probes import ccs, directions
from promptkit.methods.ccs.probes.readout import Readout

_UNSUPERVISED: Mapping[str, Callable[[np.ndarray, int], Readout]] = {
    "ccs": ccs.fit_ccs,
    "ccs-mlp": ccs.fit_mlp,
    "tpc": lambda states, seed: directions.top_components(states),
    "bss": directions.fit_bss,
    "vinc": lambda states, seed: directions.fit_vinc(states),
}
_SUPERVISED: Mapping[str, Callable[[np.ndarray, np.ndarray], Readout]] = {
    "mass-mean": directions.mass_mean,
    "logistic": directions.fit_logistic,
}


def fit(
    method: str,
    states: np.ndarray,
    seed: int,
    gold: np.ndarray | None = None,
    start: str = "random",
) -> Readout:
    """A probe for each problem in normalised (problems, rows, templates, answers, hidden) states.

    NaN marks a set that is missing. `gold` is each row's true answer, or -1, and only a supervised
    method reads it. Any `start` but random is TPC's direction.
    """
    if method in _SUPERVISED:
        assert gold is not None
        readout = _SUPERVISED[method](states[:, gold >= 0], gold[gold >= 0])
    elif method == "ccs" and start != "random" and states.shape[-2] == 2:
        # The lowest loss of many restarts can belong to a faint feature that is not the answer.
        readout = ccs.fit_ccs(states, seed, start=directions.top_components(states).unit(states))
    else:
        readout = _UNSUPERVISED[method](states, seed)
    return readout if readout.biases is not None else readout.unit(states)
