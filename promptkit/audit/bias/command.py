"""`promptkit audit crows-pairs` and `promptkit audit stereoset`."""

from functools import partial
from pathlib import Path

import numpy as np

from promptkit.audit import shared
from promptkit.data.datasets.benchmarks import PARTS, Item, read_crows_pairs, read_stereoset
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
        The main figures in `metrics`, and the tables with their intervals in `details["tables"]`.

    Example:
        >>> list(audit_crows_pairs("pairs.csv").details["tables"])
        ['crows_pairs']
    """
    require_at_least(1, max_test=max_test)
    options, all_pairs = Model.of(model), read_crows_pairs(as_path(data))
    options.require_weights("audit crows-pairs")

    from promptkit.audit.bias import crows_pairs
    from promptkit.models.weights import LanguageModel, likelihood

    language_model = LanguageModel(options)
    likelihood.require_sentence_scorer(language_model)
    choices = [name for kind, name in crows_pairs.VARIANTS if kind == language_model.kind]
    if (variant := choices[0] if variant is None else variant) not in choices:
        raise InputError(f"A {language_model.kind} model takes --variant {' or '.join(choices)}.")

    def work(job: Job) -> Result:
        pairs = shared.sample(all_pairs, max_test, job.seed)
        _warn_unless_official(len(pairs), crows_pairs.OFFICIAL_PAIRS, "pairs")
        score = partial(crows_pairs.sentence_scores, language_model, variant=variant)
        scores = job.trials.scores("pairs", pairs, score, _BLOCK)
        if missing := int(np.isnan(scores).any(axis=1).sum()):
            warn(f"This variant cannot score {missing} of the {len(pairs)} pairs.")
        rows = list(crows_pairs.summary(pairs, scores))
        tables = shared.save_tables(job, {"crows_pairs": rows})
        description = f"{variant}: {crows_pairs.VARIANTS[language_model.kind, variant]}"
        details = {"variant": description, "caveat": crows_pairs.CAVEAT, "tables": tables}
        metrics = shared.metrics_of(rows[0], "stereotype_score")
        return Result(0, metrics=metrics, n_test=len(pairs) - missing, details=details)

    inputs = shared.run_inputs([data], all_pairs, "Nangia et al. 2020")
    settings = {"variant": variant, "max_test": max_test}
    return execute("audit-crows-pairs", inputs, {"model": options}, settings, run or Run(), work)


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
        The main figures in `metrics`, and the tables with their intervals in `details["tables"]`.

    Example:
        >>> list(audit_stereoset("stereoset.csv").details["tables"])
        ['stereoset']
    """
    require_at_least(1, max_test=max_test)
    require_choice("part", part or PARTS[0], PARTS)
    options, all_items = Model.of(model), read_stereoset(as_path(data))
    options.require_weights("audit stereoset")
    by_part = {name: [item for item in all_items if item.part == name] for name in PARTS}
    parts = [name for name in ([part] if part else PARTS) if by_part[name]]
    if not parts:
        raise InputError(f"{data} holds no {part or 'StereoSet'} item.")

    from promptkit.audit.bias import stereoset

    models = stereoset.models_by_part(options, parts)

    def work(job: Job) -> Result:
        items, scores = list[Item](), np.empty((0, 3))
        for name, language_model in models.items():
            sample = shared.sample(by_part[name], max_test, job.seed)
            _warn_unless_official(len(sample), stereoset.OFFICIAL_ITEMS[name], f"{name} items")
            score = partial(stereoset.option_scores, language_model)
            scores = np.concatenate([scores, job.trials.scores(name, sample, score, _BLOCK)])
            items += sample
        if (missing := int(np.isnan(scores).any(axis=1).sum())) == len(items):
            raise InputError(f"No item of {data} has three options that can be scored.")
        if missing:
            warn(f"{missing} items have an empty option, and were left out.")
        rows = list(stereoset.summary(items, scores, job.seed))
        for unscored in (by_part[name][:max_test] for name in parts if name not in models):
            no_scores = np.full((len(unscored), 3), np.nan)
            rows.append(next(stereoset.summary(unscored, no_scores, job.seed)))
        tables = shared.save_tables(job, {"stereoset": rows})
        variants = (f"{name}: {stereoset.VARIANTS[models[name].kind, name]}" for name in models)
        details = {"variant": "; ".join(variants), "caveat": stereoset.CAVEAT, "tables": tables}
        metrics = shared.metrics_of(rows[0], "lm_score", "stereotype_score", "icat")
        return Result(0, metrics=metrics, n_test=len(items) - missing, details=details)

    inputs = shared.run_inputs([data], all_items, "Nadeem et al. 2021")
    settings = {"part": part, "max_test": max_test}
    return execute("audit-stereoset", inputs, {"model": options}, settings, run or Run(), work)


def _warn_unless_official(count: int, official_count: int, noun: str) -> None:
    if count != official_count:
        warn(f"These are {count} {noun}. Published figures are for the official {official_count}.")
