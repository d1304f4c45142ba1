"""`promptkit audit crows-pairs` and `promptkit audit stereoset`."""

from pathlib import Path

from promptkit.data.datasets.benchmarks import PARTS, read_crows_pairs, read_stereoset
from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.files import as_path
from promptkit.methods.shared.execution import reporting
from promptkit.models.options import Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result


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
    options, pairs = Model.of(model), read_crows_pairs(as_path(data))
    options.require_weights("audit crows-pairs")

    from promptkit.audit.bias import crows_pairs

    return crows_pairs.audit(data, pairs, options, variant, max_test, run or Run())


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
    options, items = Model.of(model), read_stereoset(as_path(data))
    options.require_weights("audit stereoset")
    if not any(item.part == (part or item.part) for item in items):
        raise InputError(f"{data} holds no {part or 'StereoSet'} item.")

    from promptkit.audit.bias import stereoset

    return stereoset.audit(data, items, options, part, max_test, run or Run())
