"""Running an exported graph with onnxruntime and tokenizers alone. It imports no torch."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from promptkit.errors import InputError
from promptkit.lazy import in_blocks
from promptkit.texts import encodable

KIND, GRAPH, SMALL_GRAPH, TOKENIZER = "export", "model.onnx", "model_int8.onnx", "tokenizer.json"

Input = str | tuple[str, str]
_BATCH_SIZE = 32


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
        except Exception as error:  # Neither library has an exception class for a bad file.
            raise InputError(
                f"The export in {folder} is damaged ({error}). Export it again."
            ) from error

    def encode(self, inputs: Sequence[Input]) -> dict[str, np.ndarray]:
        clean = [
            encodable(texts) if isinstance(texts, str) else tuple(map(encodable, texts))
            for texts in inputs
        ]
        rows = self.tokenizer.encode_batch(clean)
        ids, mask = [row.ids for row in rows], [row.attention_mask for row in rows]
        return {"input_ids": np.array(ids, np.int64), "attention_mask": np.array(mask, np.int64)}

    def probabilities(self, inputs: Sequence[Input], batch_size: int = _BATCH_SIZE) -> np.ndarray:
        """(inputs, labels). Inputs of similar length share a batch, so that little is padding."""
        order = np.argsort([len(str(texts)) for texts in inputs], kind="stable")
        batches = in_blocks((inputs[n] for n in order), batch_size)
        outputs = [self.session.run(None, self.encode(batch))[0] for batch in batches]
        return np.concatenate(outputs)[np.argsort(order)]
