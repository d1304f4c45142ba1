"""`PromptClassifier`: zero-shot until fitted, prompt fine-tuned after."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from promptkit import files
from promptkit.data import inputs
from promptkit.errors import InputError, require_choice
from promptkit.feedback import warn
from promptkit.methods.finetune.options import TuningEffort
from promptkit.methods.finetune.untrained import new_predictor
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.models.references import is_tuned
from promptkit.prompts.example import POSITIONAL_FIELDS, Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import as_template
from promptkit.prompts.task import Task
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.training.estimator import TextClassifier, read_training_rows
from promptkit.training.options import Training
from promptkit.training.origin import read_origin, settings_entry
from promptkit.training.predictor import (
    MANIFEST,
    Loaders,
    Predictor,
    Saved,
    find_saved,
    load_predictor,
)
from promptkit.training.prompting import PromptPredictor

LOADERS: Loaders = {"prompt": PromptPredictor.load}

_choosing_model = threading.Lock()


class PromptClassifier(TextClassifier):
    """A PVP on a language model. Settings left as None come from `effort`."""

    def __init__(
        self,
        pvp: PVP,
        model: str | Path | Model = DEFAULT_MODEL,
        *,
        effort: str = Run.effort,
        updates: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        demos: bool = False,
        embedder: str | None = None,
        seed: int = DEFAULT_SEED,
        method: str = "prompt",
        lora: int | None = None,
    ) -> None:
        self.pvp = pvp
        self.model = model
        self.effort = effort
        self.updates = updates
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.demos = demos
        self.embedder = embedder
        self.seed = seed
        self.method = method
        self.lora = lora

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fine-tune from the pretrained weights. Rows with a blank text or label are left out."""
        effort = TuningEffort.at(Run(seeds=[self.seed], effort=self.effort).effort)
        require_choice("method", self.method, ("prompt", "adapet"))
        training = Training(
            method=self.method,
            lora=self.lora,
            updates=self.updates,
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            demos=self.demos,
            embedder=self.embedder,
        )
        pvp = self._checked_pvp()
        names = pvp.labels if pvp.own_labels else ()
        task, rows, labels = read_training_rows(X, y, pvp.fields, names)
        rows = [row for row in rows if row.label is not None]
        pvp, model = task.label_set.bind(pvp), Model.of(self.model)
        _warn_if_tuned(model)
        predictor = new_predictor(task, pvp, model, training, effort, rows, self.seed)
        plan = training.plan(effort, len(rows))
        if (seen := plan.rows_seen(len(rows))) < len(rows):
            warn(f"{plan.updates} updates read {seen} of the {len(rows)} labelled rows.")
        predictor.fine_tune(rows, plan, self.seed)
        self.predictor_, self.labels_ = predictor, labels
        self.labels_used_ = len(rows) if self.demos else seen
        return self

    @classmethod
    def load(cls, folder: str | Path, pvp: PVP | None = None) -> Self:
        """Open a saved classifier or a run folder. `pvp` is for a subclass that has no template."""
        return cls.from_saved(find_saved(folder, [pvp] if pvp else []))

    @classmethod
    def from_saved(cls, saved: Saved) -> Self:
        predictor = load_predictor(saved, LOADERS)
        assert isinstance(predictor, PromptPredictor)
        prompted, settings = predictor.prompted, read_origin(saved)["settings"]
        if not prompted.model.tuned or "model" not in settings:
            settings["model"] = prompted.model.options
        return cls(prompted.pvp, **settings).adopt(predictor, saved)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _origin(self) -> dict[str, Any]:
        names = set(PromptClassifier._get_param_names()) - {"pvp"}
        return {"settings": settings_entry({name: getattr(self, name) for name in sorted(names)})}

    def _labels(self) -> list[Any]:
        if hasattr(self, "labels_"):
            return self.labels_
        pvp = self._checked_pvp()
        return pvp.own_labels or list(pvp.labels)

    def _predictor(self, rows: Sequence[Any]) -> Predictor:
        if hasattr(self, "predictor_"):
            return self.predictor_
        pvp, options = self._checked_pvp(), Model.of(self.model)
        if rows:
            fields = inputs.default_fields(rows, pvp.fields)
            witnesses = inputs.as_examples(rows[:100], fields)
        else:
            fields, witnesses = _made_up_rows(pvp)
        for row in witnesses:
            pvp.ask(row)
        with _choosing_model:  # Threads that arrive together must end up with the same one.
            if getattr(self, "_frozen", None) is None or self._frozen.options != options:
                self._frozen: LanguageModel = LanguageModel(options)
        prompted = Prompted(self._frozen, pvp)
        prompted.check(witnesses)
        task = Task("rows", fields, tuple(pvp.labels))
        return PromptPredictor(task, prompted, witnesses)

    def _checked_pvp(self) -> PVP:
        if not isinstance(self.pvp, PVP):
            raise InputError(
                "The first argument must be a PVP, such as "
                "PVP('{text} It was {mask}.', {'negative': 'terrible', 'positive': 'great'})."
            )
        return self.pvp


def _warn_if_tuned(model: Model) -> None:
    if (path := Path(model.name, MANIFEST)).is_file():
        reference = files.read_json(path).get("model")
        if reference and is_tuned(reference):
            warn(
                f"Fitting starts from the weights saved in {model.name}, which may be tuned "
                "already. To start afresh, name the pretrained model: set_params(model=NAME)."
            )


def _made_up_rows(pvp: PVP) -> tuple[tuple[str, ...], list[Example]]:
    """Fields for saving a classifier that has seen no data, and a row to try a subclass on."""
    if pvp.fields:
        return inputs.default_fields([""], pvp.fields), []
    row = Example({"text_a": "One text.", "text_b": "Another!"}, POSITIONAL_FIELDS)
    plain = as_template(pvp, [row])
    if plain is None:
        return POSITIONAL_FIELDS[:1], []
    fields = POSITIONAL_FIELDS if "text_b" in plain.fields else POSITIONAL_FIELDS[:1]
    return fields, [replace(row, text_columns=fields)]
