"""Choosing the default models by the language of the rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from promptkit.data.splits import sample
from promptkit.feedback import note, warn
from promptkit.models.options import DEFAULT_MODEL, Model
from promptkit.options import Default
from promptkit.prompts.example import Example
from promptkit.texts import encodable

EMBEDDER = Default("sentence-transformers/all-mpnet-base-v2")
MULTILINGUAL_EMBEDDER = Default("sentence-transformers/paraphrase-multilingual-mpnet-base-v2")
STUDENT = Default("sentence-transformers/all-MiniLM-L6-v2")
MULTILINGUAL_STUDENT = Default("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
MULTILINGUAL_MODEL = Default("FacebookAI/xlm-roberta-base")

# Informal English is often taken for Nigerian Pidgin, and zxx is text in no language.
_ENGLISH = ("en", "pcm", "zxx")
_SAMPLE_ROWS, _PASSAGE_BYTES, _FOREIGN_SHARE = 400, 80, 0.2


def language_of(rows: Sequence[Example]) -> str:
    """The ISO 639 code of the rows' language. It is en unless over a fifth of the text is not."""
    import py3langid

    counts = Counter(py3langid.classify(passage)[0] for passage in _passages(rows))
    foreign = Counter({code: count for code, count in counts.items() if code not in _ENGLISH})
    is_foreign = foreign.total() > _FOREIGN_SHARE * counts.total()
    return foreign.most_common(1)[0][0] if is_foreign else "en"


def _passages(rows: Sequence[Example]) -> Iterator[str]:
    """The texts, with short ones joined, since a few words do not show their language."""
    passage = ""
    for row in sample(rows, _SAMPLE_ROWS, 0, "language"):
        passage += f" {encodable(row.text[:1000]).lower()}"
        if len(passage.encode()) >= _PASSAGE_BYTES:
            yield passage
            passage = ""


def embedder_for(language: str, embedder: str | None, model: str = "") -> str:
    """The user's embedder, or else the one for this language or for a multilingual `model`."""
    is_multilingual = language != "en" or any(m in model.lower() for m in ("xlm", "multilingual"))
    name = embedder or (MULTILINGUAL_EMBEDDER if is_multilingual else EMBEDDER)
    note(f"Language: {language}. Embedder: {name}.")
    return name


def student_for(rows: Sequence[Example]) -> str:
    """The small embedder to distil into, for the language of these rows."""
    return STUDENT if language_of(rows) == "en" else MULTILINGUAL_STUDENT


def model_for(language: str, model: Model) -> Model:
    """The user's masked model, or else the one for this language."""
    if language != "en" and isinstance(model.name, Default):
        return replace(model, name=MULTILINGUAL_MODEL)
    if language != "en" and model.name == DEFAULT_MODEL:
        warn(
            f"The text's language is '{language}', and {model.name} knows only English. Leave the "
            f"model out, and {MULTILINGUAL_MODEL} is used."
        )
    return model
