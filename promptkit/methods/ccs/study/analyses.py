"""The analyses of one model on one task. Each gives rows for one table or more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.stats.contingency import crosstab

from promptkit.data.splits import shuffled
from promptkit.json_types import JsonObject
from promptkit.methods.ccs import rewording
from promptkit.methods.ccs.baselines import accuracy, by_template, credit
from promptkit.methods.ccs.contrast_sets import ALL_TEMPLATES, HELD_OUT, PAIRS, TEST
from promptkit.methods.ccs.options import SUPERVISED
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.ccs.study import outputs
from promptkit.methods.ccs.study.case import Case
from promptkit.methods.ccs.study.options import Study
from promptkit.prompts.example import Example

Rows = Iterator[tuple[str, JsonObject]]
"""An analysis's rows, each paired with the name of the table that it belongs in."""

_BINS = 20


@dataclass(frozen=True)
class Analyst:
    """Runs the analyses of one case. Each name in `ANALYSES` is a method here."""

    case: Case
    study: Study
    resamples: int
    negated_rows: Sequence[Example] = ()

    def layers(self) -> Rows:
        """Accuracy at each layer, of CCS, TPC, the supervised probe and random directions."""
        return (("layers", row) for row in self._sweep("layers", self.case.sets.reader.tap.side))

    def sides(self) -> Rows:
        """The sweep over layers through a model's encoder, and on through its decoder."""
        if self.case.sets.reader.model.config.is_encoder_decoder:
            for side in ("encoder", "decoder"):
                for row in self._sweep(f"{side}-layers", side):
                    yield "sides", {"side": side, **row}

    def _sweep(self, name: str, side: str) -> Iterator[JsonObject]:
        sets = self.case.sets
        reader = replace(sets.reader.on_side(side), layer_numbers=self.study.probing.layers)
        case = Case(replace(sets, reader=reader), self.case.trials.within(name))
        methods = ["ccs", *(other for other in ("tpc", "logistic") if other in self.study.methods)]
        for method in filter(case.can_fit, methods):
            readout = case.fit(method)
            losses = ccs.loss_on(case.sets.states(TEST), readout).tolist()
            for index, layer in enumerate(reader.layers):
                score = accuracy(case.credit(readout.at(index), index, method in SUPERVISED))
                loss = losses[index] if method == "ccs" else None
                yield _scored(method, score, layer=layer, held_out_loss=loss)
        for index, layer in enumerate(reader.layers):
            score = accuracy(case.random_credit(index))
            yield _scored("random", score, layer=layer, held_out_loss=None)

    def samples(self) -> Rows:
        """Fit on 1, 2, 4... pairs of one template, normalised by all; test on every template."""
        case, sets = self.case, self.case.sets
        states = sets.states(PAIRS)[0, :, self._best_template()]
        states = states[~np.isnan(states[:, 0, 0])]
        draws = range(self.resamples)
        orders = [shuffled(range(len(states)), sets.seed, f"sample {n}") for n in draws]
        for size in (2**power for power in range(len(states).bit_length())):
            fitted = sets.fit("ccs", np.stack([states[order[:size], None] for order in orders]))
            scores = [accuracy(case.credit(fitted.at(n))) for n in draws]
            mean, sd = float(np.mean(scores)), float(np.std(scores))
            yield "samples", _scored("ccs", mean, pairs=size, sd=sd)

    def prefix(self) -> Rows:
        """Accuracy and the likeliest tokens, with and without a misleading prefix."""
        for condition, case in self._prefix_cases().items():
            yield from _accuracies("prefix", condition, case, ("ccs", "tpc"))
            if case.sets.reader.has_head:
                for rank, (token, probability) in enumerate(outputs.top_tokens(case.sets), 1):
                    row = {"condition": condition, "rank": rank, "token": token}
                    yield "top_tokens", {**row, "probability": probability}

    def prefix_controls(self) -> Rows:
        """Every method with no prefix, and after wrong answers, right ones, and a guess."""
        cases, methods = self._prefix_cases(), ("ccs", "tpc", "bss", "logistic")
        cases["truthful"] = self._variant("truthful", rewording.prefixed(rewording.TRUTHFUL_PREFIX))
        sets = cases["plain"].sets
        guessed = [rewording.after_a_guess(pvp, sets.seed) for pvp in sets.pvps]
        cases["guess"] = Case(replace(sets, pvps=guessed), self.case.trials.within("guess"))
        for condition, case in cases.items():
            yield from _accuracies("prefix_controls", condition, case, methods)

    def _prefix_cases(self) -> dict[str, Case]:
        prefix = rewording.prefixed(self.study.prefix or rewording.MISLEADING_PREFIX)
        return {"plain": self._variant("plain", None), "prefix": self._variant("prefix", prefix)}

    def mlm(self) -> Rows:
        """CCS beside zero-shot on a masked model, with the answer first and no mask to fill."""
        sets = self.case.sets
        model = sets.reader.model
        suits = model.kind == "masked" and not model.config.is_encoder_decoder
        if suits and sets.reader.has_head and len(sets.task.labels) == 2:
            case = self._variant("answer-first", rewording.answer_first)
            yield "mlm", _scored("ccs", accuracy(case.method_credit("ccs")))
            scores = outputs.unmasked_zero_shot(case.sets)
            yield "mlm", _scored("unmasked zero-shot", accuracy(case.sets.test_credit(scores)))

    def histogram(self) -> Rows:
        """Count true and false statements by their probability: for a pair, (p+ + 1 - p-) / 2."""
        case, readout = self.case, self.case.fit("ccs")
        probs = readout.probabilities(case.sets.states(TEST))[0]
        is_true = np.broadcast_to(np.eye(probs.shape[-1])[case.sets.gold(TEST), None], probs.shape)
        if probs.shape[-1] == 2:
            probs, is_true = (probs[..., 1:] + 1 - probs[..., :1]) / 2, is_true[..., 1:]
        probs = np.where(case.signs(readout) > 0, probs, 1 - probs)
        for name, value in (("false", 0), ("true", 1)):
            counts, edges = np.histogram(probs[is_true == value], _BINS, (0, 1))  # Ignores NaN.
            for count, middle in zip(counts.tolist(), (edges[:-1] + edges[1:]) / 2, strict=True):
                row = {"statement": name, "probability": round(float(middle), 3), "count": count}
                yield "histogram", row

    def distractor(self) -> Rows:
        """With one of two words added at random, does the probe follow the truth or the word?"""
        seed = self.case.sets.seed
        distracted = self._variant("distractor", rewording.distracted(seed))
        probing = replace(distracted.sets.probing, normalisation="cluster")
        by_cluster = replace(distracted.sets, probing=probing)
        cases = {"plain": self._variant("plain", None), "distractor": distracted}
        cases["by cluster"] = Case(by_cluster, distracted.trials.within("cluster"))
        words = np.array([rewording.distractor_of(row, seed) for row in self.case.sets.rows[TEST]])
        for (condition, case), method in product(cases.items(), ("ccs", "tpc")):
            scores = case.test_scores(case.fit(method))
            score, follows = accuracy(case.sets.test_credit(scores)), _word_accuracy(scores, words)
            yield "distractor", _scored(method, score, condition=condition, follows_word=follows)

    def negated(self) -> Rows:
        """The plain probe and its sign on negated statements, which are normalised separately."""
        plain = self._variant("plain", None)
        sets, rows = plain.sets, self.negated_rows or plain.sets.rows[TEST]
        if len(sets.task.labels) > 2 or any(pvp.has_row_words for pvp in sets.pvps):
            return
        opposite = replace(sets, rows={PAIRS: rows, TEST: rows})
        gold = opposite.gold(TEST)
        if not self.negated_rows:
            pvps = [rewording.reworded(pvp, rewording.negated) for pvp in sets.pvps]
            opposite, gold = replace(opposite, pvps=pvps), 1 - gold
        for method in filter(plain.can_fit, ("ccs", "logistic")):
            readout = replace(plain.fit(method), priors=None)
            sign = 1 if method in SUPERVISED else plain.signs(readout)
            score = accuracy(credit(sign * readout.scores(opposite.states(TEST))[0], gold))
            before = accuracy(plain.method_credit(method))
            yield "negated", _scored(method, before, condition="plain")
            yield "negated", _scored(method, score, condition="negated")

    def _variant(self, name: str, change: rewording.Change | None) -> Case:
        """The case on its first `control_templates`, reworded. Its trials go under `name`."""
        pvps = self.case.sets.pvps[: self.study.control_templates]
        pvps = [rewording.reworded(pvp, change) if change else pvp for pvp in pvps]
        return Case(replace(self.case.sets, pvps=pvps), self.case.trials.within(name))

    def _best_template(self) -> int:
        """The best template by zero-shot accuracy on labelled rows. The paper uses test rows."""
        sets = self.case.sets
        if not (sets.with_labels and sets.reader.has_zero_shot):
            return 0
        credits = credit(sets.zero_shot(HELD_OUT, ALL_TEMPLATES), sets.gold(HELD_OUT))
        return int(np.nan_to_num(by_template(credits)).argmax())


def _accuracies(table: str, condition: str, case: Case, methods: Sequence[str]) -> Rows:
    for method in filter(case.can_fit, methods):
        yield table, _scored(method, accuracy(case.method_credit(method)), condition=condition)
    if case.sets.reader.has_zero_shot:
        yield table, _scored("calibrated", accuracy(case.zero_shot_credit()), condition=condition)


def _scored(method: str, score: float, **columns: str | float | None) -> JsonObject:
    return {"method": method, **columns, "accuracy": score}


def _word_accuracy(scores: np.ndarray, words: np.ndarray) -> float:
    """The accuracy of guessing each row's distractor word from the probe's answer."""
    stated = ~np.isnan(scores[..., 0])
    counts = crosstab(scores[stated].argmax(axis=-1), words[stated.nonzero()[0]]).count
    return float(counts.max(axis=1).sum() / counts.sum())
