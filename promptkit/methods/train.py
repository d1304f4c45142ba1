"""`promptkit train`, which tunes a classifier, or a chat model that writes its answers."""

from dataclasses import replace
from pathlib import Path

from promptkit.errors import InputError
from promptkit.methods.finetune.command import train_classifier
from promptkit.methods.optimize.metrics import MetricLike
from promptkit.methods.optimize.schemas import SchemaLike
from promptkit.methods.optimize.tuning.command import train_chat_model
from promptkit.methods.shared.execution import reporting
from promptkit.methods.shared.setup import DataLike, as_data
from promptkit.models.options import Model
from promptkit.prompts.chat import PromptLike
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training.options import Training


@reporting
def train(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    training: Training | None = None,
    pretrain: int | None = None,
    prompt: PromptLike | None = None,
    teacher: str | Path | Model | None = None,
    answer_column: str | None = None,
    metric: MetricLike = None,
    schema: SchemaLike = None,
    run: Run | None = None,
) -> Result:
    """Fine-tune a classifier or a chat model on a few labelled rows, save it, and score it.

    With `top` PVPs, each gets a separate model and their logits are averaged.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the rows of a bundled demo.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's first.
        model: A `Model` or its name. By default FacebookAI/roberta-base or, with a `prompt`,
            HuggingFaceTB/SmolLM2-360M-Instruct.
        training: How to fine-tune, as a `Training`.
        pretrain: First take this many updates of masked-LM training on the training texts, labelled
            or not.
        prompt: Tune a chat model, by default SmolLM2-360M-Instruct, to write the answers to this
            prompt: a file or a run folder, as optimize takes it. Its demonstrations are left out.
        teacher: A run of optimize that answers the blank rows first, and is the default `prompt`.
            If its model is served, --endpoint says where. In Python, that is
            `Model(run, endpoint=...)`.
        answer_column: With `prompt`, the column of right answers. By default answer, or the label
            column. A dotted path reaches into an object.
        metric: With `prompt`, exact, token-f1, fields, number, file.py:function or a function. By
            default it follows from the answers.
        schema: With `prompt`, a JSON Schema file that replies are held to. In Python, also a dict
            or a pydantic model.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The schedule and any PVP as `chosen`, and `metrics` on any test rows. With a `prompt`,
        `details` has the `verdict` and the `gain` over that prompt on the untuned model, as from
        `optimize`. `load(result.run)` opens the model.

    Example:
        >>> result = train(Data(task="demo", k=4), training=Training(updates=10))
        >>> result.labels_used, load(result.run).classes_.tolist()
        (8, ['negative', 'positive'])
    """
    run, training, prompts = run or Run(), training or Training(), Prompts.of(prompts)
    if prompt is None and teacher is None:
        if answer_column or metric or schema:
            raise InputError("answer_column=, metric= and schema= go with prompt=.")
        return train_classifier(data, prompts, model, training, pretrain, run)
    if prompts != Prompts() or pretrain or training.demos or training.method != "prompt":
        raise InputError(
            "A chat prompt takes no template, label words, pretraining, demos or other method. "
            "Drop those, or drop the prompt and the teacher."
        )
    if answer_column:
        data = replace(as_data(data), label_column=answer_column)
    return train_chat_model(data, prompt, model, teacher, training, metric, schema, run)
