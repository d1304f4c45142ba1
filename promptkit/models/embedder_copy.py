"""A sentence embedder's full copy in a folder.

sentence-transformers' own folder has a modules.json that names classes to import. Here each module
is saved in a numbered folder, and is opened only as one of a few known kinds.
"""

from pathlib import Path
from typing import Any

from accelerate import PartialState

from promptkit import files
from promptkit.errors import require_choice
from promptkit.models import checkpoint

_KINDS = ("Transformer", "Pooling", "Dense", "Normalize", "LayerNorm", "Dropout")
_ACTIVATIONS = ("activation.Tanh", "activation.ReLU", "activation.GELU", "linear.Identity")
_SETTINGS = ("prompts", "default_prompt_name", "truncate_dim")


def can_copy(network: Any) -> bool:
    return all(type(module).__name__ in _KINDS for module in network) and all(
        name in _activation_names()
        for module in network
        if (name := module.get_config_dict().get("activation_function"))
    )


def write(network: Any, folder: Path) -> dict[str, Any]:
    """Save the modules, and return the description from which `read` puts them together."""
    with checkpoint.quietly():
        for number, module in enumerate(network):
            (folder / str(number)).mkdir(parents=True)
            module.save(str(folder / str(number)), safe_serialization=True)
    return {
        "modules": [type(module).__name__ for module in network],
        "max_seq_length": network.max_seq_length,
        **{name: getattr(network, name) for name in _SETTINGS},
    }


def read(folder: Path, description: dict[str, Any]) -> Any:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    def module(number: int, kind: str) -> Any:
        require_choice("embedder module", kind, _KINDS)
        if kind == "Dense":  # The library would import whatever its config names.
            config = files.read_json(folder / str(number) / "config.json")
            require_choice("activation", config["activation_function"], _activation_names())
        return getattr(modules, kind).load(str(folder / str(number)), local_files_only=True)

    with checkpoint.loading(folder):
        network = SentenceTransformer(
            modules=[module(*entry) for entry in enumerate(description["modules"])],
            device=str(PartialState().device),
            **{name: description[name] for name in _SETTINGS},
        )
    network.max_seq_length = description["max_seq_length"]
    return network.eval()


def _activation_names() -> list[str]:
    return [f"torch.nn.modules.{name}" for name in _ACTIVATIONS]
