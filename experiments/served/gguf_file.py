"""Write a Llama-architecture model with a byte-level BPE tokenizer as a file for llama.cpp.

python -m experiments.served.gguf_file HuggingFaceTB/SmolLM2-360M-Instruct smol.gguf
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def convert(model: str, path: Path, precision: str = "float16") -> Path:
    """`model` is a hub name or a folder. `precision` is the matrices': float32, float16 or q8_0."""
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    config = network.config
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise ValueError(f"{model} is not a Llama model with plain rotary positions.")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    _add_tokenizer(writer, AutoTokenizer.from_pretrained(model))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    # This leaves out a head that is tied to the embeddings, which llama.cpp then ties too.
    for name, parameter in network.named_parameters():
        array, target = parameter.detach().numpy(), names.get_name(name, (".weight", ".bias"))
        if "q_proj" in name or "k_proj" in name:
            array = _interleaved(array, config.head_dim)
        if array.ndim == 2 and precision == "q8_0":
            kind = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(target, gguf.quantize(array, kind), raw_dtype=kind)
        else:
            writer.add_tensor(target, array.astype(precision) if array.ndim == 2 else array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _interleaved(weight: np.ndarray, head_size: int) -> np.ndarray:
    """transformers rotates each head's two halves together, and llama.cpp its adjacent pairs."""
    halves = weight.reshape(-1, 2, head_size // 2, *weight.shape[1:])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    backend = json.loads(tokenizer.backend_tokenizer.to_str())
    ids, special = range(len(tokenizer)), tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    # SmolLM's tokenizer differs from GPT-2's in splitting numbers into digits.
    writer.add_tokenizer_pre("smollm" if "Digits" in str(backend["pre_tokenizer"]) else "gpt-2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if n in special else kinds.NORMAL for n in ids])
    writer.add_token_merges([" ".join(pair) for pair in backend["model"]["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)  # The chat template writes any that it needs.
    writer.add_chat_template(tokenizer.chat_template)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
