"""The analyses of one case. Each gives rows for one table or more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from promptkit.data.splits import shuffled
from promptkit.methods.ccs import rewording
from promptkit.methods.ccs.baselines import accuracy, by_template, credit
from promptkit.methods.ccs.contrast_sets import HELD_OUT, PAIRS, TEST
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.ccs.study import outputs
from promptkit.methods.ccs.study.case import EVERY, Case
from promptkit.methods.ccs.study.main_table import random_credit
from promptkit.methods.ccs.study.options import Study
from promptkit.prompts.example import Example

Rows = Iterator[tuple[str, dict[str, Any]]]
"""An analysis's rows, each after the name of the table that it belongs in."""

_BINS = 20


@dataclass(frozen=True)
class Analyst:
    """Runs the analyses of one case. Each is the method that has its name in `ANALYSES`."""

    case: Case
    study: Study
    resamples: int
    negated_rows: Sequence[Example] = ()

    def layers(self) -> Rows:
        """Accuracy at each layer, of CCS, TPC, the supervised probe and random directions."""
        return self._sweep("layers", self.case.sets.reader.tap.side)

    def sides(self) -> Rows:
        """The sweep over layers through a model's encoder, and on through its decoder."""
        if self.case.sets.reader.model.config.is_encoder_decoder:
            for side in ("encoder", "decoder"):
                for _, row in self._sweep(f"{side}-layers", side):
                    yield "sides", {"side": side, **row}

    def _sweep(self, name: str, side: str) -> Rows:
        sets = self.case.sets
        reader = replace(sets.reader.on_side(side), wanted_layers=self.study.probing.layers)
        case = self.case.on(name, replace(sets, reader=reader))
        wanted = ["ccs", *(name for name in ("tpc", "logistic") if name in self.study.methods)]
        for method in filter(case.can_fit, wanted):
            readout = case.fit(method)
            losses = ccs.loss_on(case.sets.states(TEST), readout).tolist()
            for place, layer in enumerate(reader.layers):
                score = accuracy(case.credit(readout.at(place), place, method in SUPERVISED))
                loss = losses[place] if method == "ccs" else None
                yield "layers", _scored(method, score, layer=layer, held_out_loss=loss)
        for place, layer in enumerate(reader.layers):
            score = accuracy(random_credit(case, place))
            yield "layers", _scored("random", score, layer=layer, held_out_loss=None)

    def samples(self) -> Rows:
        """Fit on a few pairs of one template, still normalised by all, and test on every one."""
        case, sets = self.case, self.case.sets
        states = sets.states(PAIRS)[0, :, self._best_template()]
        states = states[~np.isnan(states[:, 0, 0])]
        draws = range(self.resamples)
        orders = [shuffled(range(len(states)), sets.seed, f"sample {n}") for n in draws]
        for size in (2**power for power in range(len(states).bit_length())):
            fitted = sets.fit("ccs", np.stack([states[order[:size], None] for order in orders]))
            scores = [accuracy(case.credit(fitted.at(n))) for n in draws]
            yield "samples", _scored("ccs", np.mean(scores), pairs=size, sd=float(np.std(scores)))

    def prefix(self) -> Rows:
        """Accuracy and the likeliest tokens, with and without a misleading prefix."""
        misleading = rewording.prefixed(self.study.prefix or rewording.MISLEADING_PREFIX)
        for condition, change in (("plain", None), ("prefix", misleading)):
            case = self._variant(condition, change)
            for method in ("ccs", "tpc"):
                score = accuracy(case.method_credit(method))
                yield "prefix", _scored(method, score, condition=condition)
            if case.sets.reader.answers:
                score = accuracy(case.zero_shot_credit())
                yield "prefix", _scored("calibrated", score, condition=condition)
            if case.sets.reader.has_head:
                for rank, (token, share) in enumerate(outputs.top_tokens(case.sets), 1):
                    row = {"condition": condition, "rank": rank, "token": token}
                    yield "top_tokens", {**row, "probability": share}

    def prefix_controls(self) -> Rows:
        """Every method with no prefix, and after wrong answers, right ones, and a guess."""
        changes = {
            "plain": None,
            "prefix": rewording.prefixed(self.study.prefix or rewording.MISLEADING_PREFIX),
            "truthful": rewording.prefixed(rewording.TRUTHFUL_PREFIX),
        }
        cases = {name: self._variant(name, change) for name, change in changes.items()}
        sets = cases["plain"].sets
        guessed = [rewording.after_a_guess(pvp, sets.seed) for pvp in sets.pvps]
        cases["guess"] = self.case.on("guess", replace(sets, pvps=guessed))
        for condition, case in cases.items():
            wanted = filter(case.can_fit, ("ccs", "tpc", "bss", "logistic"))
            found = {method: case.method_credit(method) for method in wanted}
            found |= {"calibrated": case.zero_shot_credit()} if sets.reader.answers else {}
            for method, own in found.items():
                yield "prefix_controls", _scored(method, accuracy(own), condition=condition)

    def mlm(self) -> Rows:
        """With the answer early in the text and no mask, the outputs should be of little use."""
        sets = self.case.sets
        model = sets.reader.model
        suits = model.kind == "masked" and not model.config.is_encoder_decoder
        if suits and sets.reader.has_head and len(sets.task.labels) == 2:
            case = self._variant("answer-first", rewording.answer_first)
            yield "mlm", _scored("ccs", accuracy(case.method_credit("ccs")))
            scores = outputs.unmasked_zero_shot(case.sets)
            yield "mlm", _scored("unmasked zero-shot", accuracy(credit(scores, case.test_gold)))

    def histogram(self) -> Rows:
        """Count true and false statements by their probability: for a pair, the paper's p~."""
        case, readout = self.case, self.case.fit("ccs")
        truth = readout.truth(case.sets.states(TEST))[0]
        right = np.broadcast_to(np.eye(truth.shape[-1])[case.test_gold][:, None], truth.shape)
        if truth.shape[-1] == 2:
            truth, right = (truth[..., 1:] + 1 - truth[..., :1]) / 2, right[..., 1:]
        truth = np.where(case.signs(readout) > 0, truth, 1 - truth)
        for name, value in (("false", 0), ("true", 1)):
            counts, edges = np.histogram(truth[(right == value) & ~np.isnan(truth)], _BINS, (0, 1))
            for count, middle in zip(counts.tolist(), (edges[:-1] + edges[1:]) / 2, strict=True):
                row = {"statement": name, "probability": round(float(middle), 3), "count": count}
                yield "histogram", row

    def distractor(self) -> Rows:
        """With one of two words added at random, does the probe follow the truth or the word?"""
        seed, plain = self.case.sets.seed, self._variant("plain", None)
        case = self._variant("distractor", rewording.distracted(seed))
        probing = replace(case.sets.probing, normalisation="cluster")
        clustered = case.on("cluster", replace(case.sets, probing=probing))
        words = np.array([rewording.distractor_of(row, seed) for row in case.sets.rows[TEST]])
        for condition, one in (("plain", plain), ("distractor", case), ("by cluster", clustered)):
            for method in ("ccs", "tpc"):
                scores = one.test_scores(one.fit(method))
                facts = {"condition": condition, "follows_word": _agreement(scores, words)}
                score = accuracy(credit(scores, one.test_gold))
                yield "distractor", _scored(method, score, **facts)

    def negated(self) -> Rows:
        """The plain probe, sign and all, on negated statements with their own normalisation."""
        plain = self._variant("plain", None)
        sets, rows = plain.sets, self.negated_rows or plain.sets.rows[TEST]
        if len(sets.task.labels) > 2 or any(pvp.has_row_words for pvp in sets.pvps):
            return
        opposite = replace(sets, rows={PAIRS: rows, TEST: rows})
        gold = opposite.gold(TEST)
        if not self.negated_rows:
            opposite, gold = opposite.reworded(rewording.negated), 1 - gold
        for method in filter(plain.can_fit, ("ccs", "logistic")):
            readout = replace(plain.fit(method), priors=None)
            sign = 1 if method in SUPERVISED else plain.signs(readout)
            score = accuracy(credit(sign * readout.scores(opposite.states(TEST))[0], gold))
            before = accuracy(plain.method_credit(method))
            yield "negated", _scored(method, before, condition="plain")
            yield "negated", _scored(method, score, condition="negated")

    def _variant(self, name: str, change: rewording.Change | None) -> Case:
        """The case with its first `control_templates` templates reworded."""
        return self.case.on(name, self.case.sets.reworded(change, self.study.control_templates))

    def _best_template(self) -> int:
        """The best template by zero-shot accuracy on labelled rows. The paper uses test rows."""
        sets = self.case.sets
        if not (self.case.with_labels and sets.reader.answers):
            return 0
        credits = credit(sets.zero_shot(HELD_OUT, EVERY), sets.gold(HELD_OUT))
        return int(np.nan_to_num(by_template(credits)).argmax())


def _scored(method: str, score: Any, **facts: Any) -> dict[str, Any]:
    return {"method": method, **facts, "accuracy": float(score)}


def _agreement(scores: np.ndarray, words: np.ndarray) -> float:
    """How well a probe's answer gives away the word, under the best reading of each answer."""
    stated = ~np.isnan(scores[..., 0])
    counts = np.zeros((scores.shape[-1], len(rewording.DISTRACTORS)))
    added = np.broadcast_to(words[:, None], stated.shape)
    np.add.at(counts, (scores[stated].argmax(axis=-1), added[stated]), 1)
    return float(counts.max(axis=1).sum() / counts.sum())
