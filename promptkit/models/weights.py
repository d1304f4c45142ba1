"""What methods may use of a model whose weights are on this machine. Importing it loads torch.

Training, probing and gradient searches need more than the capabilities that a served model also
has. They import it from here, so that the rest of `local` can change freely.
"""
# ruff: noqa: F401

from promptkit.models.local import (
    adapters,
    checkpoint,
    entailment,
    infilling,
    likelihood,
    serving_files,
    states,
    triggers,
)
from promptkit.models.local.adapters import Adapter
from promptkit.models.local.backend import LocalModel
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.fast import architectures, packing
from promptkit.models.local.fast.decoding import Decoder, decoder_for
from promptkit.models.local.generation import processors, steering
from promptkit.models.local.generation.processors import LogitsProcessor
from promptkit.models.local.generation.writer import Writer
from promptkit.models.local.head import HeadModel, TrainedClassifier
from promptkit.models.local.language_model import ABSENT, LanguageModel
from promptkit.models.local.open_vocabulary import OpenPrompted
from promptkit.models.local.scoring import SPARE_MASKS, Prompted
