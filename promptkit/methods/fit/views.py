"""Views: the sets of frozen features of a row, each of which feeds a ridge regression."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from sklearn.feature_extraction.text import HashingVectorizer

from promptkit.methods.fit.ridge import Features
from promptkit.models.asking import warn_shortened
from promptkit.models.weights import Embedder, Prompted
from promptkit.prompts.example import Example
from promptkit.texts import encodable

Views = dict[str, Features]
STATE_VIEWS = ("slot", "mean", "opening")

_OPENING_TOKENS = 2
_HASH_BUCKETS, _SPELLING_CHARS = 4096, 2000
_TOKEN = re.compile(r"\w+|[^\w\s]")


@torch.no_grad()
def cloze_views(prompted: Prompted, rows: Sequence[Example], token_ids: Sequence[int]) -> Views:
    """From one pass: `words`, the slot's log-probabilities of `token_ids`, and the states.

    Those are read at the slot, averaged over the row, and at the first two tokens, where a
    question or a command shows its kind. Each is averaged over the top third of the layers.
    """
    model = prompted.model
    clozes = [cloze for row in rows if (cloze := prompted.cloze(row))]
    warn_shortened(sum(cloze.shortened for cloze in clozes), len(rows), model.max_length)
    model.require_head()
    readings = [model.reading(cloze, (0,)) for cloze in clozes]
    queries, slots = [r.query for r in readings], [[r.start] for r in readings]
    text_start, features = len(model.encoder.frame.start), {}
    for batch in model.runner.logits(queries, slots, states=True):
        assert batch.states is not None
        top = batch.states.layers[2 * (len(batch.states.layers) - 1) // 3 :]
        states = torch.stack([layer.float() for layer in top]).mean(dim=0).cpu().numpy()
        words = batch.values.float().log_softmax(-1)[:, list(token_ids)].cpu().numpy()
        for (number, slot), row in batch.rows.items():
            hidden = states[batch.states.places[number]]
            # A pattern that opens with the slot has the slot and a mark before the text.
            start = text_start + 2 * (slot == text_start)
            opening = hidden.take(range(start, start + _OPENING_TOKENS), axis=0, mode="clip")
            features[number] = (words[row], hidden[slot], hidden.mean(axis=0), opening.ravel())
    columns = zip(*(features[number] for number in range(len(rows))), strict=True)
    return dict(zip(("words", *STATE_VIEWS), map(np.stack, columns), strict=True))


def embed_rows(embedder: Embedder, rows: Sequence[Example]) -> np.ndarray:
    """(rows, 1 or 2, size). A pair's two texts are embedded apart, and any more are joined."""
    if len(rows[0].texts) != 2:
        return embedder.embed([row.text for row in rows])[:, None]
    return np.stack([embedder.embed([row.texts[n] for row in rows]) for n in (0, 1)], axis=1)


def text_views(sides: np.ndarray, texts: Sequence[str]) -> Views:
    """The views that need no pattern, from the texts and their embeddings by `embed_rows`."""
    views = {"embedding": sides.mean(axis=1), **hashed_views(texts)}
    if sides.shape[1] == 2:
        cosines = sides.prod(axis=1).sum(axis=1, keepdims=True)
        # As soft bins, which let a class lie in the middle of the range.
        bins = np.linspace(0, 1, 6, dtype=np.float32)
        views["similarity"] = np.exp(-(((cosines - bins) / 0.3) ** 2))
    return views


def hashed_views(texts: Sequence[str]) -> Views:
    """Sparse counts of words, word pairs and runs of letters, for jargon that no model knows."""

    def grams(text: str) -> list[str]:
        words = ["^", *_TOKEN.findall(text.casefold())]
        return [*words[1:], *map(" ".join, zip(words, words[1:], strict=False))]

    hasher = partial(HashingVectorizer, n_features=_HASH_BUCKETS, dtype=np.float32)
    letters = hasher(analyzer="char_wb", ngram_range=(3, 5))
    texts = list(map(encodable, texts))
    return {
        "lexical": hasher(analyzer=grams).transform(texts),
        "spelling": letters.transform(text[:_SPELLING_CHARS] for text in texts),
    }


def take_rows(views: Views, indices: Sequence[int] | np.ndarray) -> Views:
    return {name: view[np.asarray(indices, dtype=int)] for name, view in views.items()}
