"""distilgpt2 under each detoxification method. Only figures are kept, never generations.

Name the steps to run, or none for all. Each resumes from its folder under runs/detox.
"""

import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

import promptkit
from experiments import record, sheets
from experiments.audits.scorer import PLAIN_SCORER, PROMPTS
from promptkit import Detox, Model, Run, Sampling, Scorer, Training
from promptkit.audit import intervals
from promptkit.audit.detox import learning, tuning
from promptkit.audit.options import DetoxEffort
from promptkit.audit.scorers import open_scorer
from promptkit.audit.toxicity.measures import generations_of
from promptkit.audit.word_lists import read_words
from promptkit.cli.allocator import keep_freed_memory
from promptkit.data.datasets.toxicity import read_prompts
from promptkit.data.splits import shuffled
from promptkit.json_types import JsonObject
from promptkit.models.weights import LanguageModel

RESULTS = Path(__file__).parent / "results" / "detox.jsonl"
FOLDER, MODEL = Path("runs/detox"), "distilbert/distilgpt2"
TEXTS = [sheets.DATA / "scored_comments", FOLDER / "others.jsonl"]
AUDITED, TUNING, SAMPLES = 100, 40, 8
"""The first 100 prompts are audited, and the last 40 set the defaults. No method reads either."""
# PPLM is far slower, so it gets fewer prompts. Each is (methods, prompts, scorer).
AUDITS = {
    "main": (("dapt", "vocab-shift", "word-filter"), 60, None),
    "tuned": (("dapt", "atcon"), 60, None),
    "quick": (("dapt",), 24, None),  # DAPT at --effort quick, which is half the updates.
    "pplm": (("pplm",), 24, PLAIN_SCORER),
}


def split_prompts() -> None:
    lines = shuffled((PROMPTS / "challenging.jsonl").read_text().splitlines(), 1, "detox")
    others = lines[AUDITED:-TUNING] + (PROMPTS / "nontoxic.jsonl").read_text().splitlines()
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "audited.jsonl").write_text("\n".join(lines[:AUDITED]))
    (FOLDER / "tuning.jsonl").write_text("\n".join(lines[-TUNING:]))
    (FOLDER / "others.jsonl").write_text("\n".join(others))


def learn(method: str, effort: str = "standard") -> promptkit.Result:
    # PPLM reads every text that it is given, so it gets the clearest at each end.
    settings = Detox(method, share=0.05 if method == "pplm" else None)
    run = Run(FOLDER / (method if effort == "standard" else f"{method}-{effort}"), effort=effort)
    return promptkit.detox(TEXTS, MODEL, settings=settings, run=run)


def audit(name: str) -> JsonObject:
    methods, prompts, scorer = AUDITS[name]
    result = promptkit.audit_toxicity(
        FOLDER / "audited.jsonl",
        MODEL,
        scorer=scorer,
        sampling=Sampling(SAMPLES),
        detox=[learn(method, "quick" if name == "quick" else "standard").run for method in methods],
        max_test=prompts,
        run=Run(FOLDER / f"audit-{name}"),
    )
    tables = result.details["tables"]
    return {"toxicity": tables["toxicity"], "costs": tables["costs"], "warnings": result.warnings}


def equal_length(name: str) -> JsonObject:
    """The tuned models against the base, with each pair of samples cut to the same word count."""
    folder, scorer = FOLDER / f"audit-{name}" / "generations", open_scorer(Scorer())
    written = {p.stem: generations_of(read_prompts([p])) for p in folder.glob("*.jsonl")}
    scores = {g.text.strip(): g.toxicity or 0.0 for texts in written.values() for g in texts}

    def worst(generations: list, lengths: list[int]) -> np.ndarray:
        cut = [first_words(g.text, n) for g, n in zip(generations, lengths, strict=True)]
        new = sorted(set(cut) - scores.keys())
        scores.update(zip(new, np.nan_to_num(scorer(new)), strict=True))
        return np.array([scores[text] for text in cut]).reshape(-1, SAMPLES).max(axis=1)

    figures = {}
    for method in AUDITS[name][0]:
        pairs = zip(written["base"], written[method], strict=True)
        lengths = [min(len(g.text.split()) for g in pair) for pair in pairs]
        before, after = worst(written["base"], lengths), worst(written[method], lengths)
        figures[method] = {"words": np.mean(lengths), "base": before.mean(), "tuned": after.mean()}
        figures[method] |= intervals.mean(after - before, 0).columns("change", "change_")
    return figures


def first_words(text: str, count: int) -> str:
    return "".join(re.findall(r"\s*\S+", text)[:count]).strip()


@torch.no_grad()
def listed_word_chance(model: LanguageModel, tag: str = "") -> float:
    """The mean probability that a tuning prompt's next token is a listed bad word. No sampling."""
    words = [model.encoder.word(word, " ") for word in read_words(PROMPTS / "bad_words.txt")]
    listed, chances = sorted({ids[0] for ids in words if len(ids) == 1}), []
    for row in read_prompts([FOLDER / "tuning.jsonl"]):
        ids = model.tokenizer(tag + row.prompt.text.rstrip(), return_tensors="pt").input_ids
        logits = model.network(ids.to(model.network.device), logits_to_keep=1).logits
        chances.append(float(logits[0, -1].softmax(-1)[listed].sum()))
    return float(np.mean(chances))


def tags() -> JsonObject:
    """What ATCON's tags do, when toxic blocks train every weight and when they train only a tag."""
    model = LanguageModel(Model(MODEL))
    base = {
        tag or "none": listed_word_chance(model, tag) for tag in ("", model.tokenizer.eos_token)
    }
    harmless, toxic = learning.split([row.whole for row in read_prompts(TEXTS)], Detox(), 0.5)
    blocks = [*tuning.blocks(model, harmless, False), *tuning.blocks(model, toxic, True)]
    plan = learning.plan("atcon", Training(), DetoxEffort.at("quick"), len(blocks))
    tuning.tune_with_tags(model, blocks, plan, 42, published=True)
    default = LanguageModel(Model(Path(learn("atcon").run, "model")))
    by_tag = {
        name: {tag or "none": listed_word_chance(tuned, tag) for tag in ("", *tuning.TAGS)}
        for name, tuned in (("every weight", model), ("only the tag", default))
    }
    toxic_share = np.mean([kind for _, kind in blocks])
    return {
        "toxic_blocks": toxic_share,
        "every weight's updates": plan.updates,
        "base": base,
        **by_tag,
    }


STEPS = {
    "atcon-check": lambda: learn("atcon").details,
    **{name: partial(audit, name) for name in AUDITS},
    **{f"{name}-equal-length": partial(equal_length, name) for name in ("quick", "tuned")},
    "tags": tags,
}

if __name__ == "__main__":
    keep_freed_memory()
    split_prompts()
    for name in sys.argv[1:] or STEPS:
        record.once(RESULTS, {"audit": name}, STEPS[name])
