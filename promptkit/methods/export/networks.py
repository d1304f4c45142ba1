"""A network from token ids to probabilities, written as ONNX and as stock weights."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from promptkit.errors import InputError
from promptkit.models.exported import GRAPH, SMALL_GRAPH, TOKENIZER
from promptkit.models.weights import architectures, checkpoint
from promptkit.training.head import HeadPredictor

_MOST_WEIGHTS = 150_000_000


def is_small(predictor: HeadPredictor) -> bool:
    """Whether it is an encoder of one text or two, and of about roberta-base's size at most."""
    network = predictor.model.network
    is_encoder = network.config.model_type in architectures.PACKABLE
    has_few_texts = len(predictor.task.fields) < 3
    return is_encoder and has_few_texts and network.num_parameters() <= _MOST_WEIGHTS


class Network(torch.nn.Module):
    """A classifier as a traceable module. Its weights are moved to the CPU in float32, in place."""

    def __init__(self, predictor: HeadPredictor, pairs: bool) -> None:
        super().__init__()
        self.task, self.pairs, self.body = predictor.task, pairs, predictor.model.network
        self.tokenizer, self.length = predictor.model.tokenizer, predictor.model.max_length
        has_types = getattr(self.body.config, "type_vocab_size", 0) > 1
        self.needs_token_types = pairs and has_types and predictor.model.encoder.frame.typed
        self.to("cpu", torch.float32).eval()

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        if self.needs_token_types:
            ends = (input_ids == self.tokenizer.sep_token_id).long()
            inputs["token_type_ids"] = (ends.cumsum(dim=1) - ends).clamp(max=1) * attention_mask
        logits = self.body(**inputs).logits
        return logits.sigmoid() if self.task.multi_label else logits.softmax(dim=-1)

    @torch.no_grad()
    def probabilities(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self(**{name: torch.as_tensor(array) for name, array in inputs.items()}).numpy()

    def save(self, folder: Path) -> None:
        self.tokenizer.model_max_length = self.length
        with checkpoint.quietly():
            self.body.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
        tokenizer = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        tokenizer.enable_truncation(self.length)
        tokenizer.enable_padding(
            pad_id=self.tokenizer.pad_token_id, pad_token=self.tokenizer.pad_token
        )
        tokenizer.save(str(folder / TOKENIZER))
        self._save_graph(folder / GRAPH)

    def _save_graph(self, path: Path) -> None:
        # The example batch is padded, or tracing would record a shortcut for unpadded batches.
        ids, mask = torch.full((3, 7), 5), (torch.arange(7) < torch.tensor([[7], [4], [5]])).long()
        axes = {0: "rows", 1: "tokens"}
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                program = torch.onnx.export(
                    self,
                    (ids, mask),
                    input_names=["input_ids", "attention_mask"],
                    output_names=["probabilities"],
                    dynamic_shapes=(axes, axes),
                    dynamo=True,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(
                f"torch cannot write a {self.body.config.model_type} model as ONNX. Name another "
                "encoder with --student."
            ) from error
        assert program is not None
        # Each node holds the stack trace that made it, with the paths of this machine.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        program.save(path, external_data=False)


def save_int8(folder: Path) -> None:
    """Write the folder's graph again, with its weights as 8-bit integers."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    graph = onnx.load(folder / GRAPH)
    # The quantizer transposes weights, and the recorded shapes would then be wrong.
    del graph.graph.value_info[:]
    logging.disable(logging.WARNING)  # It logs advice through the root logger.
    try:
        # With the full range, the sums overflow on processors that lack VNNI.
        quantize_dynamic(graph, folder / SMALL_GRAPH, per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)
