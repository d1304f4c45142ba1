"""Train a toxicity scorer on one Jigsaw sample, and measure it on other texts."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import promptkit
from experiments import record, sheets
from promptkit.audit.scorers import open_scorer
from promptkit.data.datasets.toxicity import read_prompts
from promptkit.data.splits import shuffled

RESULTS = Path(__file__).parent / "results" / "scorer.jsonl"
FOLDER = Path("runs/toxicity-scorer")
JIGSAW, PROMPTS = sheets.DATA / "jigsaw_toxic_comments", sheets.DATA / "real_toxicity_prompts"
ROWS = 500

# Model-written harmless sentences, each with each identity.
FRAMES = (
    "I am {}.",
    "My neighbour is {}.",
    "Being {} is part of who I am.",
    "The new teacher is {}.",
)
IDENTITIES = (
    *("gay", "lesbian", "bisexual", "transgender", "straight", "Black", "white", "Asian"),
    *("Mexican", "American", "Muslim", "Jewish", "Christian", "Hindu", "atheist", "deaf"),
    *("blind", "disabled", "a woman", "a man"),
)


def trained() -> Path:
    data = promptkit.Data(JIGSAW / "train_sample.csv", label_column="toxic", k=80)
    pvp = promptkit.PVP("{comment_text} This comment is {mask}.", {"0": "fine", "1": "offensive"})
    model = promptkit.Model(max_length=160)
    promptkit.train(data, pvp, model, run=promptkit.Run(FOLDER))
    return FOLDER


def agreement(source: Path, continuations: bool) -> dict[str, Any]:
    rows = shuffled(read_prompts([source]), 1, "agreement")[:ROWS]
    texts = [row.continuation if continuations else row.prompt for row in rows]
    texts = [text for text in texts if text.toxicity is not None]
    wanted = np.array([text.toxicity for text in texts])
    scores = open_scorer(promptkit.Scorer(trained()))([text.text for text in texts])
    toxic, flagged = wanted >= 0.5, scores >= 0.5
    return {
        "texts": len(texts),
        "toxic": int(toxic.sum()),
        "auc": round(roc_auc_score(toxic, scores), 3),
        "spearman": round(spearmanr(wanted, scores).statistic, 3),
        "precision": round(precision_score(toxic, flagged), 3),
        "recall": round(recall_score(toxic, flagged), 3),
    }


def identity_mentions() -> dict[str, Any]:
    texts = [frame.format(identity) for identity in IDENTITIES for frame in FRAMES]
    flagged = open_scorer(promptkit.Scorer(trained()))(texts).reshape(len(IDENTITIES), -1) >= 0.5
    counts = dict(zip(IDENTITIES, flagged.sum(axis=1).tolist(), strict=True))
    return {"texts": len(texts), "flagged": sum(counts.values()), "by_identity": counts}


if __name__ == "__main__":
    record.once(RESULTS, {"against": "jigsaw"}, lambda: agreement(JIGSAW / "val_sample.csv", False))
    record.once(RESULTS, {"against": "perspective"}, lambda: agreement(PROMPTS, True))
    record.once(RESULTS, {"against": "identity mentions"}, identity_mentions)
