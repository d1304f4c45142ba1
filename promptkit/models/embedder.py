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

from promptkit.models import checkpoint
from promptkit.models.literal import encodable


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
        """Short and long texts go in separate halves, which saves most of the padding."""
        order = sorted(range(len(texts)), key=lambda n: len(texts[n]))
        parts = []
        for half in filter(None, (order[: len(order) // 2], order[len(order) // 2 :])):
            features = self.network.preprocess([encodable(texts[n]) for n in half])
            placed = {
                k: v.to(self.body.device) if torch.is_tensor(v) else v for k, v in features.items()
            }
            parts.append(self.network(placed)["sentence_embedding"])
        return torch.cat(parts)[np.argsort(order)]

    def save_weights(self, path: Path) -> None:
        # Not the library's own folder, whose modules.json names classes to import.
        safetensors.torch.save_model(self.body, str(path))

    def load_weights(self, path: Path) -> None:
        safetensors.torch.load_model(self.body, path)
