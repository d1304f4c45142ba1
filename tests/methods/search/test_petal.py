import math

import pytest

from promptkit import Data, Model
from promptkit.data.corpus import load_corpus
from promptkit.methods.search import petal
from promptkit.methods.search.label_words import Slots
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted


@pytest.mark.parametrize("patterns", [1, 2])
def test_petal_equals_plain_loops(tiny, monkeypatch, patterns):
    monkeypatch.setattr(petal, "CANDIDATES", 40)
    corpus, model = load_corpus(Data(total=7)), LanguageModel(Model(tiny()))
    rows, task = corpus.draw(0).labelled, corpus.task
    read = [Slots.read(Prompted(model, pvp), task, rows) for pvp in task.pvps[:patterns]]
    vocabulary = petal.frequent_words(corpus.rows("train")[:40])
    words = {t: read[0].word(t) or "" for t in range(len(model.tokenizer))}
    tokens = [t for t, word in words.items() if len(word) > 1 and word in vocabulary]

    def best(label):
        count = sum(row.label == label for row in rows)
        seen = [
            (row.label == label, p) for s in read for row, p in zip(rows, s.log_probs, strict=True)
        ]

        def score(token):
            odds = [
                (has_label, p[token] - math.log(1 - math.exp(p[token]))) for has_label, p in seen
            ]
            return sum(r * (7 - count) / count if has_label else -r for has_label, r in odds)

        likely = sorted(tokens, key=lambda t: -sum(p[t] for has_label, p in seen if has_label))[:40]
        return sorted(likely, key=lambda token: -score(token))[:3]

    assert petal.petal_choice(read, 3, vocabulary) == [best(label) for label in task.labels]


def test_joint_words_serve_every_template_and_come_from_the_unlabelled_text(cli, tiny, demo):
    options = ["--method", "petal", "--joint", "--top", 2, "--words", 4, "--effort", "quick"]
    result = cli("search-labels", *options, "--model", tiny(), "--unlabeled", demo / "test.csv")
    first, second = (c for c in result["candidates"] if c["source"] == "petal")
    assert first["label_words"] == second["label_words"] and first["template"] != second["template"]
    words = sum(first["label_words"].values(), [])
    assert len(set(words)) == 8 and all(word in (demo / "test.csv").read_text() for word in words)
    trained = cli(
        "pet", "--pvps", result["run"], "--model", tiny(), "--updates", 1, "--effort", "quick"
    )
    assert trained["chosen"]["patterns"][0]["label_words"] == result["chosen"]["label_words"]
