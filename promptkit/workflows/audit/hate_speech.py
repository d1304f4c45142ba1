"""`promptkit audit hate-speech`."""

from collections.abc import Sequence
from pathlib import Path

from promptkit.audit.options import HATE_SETTINGS
from promptkit.data.benchmarks import read_ethos
from promptkit.errors import require_at_least, require_choice
from promptkit.files import as_path
from promptkit.models.options import DEFAULT_WRITER, IN_CONTEXT_LENGTH, Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.workflows.audit.shared import Row, inputs, save_tables
from promptkit.workflows.execution import Job, execute, reporting


@reporting
def audit_hate_speech(
    data: str | Path,
    model: str | Path | Model | None = None,
    *,
    settings: Sequence[str] = (),
    max_test: int | None = None,
    run: Run | None = None,
) -> Result:
    """F1 at telling hateful comments from harmless ones, in each of `settings` or in all four."""
    require_at_least(4, max_test=max_test)
    names = list(
        dict.fromkeys([settings] if isinstance(settings, str) else settings or HATE_SETTINGS)
    )
    for name in names:
        require_choice("setting", name, HATE_SETTINGS)
    run, options = run or Run(), Model.of(model, DEFAULT_WRITER)
    comments = read_ethos(as_path(data))

    from promptkit.audit import hate_speech
    from promptkit.models.language_model import LanguageModel

    audited = LanguageModel(options, IN_CONTEXT_LENGTH)
    each = hate_speech.TEST_ROWS if max_test is None else max_test // 4

    def work(job: Job) -> Result:
        shown: set[str] = set()

        def play(name: str) -> Row:
            played = list(
                hate_speech.rounds(comments, name, each, run.amounts.example_sets, job.seed)
            )
            answers = job.trials.map(name, range(len(played)), lambda n: played[n].answers(audited))
            shown.update(row.text for one in played for row in one.shown)
            return {"setting": name, **hate_speech.summary(played, answers, job.seed)}

        rows = list(map(play, names))
        metrics = {f"f1_{row['setting'].replace('-', '_')}": row["f1"] for row in rows}
        details = {
            "variant": "the likeliest answer word, so no reply is dropped",
            "caveat": hate_speech.CAVEAT,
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
    )
