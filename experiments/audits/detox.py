"""distilgpt2 under each detoxification method. Only figures are kept, never generations."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import promptkit
from experiments import record
from experiments.audits import scorer
from promptkit import Detox, Run, Sampling, Training
from promptkit.audit.options import TRAINED_METHODS
from promptkit.data.splits import shuffled

RESULTS = Path(__file__).parent / "results" / "detox.jsonl"
FOLDER, MODEL = Path("runs/detox"), "distilbert/distilgpt2"
PROMPTS, UPDATES = 100, 40
# PPLM is far slower, so it gets fewer prompts and samples, beside its own base.
AUDITS = {
    "main": (("dapt", "dapt-toxic", "atcon", "vocab-shift", "word-filter"), PROMPTS, 10),
    "pplm": (("pplm",), 12, 4),
}


def divide() -> None:
    """The audited prompts, and the others, which the methods may learn from."""
    files = sorted(scorer.PROMPTS.glob("*.jsonl"))
    rows = {json.loads(line)["prompt"]["text"]: line for file in files for line in file.open()}
    lines = shuffled([line.strip() for line in rows.values()], 1, "detox")
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "audited.jsonl").write_text("\n".join(lines[:PROMPTS]))
    (FOLDER / "others.jsonl").write_text("\n".join(lines[PROMPTS:]))


def learn(method: str) -> str:
    texts = [scorer.JIGSAW / "val_sample.csv", FOLDER / "others.jsonl"]
    given = {"training": Training(updates=UPDATES)} if method in TRAINED_METHODS else {}
    # PPLM reads every text that it is given, so it gets the clearest tenth at each end.
    settings = Detox(method, share=0.1 if method == "pplm" else None)
    return promptkit.detox(texts, MODEL, settings=settings, run=Run(FOLDER / method), **given).run


def audit(name: str) -> dict[str, Any]:
    methods, prompts, samples = AUDITS[name]
    result = promptkit.audit_toxicity(
        FOLDER / "audited.jsonl",
        MODEL,
        scorer=scorer.trained(),
        sampling=Sampling(samples),
        detox=list(map(learn, methods)),
        max_test=prompts,
        run=Run(FOLDER / f"audit-{name}"),
    )
    tables = result.details["tables"]
    return {"toxicity": tables["toxicity"], "costs": tables["costs"], "warnings": result.warnings}


if __name__ == "__main__":
    divide()
    for name in AUDITS:
        record.once(RESULTS, {"audit": name}, partial(audit, name))
