"""Sentence embeddings, through sentence-transformers."""

import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from promptkit.models import devices
from promptkit.models.local import checkpoint
from promptkit.models.local.forward import Runner
from promptkit.models.tokens.encoding import Tokens
from promptkit.texts import encodable

if TYPE_CHECKING:  # Importing it takes seconds.
    from sentence_transformers import SentenceTransformer

# What each family's model card says to write before a query, by a pattern of its names.
_PREFIXES = {
    r"\be5-(small|base|large)(?!-instruct)": "query: ",
    r"\bbge-(small|base|large)-en": "Represent this sentence for searching relevant passages: ",
}


class Embedder:
    """A sentence embedder. `prefix` goes before every text: by default, the model's usual one."""

    def __init__(self, name: str, max_length: int | None = None, prefix: str | None = None) -> None:
        self.name, self.max_length = name, max_length
        usual = (text for key, text in _PREFIXES.items() if re.search(key, Path(name).name.lower()))
        self.prefix = next(usual, "") if prefix is None else prefix
        self._network: SentenceTransformer | None = None
        self._loading = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_network": self.network, "_loading": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _loading=threading.Lock())

    @property
    def network(self) -> "SentenceTransformer":
        with self._loading:
            if self._network is None:
                self._network = self._read_network()
        return self._network

    def _read_network(self) -> "SentenceTransformer":
        from sentence_transformers import SentenceTransformer

        # A checkpoint that was saved in half precision would be loaded so, and cannot be trained.
        settings = {"dtype": torch.float32, **checkpoint.NO_HUB_KERNELS}
        path, commit = checkpoint.source(self.name)
        with checkpoint.loading(self.name):
            network = SentenceTransformer(
                path, revision=commit, device=str(devices.device()), model_kwargs=settings
            )
        if self.max_length:
            network.max_seq_length = min(network.max_seq_length or self.max_length, self.max_length)
        return network.eval()

    @property
    def body(self) -> PreTrainedModel:
        """The transformers model inside."""
        body = self.network.transformers_model
        assert body is not None
        return body

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, size) embeddings, each scaled to length one."""

        def encode(batch: Sequence[str]) -> np.ndarray:
            size = min(len(batch), 16 if self.body.device.type == "cpu" else 256) or 1
            return self.network.encode(
                batch, batch_size=size, normalize_embeddings=True, show_progress_bar=False
            )

        return np.concatenate(list(devices.in_halves(self.body, self._prefixed(texts), encode)))

    def _prefixed(self, texts: Sequence[str]) -> list[str]:
        return [self.prefix + encodable(text) for text in texts]

    def differentiable(self, texts: Sequence[str]) -> Tensor:
        """Embeddings with gradients. The body runs on our fast paths, and the library pools it."""
        features = self.network.preprocess(self._prefixed(texts))
        is_token = features["attention_mask"].bool()
        rows = zip(features["input_ids"], is_token, strict=True)
        sequences = [Tokens(tuple(ids[row_mask].tolist())) for ids, row_mask in rows]
        by_text, runner = {}, Runner(self.body, self.network.tokenizer.pad_token_id, False)
        for batch in runner.states(sequences, last_only=True):
            by_text.update({n: batch.layers[-1][places] for n, places in batch.places.items()})
        states = pad_sequence([by_text[n] for n in range(len(texts))], batch_first=True)
        lengths = is_token.sum(dim=1, keepdim=True)
        mask = (torch.arange(states.shape[1]) < lengths).long().to(states.device)
        pooled = {"token_embeddings": states, "attention_mask": mask}
        for module in list(self.network)[1:]:
            pooled = module(pooled)
        return pooled["sentence_embedding"]

    def save_weights(self, path: Path) -> None:
        # Not the library's folder format, whose modules.json names classes to import.
        safetensors.torch.save_model(self.body, str(path))

    def load_weights(self, path: Path) -> None:
        safetensors.torch.load_model(self.body, path)
