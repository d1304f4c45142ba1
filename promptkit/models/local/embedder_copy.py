"""A sentence embedder's full copy in a folder.

sentence-transformers' folder format has a modules.json that names classes to import. Here each
module is saved in a numbered folder, and is opened only as one of a few known kinds.
"""

from pathlib import Path
from typing import Any, TypedDict

from promptkit import files
from promptkit.errors import require_choice
from promptkit.models import devices
from promptkit.models.local import checkpoint
from promptkit.models.local.embedder import Embedder

_KINDS = ("Transformer", "Pooling", "Dense", "Normalize", "LayerNorm", "Dropout")
_ACTIVATIONS = [
    f"torch.nn.modules.{name}"
    for name in ("activation.Tanh", "activation.ReLU", "activation.GELU", "linear.Identity")
]


class Description(TypedDict):
    """What a manifest records of a copy: its modules' kinds, and the embedder's settings."""

    modules: list[str]
    max_seq_length: int | None
    prompts: dict[str, Any]
    default_prompt_name: str | None
    truncate_dim: int | None


def can_copy(network: Any) -> bool:
    known_kinds = all(type(module).__name__ in _KINDS for module in network)
    activations = (module.get_config_dict().get("activation_function") for module in network)
    return known_kinds and all(name in _ACTIVATIONS for name in activations if name)


def write(network: Any, folder: Path) -> Description:
    """Save the modules, and return the description that `CopiedEmbedder` needs."""
    with checkpoint.quietly():
        for number, module in enumerate(network):
            (folder / str(number)).mkdir(parents=True)
            module.save(str(folder / str(number)), safe_serialization=True)
    return {
        "modules": [type(module).__name__ for module in network],
        "max_seq_length": network.max_seq_length,
        "prompts": network.prompts,
        "default_prompt_name": network.default_prompt_name,
        "truncate_dim": network.truncate_dim,
    }


class CopiedEmbedder(Embedder):
    """The embedder that `write` saved in the folder `name`."""

    def __init__(
        self, description: Description, name: str, max_length: int | None, prefix: str
    ) -> None:
        super().__init__(name, max_length, prefix)
        self.description = description

    def _read_network(self) -> Any:
        from sentence_transformers import SentenceTransformer

        folder, description = Path(self.name), self.description
        with checkpoint.loading(folder):
            network = SentenceTransformer(
                modules=[
                    _read_module(folder / str(number), kind)
                    for number, kind in enumerate(description["modules"])
                ],
                device=str(devices.device()),
                prompts=description["prompts"],
                default_prompt_name=description["default_prompt_name"],
                truncate_dim=description["truncate_dim"],
            )
        network.max_seq_length = description["max_seq_length"]
        return network.eval()


def _read_module(folder: Path, kind: str) -> Any:
    from sentence_transformers.sentence_transformer import modules

    require_choice("embedder module", kind, _KINDS)
    if kind == "Dense":  # The library would import whatever its config names.
        activation = files.read_json(folder / "config.json")["activation_function"]
        require_choice("activation", activation, _ACTIVATIONS)
    settings = {"local_files_only": True, "model_kwargs": dict(checkpoint.NO_HUB_KERNELS)}
    return getattr(modules, kind).load(str(folder), **settings)
