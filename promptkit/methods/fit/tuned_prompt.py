"""The learner that fine-tunes the language model on the chosen pattern and label words."""

from collections.abc import Sequence

from promptkit.methods.fit.frozen import Choice
from promptkit.methods.fit.learner import Learner
from promptkit.methods.fit.readings import LENGTH, Readings
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.training.prompting import PromptPredictor


class PromptLearner(Learner):
    name = "tuned prompt"

    def train(self, readings: Readings, choice: Choice, among: Sequence[int]) -> PromptPredictor:
        model = LanguageModel(readings.model.options, LENGTH)
        predictor = PromptPredictor(readings.task, Prompted(model, readings.pvp(choice)))
        plan = readings.plan(len(among), passes=6, learning_rate=3e-5)
        predictor.fine_tune([readings.rows[n] for n in among], plan, readings.seed)
        return predictor
