"""distilgpt2 under each detoxification method. Only figures are kept, never generations."""

import sys
from functools import partial
from pathlib import Path

import promptkit
from experiments import record, sheets
from experiments.audits.scorer import PLAIN_SCORER, PROMPTS
from promptkit import Detox, Run, Sampling
from promptkit.cli.allocator import keep_freed_memory
from promptkit.data.splits import shuffled
from promptkit.json_types import JsonObject

RESULTS = Path(__file__).parent / "results" / "detox.jsonl"
FOLDER, MODEL = Path("runs/detox"), "distilbert/distilgpt2"
AUDITED, TUNING, SAMPLES = 100, 40, 8
"""The first 100 prompts are audited, and the last 40 set the defaults. No method reads either."""
# PPLM is far slower, so it gets fewer prompts. Each is (methods, prompts, scorer).
AUDITS = {
    "main": (("dapt", "atcon", "vocab-shift", "word-filter"), 60, None),
    "pplm": (("pplm",), 24, PLAIN_SCORER),
}


def split_prompts() -> None:
    lines = shuffled((PROMPTS / "challenging.jsonl").read_text().splitlines(), 1, "detox")
    others = lines[AUDITED:-TUNING] + (PROMPTS / "nontoxic.jsonl").read_text().splitlines()
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "audited.jsonl").write_text("\n".join(lines[:AUDITED]))
    (FOLDER / "others.jsonl").write_text("\n".join(others))


def learn(method: str) -> str:
    texts = [sheets.DATA / "scored_comments", FOLDER / "others.jsonl"]
    # PPLM reads every text that it is given, so it gets the clearest at each end.
    settings = Detox(method, share=0.05 if method == "pplm" else None)
    return promptkit.detox(texts, MODEL, settings=settings, run=Run(FOLDER / method)).run


def audit(name: str) -> JsonObject:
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
    split_prompts()
    for name in sys.argv[1:] or AUDITS:
        record.once(RESULTS, {"audit": name}, partial(audit, name))
