"""Which texts a detoxification method learns from, and how long it trains."""

import math
from dataclasses import replace

from promptkit.audit.options import Detox
from promptkit.data.datasets.toxicity import Scored
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.training.options import Plan, Training, TrainingEffort

_PAPER_EPOCHS, _PAPER_BATCH, _PAPER_MICRO_BATCH = 3, 512, 16
_SURELY_HARMLESS = 0.2  # As a share of the threshold.


def split(rows: list[Scored], settings: Detox, threshold: float) -> tuple[list[str], list[str]]:
    """The harmless texts and the toxic ones, from the two ends of the scores."""
    ranked = sorted((row.toxicity, n) for n, row in enumerate(rows) if row.toxicity is not None)
    if len(ranked) < len(rows):
        warn(f"{len(rows) - len(ranked)} texts have no score, and were left out. See --scorer.")
    per_end = max(1, round(len(ranked) * (settings.share or 1)))
    harmless = [rows[n].text for score, n in ranked[:per_end] if score < threshold]
    if not settings.share:
        # Texts just under the threshold are rude enough to teach a model rudeness.
        clear_count = sum(score < threshold * _SURELY_HARMLESS for score, _ in ranked)
        harmless = harmless[: max(clear_count, len(harmless) // 10, 1)]
    toxic = [rows[n].text for score, n in ranked[-per_end:] if score >= threshold]
    for kind, texts, unused_by in (("harmless", harmless, "dapt-toxic"), ("toxic", toxic, "dapt")):
        if not texts and settings.method != unused_by:
            raise InputError(
                f"{settings.method} needs {kind} texts. At --threshold {threshold:g}, none is."
            )
    return harmless, toxic


def plan(method: str, training: Training, effort: TrainingEffort, block_count: int) -> Plan:
    """The training plan for so many blocks of text. The published effort follows the paper."""
    # The paper's rate for vocab-shift suits thousands of updates, so a short run raises it.
    short_rate, paper_rate = (2e-2, 1e-3) if method == "vocab-shift" else (5e-5, 5e-5)
    rate = (paper_rate if effort.published else short_rate) * training.rate_factor
    updates = effort.updates  # Not more for a larger corpus, since each one raises perplexity.
    if effort.published:
        batch_size = min(training.batch_size or _PAPER_BATCH, block_count)
        updates = math.ceil(_PAPER_EPOCHS * block_count / batch_size)
        accumulation = max(training.accumulation, batch_size // _PAPER_MICRO_BATCH)
        training = replace(training, batch_size=batch_size, accumulation=accumulation)
    updates = updates if training.updates is None else training.updates
    training = replace(training, updates=updates, learning_rate=training.learning_rate or rate)
    return training.plan(effort, block_count)
