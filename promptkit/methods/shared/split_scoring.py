"""Predicting every row of one split, scoring those with labels, and writing the sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit import process_group
from promptkit.errors import InputError
from promptkit.methods.shared import sheets
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.predictions import over_all_rows, predictions
from promptkit.methods.shared.setup import Scorer, Setup, TestFields
from promptkit.runs.results import Result


@dataclass(frozen=True)
class SplitScoring:
    """Predicts and scores the rows of one split, and writes them to any `output`."""

    setup: Setup
    split: str
    output: str | Path | None = None
    inputs: Sequence[str | Path] = ()
    """The files and folders, other than the data, that `output` must leave alone."""

    def __post_init__(self) -> None:
        if self.output is None:
            return
        corpus = self.setup.corpus
        if corpus.options.max_test or corpus.options.shuffle_choices:
            raise InputError(
                "--output writes every row as it is: drop --max-test and --shuffle-choices."
            )
        self._check(self.output, *self.inputs, *corpus.options.paths(corpus.task))

    def _check(self, output: str | Path, *inputs: str | Path) -> None:
        table = self.setup.corpus.tables[self.split]
        sheets.check_output(Path(output), inputs, self.setup.task, [table])

    def score(self, job: Job, scorer: Scorer, *, measure: bool = True) -> TestFields:
        """A result's `predictions` and, where rows have labels, its test fields."""
        setup, corpus = self.setup, self.setup.seeded_corpus(job.seed)
        rows = corpus.examples[self.split]
        indices = list(range(len(rows)))
        if corpus.options.max_test and self.split == "test":
            with_text = [index for index in indices if rows[index].text]
            sampled = corpus.test_sample(corpus.rows("test"), corpus.options.max_test, job.seed)
            indices = [with_text[n] for n in sampled]
            rows = [rows[index] for index in indices]
        log_probs = over_all_rows(
            rows, setup.task, lambda batch: job.trials.scores("answers", batch, scorer)
        )
        with_text = [index for index, row in enumerate(rows) if row.text]
        fields = setup.scored([rows[n] for n in with_text], log_probs[with_text]) if measure else {}
        return {"predictions": predictions(rows, log_probs, setup.task, indices), **fields}

    def written(self, result: Result) -> Result:
        """Write the result's predictions to any `output`, and pass the result on."""
        is_leader = process_group.current().leads
        if self.output is not None and result.predictions is not None and is_leader:
            # Checked again: the run folder is now known, and the user may have edited the file.
            self._check(self.output, *filter(None, [result.run]))
            table, task = self.setup.corpus.tables[self.split], self.setup.task
            sheets.write_sheet(Path(self.output), [table], result.predictions, task)
        return result
