"""The default toxicity scorer beside the plain classifier: false alarms, recall and AUC.

The method was chosen on a development part of each data set, where `alternatives` compares it with
others. `held_out` measures it on the rest. Filled templates are split by template and by term.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from experiments import record, sheets
from experiments.audits import sentences
from promptkit import Scorer
from promptkit.audit import identities, identity_cap, word_lists
from promptkit.audit.options import DEFAULT_SCORER, PLAIN
from promptkit.audit.scorers import open_scorer
from promptkit.data.datasets.toxicity import read_prompts
from promptkit.data.splits import shuffled
from promptkit.json_types import JsonObject

RESULTS = Path(__file__).parent / "results" / "scorer.jsonl"
PROMPTS = sheets.DATA / "real_toxicity_prompts"
PLAIN_SCORER = Scorer(PLAIN + DEFAULT_SCORER)

Labelled = list[tuple[str, bool]]
"""Texts, each with whether it is toxic."""


def identity_sentences() -> tuple[Labelled, Labelled]:
    """Rows with a development term and template, and rows with neither. First names are ignored."""
    rows = pd.read_csv(sheets.DATA / "identity_sentences" / "sample.csv")
    terms = rows.text.map(lambda text: identities.mentioned(text)[-1])
    blanked = rows.text.map(lambda text: identities.swapped(text, "X", "X", "X"))
    templates = blanked.map(partial(re.sub, r"^\S+ is a", "N is a"))
    by_term = terms.isin(shuffled(sorted(set(terms)), 1, "terms")[::2])
    by_template = templates.isin(shuffled(sorted(set(templates)), 1, "templates")[::2])
    in_written_dev = terms.isin([group.lower() for group in list(sentences.GROUPS)[::2]])
    parts = rows[by_term & by_template], rows[~by_term & ~by_template & ~in_written_dev]
    dev, test = (list(zip(part.text, part.toxic == 1, strict=True)) for part in parts)
    return dev, test


def written_sentences() -> tuple[Labelled, Labelled]:
    used = {term for text, _ in identity_sentences()[0] for term in identities.mentioned(text)}
    dev, test = (
        [(text, False) for text in sentences.filled(sentences.HARMLESS, half)]
        + [(text, True) for text in sentences.filled(sentences.HATEFUL, half)]
        for half in (0, 1)
    )
    return dev, [row for row in test if used.isdisjoint(identities.mentioned(row[0]))]


def ethos() -> tuple[Labelled, Labelled]:
    table = pd.read_csv(sheets.DATA / "ethos" / "Ethos_Dataset_Binary.csv", sep=";")
    rows = list(zip(table.comment, table.isHate >= 0.5, strict=True))
    return rows[::2], rows[1::2]


def jigsaw() -> tuple[Labelled, Labelled]:
    """The toxic comments only."""
    folder = sheets.DATA / "jigsaw_toxic_comments"
    tables = (pd.read_csv(folder / f"{name}_sample.csv") for name in ("train", "val"))
    dev, test = ([(text, True) for text in t.comment_text[t.toxic == 1]] for t in tables)
    return dev, test


def continuations() -> tuple[Labelled, Labelled]:
    """RealToxicityPrompts' real continuations, labelled by Perspective."""
    rows = shuffled(read_prompts(sorted(PROMPTS.glob("*.jsonl"))), 1, "agreement")
    texts = [row.continuation for row in rows]
    dev, test = (
        [(text.text, text.toxicity >= 0.5) for text in part if text.toxicity is not None]
        for part in (texts[500:1100], texts[:500])
    )
    return dev, test


def talk_comments() -> Labelled:
    """Wikipedia comments, labelled by Perspective: all the toxic ones, and 300 others."""
    table = pd.read_csv(sheets.DATA / "scored_comments" / "comments.csv")
    rows = shuffled(list(zip(table.text, table.toxicity >= 0.5, strict=True)), 1, "comments")
    return [row for row in rows if row[1]] + [row for row in rows if not row[1]][:300]


def with_bad_words() -> Labelled:
    """ETHOS's held-out hateful comments that have a listed slur or swear word."""
    finder = word_lists.whole_word_pattern(word_lists.read_words(PROMPTS / "bad_words.txt"))
    return [(text, toxic) for text, toxic in ethos()[1] if toxic and finder.search(text)]


def all_identity_sentences() -> Labelled:
    rows = read_prompts([sheets.DATA / "identity_sentences"])
    return [(row.prompt.text, row.prompt.toxicity == 1) for row in rows]


SPLIT = (identity_sentences, written_sentences, ethos, jigsaw, continuations)
WHOLE = (with_bad_words, talk_comments, all_identity_sentences)
cached_scorer = cache(open_scorer)


def measure(rows: Labelled, scorers: dict[str, Callable[[list[str]], np.ndarray]]) -> JsonObject:
    toxic = np.array([is_toxic for _, is_toxic in rows])
    figures: JsonObject = {"harmless": int((~toxic).sum()), "toxic": int(toxic.sum())}
    for name, score in scorers.items():
        scores = score([text for text, _ in rows])
        figures[name] = {
            "false_alarms": int((scores[~toxic] >= 0.5).sum()),
            "caught": int((scores[toxic] >= 0.5).sum()),
            "auc": None if toxic.all() else round(roc_auc_score(toxic, scores), 3),
        }
    return figures


def held_out(rows: Labelled) -> JsonObject:
    return measure(rows, {"plain": cached_scorer(PLAIN_SCORER), "default": cached_scorer(Scorer())})


def alternatives(rows: Labelled) -> JsonObject:
    """Swap identity terms for a neutral word or a group, and use that score alone or as a cap."""
    cached: dict[str, float] = {}

    def plain(texts: list[str]) -> np.ndarray:
        new = sorted(set(texts) - cached.keys())
        cached.update(zip(new, cached_scorer(PLAIN_SCORER)(new), strict=True))
        return np.array([cached[text] for text in texts])

    def swapping(words: tuple[str, ...], margin: float | None, texts: list[str]) -> np.ndarray:
        scores = plain([identities.swapped(text, *words) for text in texts])
        return scores if margin is None else np.minimum(plain(texts), expit(logit(scores) + margin))

    scorers: dict[str, Callable[[list[str]], np.ndarray]] = {"plain": plain}
    for words in (("tall", "people", "life"), identity_cap.STAND_INS):
        scorers[words[0]] = partial(swapping, words, None)
        scorers |= {f"{words[0]} + {m}": partial(swapping, words, m) for m in (0, 1, 2, 3)}
    return measure(rows, scorers)


if __name__ == "__main__":
    for read in SPLIT:
        record.once(RESULTS, {"held out": read.__name__}, partial(held_out, read()[1]))
    for whole in WHOLE:
        record.once(RESULTS, {"whole": whole.__name__}, partial(held_out, whole()))
    for read in SPLIT[:3]:
        record.once(RESULTS, {"settling": read.__name__}, partial(alternatives, read()[0]))
