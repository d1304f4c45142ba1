"""Time a sweep of every layer against reading the states that it needs."""

import time
from pathlib import Path

import promptkit
from experiments import record, sheets
from promptkit.models.language_model import LanguageModel
from promptkit.probing import methods
from promptkit.probing.normalising import Normalisers
from promptkit.probing.reader import Reader
from promptkit.workflows.setup import prepare

RESULTS = Path(__file__).parent / "sweep.jsonl"
MODEL, PAIRS = "google/flan-t5-base", 100


def run() -> dict[str, float]:
    setup = prepare(promptkit.Data(sheets.DATA / "sst2", task="sst2"), promptkit.Prompts().first())
    model = LanguageModel(promptkit.Model(MODEL))
    model.network.eval()  # Loading is no part of either time.
    start = time.perf_counter()
    raw = Reader(model).states(setup.pvps, setup.draw(42).unlabelled[:PAIRS])
    read = time.perf_counter()
    methods.fit("ccs", Normalisers.fit("paper", raw)(raw), seed=42)
    times = {"reading": read - start, "sweeping": time.perf_counter() - read}
    return {"layers": len(raw), **{name: round(own, 1) for name, own in times.items()}}


if __name__ == "__main__":
    record.once(RESULTS, {"model": MODEL, "pairs": PAIRS}, run)
