"""Sentence embeddings, through sentence-transformers."""

import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from promptkit.models import devices
from promptkit.models.local import checkpoint
from promptkit.models.local.forward import Runner
from promptkit.models.tokens.encoding import Tokens
from promptkit.texts import encodable

# What each family's model card says to write before a query, by the family's mark in a name.
_PREFIXES = {
    r"\be5-(small|base|large)(?!-instruct)": "query: ",
    r"\bbge-(small|base|large)-en": "Represent this sentence for searching relevant passages: ",
}


class Embedder:
    """`prefix` is written before every text. By default, the one that the model expects."""

    def __init__(self, name: str, max_length: int | None = None, prefix: str | None = None) -> None:
        self.name, self.max_length = name, max_length
        usual = (own for mark, own in _PREFIXES.items() if re.search(mark, Path(name).name.lower()))
        self.prefix = next(usual, "") if prefix is None else prefix
        self._network: Any = None
        self._loading = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_network": self.network, "_loading": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _loading=threading.Lock())

    @property
    def network(self) -> Any:
        with self._loading:
            if self._network is None:
                self._network = self._read_network()
        return self._network

    def _read_network(self) -> Any:
        from sentence_transformers import SentenceTransformer

        # A checkpoint that was saved in half precision would be loaded so, and cannot be trained.
        settings = {"dtype": torch.float32, **checkpoint.OWN_KERNELS}
        path, commit = checkpoint.source(self.name)
        with checkpoint.loading(self.name):
            network = SentenceTransformer(
                path, revision=commit, device=str(devices.device()), model_kwargs=settings
            )
        if self.max_length:
            network.max_seq_length = min(network.max_seq_length or self.max_length, self.max_length)
        return network.eval()

    @property
    def body(self) -> Any:
        """The transformers model inside."""
        return self.network.transformers_model

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, size) embeddings, each scaled to length one."""

        def encode(some: Sequence[str]) -> np.ndarray:
            size = min(len(some), 16 if self.body.device.type == "cpu" else 256) or 1
            return self.network.encode(
                some, batch_size=size, normalize_embeddings=True, show_progress_bar=False
            )

        return np.concatenate(list(devices.in_halves(self.body, self._prefixed(texts), encode)))

    def _prefixed(self, texts: Sequence[str]) -> list[str]:
        return [self.prefix + encodable(text) for text in texts]

    def differentiable(self, texts: Sequence[str]) -> Tensor:
        """The body runs packed, and the library's own modules then pool its states."""
        features = self.network.preprocess(self._prefixed(texts))
        real = features["attention_mask"].bool()
        sequences = [
            Tokens(tuple(i[own].tolist()))
            for i, own in zip(features["input_ids"], real, strict=True)
        ]
        found, runner = {}, Runner(self.body, self.network.tokenizer.pad_token_id, False)
        for batch in runner.states(sequences, last_only=True):
            found.update({n: batch.layers[-1][places] for n, places in batch.places.items()})
        states = pad_sequence([found[n] for n in range(len(texts))], batch_first=True)
        lengths = real.sum(dim=1, keepdim=True)
        mask = (torch.arange(states.shape[1]) < lengths).long().to(states.device)
        pooled = {"token_embeddings": states, "attention_mask": mask}
        for module in list(self.network)[1:]:
            pooled = module(pooled)
        return pooled["sentence_embedding"]

    def save_weights(self, path: Path) -> None:
        # Not the library's own folder, whose modules.json names classes to import.
        safetensors.torch.save_model(self.body, str(path))

    def load_weights(self, path: Path) -> None:
        safetensors.torch.load_model(self.body, path)
