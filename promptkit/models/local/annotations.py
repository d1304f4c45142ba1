"""For annotations only: transformers' base classes, with the types that our calls get back."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel, TokenizersBackend


class Network(PreTrainedModel):
    get_input_embeddings: Callable[[], nn.Embedding]
    generate: Callable[..., Tensor]


class Tokenizer(TokenizersBackend):
    decode: Callable[..., str]
    apply_chat_template: Callable[..., str]
    convert_ids_to_tokens: Callable[..., list[str]]
    convert_tokens_to_ids: Callable[..., Any]  # One id for a token, and a list for a list.
