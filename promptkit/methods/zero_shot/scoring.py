"""A PVP, or an ensemble of them, on a frozen model."""

from dataclasses import replace
from functools import cache, partial

from promptkit.data.splits import sample
from promptkit.json_types import JsonObject
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job, execute
from promptkit.methods.shared.setup import Setup, TestFields
from promptkit.methods.shared.split_scoring import SplitScoring
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import ScoresSlots, is_local
from promptkit.models.options import DEFAULT_LENGTH, IN_CONTEXT_LENGTH, Model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.winners import Winner
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training import loading
from promptkit.training.demonstrations import Demonstrations
from promptkit.training.ensemble import Ensemble
from promptkit.training.predictor import Predictor, save_predictor
from promptkit.training.prompting import PromptPredictor

_CALIBRATION_ROWS, _CALIBRATION_ROWS_PER_LABEL = 64, 8


def score(
    split: SplitScoring,
    options: Model,
    calibrate: bool,
    in_context: bool,
    winner: Winner | None,
    run: Run,
) -> Result:
    """Run `zero-shot`. A search's `winner` is scored as its calibrated blend, not as one PVP."""
    setup, length = split.setup, IN_CONTEXT_LENGTH if in_context else DEFAULT_LENGTH
    model = open_model(options, ScoresSlots, "zero-shot", length)
    for pvp in setup.pvps:
        ask(model, pvp).check(setup.rows)
    blend = winner and _blend(winner, setup, model)

    def calibration_rows(seed: int) -> list[Example]:
        return _unlabelled_sample(setup, seed) if options.chat else setup.rows

    def work(job: Job) -> Result:
        labelled = setup.draw(job.seed).labelled if in_context else []
        demos = Demonstrations(labelled) if labelled else None

        def member(pvp: PVP) -> PromptPredictor:
            plain = PromptPredictor(setup.task, ask(model, pvp), setup.rows[:100], demos=demos)
            return plain.calibrated(calibration_rows(job.seed)) if calibrate else blend or plain

        members = [cache(partial(member, pvp)) for pvp in setup.pvps]
        predictor: Predictor = Ensemble(setup.task, members) if members[1:] else members[0]()
        final = setup.having_used(labelled, models=[options.name])
        fields = replace(split, setup=final).score(job, predictor.log_probs)
        predicted = [p["label"] for p in fields["predictions"] if p["label"] is not None]
        ending = "." if calibrate else ", or --calibrate."
        advice = f"If they hold more, try other label words{ending}"
        collapse.check_answers(setup.task, predicted, advice)
        save_predictor(predictor, job.model_folder, final.used)
        pvps = list(map(pvp_to_dict, setup.pvps))
        return Result(final.used.count, chosen={"members": pvps} if pvps[1:] else pvps[0], **fields)

    def recall(job: Job) -> TestFields:
        return split.score(job, loading.scorer(job.model_folder, setup.pvps), measure=False)

    settings: JsonObject = {"calibrate": calibrate, "in_context": in_context}
    if winner:
        settings["blend"] = [[pvp_to_dict(m.pvp), m.offsets, m.scale] for m in winner.members]
    test, max_test = setup.corpus.rows("test"), setup.corpus.options.max_test or None
    row_count = max(len(setup.corpus.test_sample(test, max_test, seed)) for seed in run.seeds)
    row_count += calibrate * len(calibration_rows(run.seeds[0]))
    calls = len(run.seeds) * len(winner.members if winner else setup.pvps) * row_count
    models = {"model": options}
    return execute("zero-shot", setup, models, settings, run, work, recall=recall, most_calls=calls)


def _blend(winner: Winner, setup: Setup, model: ScoresSlots) -> PromptPredictor:
    """The winner as its search scored it, with the labels in this task's order."""
    if is_local(model):
        model.reads_replies = winner.model.get("reads_replies", False)
    task, members = setup.task, []
    for member in winner.members:
        offsets = {task.label_set.find(label): offset for label, offset in member.offsets.items()}
        asking = ask(model, task.label_set.bind(member.pvp))
        in_order = [offsets[label] for label in task.labels]
        members.append(
            PromptPredictor(task, asking, setup.rows[:100], offsets=in_order, scale=member.scale)
        )
    return replace(members[0], partners=members[1:])


def _unlabelled_sample(setup: Setup, seed: int) -> list[Example]:
    """Rows to calibrate on, with their labels removed. They are test rows only as a last resort."""
    size = max(_CALIBRATION_ROWS, _CALIBRATION_ROWS_PER_LABEL * len(setup.task.labels))
    splits = [split for split in setup.corpus.examples if split != "test"]
    rows = [row for split in splits for row in setup.corpus.rows(split)]
    rows = rows or setup.corpus.rows("test")
    return [row.unlabelled() for row in sample(rows, size, seed, "calibration")]
