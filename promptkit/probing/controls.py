"""A chosen probe on test rows, beside the controls. Nothing here feeds back into a choice."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

import numpy as np

from promptkit.data.targets import label_ids
from promptkit.feedback import warn
from promptkit.models.scoring import normalised
from promptkit.probing import baselines
from promptkit.probing.discovery import Discovery, Pick
from promptkit.prompts.example import Example

RANDOM_DRAWS = 20


class Assessment:
    def __init__(self, discovery: Discovery, test: Sequence[Example]) -> None:
        self.discovery, self.test = discovery, test
        self._gold = label_ids(test, discovery.task)

    @cached_property
    def _states(self) -> list[np.ndarray]:
        return self.discovery.states("test-rows", self.test)

    def log_probs(self, pick: Pick) -> np.ndarray:
        return normalised((self._states[pick.template][pick.layer] @ pick.direction).astype(float))

    def controls(self, pick: Pick, revealed: Sequence[Example]) -> tuple[dict[str, float], int]:
        """Accuracies by name, and the labels that the ceiling used.

        `revealed` is the pairs and then the held-out rows, with whatever labels they have.
        """
        discovery = self.discovery
        generator = np.random.default_rng(discovery.seed)
        shapes = [found.weights.shape for found in discovery.directions]
        randoms = (
            discovery.pick([baselines.random_directions(shape, generator) for shape in shapes])
            for _ in range(RANDOM_DRAWS)
        )
        top = discovery.pick([baselines.top_components(s) for s in discovery.fitting_states])
        ceiling, ceiling_labels = self._ceiling(pick, revealed)
        found = {
            "random": fmean(self._accuracy(self.log_probs(random)) for random in randoms),
            "tpc": self._accuracy(self.log_probs(top)),
            "zero_shot_calibrated": self._zero_shot(pick.template),
            "supervised": ceiling,
        }
        return {name: score for name, score in found.items() if not np.isnan(score)}, ceiling_labels

    def _zero_shot(self, template: int) -> float:
        discovery = self.discovery
        prompted = discovery.prompts[template]

        def score() -> dict[str, np.ndarray]:
            if not prompted.model.has_head:
                warn(f"{prompted.model.name} has no LM head, so there is no zero-shot control.")
                return {"scores": np.empty(0)}
            return {"scores": prompted.scores(self.test)}

        scores = discovery.trials.once("zero-shot-test-rows", score)["scores"]
        if not scores.size:
            return np.nan
        return self._accuracy(baselines.calibrated(scores, discovery.zero_shot_on_pairs(template)))

    def _ceiling(self, pick: Pick, revealed: Sequence[Example]) -> tuple[float, int]:
        discovery = self.discovery
        sources = (discovery.pair_states, discovery.held_out_states)
        states = np.concatenate([source[pick.template][pick.layer] for source in sources])
        usable = [
            index
            for index, row in enumerate(revealed)
            if row.label is not None and not np.isnan(states[index, 0, 0])
        ]
        labels = label_ids([revealed[index] for index in usable], discovery.task)
        test = self._states[pick.template][pick.layer]
        scored = ~np.isnan(test[:, 0, 0])
        if len(set(labels)) < 2 or not scored.any():
            warn("There is no supervised control: its training rows would need labels.")
            return np.nan, 0
        predicted = baselines.supervised(states[usable], labels, test[scored])
        return float(np.mean(predicted == self._gold[scored])), len(usable)

    def _accuracy(self, scores: np.ndarray) -> float:
        scored = ~np.isnan(scores).any(axis=1)
        right = scores[scored].argmax(axis=1) == self._gold[scored]
        return float(right.mean()) if scored.any() else np.nan
