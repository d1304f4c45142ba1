"""LoRA (Hu et al., 2022) through PEFT, for a model too large to tune whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from promptkit.models.local import checkpoint
from promptkit.models.local.annotations import Network
from promptkit.models.local.backend import LocalModel
from promptkit.models.options import Model

if TYPE_CHECKING:
    from peft import LoraConfig

_WEIGHTS_FILE, _PEFT_PREFIX = "adapter_model.safetensors", "base_model.model."
_SCALE = 2
"""LoRA's alpha over its rank."""


@contextmanager
def lora(network: PreTrainedModel, rank: int, trainable: list[Tensor]) -> Iterator[list[Tensor]]:
    """Yield the weights to train in place of `trainable`, and merge them in at the end.

    The network is then an ordinary one again, which saves and loads without PEFT.
    """
    from peft import LoraConfig, get_peft_model

    body = {id(weight) for weight in network.base_model.parameters()}
    adapted = body & set(map(id, trainable))
    layers = {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, torch.nn.Linear | Conv1D) and id(layer.weight) in adapted
    }
    transposed = any(isinstance(layer, Conv1D) for layer in layers.values())
    config = LoraConfig(
        r=rank, lora_alpha=_SCALE * rank, target_modules=list(layers), fan_in_fan_out=transposed
    )
    wrapped = get_peft_model(network, config)
    adapters = [weight for weight in network.parameters() if weight.requires_grad]
    try:
        yield adapters + [weight for weight in trainable if id(weight) not in body]
    finally:
        wrapped.merge_and_unload()


@dataclass(frozen=True)
class Adapter:
    config: "LoraConfig"
    tensors: dict[str, Tensor]

    @classmethod
    def of(cls, network: Any) -> "Adapter":
        """The adapter that a network has within `lora`."""
        from peft import get_peft_model_state_dict

        tensors = get_peft_model_state_dict(network, save_embedding_layers=False)
        return cls(network.peft_config["default"], tensors)

    def save(self, folder: Path, base_model: str) -> None:
        """Write it in PEFT's format, naming its base model by hub name and commit, or by folder."""
        replace(
            self.config,
            base_model_name_or_path=checkpoint.source(base_model)[0],
            revision=None if Path(base_model).is_dir() else checkpoint.revision(base_model),
            task_type="CAUSAL_LM",
            inference_mode=True,
        ).save_pretrained(str(folder))
        tensors = {_PEFT_PREFIX + name: tensor.cpu() for name, tensor in self.tensors.items()}
        save_file(tensors, folder / _WEIGHTS_FILE, {"format": "pt"})


class AdaptedModel(LocalModel):
    """A model with a saved adapter merged in, so that it runs as fast as it does without one.

    PEFT does not do the merging, since it imports a module that an adapter's config can name.
    """

    def __init__(self, options: Model, folder: Path) -> None:
        super().__init__(options)
        self.tuned, self._tensors = True, load_file(folder / _WEIGHTS_FILE)

    def _read_weights(self) -> tuple[Network, set[str]]:
        network, missing = super()._read_weights()
        for key, down in self._tensors.items():
            name, is_down, _ = key.removeprefix(_PEFT_PREFIX).partition(".lora_A.")
            if is_down:
                layer, weight = network.get_submodule(name), network.get_parameter(f"{name}.weight")
                change = _SCALE * self._tensors[key.replace(".lora_A.", ".lora_B.")] @ down
                weight.data += (change.T if isinstance(layer, Conv1D) else change).to(weight.device)
        return network, missing
