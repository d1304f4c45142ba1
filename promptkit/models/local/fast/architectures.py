"""Which shortcuts are known to be exact for which architectures. Any other takes the plain path."""

import torch
from transformers import PreTrainedConfig, PreTrainedTokenizerBase
from transformers.activations import NewGELUActivation
from transformers.modeling_outputs import BaseModelOutputWithPast

_POSITIONS_AFTER_PAD_ID = frozenset({"roberta", "xlm-roberta", "mpnet"})
_POSITIONS_FROM_ZERO = frozenset({"bert", "distilbert", "albert", "electra", "modernbert"})
PACKABLE = _POSITIONS_AFTER_PAD_ID | _POSITIONS_FROM_ZERO
BERT_LAYERS = frozenset({"bert", "roberta", "xlm-roberta"})
PREFIX_SHARING = frozenset({"gpt2", "llama", "qwen2", "qwen3"})
# A sliding window or a recurrent layer cannot be given a tree's mask.
_PADDED_CAUSAL = frozenset({"gemma3", "gemma3_text", "qwen3_5", "qwen3_5_text"})
HEAD_AT_SLOTS = PACKABLE | PREFIX_SHARING | _PADDED_CAUSAL | {"mobilebert", "bart", "deberta-v2"}
SHARED_BEAM_CACHE = frozenset({"t5"})

CACHE = "cache" if "cache" in BaseModelOutputWithPast.__annotations__ else "past_key_values"
"""This version of transformers' name for the key-value cache. An older one ignores the new name."""


def shares_prefixes(config: PreTrainedConfig) -> bool:
    return config.model_type in PREFIX_SHARING and not getattr(config, "use_sliding_window", False)


def first_position(config: PreTrainedConfig) -> int:
    return config.pad_token_id + 1 if config.model_type in _POSITIONS_AFTER_PAD_ID else 0


def length_limit(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> int:
    limits = [tokenizer.model_max_length]
    if positions := getattr(config.get_text_config(), "max_position_embeddings", None):
        limits.append(positions - first_position(config))
    return int(min(limits))


def fuse_activations(network: torch.nn.Module) -> None:
    """GPT-2's and flan-t5's GELU is written as eight operations. torch has the formula as one."""
    for name, module in list(network.named_modules()):
        if isinstance(module, NewGELUActivation):
            network.set_submodule(name, torch.nn.GELU(approximate="tanh"))
