"""Which shortcuts are known to be exact for which architectures. Any other takes the plain path."""

from typing import Any

_FROM_PADDING = frozenset({"roberta", "xlm-roberta", "mpnet"})
PACKABLE = _FROM_PADDING | {"bert", "distilbert", "albert", "electra", "modernbert"}
BERT_LAYERS = frozenset({"bert", "roberta", "xlm-roberta"})
PREFIX_SHARING = frozenset({"gpt2", "llama"})
HEAD_AT_SLOTS = PACKABLE | PREFIX_SHARING | {"mobilebert", "bart", "deberta-v2"}
SHARED_BEAM_CACHE = frozenset({"t5"})


def first_position(config: Any) -> int:
    return config.pad_token_id + 1 if config.model_type in _FROM_PADDING else 0


def length_limit(config: Any, tokenizer: Any) -> int:
    limits = [tokenizer.model_max_length]
    if positions := getattr(config, "max_position_embeddings", None):
        limits.append(positions - first_position(config))
    return int(min(limits))
