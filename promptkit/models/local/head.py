"""An ordinary sequence classifier: a new head on a pretrained body, and no pattern."""

import copy
from collections.abc import Sequence

import transformers
from torch import Tensor

from promptkit.errors import InputError
from promptkit.models.local import checkpoint
from promptkit.models.local.annotations import Network
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import Model
from promptkit.models.tokens.encoding import Cloze
from promptkit.prompts.example import Example
from promptkit.prompts.parts import BREAK, Text


class HeadModel(LanguageModel):
    labels: Sequence[str] = ()

    def _read_weights(self) -> tuple[Network, set[str]]:
        # A causal classifier finds each row's last token by the padding, which GPT-2 lacks.
        if self.tokenizer.pad_token_id is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        config = copy.deepcopy(self.config)
        # A model that also reads images keeps a second config for its text.
        for section in (config, config.get_text_config()):
            section.id2label = dict(enumerate(self.labels))
            section.label2id = {label: number for number, label in enumerate(self.labels)}
            section.pad_token_id = self.tokenizer.pad_token_id
        auto_class = transformers.AutoModelForSequenceClassification
        return checkpoint.read_weights(
            self.options, auto_class, config=config, ignore_mismatched_sizes=True
        )

    def encode(self, row: Example) -> Cloze:
        parts = [part for text in row.texts for part in (BREAK, Text(text, shortenable=True))]
        return self.encoder.cloze(parts[1:], [])

    def logits(self, rows: Sequence[Cloze]) -> Tensor:
        return self.runner.class_logits([row.filled(()) for row in rows])


class TrainedClassifier(HeadModel):
    """An already trained sequence classifier, with the head and labels that it came with."""

    def __init__(self, options: Model) -> None:
        super().__init__(options)
        if not checkpoint.is_classifier(self.config):
            raise InputError(f"{self.name} has no trained classification head.")
        self.labels = [name for _, name in sorted((self.config.id2label or {}).items())]
