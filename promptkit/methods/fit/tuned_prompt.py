"""The learner that fine-tunes the language model on the chosen pattern and label words."""

from collections.abc import Sequence

from promptkit.methods.fit.frozen import Choice
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.readings import LENGTH, Readings
from promptkit.models.weights import LanguageModel, Prompted
from promptkit.training.prompting import PromptPredictor

_PASSES = 6


class PromptLearner(Learner):
    name = "tuned prompt"

    def suits(self, readings: Readings) -> bool:
        return readings.model is not None

    def train(self, readings: Readings, choice: Choice, indices: Sequence[int]) -> PromptPredictor:
        model = LanguageModel(readings.recipe.model, LENGTH)
        predictor = PromptPredictor(readings.task, Prompted(model, readings.pvp(choice)))
        plan = readings.plan(min(_PASSES * len(indices), readings.effort.prompted_rows), 3e-5)
        predictor.fine_tune([readings.rows[n] for n in indices], plan, readings.seed)
        return predictor
