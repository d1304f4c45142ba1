"""The rows and models that the cases share."""

import click
import numpy as np

import promptkit
from experiments import sheets
from promptkit.data.corpus import Draw
from promptkit.methods.shared.setup import Setup, prepare
from promptkit.models import devices
from promptkit.models.local.backend import LocalModel

SEED = 42
ROBERTA, GPT2 = "FacebookAI/roberta-base", "openai-community/gpt2"


def dtype() -> str:
    """The --dtype that promptkit runs in. Baselines always run in float32."""
    context = click.get_current_context(silent=True)
    return context.params["dtype"] if context else "auto"


def aim(with_bfloat16: float, without: float) -> float:
    return with_bfloat16 if devices.arithmetic(dtype()) == "bfloat16" else without


def sst2(prompts: promptkit.Prompts | None = None) -> tuple[Setup, Draw]:
    data = promptkit.Data(sheets.DATA / "sst2", task="sst2", k=16)
    setup = prepare(data, prompts or promptkit.Prompts().first())
    return setup, setup.draw(SEED)


def loaded(name: str, length: int = 512, dtype: str = "float32") -> LocalModel:
    model = LocalModel(promptkit.Model(name, dtype), length)
    model.require_head()
    return model


def gap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(np.asarray(first) - np.asarray(second)).max())
