"""One seed of `optimize`: its rows, its share of the calls, the search, and what it saves."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple

from promptkit import files
from promptkit.data.answer_files import AnswerData
from promptkit.data.answer_tasks import AnswerRow
from promptkit.data.corpus import Data
from promptkit.data.splits import sample, shuffled, text_key
from promptkit.errors import InputError
from promptkit.feedback import note, warn
from promptkit.methods.optimize import verdict
from promptkit.methods.optimize.candidates import GIVEN, Candidate, Space
from promptkit.methods.optimize.grading import Grader, row_results, warn_of_unanswered
from promptkit.methods.optimize.metrics import Metric
from promptkit.methods.optimize.options import OptimizeEffort
from promptkit.methods.optimize.prompter import Prompter
from promptkit.methods.optimize.race import Race
from promptkit.methods.optimize.search import Search
from promptkit.methods.optimize.winner import OptimizedPrompt, save_winner
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.proposer import Case, write_instruction
from promptkit.methods.shared.setup import no_test_rows_left
from promptkit.models import calls
from promptkit.models.capabilities import Chats
from promptkit.prompts import chat, edits
from promptkit.prompts.chat import PROMPT_FILE, ChatPrompt, PromptLike, as_text
from promptkit.runs import trials
from promptkit.runs.folder import MODEL_FOLDER
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.selection.paired import score_interval
from promptkit.training.labels_used import LabelsUsed, fingerprint

_LEAST_ROWS, _LEAST_CALLS, _MOST_HELD_OUT = 6, 40, 200
_COMPARED_PROMPTS = 3
"""The given prompt, the winner, and prompt.json where that differs from the winner."""
_CALLS_A_JUDGING_ROW = 6
"""Under a tight budget fewer rows judge, so that about so many candidates can still be tried."""
_SPARE_TOKENS, _THINKING_TOKENS = 512, 4096


class Split(NamedTuple):
    choosing: list[AnswerRow]
    judging: list[AnswerRow]
    """The test rows or, with none, labelled rows that are kept out of the whole choice."""
    seen: int
    """How many test rows were left out for being labelled rows too."""


@dataclass(frozen=True)
class Optimization:
    options: Data
    data: AnswerData
    prompt: PromptLike | None
    model: Chats
    proposer: Chats
    metric: Metric
    effort: OptimizeEffort
    run: Run

    def __post_init__(self) -> None:
        self._budget(self._split(self.run.seeds[0]))  # Any mistake shows before a run folder does.

    def run_seed(self, job: Job) -> Result:
        split = self._split(job.seed)
        search_calls, verdict_calls = self._budget(split)
        if job.seed == self.run.seeds[0]:
            most = (search_calls + verdict_calls + self._spare_calls) * len(self.run.seeds)
            note(f"This run needs at most {most:,} calls.")

        grader = Grader(self.model, self.data.task, self.metric, search_calls)
        space = Space(self.data.task, self._given(split.choosing, grader), split.choosing)
        affordable = max(search_calls // (_CALLS_A_JUDGING_ROW * grader.calls_per_row), _LEAST_ROWS)
        race = Race(space, grader, min(len(split.choosing), self.effort.rows, affordable))
        winner, plain = Search(race, self.proposer, job.seed).run(self.effort.rounds)

        grader.budget += verdict_calls
        row_calls = len({GIVEN, winner, plain}) * grader.calls_per_row
        affordable = int(grader.budget - grader.spent) // row_calls
        rows = sample(split.judging, affordable, job.seed, "cap")
        if len(rows) < len(split.judging) or search_calls < self.effort.calls:
            trials.note_gap()
            sampled = f", and the verdict to {len(rows)} of its {len(split.judging)} rows"
            warn(
                f"--max-calls held the search to {search_calls} calls"
                f"{sampled if len(rows) < len(split.judging) else ''}. Run it again with a higher "
                "cap, which pays only for the new calls."
            )
        used = self._labels_used(split.choosing)
        self._save(job, race, winner, plain, used)
        result = self._judged(race, winner, plain, rows)
        details = {**(result.details or {}), "prompt_file": str(job.folder / PROMPT_FILE)}
        return replace(result, labels_used=used.count, n_seen=split.seen or None, details=details)

    @cached_property
    def _inherited(self) -> LabelsUsed:
        """The labels behind a prompt that an earlier run found."""
        if not (path := chat.prompt_path(self.prompt)):
            return LabelsUsed()
        folder = (path.parent if path.name == PROMPT_FILE else path) / MODEL_FOLDER
        return LabelsUsed.saved_in(folder) if folder.is_dir() else LabelsUsed()

    def _labels_used(self, rows: list[AnswerRow]) -> LabelsUsed:
        fingerprints = self._inherited.fingerprints | {fingerprint(row.text) for row in rows}
        return LabelsUsed(len(fingerprints), fingerprints)

    def _split(self, seed: int) -> Split:
        distinct = {text_key(row.text): row for row in reversed(self.data.train)}
        rows, total = shuffled([*distinct.values()][::-1], seed, "labelled"), self.options.total
        if len(rows) < (total or 0):
            raise InputError(f"--total is {total}, but {len(rows)} different rows have an answer.")
        if len(rows := rows[:total]) < _LEAST_ROWS:
            raise InputError(
                f"optimize needs {_LEAST_ROWS} rows with answers, and has {len(rows)}."
            )

        if self.data.test:
            test = list(filterfalse(self._labels_used(rows).covers, self.data.test))
            if not test:
                raise InputError(no_test_rows_left(len(self.data.test)))
            seen = len(self.data.test) - len(test)
            return Split(rows, sample(test, self.options.max_test, seed, "test"), seen)
        unseen = list(filterfalse(self._inherited.covers, rows))
        held_out = unseen[: min(len(rows) // 3, _MOST_HELD_OUT)]
        if not held_out:
            raise InputError("The prompt was found on these very rows. Give new ones with --test.")
        return Split([row for row in rows if row not in held_out], held_out, 0)

    @property
    def _spare_calls(self) -> int:
        """A proposer or a judge that thinks first has its first requests sent again."""
        options = self.proposer.options
        return calls.repeat_allowance(options) if options.endpoint else 0

    def _budget(self, split: Split) -> tuple[int, int]:
        """One seed's calls for the search, and for the verdict, which gets up to half of a cap."""
        calls_per_row = 1 + self.metric.calls_per_row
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
        given = chat.for_columns(ChatPrompt.of(prompt), self.data.task.input_columns)
        # A character is seldom more than a token, so this is room for several times the longest.
        limit = given.max_tokens or _SPARE_TOKENS + max(len(as_text(row.answer)) for row in rows)
        first_rows = grader.outcomes(Prompter(replace(given, max_tokens=limit)), rows[:2])
        if all(outcome.reply.fault for outcome in first_rows):
            raise InputError(f"The prompt got no reply, since {first_rows[0].reply.fault}.")
        thinks = not given.max_tokens and any(outcome.reply.thought for outcome in first_rows)
        return replace(given, max_tokens=limit + _THINKING_TOKENS * thinks)

    def _save(
        self, job: Job, race: Race, winner: Candidate, plain: Candidate, used: LabelsUsed
    ) -> None:
        best = OptimizedPrompt(self.data.task, race.space.prompter(winner), self.model)
        save_winner(best, job.model_folder, self.metric.name, used)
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

    def _judged(
        self, race: Race, winner: Candidate, plain: Candidate, rows: list[AnswerRow]
    ) -> Result:
        space = race.space
        given, best, pasted = (
            race.grader.outcomes(space.prompter(candidate), rows)
            for candidate in (GIVEN, winner, plain)
        )
        if winner != GIVEN:
            warn_of_unanswered(given, " from the given prompt")
        unanswered = warn_of_unanswered(best) or None
        rows_name = "test rows" if self.data.test else "held-out rows"
        comparison = verdict.compare(rows, rows_name, given, best, pasted, winner == GIVEN)
        comparison["pasted"] |= plain.description()
        details = {
            **comparison,
            "metric": self.metric.name,
            "diff": edits.diff(space.instructions(GIVEN), space.instructions(winner)),
            "standings": race.standings(),
        }
        result = Result(0, chosen=winner.description(), details=details, n_unanswered=unanswered)
        score, (low, high) = (scores := verdict.scores_of(best)).mean(), score_interval(scores)
        if self.data.test:
            result = replace(result, row_results=row_results(rows, best))
            return replace(result, metrics={"score": float(score)}, n_test=len(rows))
        return replace(result, estimate={"accuracy": float(score), "low": low, "high": high})
