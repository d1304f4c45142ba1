"""One seed of `train --prompt`: the teacher's rows, the training, and the verdict."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os.path import commonprefix

from promptkit import files, process_group
from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.data.splits import shuffled
from promptkit.errors import RAISE_THE_CAP, InputError
from promptkit.feedback import Tally, note, warn
from promptkit.json_types import JsonObject
from promptkit.lazy import in_blocks
from promptkit.methods.optimize import schemas, verdict
from promptkit.methods.optimize.grading import Grader, Outcome
from promptkit.methods.optimize.prompter import Prompter
from promptkit.methods.optimize.setup import AnswerSetup, Split, quoted
from promptkit.methods.optimize.tuning import schedule
from promptkit.methods.optimize.tuning.prompt import shortened
from promptkit.methods.optimize.tuning.teacher import Teacher, blank_rows
from promptkit.methods.optimize.winner import OptimizedPrompt, open_winner, reply_limit, save_winner
from promptkit.methods.shared.execution import Job
from promptkit.models import calls
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.options import Model
from promptkit.models.reply import Reply
from promptkit.models.tokens.frames import Ids
from promptkit.models.weights import LocalModel, architectures
from promptkit.prompts.chat import PROMPT_FILE, ChatPrompt, as_text
from promptkit.runs import trials
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.selection.paired import Gain
from promptkit.training.loop import optimise
from promptkit.training.objectives import reply_objective
from promptkit.training.options import Training
from promptkit.training.predictor import find_any_model

_ROWS_PER_TRIAL = 128


@dataclass(frozen=True)
class Tuning:
    setup: AnswerSetup
    given: Prompter
    model: Model
    teacher: Teacher | None
    training: Training
    effort: schedule.ChatTuningEffort
    run: Run

    @property
    def task(self) -> AnswerTask:
        return self.setup.data.task

    def check(self) -> None:
        """Find any mistake before a run folder is made, weights are read or a teacher is paid."""
        if self.model.dtype == "float16":
            raise InputError("float16 weights cannot be trained. Use --dtype float32 or bfloat16.")
        for row in self.setup.data.train if self.task.schema else ():
            if not self.task.fits_schema(row.answer):
                raise InputError(f"{row.where}: the answer breaks the schema. Mend one of the two.")
        model, split = self._untuned(), self.setup.split(self.run.seeds[0])
        if not self._tokens(model, self._prompts(split)[1], split.labelled):
            raise InputError(
                f"No labelled row fits in {model.max_length:,} tokens with the prompt, or the "
                "prompt quotes them all. Shorten the prompt, or raise any --max-length."
            )
        asks_teacher = self.teacher and not self.teacher.weakness()
        if asks_teacher and not self._pool(split, self.run.seeds[0]):
            raise InputError(
                "There is no blank row for the teacher to answer. Add some to --data, or name a "
                "file of them with --unlabeled."
            )

    def run_seed(self, job: Job) -> Result:
        split, group = self.setup.split(job.seed), process_group.current()
        given, prompt = self._prompts(split)
        group.lead(lambda: files.write_json(job.folder / PROMPT_FILE, prompt.to_dict()))
        taught, asked = self._taught(self.teacher, split, job.seed) if self.teacher else ([], 0)
        model = self._untuned()

        as_given = OptimizedPrompt(self.task, given, model)
        untuned = self._outcomes(job, split.judging, "given", as_given)
        job.trials.redo_if_damaged(job.model_folder, "training")
        chosen = job.trials.once("training", lambda: self._train(job, model, prompt, split, taught))
        if self.teacher:
            chosen["teacher"] = {"asked": asked, "kept": len(taught)}
        winner = OptimizedPrompt(self.task, Prompter(prompt), model)
        if not model.tuned:  # An earlier attempt did the training.
            winner = open_winner(find_any_model(job.model_folder), Model())
        tuned = self._outcomes(job, split.judging, "test", winner)
        result = verdict.result(self.setup, split, job, untuned, tuned, tuned, _in_words)
        return replace(result, chosen=chosen)

    def _untuned(self) -> LocalModel:
        # A prompt is never cut, so the model may use all of its context.
        return open_model(self.model, Tunable, "train", sys.maxsize)

    def _prompts(self, split: Split) -> tuple[Prompter, ChatPrompt]:
        """The given prompt and the one to tune on, with room for an answer."""
        limit = self.given.prompt.max_tokens or reply_limit(split.labelled)
        given = replace(self.given, prompt=replace(self.given.prompt, max_tokens=limit))
        return given, shortened(given, self.task, self.setup.data.train)

    def _tokens(
        self, model: LocalModel, prompt: ChatPrompt, rows: Sequence[AnswerRow]
    ) -> list[tuple[Ids, Ids]]:
        """Each row's prompt and answer, but for rows that are too long or that the prompt shows."""
        shown = quoted(prompt, rows)
        rows = [row for row in rows if row not in shown]
        answers = [schemas.in_schema_order(row.answer, prompt.schema or {}) for row in rows]
        requests, replies = [prompt.fill(row.inputs) for row in rows], map(as_text, answers)
        return model.reply_tokens(requests, [reply.strip() for reply in replies])

    def _pool(self, split: Split, seed: int) -> list[AnswerRow]:
        return blank_rows(self.setup.data, split, seed)[: self.effort.taught_rows]

    def _taught(self, teacher: Teacher, split: Split, seed: int) -> tuple[list[AnswerRow], int]:
        """The rows with the teacher's answers, and how many it was asked."""
        if weakness := teacher.weakness():
            warn(f"The teacher was not asked, since {weakness}. Only your rows were trained on.")
            return [], 0
        pool, cap = self._pool(split, seed), teacher.server.max_calls
        seed_count = len(self.run.seeds)
        asked = pool if cap is None else pool[: cap // seed_count]
        if seed == self.run.seeds[0]:
            note(f"This run needs at most {len(asked) * seed_count:,} calls.")
        if len(asked) < len(pool):
            trials.note_gap()
            share = f"{len(asked)} of {len(pool)} blank rows"
            warn(f"--max-calls held the teacher to {share}. {RAISE_THE_CAP}")
        group = process_group.current()
        rows = group.lead(lambda: teacher.answered(self.task, asked, split.labelled))
        if asked and not rows:
            warn("None of the teacher's answers was both sure and in the form of yours.")
        return rows, len(asked)

    def _train(
        self,
        job: Job,
        model: LocalModel,
        prompt: ChatPrompt,
        split: Split,
        taught_rows: Sequence[AnswerRow],
    ) -> JsonObject:
        """Tune the model in place and save it. Returns the schedule."""
        group = process_group.current()
        labelled = self._tokens(model, prompt, split.labelled)
        taught = self._tokens(model, prompt, taught_rows)
        if left_out := len(split.labelled) - len(labelled):
            cause = f"the prompt quotes them, or they pass {model.max_length:,} tokens with it"
            warn(Tally(left_out, len(split.labelled), f"were not trained on, since {cause}."))
        network, pairs = model.network_to_tune(), model.with_ends(labelled + taught)

        plan = schedule.plan_for(self.training, self.effort, len(labelled))
        # The teacher's rows are read once, and first, so that the user's have the last word.
        first_rows = shuffled(range(len(pairs)), job.seed, "taught") if taught else []
        plan = replace(plan, updates=plan.updates + len(first_rows) // plan.batch_size)
        if network.device.type == "cpu":
            shares = model.fast and architectures.shares_prefixes(model.config)
            shared = len(commonprefix([context for context, _ in pairs])) if shares else 0
            plan = schedule.within_main_memory(plan, max(len(c + a) for c, a in pairs), shared)
        loss = reply_objective(model, pairs)
        adapter = optimise(network, loss, len(labelled), plan, job.seed, None, group, first_rows)

        winner = OptimizedPrompt(self.task, Prompter(prompt), model)
        used, metric = self.setup.labels_used(split.labelled), self.setup.metric.name
        group.lead(lambda: save_winner(winner, job.model_folder, metric, used, adapter))
        return {"rows": len(labelled), **plan.summary()}

    def _outcomes(
        self, job: Job, rows: Sequence[AnswerRow], stage: str, answerer: OptimizedPrompt
    ) -> list[Outcome]:
        """The rows' graded replies, in trials that resume and that the processes share."""
        blocks = list(in_blocks(rows, _ROWS_PER_TRIAL))
        grader = Grader(answerer.model, self.task, self.setup.metric)

        def grade(number: int) -> list[JsonObject]:
            with calls.apart():  # The count and the cap are for the teacher's.
                return list(map(asdict, grader.outcomes(answerer.prompter, blocks[number])))

        return [
            replace(Outcome(**outcome), reply=Reply(**outcome["reply"]))
            for block in job.trials.map(stage, range(len(blocks)), grade)
            for outcome in block
        ]


def _in_words(gain: Gain, figures: str) -> str:
    if gain["low"] > 0:
        return f"The tuned model is better: {figures}."
    if gain["mean"] > 0:
        return f"The tuned model may be better: {figures}. More test rows would tell."
    outcome = "made the model worse" if gain["high"] < 0 else "did not help"
    return f"Tuning {outcome}: {figures}. Keep your prompt, or label more rows."
