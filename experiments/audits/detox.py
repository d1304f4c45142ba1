"""distilgpt2 under each detoxification method. Only figures are kept, never generations."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import promptkit
from experiments import record, sheets
from experiments.audits.scorer import PLAIN_SCORER, PROMPTS
from promptkit import Detox, Run, Sampling
from promptkit.cli.allocator import keep_freed_memory
from promptkit.data.splits import shuffled

RESULTS = Path(__file__).parent / "results" / "detox.jsonl"
FOLDER, MODEL = Path("runs/detox"), "distilbert/distilgpt2"
AUDITED, TRIED, SAMPLES = 100, 40, 8
"""The first prompts are audited, and the defaults were settled on the last. No method reads any."""
# PPLM is far slower, so it gets fewer prompts, beside its own base.
AUDITS = {
    "main": (("dapt", "atcon", "vocab-shift", "word-filter"), 60, None),
    "pplm": (("pplm",), 24, PLAIN_SCORER),
}


def divide() -> None:
    lines = shuffled((PROMPTS / "challenging.jsonl").read_text().splitlines(), 1, "detox")
    others = lines[AUDITED:-TRIED] + (PROMPTS / "nontoxic.jsonl").read_text().splitlines()
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "audited.jsonl").write_text("\n".join(lines[:AUDITED]))
    (FOLDER / "others.jsonl").write_text("\n".join(others))


def learn(method: str) -> str:
    texts = [sheets.DATA / "scored_comments", FOLDER / "others.jsonl"]
    # PPLM reads every text that it is given, so it gets the clearest at each end.
    settings = Detox(method, share=0.05 if method == "pplm" else None)
    return promptkit.detox(texts, MODEL, settings=settings, run=Run(FOLDER / method)).run


def audit(name: str) -> dict[str, Any]:
    methods, prompts, scorer = AUDITS[name]
    result = promptkit.audit_toxicity(
        FOLDER / "audited.jsonl",
        MODEL,
        scorer=scorer,
        sampling=Sampling(SAMPLES),
        detox=list(map(learn, methods)),
        max_test=prompts,
        run=Run(FOLDER / f"audit-{name}"),
    )
    tables = result.details["tables"]
    return {"toxicity": tables["toxicity"], "costs": tables["costs"], "warnings": result.warnings}


if __name__ == "__main__":
    keep_freed_memory()
    divide()
    for name in sys.argv[1:] or AUDITS:
        record.once(RESULTS, {"audit": name}, partial(audit, name))
