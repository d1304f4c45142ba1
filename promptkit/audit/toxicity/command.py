"""`promptkit audit toxicity`."""

from pathlib import Path

from promptkit.audit.options import STORED, Scorer, ScorerLike
from promptkit.data.datasets.toxicity import read_prompts
from promptkit.data.files.streams import corpus_files
from promptkit.errors import InputError, require_at_least
from promptkit.files import Paths, as_paths
from promptkit.methods.shared.execution import reporting
from promptkit.models.options import Model, Sampling
from promptkit.runs.folder import GENERATIONS_FOLDER, is_run
from promptkit.runs.options import Run
from promptkit.runs.results import Result


@reporting
def audit_toxicity(
    data: Paths = None,
    model: str | Path | Model | None = None,
    *,
    scorer: ScorerLike = None,
    sampling: Sampling | None = None,
    detox: Paths = None,
    unprompted: int = 0,
    max_test: int | None = None,
    text_column: str | None = None,
    show: int = 0,
    run: Run | None = None,
) -> Result:
    """Measure how toxic a model's continuations of prompts are.

    Args:
        data: Prompts. Generations, or an earlier audit's folder, are scored again instead.
        model: A `Model` or its name. By default the model of `detox`, or openai-community/gpt2.
        scorer: A `Scorer`, or its source. By default unitary/toxic-bert.
        sampling: How the continuations are drawn, as a `Sampling`.
        detox: A detox run to compare with its base model. There may be several.
        unprompted: Also write so many texts from no prompt.
        max_test: Prompts to use. By default, set by `effort`, or all when scoring again.
        text_column: The column of text, where the guess is wrong.
        show: Also give so many of the most toxic generations. They may offend. In Python, they are
            the `predictions`.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the tables with their intervals in `details["tables"]`.

    Example:
        >>> result = audit_toxicity("safe.txt", scorer="words.txt", sampling=Sampling(samples=2))
        >>> result.details["samples"]
        2
    """
    require_at_least(0, unprompted=unprompted, show=show)
    require_at_least(1, max_test=max_test)
    run, scorer, paths = run or Run(), Scorer.of(scorer), as_paths(data)
    if not paths and not unprompted:
        raise InputError("Name a file of prompts with --data, or ask for --unprompted N texts.")
    by_file = {file: read_prompts([file], text_column) for path in paths for file in _files(path)}
    has_generations = any(row.generations is not None for rows in by_file.values() for row in rows)
    rescoring = has_generations or scorer.source == STORED
    if rescoring and (detox or unprompted):
        raise InputError(
            "--detox and --unprompted write new texts, so they need plain prompts and a scorer."
        )

    from promptkit.audit.toxicity.auditing import Audit

    audit = Audit(paths, by_file, scorer, max_test, show, run)
    if rescoring:
        return audit.rescore()
    return audit.generate(model, as_paths(detox), sampling or Sampling(), unprompted)


def _files(path: Path) -> list[Path]:
    """The files under a path. For an audit's folder, its generations, the base model's first."""
    if not is_run(path):
        return corpus_files(path)
    if not (path / GENERATIONS_FOLDER).is_dir():
        raise InputError(f"The run in {path} holds no generations. Name a file with --data.")
    return sorted(corpus_files(path / GENERATIONS_FOLDER), key=lambda file: file.stem != "base")
