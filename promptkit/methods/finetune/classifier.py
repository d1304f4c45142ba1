"""`PromptClassifier`: zero-shot until fitted, prompt fine-tuned after."""

import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from promptkit import files
from promptkit.data import inputs
from promptkit.data.splits import in_turns
from promptkit.data.targets import label_ids
from promptkit.errors import InputError, require_choice
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.methods.finetune import label_codes
from promptkit.methods.finetune.options import TuningEffort
from promptkit.methods.shared import collapse
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import ScoresSlots
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.models.references import is_tuned
from promptkit.prompts.example import POSITIONAL_FIELDS, Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.storage import as_template
from promptkit.prompts.task import Task
from promptkit.runs.options import DEFAULT_SEED, Run
from promptkit.runs.trials import Trials
from promptkit.training.estimator import TextClassifier, read_training_rows
from promptkit.training.labels_used import LabelsUsed
from promptkit.training.loading import reached_at
from promptkit.training.options import Training
from promptkit.training.origin import read_origin, settings_entry
from promptkit.training.predictor import MANIFEST, Predictor, Saved, find_saved, load_predictor
from promptkit.training.prompting import PromptPredictor

_opening_model = threading.Lock()
_EVIDENCE_ROWS = 64  # Scored zero-shot, to tell scikit-learn's codes from a user's ids.


@dataclass(eq=False, repr=False)
class PromptClassifier(TextClassifier):
    """A scikit-learn classifier that asks a language model a PVP. It is zero-shot until fitted.

    Args:
        pvp: The template and the label words, as a `PVP`.
        model: A `Model` or its name.
        effort: Sets the schedule where it is not given: quick, standard or paper.
        updates: Optimiser steps. By default, set by `effort` and the number of rows.
        learning_rate: The peak learning rate. By default, set by `effort`.
        batch_size: Rows in one update. By default 8.
        demos: Once fitted, write one similar labelled row of each class beside every row.
        embedder: The sentence-transformers model that finds those rows. By default
            all-MiniLM-L6-v2.
        seed: Seeds all randomness.
        method: prompt tunes on the label words' cross-entropy, and adapet on ADAPET's losses.
        lora: Train adapters of this rank, and merge them in afterwards.

    Example:
        >>> pvp = PVP("{text} It was {mask}.", {"bad": "terrible", "good": "great"})
        >>> classifier = PromptClassifier(pvp, updates=2)
        >>> classifier.predict_proba(["A joy."]).shape
        (1, 2)
        >>> classifier.fit(["A joy.", "A bore."], ["good", "bad"]).labels_used_
        2
    """

    pvp: PVP
    model: str | Path | Model = DEFAULT_MODEL
    _: KW_ONLY
    effort: str = Run.effort
    updates: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    demos: bool = False
    embedder: str | None = None
    seed: int = DEFAULT_SEED
    method: str = "prompt"
    lora: int | None = None

    _zero_shot: ScoresSlots | None = field(default=None, init=False)
    _is_clone = False
    """Only a clone can be given scikit-learn's integer codes for labels: see `label_codes`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fine-tune on labelled rows, always starting from the weights that `model` names.

        Args:
            X: Strings, tuples for pairs of texts, dicts, a DataFrame or a `datasets.Dataset`.
            y: A label for each row, or the name of their column. Rows with a blank text or label
                are left out.

        Returns:
            This classifier, fitted.
        """
        from promptkit.methods.finetune.tuning import COLLAPSE_ADVICE, Tuner  # It loads torch.

        model = Model.of(self.model)
        model.require_weights("PromptClassifier.fit")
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
        classes = pvp.labels if pvp.declared_labels else ()
        if self._is_clone and label_codes.may_be_codes(y, classes):
            by_code = self._labels_by_code(X, y, pvp)
            decoded = [by_code[code] for code in y]
            task, rows, _ = read_training_rows(X, decoded, pvp.fields, classes)
            labels = list(map(by_code.index, classes))
        else:
            task, rows, labels = read_training_rows(X, y, pvp.fields, classes)
        rows = [row for row in rows if row.label is not None]
        pvp = task.label_set.bind(pvp)
        _warn_if_tuned(model)
        predictor = Tuner(task, model, training, effort).untrained(pvp, rows, self.seed)
        plan = training.plan(effort, len(rows))
        if (rows_seen := plan.rows_seen(len(rows))) < len(rows):
            warn(f"{plan.updates} updates read {rows_seen} of the {len(rows)} labelled rows.")
        predictor.fine_tune(rows, plan, self.seed)
        collapse.check(task, Trials(), rows, predictor.log_probs, COLLAPSE_ADVICE)
        self.predictor_, self.labels_ = predictor, labels
        self._used = LabelsUsed.of(rows, [pvp], None if self.demos else rows_seen, [model.name])
        self.labels_used_ = self._used.count
        return self

    @classmethod
    def load(
        cls,
        folder: str | Path,
        pvp: PVP | None = None,
        *,
        endpoint: str | None = None,
        api_key_env: str | None = None,
    ) -> Self:
        """Open a saved classifier that has one PVP. `promptkit.load` opens every kind.

        Args:
            folder: A folder that `save` wrote, or a run folder.
            pvp: The PVP, where it is of a subclass that could not be saved as a template.
            endpoint: The URL of the server, if the classifier's model is served.
            api_key_env: The environment variable that holds the key for `endpoint`.

        Returns:
            The classifier, with the settings that it was made with.
        """
        saved = find_saved(folder, [pvp] if pvp else [])
        with reached_at(saved, Model(endpoint=endpoint, api_key_env=api_key_env)):
            return cls._from_saved(saved)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        """Open a saved classifier whose manifest has been read already."""
        predictor = load_predictor(saved, {"prompt": PromptPredictor.load})
        assert isinstance(predictor, PromptPredictor)
        prompted, settings = predictor.prompted, read_origin(saved)["settings"]
        if not prompted.model.tuned or "model" not in settings:
            settings["model"] = prompted.model.options
        return cls(prompted.pvp, **settings)._adopt(predictor, saved)

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def _labels_by_code(self, X: Any, codes: np.ndarray, pvp: PVP) -> list[str]:
        """The label of each integer in `codes`: sorted, unless zero-shot scores suggest ids."""
        sorted_labels = label_codes.in_code_order(pvp.labels)
        if sorted_labels == pvp.labels or label_codes.are_numbers(sorted_labels):
            return sorted_labels
        task, rows, _ = read_training_rows(X, codes, pvp.fields, pvp.labels)
        rows = in_turns([row for row in rows if row.label is not None])[:_EVIDENCE_ROWS]
        untuned = ask(open_model(Model.of(self.model), ScoresSlots, "PromptClassifier"), pvp)
        scores = untuned.scores([row.unlabelled() for row in rows])
        are_ids = label_codes.fit_better_as_ids(scores, label_ids(rows, task), pvp.labels)
        return pvp.labels if are_ids else sorted_labels

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _labels_used(self) -> LabelsUsed:
        if hasattr(self, "predictor_"):
            return self._used
        return LabelsUsed.of([], [self.pvp], models=[Model.of(self.model).name])

    def _origin(self) -> JsonObject:
        names = set(PromptClassifier._get_param_names()) - {"pvp"}
        return {"settings": settings_entry({name: getattr(self, name) for name in sorted(names)})}

    def _labels(self) -> list[Any]:
        if hasattr(self, "labels_"):
            return self.labels_
        pvp = self._checked_pvp()
        return pvp.declared_labels or list(pvp.labels)

    def _predictor(self, rows: Sequence[Any]) -> Predictor:
        if hasattr(self, "predictor_"):
            return self.predictor_
        pvp, options = self._checked_pvp(), Model.of(self.model)
        if rows:
            fields = inputs.default_fields(rows, pvp.fields)
            sample_rows = inputs.as_examples(rows[:100], fields)
        else:
            fields, sample_rows = _placeholder_rows(pvp)
        for row in sample_rows:
            pvp.ask(row)  # Raises if the row does not suit the template, before a model opens.
        with _opening_model:  # Threads that arrive together must share one model.
            if self._zero_shot is None or self._zero_shot.options != options:
                self._zero_shot = open_model(options, ScoresSlots, "PromptClassifier")
        prompted = ask(self._zero_shot, pvp)
        prompted.check(sample_rows)
        task = Task("rows", fields, tuple(pvp.labels))
        return PromptPredictor(task, prompted, sample_rows)

    def _checked_pvp(self) -> PVP:
        if not isinstance(self.pvp, PVP):
            raise InputError(
                "The first argument must be a PVP, such as "
                "PVP('{text} It was {mask}.', {'negative': 'terrible', 'positive': 'great'})."
            )
        return self.pvp


def _warn_if_tuned(model: Model) -> None:
    path = Path(model.name, MANIFEST)
    if path.is_file() and (reference := files.read_json(path).get("model")) and is_tuned(reference):
        warn(
            f"Fitting starts from the weights saved in {model.name}, which may be tuned "
            "already. To start afresh, name the pretrained model: set_params(model=NAME)."
        )


def _placeholder_rows(pvp: PVP) -> tuple[tuple[str, ...], list[Example]]:
    """The fields of a classifier that has seen no data, and a row to test a PVP subclass on."""
    if pvp.fields:
        return inputs.default_fields([""], pvp.fields), []
    row = Example({"text_a": "One text.", "text_b": "Another!"}, POSITIONAL_FIELDS)
    if (template_pvp := as_template(pvp, [row])) is None:
        return POSITIONAL_FIELDS[:1], []
    fields = POSITIONAL_FIELDS if "text_b" in template_pvp.fields else POSITIONAL_FIELDS[:1]
    return fields, [replace(row, text_columns=fields)]
