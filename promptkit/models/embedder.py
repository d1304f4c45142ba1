"""Sentence embeddings, through sentence-transformers."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from accelerate import PartialState
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from promptkit.models import checkpoint
from promptkit.models.encoding import Tokens
from promptkit.models.forward import Runner
from promptkit.texts import encodable


class Embedder:
    def __init__(self, name: str, max_length: int | None = None) -> None:
        self.name, self.max_length = name, max_length

    @cached_property
    def network(self) -> Any:
        from sentence_transformers import SentenceTransformer

        with checkpoint.loading(self.name):
            network = SentenceTransformer(self.name, device=str(PartialState().device))
        if self.max_length:
            network.max_seq_length = min(network.max_seq_length or self.max_length, self.max_length)
        return network

    @property
    def body(self) -> Any:
        """The transformers model inside."""
        return self.network.transformers_model

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, size), each of length one."""
        texts = [encodable(text) for text in texts]
        return self.network.encode(
            texts, batch_size=16, normalize_embeddings=True, show_progress_bar=False
        )

    def differentiable(self, texts: Sequence[str]) -> Tensor:
        """The body runs packed, and the library's own modules then pool its states."""
        features = self.network.preprocess([encodable(text) for text in texts])
        real = features["attention_mask"].bool()
        sequences = [
            Tokens(tuple(i[own].tolist()))
            for i, own in zip(features["input_ids"], real, strict=True)
        ]
        found = {}
        for batch in Runner(self.body, self.network.tokenizer.pad_token_id, False).states(
            sequences
        ):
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
