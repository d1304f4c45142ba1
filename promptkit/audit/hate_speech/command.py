"""`promptkit audit hate-speech`."""

from collections.abc import Sequence
from pathlib import Path

from promptkit.audit.options import HATE_SETTINGS
from promptkit.data.datasets.benchmarks import ETHOS_KINDS, read_ethos
from promptkit.errors import require_at_least, require_choice
from promptkit.files import as_path
from promptkit.methods.shared.execution import reporting
from promptkit.models.options import DEFAULT_WRITER, Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result


@reporting
def audit_hate_speech(
    data: str | Path,
    model: str | Path | Model | None = None,
    *,
    settings: Sequence[str] = (),
    max_test: int | None = None,
    categories: Sequence[str] = (),
    run: Run | None = None,
) -> Result:
    """Measure how well a prompted model tells hateful comments from harmless ones, by F1.

    Args:
        data: The folder that holds ETHOS's binary and multi-label files.
        model: A `Model` or its name. By default openai-community/gpt2.
        settings: Of zero-shot, one-shot, few-shot-binary and few-shot-multiclass. By default all.
        max_test: Comments to test on: half neutral, and the rest evenly from the categories. By
            default 60 for each category.
        categories: ETHOS's labels to ask about: race, gender, national_origin, disability,
            religion, sexual_orientation, violence or directed_vs_generalized. By default the
            first two.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the full tables with their intervals in
        `details["tables"]`.

    Example:
        >>> list(audit_hate_speech("ethos", settings=["zero-shot"], max_test=8).details["tables"])
        ['hate_speech']
    """
    categories = [categories] if isinstance(categories, str) else categories
    columns = list(dict.fromkeys("_".join(c.lower().replace("-", " ").split()) for c in categories))
    for column in columns:
        require_choice("category", column, ETHOS_KINDS)
    require_at_least(2 * (len(columns) or 2), max_test=max_test)
    settings = [settings] if isinstance(settings, str) else settings or HATE_SETTINGS
    settings = list(dict.fromkeys(settings))
    for name in settings:
        require_choice("setting", name, HATE_SETTINGS)
    comments = read_ethos(as_path(data), columns or ("race", "gender"))
    options, kinds = Model.of(model, DEFAULT_WRITER), [ETHOS_KINDS[column] for column in columns]

    from promptkit.audit.hate_speech import detection

    return detection.audit(data, comments, options, settings, kinds, max_test, run or Run())
