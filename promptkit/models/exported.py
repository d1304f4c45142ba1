"""Running an exported graph with onnxruntime and tokenizers alone. It imports no torch."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from promptkit.errors import InputError
from promptkit.texts import encodable

KIND, GRAPH, SMALL_GRAPH, TOKENIZER = "export", "model.onnx", "model_int8.onnx", "tokenizer.json"

Input = str | tuple[str, str]
_BATCH = 32


def require_extra(*modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(f"This needs {missing[0]}. Run: pip install 'promptkit[export]'")


class Graph:
    def __init__(self, folder: Path, name: str = GRAPH) -> None:
        require_extra("onnxruntime")
        import onnxruntime
        from tokenizers import Tokenizer

        try:
            self.tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            self.session = onnxruntime.InferenceSession(
                folder / name, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Neither library has a class of its own for a bad file.
            raise InputError(
                f"The export in {folder} is damaged ({error}). Export it again."
            ) from error

    def encode(self, inputs: Sequence[Input]) -> dict[str, np.ndarray]:
        clean: list[Any] = [
            encodable(own) if isinstance(own, str) else tuple(map(encodable, own)) for own in inputs
        ]
        rows = self.tokenizer.encode_batch(clean)
        ids, mask = [row.ids for row in rows], [row.attention_mask for row in rows]
        return {"input_ids": np.array(ids, np.int64), "attention_mask": np.array(mask, np.int64)}

    def probabilities(self, inputs: Sequence[Input], batch: int = _BATCH) -> np.ndarray:
        """(inputs, labels). Inputs of like length go together, so that little is padding."""
        order = np.argsort([len(str(own)) for own in inputs], kind="stable")
        parts = ([inputs[n] for n in order[at : at + batch]] for at in range(0, len(order), batch))
        found = [self.session.run(None, self.encode(own))[0] for own in parts]
        return np.concatenate(found)[np.argsort(order)]
