"""The scikit-learn estimator that `promptkit.fit` returns."""

from pathlib import Path
from typing import Any, Self

from promptkit.data.splits import shuffled
from promptkit.methods.fit import recipe
from promptkit.methods.fit.options import FitEffort
from promptkit.methods.fit.readings import Readings
from promptkit.methods.shared import collapse
from promptkit.models.options import Model
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.runs.trials import Trials
from promptkit.training.estimator import TextClassifier, read_training_rows
from promptkit.training.origin import settings_entry


class FitClassifier(TextClassifier):
    """A classifier that finds its own prompt. The arguments are those of `promptkit.fit`."""

    chosen_: dict[str, Any]
    """The template, the label words and each learner's share."""
    estimate_: dict[str, Any]
    """The cross-validated accuracy, with its interval."""

    def __init__(
        self,
        model: str | Path | Model | None = None,
        *,
        embedder: str | None = None,
        effort: str = Run.effort,
        seed: int = DEFAULT_SEED,
    ) -> None:
        self.model, self.embedder, self.effort, self.seed = model, embedder, effort, seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose a prompt and train the learners, always from the pretrained weights.

        Args:
            X: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.
            y: A label for each row, or the name of their column. Rows with a blank text or label
                are left out.

        Returns:
            This classifier, with `chosen_` and `estimate_` set.
        """
        run = Run(seeds=[self.seed], effort=self.effort)
        amounts, options = FitEffort.at(run.effort), Model.of(self.model)
        task, rows, spelling = read_training_rows(X, y)
        rows = [row for row in shuffled(rows, self.seed, "k-shot") if row.label is not None]
        embedder = recipe.check(task, rows, options, self.embedder)
        readings = Readings(task, rows, options, embedder, amounts, Trials(), self.seed)
        predictor, facts = recipe.learn(readings)
        collapse.check(task, Trials(), rows, predictor.log_probs, recipe.COLLAPSE_ADVICE)
        self.predictor_, self.labels_, self.labels_used_ = predictor, spelling, facts["labels_used"]
        self.chosen_, self.estimate_ = facts["chosen"], facts["estimate"]
        return self

    def _origin(self) -> dict[str, Any]:
        settings = settings_entry(self.get_params(deep=False))
        return {"settings": settings, "chosen": self.chosen_, "estimate": self.estimate_}
