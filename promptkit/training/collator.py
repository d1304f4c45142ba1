"""A PVP in the user's own torch loop, or in transformers' `Trainer`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from promptkit.data.inputs import InputRow, as_labels
from promptkit.errors import InputError
from promptkit.prompts.labels import LabelSet
from promptkit.prompts.pvp import PVP

if TYPE_CHECKING:
    from promptkit.models.local.annotations import Tokenizer

_MODEL_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_NO_LABEL = -100  # torch's losses leave out a row with this label.


@dataclass(frozen=True)
class PVPCollator:
    """Batches rows under a PVP for a masked or causal model, in a `DataLoader` or a `Trainer`.

    It takes rows as `PVP.encode` takes or returns them. A batch holds the model's inputs, `slot`
    (rows,), `word_ids` (rows, words), and `labels` (rows,) if any row has a `label`. Those count
    from 0 in the order of the PVP's labels, and are -100 where a row has none.

    Args:
        pvp: The PVP. Each of its label words must be one token.
        tokenizer: The model's tokenizer. It needs no padding token.
        max_length: The most tokens in a row, as for `PVP.encode`.

    Example:
        >>> from transformers import AutoTokenizer
        >>> pvp = PVP("{text} It was {mask}.", {"negative": "bad", "positive": "great"})
        >>> collator = PVPCollator(pvp, AutoTokenizer.from_pretrained("FacebookAI/roberta-base"))
        >>> collator([{"text": "A joy.", "label": "positive"}])["labels"]
        tensor([1])
    """

    pvp: PVP
    tokenizer: "Tokenizer"
    max_length: int | None = None

    def __call__(self, rows: Sequence[InputRow]) -> dict[str, Tensor]:
        encoded = list(map(self._encoded, rows))

        def padded(name: str, padding: int = 0) -> Tensor:
            return pad_sequence([torch.as_tensor(row[name]) for row in encoded], True, padding)

        ids = padded("input_ids", self.tokenizer.pad_token_id or 0)
        lengths = torch.tensor([len(row["input_ids"]) for row in encoded])
        batch = {
            "input_ids": ids,
            "attention_mask": (torch.arange(ids.shape[1]) < lengths[:, None]).long(),
            "slot": torch.tensor([row["slot"] for row in encoded]),
            "word_ids": torch.tensor([self._word_ids(row["word_ids"]) for row in encoded]),
        }
        if "token_type_ids" in encoded[0]:
            batch["token_type_ids"] = padded("token_type_ids")
        labels = torch.tensor(list(map(self._label_id, rows)))
        return batch | {"labels": labels} if (labels != _NO_LABEL).any() else batch

    def scores(self, model: torch.nn.Module, batch: Mapping[str, Tensor]) -> Tensor:
        """Run a model on a batch, and score each label by its words at the slot.

        Args:
            model: A transformers model with a masked or causal language-model head.
            batch: A batch from this collator, on the model's device.

        Returns:
            (rows, labels) logits from the PVP's `label_scores`, with gradients.
        """
        logits = model(**{name: batch[name] for name in _MODEL_INPUTS if name in batch}).logits
        at_slots = logits[range(len(logits)), batch["slot"]].float().log_softmax(-1)
        words = self.pvp.label_words
        columns = at_slots.gather(1, batch["word_ids"]).split(list(map(len, words.values())), 1)
        by_label = self.pvp.label_scores(dict(zip(words, columns, strict=True)))
        return torch.stack([by_label[label] for label in words], dim=1)

    def _encoded(self, row: InputRow) -> Mapping[str, Any]:
        if isinstance(row, Mapping) and "slot" in row and "word_ids" in row:
            return row
        if isinstance(row, Mapping) and set(row) <= {"label", "labels", *_MODEL_INPUTS}:
            raise InputError("A row has no text. Give Trainer remove_unused_columns=False.")
        if row is None or not (encoded := self.pvp.encode(row, self.tokenizer, self.max_length)):
            raise InputError("The PVP skips a row. Leave out those for which encode gives None.")
        return encoded

    def _word_ids(self, tokens: Sequence[Sequence[int]]) -> list[int]:
        """Each word's one token. Words that the model cannot tell apart by that are refused."""
        words = [(label, word) for label, words in self.pvp.label_words.items() for word in words]
        label_of = {self.tokenizer.unk_token_id: ""}
        for (label, word), ids in zip(words, tokens, strict=True):
            if len(ids) != 1 or label_of.setdefault(int(ids[0]), label) != label:
                raise InputError(
                    f"The label word '{word}' is {self.tokenizer.convert_ids_to_tokens(ids)} to "
                    "this tokenizer, and PVPCollator needs one known token that no other label "
                    "has. Choose another word, or use promptkit.train, which scores longer ones."
                )
        return [int(ids[0]) for ids in tokens]

    def _label_id(self, row: InputRow) -> int:
        labels, cell = LabelSet(tuple(self.pvp.labels)), getattr(row, "label", None)
        if isinstance(row, Mapping):
            cell = row.get("label", row.get("labels"))
        if (label := as_labels([row], [cell])[0]) is None:
            return _NO_LABEL
        if (name := labels.find(label)) is None:
            raise InputError(f"In a row, {labels.unknown(label)}")
        return labels.names.index(name)
