"""One seed of `optimize`: its rows, its share of the calls, the search, and what it saves."""

from dataclasses import dataclass, replace
from statistics import fmean

from promptkit import files
from promptkit.data.answer_tasks import AnswerRow
from promptkit.data.splits import sample
from promptkit.errors import RAISE_THE_CAP, InputError
from promptkit.feedback import note, warn
from promptkit.methods.optimize import verdict
from promptkit.methods.optimize.candidates import GIVEN, Candidate, Space
from promptkit.methods.optimize.grading import Grader
from promptkit.methods.optimize.options import OptimizeEffort
from promptkit.methods.optimize.prompter import Prompter
from promptkit.methods.optimize.race import Race
from promptkit.methods.optimize.search import Search
from promptkit.methods.optimize.setup import AnswerSetup, Split
from promptkit.methods.optimize.winner import OptimizedPrompt, reply_limit, save_winner
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.proposer import Case, write_instruction
from promptkit.models import calls
from promptkit.models.capabilities import Chats
from promptkit.prompts import chat, edits
from promptkit.prompts.chat import PROMPT_FILE, ChatPrompt, PromptLike, as_text
from promptkit.runs import trials
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.selection.paired import Gain
from promptkit.training.labels_used import LabelsUsed

_LEAST_ROWS, _LEAST_CALLS = 6, 40
_COMPARED_PROMPTS = 3
"""The given prompt, the winner, and prompt.json where that differs from the winner."""
_CALLS_A_JUDGING_ROW = 6
"""Under a tight budget fewer rows judge, so that about so many candidates can still be tried."""
_THINKING_TOKENS = 4096


@dataclass(frozen=True)
class Optimization:
    setup: AnswerSetup
    prompt: PromptLike | None
    model: Chats
    proposer: Chats
    effort: OptimizeEffort
    run: Run

    def __post_init__(self) -> None:
        # Any mistake shows before a run folder does.
        self._budget(self.setup.split(self.run.seeds[0]))

    def run_seed(self, job: Job) -> Result:
        split, task = self.setup.split(job.seed), self.setup.data.task
        search_calls, verdict_calls = self._budget(split)
        if job.seed == self.run.seeds[0]:
            most = (search_calls + verdict_calls + self._spare_calls) * len(self.run.seeds)
            note(f"This run needs at most {most:,} calls.")

        grader = Grader(self.model, task, self.setup.metric, search_calls)
        space = Space(task, self._given(split.labelled, grader), split.labelled)
        affordable = max(search_calls // (_CALLS_A_JUDGING_ROW * grader.calls_per_row), _LEAST_ROWS)
        wanted = min(len(split.labelled), self.effort.rows)
        race = Race(space, grader, min(wanted, affordable))
        winner, plain = Search(race, self.proposer, job.seed).run(self.effort.rounds)
        is_capped = search_calls < self.effort.calls and (grader.has_run_out or affordable < wanted)

        grader.budget += verdict_calls
        row_calls = len({GIVEN, winner, plain}) * grader.calls_per_row
        most_rows = int(grader.budget - grader.spent) // row_calls
        rows = sample(split.judging, most_rows, job.seed, "cap")
        if len(rows) < len(split.judging) or is_capped:
            trials.note_gap()
            sampled = f", and the verdict to {len(rows)} of its {len(split.judging)} rows"
            sampled *= len(rows) < len(split.judging)
            warn(f"--max-calls held the search to {search_calls} calls{sampled}. {RAISE_THE_CAP}")
        self._save(job, race, winner, plain, self.setup.labels_used(split.labelled))
        return self._judged(job, split._replace(judging=rows), race, winner, plain)

    def _judged(
        self, job: Job, split: Split, race: Race, winner: Candidate, plain: Candidate
    ) -> Result:
        """The result of the winner and the plain request, beside the given prompt's."""
        space, unchanged = race.space, winner == GIVEN
        given, best, pasted = (
            race.grader.outcomes(space.prompter(candidate), split.judging)
            for candidate in (GIVEN, winner, plain)
        )
        result = verdict.result(self.setup, split, job, given, best, pasted, _in_words, unchanged)
        diff = edits.diff(space.instructions(GIVEN), space.instructions(winner))
        details = {**(result.details or {}), "diff": diff, "standings": race.standings()}
        details["pasted"] |= plain.description()
        return replace(result, chosen=winner.description(), details=details)

    @property
    def _spare_calls(self) -> int:
        """A proposer or a judge that thinks first has its first requests sent again."""
        options = self.proposer.options
        return calls.repeat_allowance(options) if options.endpoint else 0

    def _budget(self, split: Split) -> tuple[int, int]:
        """One seed's calls for the search, and for the verdict, which gets up to half of a cap."""
        calls_per_row = 1 + self.setup.metric.calls_per_row
        verdict_calls = _COMPARED_PROMPTS * len(split.judging) * calls_per_row
        caps = [model.options.max_calls for model in (self.model, self.proposer)]
        if (cap := min((cap for cap in caps if cap is not None), default=None)) is None:
            return self.effort.calls, verdict_calls
        if cap < (least := _LEAST_CALLS * calls_per_row * len(self.run.seeds)):
            raise InputError(f"--max-calls is {cap}, and a search with a verdict needs {least}.")
        share = cap // len(self.run.seeds) - self._spare_calls
        search_calls = min(self.effort.calls, share - min(verdict_calls, share // 2))
        return search_calls, min(verdict_calls, share - search_calls)

    def _given(self, rows: list[AnswerRow], grader: Grader) -> ChatPrompt:
        """The user's prompt with a turn for the row, and a limit that leaves room for an answer."""
        prompt = self.prompt
        if prompt is None:
            grader.spend(1)
            cases = [Case(row.text, as_text(row.answer)) for row in rows[:4]]
            instruction = write_instruction(self.proposer, cases) or "Reply with the answer alone."
            prompt = [{"role": "system", "content": instruction}]
        given = chat.for_columns(ChatPrompt.of(prompt), grader.task.input_columns)
        limit = given.max_tokens or reply_limit(rows)
        first_rows = grader.outcomes(Prompter(replace(given, max_tokens=limit)), rows[:2])
        if all(outcome.reply.fault for outcome in first_rows):
            raise InputError(f"The prompt got no reply, since {first_rows[0].reply.fault}.")
        thinks = not given.max_tokens and any(outcome.reply.thought for outcome in first_rows)
        return replace(given, max_tokens=limit + _THINKING_TOKENS * thinks)

    def _save(
        self, job: Job, race: Race, winner: Candidate, plain: Candidate, used: LabelsUsed
    ) -> None:
        best = OptimizedPrompt(race.space.task, race.space.prompter(winner), self.model)
        score = fmean(race.fair_scores(winner))
        save_winner(best, job.model_folder, self.setup.metric.name, used, labelled_score=score)
        request = race.space.prompter(plain).prompt.to_dict()
        # A server may have refused a setting, or wanted it under another name.
        replies = (outcome.reply for outcome in race.outcomes[GIVEN].values())
        if accepted := next((reply.settings for reply in replies if reply.settings), None):
            request = {k: request[k] for k in ("messages", "response_format") if k in request}
            request |= accepted
        files.write_json(job.folder / PROMPT_FILE, request)
        if winner.demonstrations or winner.nearest or plain.demonstrations:
            warn(
                "The winner holds the text of labelled rows, as demonstrations. Whoever gets the "
                f"run folder or {PROMPT_FILE} can read them."
            )


def _in_words(gain: Gain, figures: str) -> str:
    if gain["low"] > 0:
        return f"The new prompt is better: {figures}."
    advice = "More test rows would tell." if gain["mean"] > 0 else "Keep your prompt."
    return f"The new prompt led in the search, but that is not confirmed: {figures}. {advice}"
