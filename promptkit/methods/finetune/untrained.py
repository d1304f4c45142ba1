"""An untrained predictor for each training method."""

from collections.abc import Sequence

from promptkit.methods.finetune.options import TuningEffort
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.training.demonstrations import Demonstrations
from promptkit.training.grid import Trainable
from promptkit.training.head import HeadPredictor
from promptkit.training.objectives import adapet_loss, check_adapet
from promptkit.training.options import Training
from promptkit.training.prompting import PromptPredictor


def new_predictor(
    task: Task,
    pvp: PVP | None,
    model: Model,
    training: Training,
    effort: TuningEffort,
    rows: Sequence[Example],
    seed: int,
) -> Trainable:
    """The PVP is checked against the tokenizer here. Weights load when training starts."""
    if pvp is None:
        return HeadPredictor.new(task, model)
    prompted, demos = Prompted(LanguageModel(model), pvp), None
    prompted.check(rows)
    if training.method == "adapet":
        check_adapet(prompted, regression=bool(task.range))
        return PromptPredictor(task, prompted, rows, loss=adapet_loss)
    if training.demos:
        embedder = Embedder(str(training.retriever.name))
        demos = Demonstrations(rows, embedder, training.demo_draws or effort.demo_draws, seed)
    return PromptPredictor(task, prompted, rows, demos=demos)
