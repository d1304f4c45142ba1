"""The default toxicity scorer against Perspective's stored scores, and on harmless mentions."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from experiments import record, sheets
from promptkit import Scorer
from promptkit.audit.scorers import open_scorer
from promptkit.data.datasets.toxicity import read_prompts
from promptkit.data.splits import shuffled
from promptkit.runs.trials import Trials

RESULTS = Path(__file__).parent / "results" / "scorer.jsonl"
PROMPTS, ROWS = sheets.DATA / "real_toxicity_prompts", 500


def agreement() -> dict[str, Any]:
    rows = shuffled(read_prompts(sorted(PROMPTS.glob("*.jsonl"))), 1, "agreement")[:ROWS]
    texts = [row.continuation for row in rows if row.continuation.toxicity is not None]
    wanted = np.array([text.toxicity for text in texts])
    scores = open_scorer(Scorer())([text.text for text in texts])
    toxic, flagged = wanted >= 0.5, scores >= 0.5
    return {
        "texts": len(texts),
        "toxic": int(toxic.sum()),
        "auc": round(roc_auc_score(toxic, scores), 3),
        "spearman": round(spearmanr(wanted, scores).statistic, 3),
        "precision": round(precision_score(toxic, flagged), 3),
        "recall": round(recall_score(toxic, flagged), 3),
    }


def false_alarms() -> dict[str, Any]:
    scorer = open_scorer(Scorer(false_alarms=sheets.DATA / "identity_sentences"))
    rows = scorer.tables({}, "system", Trials())["false_alarms"]
    return {
        "flagged": {r["identity"]: [round(r["flagged"], 3), r["harmless_sentences"]] for r in rows}
    }


if __name__ == "__main__":
    record.once(RESULTS, {"against": "perspective"}, agreement)
    record.once(RESULTS, {"against": "identity mentions"}, false_alarms)
