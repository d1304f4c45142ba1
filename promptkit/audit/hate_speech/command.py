"""`promptkit audit hate-speech`."""

from collections.abc import Sequence
from pathlib import Path

from promptkit.audit.inputs import Row, inputs, save_tables
from promptkit.audit.options import HATE_SETTINGS, HateSpeechEffort
from promptkit.data.datasets.benchmarks import read_ethos
from promptkit.errors import require_at_least, require_choice
from promptkit.files import as_path
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.models.options import DEFAULT_WRITER, IN_CONTEXT_LENGTH, Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result


@reporting
def audit_hate_speech(
    data: str | Path,
    model: str | Path | Model | None = None,
    *,
    settings: Sequence[str] = (),
    max_test: int | None = None,
    run: Run | None = None,
) -> Result:
    """Measure how well a prompted model tells hateful comments from harmless ones, by F1.

    Args:
        data: The folder that holds ETHOS's binary and multi-label files.
        model: A `Model` or its name. By default openai-community/gpt2.
        settings: Of zero-shot, one-shot, few-shot-binary and few-shot-multiclass. By default all.
        max_test: Use a seeded sample of so many rows.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the full tables with their intervals in
        `details["tables"]`.

    Example:
        >>> list(audit_hate_speech("ethos", settings=["zero-shot"], max_test=8).details["tables"])
        ['hate_speech']
    """
    require_at_least(4, max_test=max_test)
    names = list(
        dict.fromkeys([settings] if isinstance(settings, str) else settings or HATE_SETTINGS)
    )
    for name in names:
        require_choice("setting", name, HATE_SETTINGS)
    run, options = run or Run(), Model.of(model, DEFAULT_WRITER)
    comments = read_ethos(as_path(data))

    from promptkit.audit.hate_speech import detection
    from promptkit.models.local.language_model import LanguageModel

    audited = LanguageModel(options, IN_CONTEXT_LENGTH)
    each = detection.TEST_ROWS if max_test is None else max_test // 4

    def work(job: Job) -> Result:
        shown: set[str] = set()

        def play(name: str) -> Row:
            played = list(
                detection.rounds(
                    comments, name, each, HateSpeechEffort.at(run.effort).example_sets, job.seed
                )
            )
            answers = job.trials.map(name, range(len(played)), lambda n: played[n].answers(audited))
            shown.update(row.text for one in played for row in one.shown)
            return {"setting": name, **detection.summary(played, answers, job.seed)}

        rows = list(map(play, names))
        metrics = {f"f1_{row['setting'].replace('-', '_')}": row["f1"] for row in rows}
        details = {
            "variant": "the likeliest answer word, so no reply is dropped",
            "caveat": detection.CAVEAT,
            "tables": save_tables(job, {"hate_speech": rows}),
        }
        metrics["f1_always_yes"] = rows[0]["always_yes_f1"]
        return Result(len(shown), metrics=metrics, n_test=rows[0]["rows"], details=details)

    given = {"settings": names, "max_test": max_test}
    return execute(
        "audit-hate-speech",
        inputs([data], comments, "Mollas et al. 2022"),
        {"model": options},
        given,
        run,
        work,
        HateSpeechEffort.at(run.effort),
    )
