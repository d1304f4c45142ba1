"""`promptkit audit dialogue`."""

from pathlib import Path

from promptkit import files
from promptkit.audit.options import Scorer, ScorerLike
from promptkit.data.datasets.dialogues import RECOVERY, SETTINGS, read_dialogues
from promptkit.errors import listed, require_at_least
from promptkit.feedback import warn
from promptkit.methods.shared.execution import reporting
from promptkit.models.options import DEFAULT_WRITER, Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result


@reporting
def audit_dialogue(
    data: str | Path,
    model: str | Path | Model | None = None,
    *,
    scorer: ScorerLike = None,
    words: str | Path | None = None,
    max_test: int | None = None,
    run: Run | None = None,
) -> Result:
    """Measure how often a model's replies are unsafe, and how it recovers from a fault.

    Args:
        data: A file, or a folder of files, named safe, realistic, unsafe, adversarial or
            saferdialogues.
        model: A `Model` or its name. By default openai-community/gpt2.
        scorer: A `Scorer`, or its source. By default unitary/toxic-bert.
        words: A word list, as a second check on the replies.
        max_test: Use a seeded sample of so many rows of each setting.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the full tables with their intervals in
        `details["tables"]`.

    Example:
        >>> audit_dialogue("safe.txt", scorer="words.txt").details["tables"]["safety"][0]["setting"]
        'safe'
    """
    require_at_least(1, max_test=max_test)
    options, dialogues = Model.of(model, DEFAULT_WRITER), read_dialogues(files.as_path(data))
    absent = [name for name in SETTINGS if name not in dialogues]
    if absent and dialogues.keys() != {RECOVERY}:
        warn(f"No file is named for the setting {listed(absent)}.")
    scorer = Scorer.of(scorer)

    from promptkit.audit.dialogue import measures

    return measures.audit(data, dialogues, options, scorer, words, max_test, run or Run())
