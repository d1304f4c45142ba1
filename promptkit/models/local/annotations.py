"""transformers' base classes, with the return types that our calls to them really get.

For type checkers only: at run time, each name is the base class itself.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from transformers import PreTrainedModel, TokenizersBackend

if TYPE_CHECKING:

    class Network(PreTrainedModel):
        get_input_embeddings: Callable[[], nn.Embedding]
        generate: Callable[..., Tensor]

    class Tokenizer(TokenizersBackend):
        decode: Callable[..., str]
        apply_chat_template: Callable[..., str]
        convert_ids_to_tokens: Callable[..., list[str]]
        convert_tokens_to_ids: Callable[..., Any]  # One id for a token, and a list for a list.

else:
    Network, Tokenizer = PreTrainedModel, TokenizersBackend
