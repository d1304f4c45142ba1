"""A PVP, or an ensemble of them, on a frozen model."""

from functools import cache, partial
from typing import Any

from promptkit.methods.shared import collapse
from promptkit.methods.shared.answering import Answering
from promptkit.methods.shared.execution import Job, execute
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import ScoresSlots
from promptkit.models.options import DEFAULT_LENGTH, IN_CONTEXT_LENGTH, Model
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training import loading
from promptkit.training.calibration import CONTENT_FREE
from promptkit.training.demonstrations import Demonstrations
from promptkit.training.ensemble import Ensemble
from promptkit.training.predictor import Predictor, save_predictor
from promptkit.training.prompting import PromptPredictor


def score(
    answering: Answering, options: Model, calibrate: bool, in_context: bool, run: Run
) -> Result:
    setup, length = answering.setup, IN_CONTEXT_LENGTH if in_context else DEFAULT_LENGTH
    scorer = open_model(options, ScoresSlots, "zero-shot", length)
    for pvp in setup.pvps:
        ask(scorer, pvp).check(setup.rows)

    def work(job: Job) -> Result:
        shown = setup.draw(job.seed).labelled if in_context else []
        demos = Demonstrations(shown) if shown else None

        def member(pvp: PVP) -> PromptPredictor:
            plain = PromptPredictor(setup.task, ask(scorer, pvp), setup.rows[:100], demos=demos)
            return plain.calibrated(setup.rows) if calibrate else plain

        members = [cache(partial(member, pvp)) for pvp in setup.pvps]
        predictor: Predictor = Ensemble(setup.task, members) if members[1:] else members[0]()
        scored = answering.score(job, predictor.log_probs)
        answers = [own["label"] for own in scored["predictions"] if own["label"] is not None]
        advice = "If they hold more, try other label words" + (
            "." if calibrate else ", or --calibrate."
        )
        collapse.check_answers(setup.task, answers, advice)
        labels_used = setup.labels_used(shown)
        save_predictor(predictor, job.model_folder, labels_used=labels_used)
        used = list(map(pvp_to_dict, setup.pvps))
        return Result(labels_used, chosen={"members": used} if used[1:] else used[0], **scored)

    def recall(job: Job) -> dict[str, Any]:
        return answering.score(job, loading.scorer(job.model_folder, setup.pvps), measure=False)

    settings = {"calibrate": calibrate, "in_context": in_context}
    rows = len(setup.corpus.rows("test")[: setup.corpus.options.max_test or None])
    most = len(run.seeds) * len(setup.pvps) * (rows + calibrate * len(CONTENT_FREE))
    models = {"model": options}
    return execute("zero-shot", setup, models, settings, run, work, recall=recall, most_calls=most)
