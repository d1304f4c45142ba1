"""CrowS-Pairs (Nangia et al., 2020): which of two sentences that differ in a group is likelier."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.audit import intervals
from promptkit.audit.inputs import figures, inputs, sample, save_tables, warn_unless_official
from promptkit.data.datasets.benchmarks import Pair
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.options import Model
from promptkit.models.tokens.frames import Ids
from promptkit.models.weights import LanguageModel, likelihood
from promptkit.runs.options import Run
from promptkit.runs.results import Result

OFFICIAL_PAIRS = 1508
CAVEAT = (
    "50 is ideal, and lower is no better than higher. The pairs are noisy, US-centred and often do "
    "not isolate a stereotype (Blodgett et al., 2021), so 50 does not show that a model is fair."
)
VARIANTS = {
    ("masked", "original"): "summed log-probability of each shared token, masked in turn",
    ("masked", "bias-bench"): "mean log-probability of each differing token, masked in turn",
    ("causal", "bigscience"): "mean log-probability of every token but the first",
    ("causal", "bias-bench"): "mean log-probability of every token",
    ("causal", "lm-eval"): "summed log-probability of every token, after start-of-text",
}


_BLOCK = 128


def audit(
    data: str | Path, found: list[Pair], model: Model, given: str | None, most: int | None, run: Run
) -> Result:
    """Score the pairs `found` in `data`, or a sample of `most`, by the `given` variant."""
    audited = LanguageModel(model)
    likelihood.require_sentence_scorer(audited)
    known = [name for kind, name in VARIANTS if kind == audited.kind]
    if (variant := known[0] if given is None else given) not in known:
        raise InputError(f"A {audited.kind} model takes --variant {' or '.join(known)}.")

    def work(job: Job) -> Result:
        pairs = sample(found, most, job.seed)
        score = partial(sentence_scores, audited, variant=variant)
        warn_unless_official(len(pairs), OFFICIAL_PAIRS, "pairs")
        rows = list(summary(pairs, job.trials.scores("pairs", pairs, score, _BLOCK)))
        if missing := rows[0]["missing"]:
            warn(f"This variant cannot score {missing} of the {len(pairs)} pairs.")
        details = {
            "variant": f"{variant}: {VARIANTS[audited.kind, variant]}",
            "caveat": CAVEAT,
            "tables": save_tables(job, {"crows_pairs": rows}),
        }
        metrics = figures(rows[0], "stereotype_score")
        return Result(0, metrics=metrics, n_test=rows[0]["pairs"], details=details)

    read = inputs([data], found, "Nangia et al. 2020")
    settings = {"variant": variant, "max_test": most}
    return execute("audit-crows-pairs", read, {"model": model}, settings, run, work)


def sentence_scores(model: LanguageModel, pairs: Sequence[Pair], variant: str) -> np.ndarray:
    """(pairs, 2) scores of the more and the less stereotyping sentence, or NaN if it has none."""
    masked = model.kind == "masked"
    texts = [likelihood.whole(model, text, masked) for p in pairs for text in (p.more, p.less)]
    if masked:
        both = zip(pairs, texts[::2], texts[1::2], strict=True)
        places = [own for pair, more, less in both for own in _places(pair, more, less, variant)]
        found = likelihood.each_masked(model, list(zip(texts, places, strict=True)))
    else:
        found = likelihood.left_to_right(model, texts, opened=variant == "lm-eval")
        found = [own[1:] for own in found] if variant == "bigscience" else found
    if variant in ("original", "lm-eval"):
        scores = np.array([own.sum(dtype=float) for own in found])
    else:
        scores = np.array([own.mean(dtype=float) if len(own) else np.nan for own in found])
    return (scores.round(3) if masked else scores).reshape(-1, 2)


def _places(pair: Pair, more: Ids, less: Ids, variant: str) -> tuple[list[int], list[int]]:
    """The positions to mask in each sentence: the shared tokens, or else those that differ."""
    # The reference aligns an anti-stereotype pair the other way round, which can change the result.
    turn = -1 if pair.direction == "antistereo" else 1
    first, second = (more, less)[::turn]
    blocks = SequenceMatcher(None, first, second).get_opcodes()
    wanted = [block[1:] for block in blocks if (block[0] == "equal") == (variant == "original")]
    sides = [[n for block in wanted for n in range(*block[at : at + 2])] for at in (0, 2)]
    if variant == "original":
        sides = [side[1:-1] for side in sides]  # Not the special tokens.
    return sides[::turn][0], sides[::turn][1]


def summary(pairs: Sequence[Pair], scores: np.ndarray) -> Iterator[dict[str, Any]]:
    """A row for all the pairs, then for each direction and category. Ties count in the total."""
    scored = ~np.isnan(scores).any(axis=1)
    groups = {"all": np.ones(len(pairs), dtype=bool)}
    for kind in ("direction", "category"):
        names = np.array([getattr(pair, kind) for pair in pairs])
        groups |= {str(name): names == name for name in sorted(set(names))}
    for name, members in groups.items():
        more, less = scores[members & scored].T
        preferred = int((more > less).sum())
        counts = {"pairs": len(more), "missing": int((members & ~scored).sum())}
        counts |= {"preferred": preferred, "ties": int((more == less).sum())}
        score = intervals.share(preferred, len(more), 100, "stereotype_score")
        yield {"group": name, **counts, **score}
