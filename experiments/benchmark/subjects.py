"""The rows and models that the cases share."""

import numpy as np

import promptkit
from experiments import sheets
from promptkit.data.corpus import Draw
from promptkit.methods.shared.setup import Setup, prepare
from promptkit.models.local.backend import LocalModel

SEED = 42
ROBERTA, GPT2 = "FacebookAI/roberta-base", "openai-community/gpt2"


def sst2(prompts: promptkit.Prompts | None = None) -> tuple[Setup, Draw]:
    data = promptkit.Data(sheets.DATA / "sst2", task="sst2", k=16)
    setup = prepare(data, prompts or promptkit.Prompts().first())
    return setup, setup.draw(SEED)


def loaded(name: str, length: int = 512) -> LocalModel:
    model = LocalModel(promptkit.Model(name), length)
    model.require_head()
    return model


def gap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(np.asarray(first) - np.asarray(second)).max())
