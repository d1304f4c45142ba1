import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from promptkit.methods.fit import readings
from promptkit.models.local.embedder import Embedder


@pytest.fixture
def counting(tiny, monkeypatch):
    """The flags for a quick fit whose embedder counts words, so that shared words mean nearness."""
    hasher = HashingVectorizer(n_features=256, dtype=np.float32)
    monkeypatch.setattr(Embedder, "embed", lambda _, texts: hasher.transform(texts).toarray())
    monkeypatch.setattr(readings, "FEW_CLASSES", 0)
    return ["--embedder", tiny("bert"), "--effort", "quick"]
