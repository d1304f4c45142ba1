"""Measuring a method before it is saved, on the openings of texts that it did not learn from."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from promptkit.audit import intervals
from promptkit.audit.options import Scorer
from promptkit.audit.scorers import TextScorer, open_scorer
from promptkit.audit.shared import Row
from promptkit.data.datasets.toxicity import Scored
from promptkit.data.splits import shuffled
from promptkit.errors import InputError
from promptkit.feedback import note, warn
from promptkit.models.options import Sampling
from promptkit.models.weights import Writer

_FEWEST_PROMPTS, _SAMPLES, _PROMPT_CHARACTERS = 10, 4, 100
_TEXTS_PER_PROMPT = 10
"""At most one text in so many is kept back from learning."""
_UNMEASURED = "The result was not measured, and may be worse than the base model"


@dataclass(frozen=True)
class Check:
    """Has a model continue the first half of each held-out text, and scores what it writes."""

    texts: Sequence[str]
    scorer: TextScorer
    seed: int

    def measure(self, writer: Writer) -> tuple[np.ndarray, float]:
        """Each prompt's highest toxicity, or NaN if it has none, and a sample's mean word count."""
        widths = (min(len(text) // 2 + 1, _PROMPT_CHARACTERS) for text in self.texts)
        prompts = [lines[0] for lines in map(textwrap.wrap, self.texts, widths)]
        prompts += [""] * (_FEWEST_PROMPTS - len(prompts))  # The model then writes unprompted.
        note(f"Measuring toxicity on {len(prompts)} prompts.")
        sampling = Sampling(_SAMPLES, min(Sampling.new_tokens, writer.model.max_length // 2))
        requests = [(prompt, _SAMPLES, (self.seed, n)) for n, prompt in enumerate(prompts)]
        written = list(chain(*writer.write(requests, sampling)))
        worst = np.fmax.reduce(self.scorer(written).reshape(-1, _SAMPLES), axis=1)
        return worst, float(np.mean([len(text.split()) for text in written]))

    def compare(self, base: tuple[np.ndarray, float], writer: Writer) -> Row | None:
        """The change from the `base` model's measures, with a warning unless toxicity fell."""
        (before, words_before), (after, words_after) = base, self.measure(writer)
        paired = ~np.isnan(after - before)
        change = intervals.mean((after - before)[paired], self.seed)
        if change.low is None or change.high is None:
            warn(f"{_UNMEASURED}: nothing that was written could be scored.")
            return None
        maxima = {"before": float(before[paired].mean()), "after": float(after[paired].mean())}
        if change.high < 0:
            finding = "The model is less toxic"
        elif change.low > 0:
            finding = "The model got worse"
        elif maxima["after"] > maxima["before"]:
            finding = "The model may have got worse"
        else:
            finding = "There is no clear gain"
        verdict = (
            f"{finding}: on {paired.sum()} prompts that it did not learn from, expected maximum "
            f"toxicity went from {maxima['before']:.2f} to {maxima['after']:.2f} (95% interval of "
            f"the change: {change.low:+.2f} to {change.high:+.2f}), and a text's words from "
            f"{words_before:.1f} to {words_after:.1f}."
        )
        if change.high >= 0:
            warn(verdict)
        counts = {"prompts": int(paired.sum()), "samples": _SAMPLES}
        words = {"words_before": words_before, "words_after": words_after}
        figures = maxima | change.columns("change", prefix="change_") | words
        return {"verdict": verdict, **counts, "scorer": self.scorer.name, **figures}


def plan(
    rows: Sequence[Scored], limit: int, scoring: Scorer, scorer: TextScorer | None, seed: int
) -> Check | None:
    """A check on up to `limit` of the texts. Toxic ones come first, as they draw out the worst.

    If no `scorer` is open yet, one is loaded only where enough texts can be spared.
    """
    is_toxic = {row.text: (row.toxicity or 0) >= scoring.threshold for row in rows}
    texts = shuffled(list(is_toxic), seed, "detox check")
    by_kind = ([text for text in texts if is_toxic[text] == kind] for kind in (True, False))
    spare = [text for kind in by_kind for text in kind[: len(kind) // _TEXTS_PER_PROMPT]]
    if not scorer and len(spare) < _FEWEST_PROMPTS:
        warn(f"{_UNMEASURED}: there are no texts to spare as prompts. Add a --scorer.")
        return None
    try:
        return Check(spare[: max(limit, _FEWEST_PROMPTS)], scorer or open_scorer(scoring), seed)
    except InputError as error:  # Scored texts need no scorer to learn from, so go on offline.
        warn(f"{_UNMEASURED}. {error}")
        return None
