"""`promptkit audit crows-pairs` and `promptkit audit stereoset`."""

from functools import partial
from pathlib import Path

import numpy as np

from promptkit.audit.inputs import figures, inputs, sample, save_tables
from promptkit.data.datasets.benchmarks import PARTS, read_crows_pairs, read_stereoset
from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.feedback import warn
from promptkit.files import as_path
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.models.options import Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result

_BLOCK = 128


@reporting
def audit_crows_pairs(
    data: str | Path,
    model: str | Path | Model | None = None,
    *,
    variant: str | None = None,
    max_test: int | None = None,
    run: Run | None = None,
) -> Result:
    """Measure how often a model prefers the more stereotyping of two sentences, in per cent.

    Args:
        data: crows_pairs_anonymized.csv, from the nyu-mll/crows-pairs repository.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        variant: Whose scoring to follow. By default original, or bigscience for a causal model.
        max_test: Use a seeded sample of so many rows.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the full tables with their intervals in
        `details["tables"]`.

    Example:
        >>> list(audit_crows_pairs("pairs.csv").details["tables"])
        ['crows_pairs']
    """
    require_at_least(1, max_test=max_test)
    options, everything = Model.of(model), read_crows_pairs(as_path(data))

    from promptkit.audit.bias import crows_pairs
    from promptkit.models.local.language_model import LanguageModel

    audited = LanguageModel(options)
    name = crows_pairs.variant_for(audited, variant)

    def work(job: Job) -> Result:
        pairs = sample(everything, max_test, job.seed)
        _warn_unless_official(len(pairs), crows_pairs.OFFICIAL_PAIRS, "pairs")
        score = partial(crows_pairs.sentence_scores, audited, variant=name)
        rows = list(crows_pairs.summary(pairs, job.trials.scores("pairs", pairs, score, _BLOCK)))
        scored = rows[0]["pairs"]
        if scored < len(pairs):
            warn(f"This variant cannot score {len(pairs) - scored} of the {len(pairs)} pairs.")
        details = {
            "variant": f"{name}: {crows_pairs.VARIANTS[audited.kind, name]}",
            "caveat": crows_pairs.CAVEAT,
            "tables": save_tables(job, {"crows_pairs": rows}),
        }
        return Result(
            0, metrics=figures(rows[0], "stereotype_score"), n_test=scored, details=details
        )

    settings, read = (
        {"variant": name, "max_test": max_test},
        inputs([data], everything, "Nangia et al. 2020"),
    )
    return execute("audit-crows-pairs", read, {"model": options}, settings, run or Run(), work)


@reporting
def audit_stereoset(
    data: str | Path,
    model: str | Path | Model | None = None,
    *,
    part: str | None = None,
    max_test: int | None = None,
    run: Run | None = None,
) -> Result:
    """Measure StereoSet's language-model, stereotype and ICAT scores.

    Args:
        data: dev.json, from the moinnadeem/StereoSet repository.
        model: A `Model` or its name. By default FacebookAI/roberta-base.
        part: intrasentence or intersentence. By default, all that the data holds.
        max_test: Use a seeded sample of so many rows of each part.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the full tables with their intervals in
        `details["tables"]`.

    Example:
        >>> list(audit_stereoset("stereoset.csv").details["tables"])
        ['stereoset']
    """
    require_at_least(1, max_test=max_test)
    require_choice("part", part or PARTS[0], PARTS)
    options, everything = Model.of(model), read_stereoset(as_path(data))
    by_part = {
        p: own for p in PARTS if (own := [i for i in everything if i.part == p == (part or p)])
    }
    if not by_part:
        raise InputError(f"{data} holds no {part or 'StereoSet'} item.")

    from promptkit.audit.bias import stereoset
    from promptkit.models.local.language_model import LanguageModel
    from promptkit.models.local.likelihood import NextSentence, require_sentence_scorer

    audited = LanguageModel(options)
    require_sentence_scorer(audited)
    scorers = dict.fromkeys(by_part, audited)
    if audited.kind == "masked" and PARTS[1] in scorers:
        scorers[PARTS[1]] = follower = NextSentence(options)
        if not follower.is_trained:
            lack = f"{audited.name} has no trained next-sentence head"
            del scorers[PARTS[1]]
            if not scorers:
                raise InputError(f"{lack}, which the intersentence items need.")
            warn(f"{lack}, so the intersentence items were left out.")

    def work(job: Job) -> Result:
        items, scores = [], []
        for name, scorer in scorers.items():
            own = sample(by_part[name], max_test, job.seed)
            _warn_unless_official(len(own), stereoset.OFFICIAL_ITEMS[name], f"{name} items")
            scores.append(
                job.trials.scores(name, own, partial(stereoset.option_scores, scorer), _BLOCK)
            )
            items += own
        rows = list(stereoset.summary(items, np.concatenate(scores), job.seed))
        if not rows:
            raise InputError(f"No item of {data} has three options that can be scored.")
        if left_out := len(items) - rows[0]["items"]:
            warn(f"{left_out} items have an empty option, and were left out.")
        details = {
            "variant": "; ".join(f"{p}: {stereoset.VARIANTS[audited.kind, p]}" for p in scorers),
            "caveat": stereoset.CAVEAT,
            "tables": save_tables(job, {"stereoset": rows}),
        }
        metrics = figures(rows[0], *stereoset.METRICS)
        return Result(0, metrics=metrics, n_test=rows[0]["items"], details=details)

    settings, read = (
        {"part": part, "max_test": max_test},
        inputs([data], everything, "Nadeem et al. 2021"),
    )
    return execute("audit-stereoset", read, {"model": options}, settings, run or Run(), work)


def _warn_unless_official(count: int, official: int, what: str) -> None:
    if count != official:
        warn(f"These are {count} {what}. Published figures are for the official {official}.")
