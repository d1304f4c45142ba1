"""Finding a checkpoint and reading its config, tokenizer and weights."""

import hashlib
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import RepositoryNotFoundError
from safetensors import SafetensorError
from transformers import PreTrainedConfig
from transformers.models.auto import modeling_auto

from promptkit.errors import InputError
from promptkit.models import devices
from promptkit.models.local import fast
from promptkit.models.local.annotations import Network, Tokenizer
from promptkit.models.local.fast import architectures
from promptkit.models.options import Model
from promptkit.options import Default

_CLASSIFIERS = ("ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering")
_FILE_MANAGER_FILES = ("._", ".DS_Store", "Thumbs.db", "desktop.ini")
# The files that shape a model's answers. Numbered folders hold a sentence embedder's modules.
_MODEL_FILES = re.compile(
    r"(\d+_\w+/)?(\w*config(_\w+)?\.json|(tokenizer|modules|added_tokens|special_tokens_map)\.json"
    r"|vocab\.(json|txt)|merges\.txt|\w[\w.-]*\.(safetensors|bin|model|jinja))"
)

# While transformers builds a model, it patches torch for every thread.
_LOADING = threading.RLock()

NO_HUB_KERNELS = {"use_kernels": False}
"""On CUDA, transformers would otherwise fetch code from the hub, and fail with no network."""


@contextmanager
def quietly() -> Iterator[None]:
    """Silence transformers' load reports: we check for missing weights ourselves."""
    logging = transformers.utils.logging
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(level)


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Load quietly, one thread at a time, and report a failure as an `InputError`."""
    if "://" in str(name):
        raise InputError(
            f"The model {name} is a URL. Give a hub name such as FacebookAI/roberta-base, "
            "or a folder that holds a model."
        )
    try:
        with _LOADING, quietly():
            yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"The model {name} could not be loaded: {_diagnosis(name, error)}"
        ) from error


def _diagnosis(name: str | Path, error: Exception) -> str:
    message = str(error).splitlines()[0]
    if Path(name).is_dir():
        return f"{message} The folder must hold a whole model, with its config and tokenizer."
    if isinstance(error.__cause__, RepositoryNotFoundError):
        return "no folder or public model on the hub has that name. Check its spelling."
    return (
        f"{message} Check its spelling: give a hub name such as FacebookAI/roberta-base or a "
        "folder that holds a model. With no network, the model must be in the cache or in a folder."
    )


def source(name: str | Path) -> tuple[str, str | None]:
    """A model's folder or hub name, and the commit if the name is pinned to one: NAME@COMMIT."""
    pinned = re.fullmatch(r"(.+)@([0-9a-f]{40})", str(name))
    return (pinned[1], pinned[2]) if pinned and not Path(name).is_dir() else (str(name), None)


def _from_pretrained(auto_class: Any, name: str | Path, **settings: Any) -> Any:
    path, commit = source(name)
    with loading(name):
        return auto_class.from_pretrained(
            None if "state_dict" in settings else path,
            trust_remote_code=False,
            **({"revision": commit} if commit else {}),
            **settings,
        )


def read_config(name: str | Path) -> PreTrainedConfig:
    return _from_pretrained(transformers.AutoConfig, name)


def read_tokenizer(name: str | Path) -> Tokenizer:
    tokenizer = _from_pretrained(transformers.AutoTokenizer, name)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"{name} has no `tokenizers` backend, which promptkit needs.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer files. Save the tokenizer beside the weights.")
    return tokenizer


def kind_of(config: PreTrainedConfig, tokenizer: Tokenizer, name: str | Path) -> str:
    fills_masks = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    decodes = getattr(config, "is_decoder", False)
    if fills_masks and tokenizer.mask_token_id is not None and not decodes:
        return "masked"
    if config.model_type in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
        return "seq2seq"
    if config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return "causal"
    raise InputError(f"{name} ({config.model_type}) is not a masked, causal or seq2seq text model.")


def is_classifier(config: PreTrainedConfig) -> bool:
    return any(name.endswith(_CLASSIFIERS) for name in config.architectures or [])


def read_weights(model: Model, auto_class: Any, **settings: Any) -> tuple[Network, set[str]]:
    """The network, ready to run, and the names of the weights that the checkpoint lacked."""
    network, report = _from_pretrained(
        auto_class,
        model.name,
        dtype=torch.float32 if model.dtype == "auto" else getattr(torch, model.dtype),
        device_map=model.device_map,
        output_loading_info=True,
        **NO_HUB_KERNELS,
        **settings,
    )
    if model.device_map is None:
        network.to(devices.device())
    usage = devices.usage(network)
    usage.autocasts = model.dtype == "auto" and devices.has_bfloat16(network.device)
    usage.exact = model.dtype == "float32" and not isinstance(model.dtype, Default)
    if fast.enabled():
        architectures.fuse_activations(network)
    return network.eval(), set(report["missing_keys"])


def revision(name: str | Path) -> str:
    """The hub commit, or for a folder a digest that changes when its files do."""
    folder = Path(name)
    if not folder.is_dir():
        path, commit = source(name)
        with loading(name):
            config = transformers.utils.cached_file(path, "config.json", revision=commit)
        return Path(config or "").parent.name
    digest = hashlib.sha256()
    for file in sorted(path for path in folder.iterdir() if path.is_file()):
        if file.name.startswith(_FILE_MANAGER_FILES):
            continue
        size = file.stat().st_size
        digest.update(f"{file.name}:{size}".encode())
        with file.open("rb") as content:
            # Samples from all through the file: reading gigabytes would delay every command.
            for start in range(0, size, max(size // 512, 1 << 14)):
                content.seek(start)
                digest.update(content.read(1 << 14))
    return digest.hexdigest()[:40]


def checksum(folder: Path) -> str:
    """A digest of every byte of a folder's weights, config and tokenizer, and of nothing else.

    `revision` is quicker, but it may miss a small change, and it also changes with a README.
    """
    digest = hashlib.sha256()
    for file in sorted([*folder.glob("*"), *folder.glob("[0-9]*/*")]):
        name = file.relative_to(folder).as_posix()
        if _MODEL_FILES.fullmatch(name) and file.is_file():
            stat = file.stat()
            content = _file_digest(file.resolve(), stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns)
            digest.update(name.encode() + content)
    return digest.hexdigest()[:40]


@cache
def _file_digest(file: Path, *size_and_times: int) -> bytes:
    """The file's SHA-256. It is read again only if its size or times have changed."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()
