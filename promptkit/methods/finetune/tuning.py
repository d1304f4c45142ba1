"""Building the predictor that each training method starts from, and training it for `train`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial

from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.methods.finetune.options import TuningEffort
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import Setup
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.options import Model
from promptkit.models.weights import Embedder, Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import pvp_to_dict
from promptkit.prompts.task import Task
from promptkit.runs.results import Result
from promptkit.training.demonstrations import Demonstrations
from promptkit.training.ensemble import ensemble_entries, member_folder
from promptkit.training.grid import Grid, Trainable
from promptkit.training.head import HeadPredictor
from promptkit.training.loading import scorer
from promptkit.training.objectives import adapet_loss, check_adapet
from promptkit.training.options import Plan, Training
from promptkit.training.predictor import save_predictor, write_manifest
from promptkit.training.prompting import PromptPredictor

COLLAPSE_ADVICE = "Raise --updates, or change --learning-rate."


@dataclass(frozen=True)
class Tuner:
    """A way to fine-tune one model on one task. In place of a PVP, None asks for a new head."""

    task: Task
    model: Model
    training: Training
    effort: TuningEffort

    def check(self, pvps: Sequence[PVP | None], rows: Sequence[Example]) -> None:
        """Refuse a PVP that the model or the method cannot take, before any weights load."""
        for pvp in pvps:
            self.untrained(pvp, rows, 0)

    def untrained(self, pvp: PVP | None, rows: Sequence[Example], seed: int) -> Trainable:
        """A new predictor that is to learn from `rows`. Its weights load when training starts."""
        if pvp is None:
            self.model.require_weights("train")
            return HeadPredictor.new(self.task, self.model)
        prompted, demos = Prompted(open_model(self.model, Tunable, "train"), pvp), None
        prompted.check(rows)
        if self.training.method == "adapet":
            check_adapet(prompted, regression=bool(self.task.range))
            return PromptPredictor(self.task, prompted, rows, loss=adapet_loss)
        if self.training.demos:
            draws = self.training.demo_draws or self.effort.demo_draws
            embedder = Embedder(str(self.training.retriever.name))
            demos = Demonstrations(rows, embedder, draws, seed, pvp)
        return PromptPredictor(self.task, prompted, rows, demos=demos)

    def train_and_test(self, setup: Setup, job: Job) -> Result:
        """One seed of `train`: train and save a model for each PVP, and score the test rows."""
        task, training, effort = self.task, self.training, self.effort
        pvps: Sequence[PVP | None] = setup.pvps or [None]
        draw = setup.draw(job.seed, dev=effort.published)
        rows, folder = draw.labelled, job.model_folder
        plan = training.plan(effort, len(rows))
        folders = [member_folder(folder, n) for n in range(len(pvps))] if pvps[1:] else [folder]
        usable_count = sum(any(pvp is None or pvp.ask(row) for pvp in pvps) for row in rows)
        if (rows_seen := plan.rows_seen(usable_count)) < len(rows):
            warn(f"{plan.updates} updates read {rows_seen} of the {len(rows)} labelled rows.")
        label_count = (len(rows) if training.demos else rows_seen) + len(draw.dev)
        setup = setup.having_used([*rows, *draw.dev], label_count, [self.model.name])

        def fit(number: int) -> JsonObject:
            build = partial(self.untrained, pvps[number], rows, job.seed)
            if draw.dev:
                grid = Grid(build, rows, draw.dev, job.trials.within(f"member-{number}"), job.seed)
                return asdict(grid.search(plan, training, folders[number], setup.used))
            member = build()
            member.fine_tune(rows, plan, job.seed)
            save_predictor(member, folders[number], setup.used)
            return asdict(plan)

        for number in range(len(pvps)):
            job.trials.redo_if_damaged(folders[number], "training", number)
        plans = [Plan(**fields) for fields in job.trials.map("training", range(len(pvps)), fit)]
        if len(pvps) > 1:
            write_manifest(folder, task, ensemble_entries(len(pvps)) | setup.used.entries())

        members = [
            {**(pvp_to_dict(pvp) if pvp else {}), **member_plan.summary()}
            for pvp, member_plan in zip(pvps, plans, strict=True)
        ]
        chosen = members[0] if len(members) == 1 else {"members": members}
        score = scorer(folder, setup.pvps)
        collapse.check(task, job.trials, rows, score, COLLAPSE_ADVICE)
        return Result(setup.used.count, chosen=chosen, **setup.tested(job.trials, draw.test, score))
