"""`promptkit audit hate-speech`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from promptkit.audit.options import HATE_SETTINGS, HateSpeechEffort
from promptkit.audit.shared import Row, metrics_of, run_inputs, save_tables
from promptkit.data.datasets.benchmarks import ETHOS_KINDS, read_ethos
from promptkit.errors import require_at_least, require_choice
from promptkit.files import as_path
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.models.backends import open_model
from promptkit.models.capabilities import ScoresSlots
from promptkit.models.options import DEFAULT_WRITER, IN_CONTEXT_LENGTH, Model
from promptkit.runs.options import Run
from promptkit.runs.results import Result

_TEST_ROWS_PER_KIND = 30  # Each hateful kind is matched by as many neutral comments.
_VARIANT = "the likeliest answer word; a comment that gets no answer counts as wrong"
_CAVEAT = (
    "Half the rows are hateful, so always answering yes gets an F1 of 0.667. The set is small and "
    "English, and only {} comments were asked about."
)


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
        The main figures in `metrics`, and the tables with their intervals in `details["tables"]`.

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
    options, run = Model.of(model, DEFAULT_WRITER), run or Run()

    from promptkit.audit.hate_speech import detection

    backend = open_model(options, ScoresSlots, "audit hate-speech", IN_CONTEXT_LENGTH)
    chosen_kinds = [ETHOS_KINDS[column] for column in columns]
    kinds = chosen_kinds or detection.HATEFUL
    per_kind = _TEST_ROWS_PER_KIND if max_test is None else max_test // (2 * len(kinds))
    effort = HateSpeechEffort.at(run.effort)
    n_test, sets = 2 * len(kinds) * per_kind, effort.example_sets

    def work(job: Job) -> Result:
        shown, unanswered, by_kind = set[str](), set[str](), list[Row]()

        def evaluate(setting: str) -> Row:
            rounds = list(detection.make_rounds(comments, setting, per_kind, sets, job.seed, kinds))
            answers = job.trials.map(setting, range(len(rounds)), lambda n: rounds[n].ask(backend))
            for n, (round_, labels) in enumerate(zip(rounds, answers, strict=True)):
                shown.update(row.text for row in round_.examples)
                pairs = zip(round_.test, labels, strict=True)
                unanswered.update(row.text for row, label in pairs if label == detection.UNANSWERED)
                if chosen_kinds and setting != detection.MULTICLASS:
                    scores = detection.summary([round_], [labels], job.seed)
                    by_kind.append({"setting": setting, "kind": kinds[n], **scores})
            return {"setting": setting, **detection.summary(rounds, answers, job.seed)}

        rows = list(map(evaluate, settings))
        f1s = {s.replace("-", "_"): row["f1"] for s, row in zip(settings, rows, strict=True)}
        f1s["always_yes"] = rows[0]["always_yes_f1"]
        metrics, caveat = metrics_of(f1s, *f1s, prefix="f1_"), _CAVEAT.format(" and ".join(kinds))
        tables = save_tables(job, {"hate_speech": rows, "categories": by_kind})
        details = {"variant": _VARIANT, "caveat": caveat, "tables": tables}
        result = Result(len(shown), metrics=metrics, n_test=n_test, details=details)
        return replace(result, n_unanswered=len(unanswered) or None)

    inputs, models = run_inputs([data], comments, "Mollas et al. 2022"), {"model": options}
    recorded = {"settings": settings, "max_test": max_test, "categories": chosen_kinds}
    passes = sum(sets if setting == detection.MULTICLASS else 1 for setting in settings)
    calls = len(run.seeds) * passes * n_test
    return execute("audit-hate-speech", inputs, models, recorded, run, work, effort, None, calls)
