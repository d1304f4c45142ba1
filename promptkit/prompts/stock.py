"""Patterns that suit many tasks, for data that comes with no prompt."""

from collections.abc import Sequence

from promptkit.errors import InputError
from promptkit.prompts.labels import as_number
from promptkit.prompts.pvp import PVP, LabelWords, checked_label_words
from promptkit.prompts.template import escape, field_names

# The first three are those that Le Scao and Rush use for no, yes and neither.
_NAMES = "Tom Sam Clara Anna Paul Mary David Laura Peter Emma James Sarah Kevin Alice Brian Julia"
_NAME_FOR = {
    **dict.fromkeys(("false", "contradiction", "not_entailment"), "Tom"),
    **dict.fromkeys(("true", "entailment"), "Sam"),
    "neutral": "Clara",
}


def null_words(labels: Sequence[str]) -> dict[str, str]:
    """First names, which say nothing about any label."""
    names = _NAMES.split()
    if len(labels) > len(names):
        raise InputError(f"The null verbalizer has names for {len(names)} labels at most.")
    published = [_NAME_FOR.get(label.lower(), "") for label in labels]
    fits = all(published) and len(set(published)) == len(labels)
    return dict(zip(labels, published if fits else names, strict=False))


def words_from_names(labels: Sequence[str]) -> dict[str, list[str]] | None:
    """Each label's name as its word, or None if the names are numbers or letters."""
    if any(as_number(name) is not None or (len(name) < 2 and name.isascii()) for name in labels):
        return None
    return {name: [escape(" ".join(name.replace("_", " ").split()))] for name in labels}


def stock_pvps(fields: Sequence[str], label_words: LabelWords) -> list[PVP]:
    """A cloze first and a question second, as in the built-in tasks."""
    words = checked_label_words(label_words)
    first_words = [synonyms[0] for synonyms in words.values()]
    can_list = len(first_words) <= 6 and not any(map(field_names, first_words))
    choice = f"{', '.join(first_words[:-1])} or {first_words[-1]}"
    question = (
        f"Question: Is this {choice}?" if can_list else "Question: What kind of text is this?"
    )
    text = " ".join(f"{{{name}}}" for name in fields)
    patterns = [
        f"{text} It was {{mask}}.",
        f"{text}\n{question}\nAnswer: {{mask}}",
        f"{text} This is about {{mask}}.",
        f" {{mask}}: {text}",
    ]
    if len(fields) == 2:
        first, second = fields
        patterns.insert(0, f"{{{first}|strip_punct}}? {{mask}}, {{{second}|lower_first}}")
        patterns.append(patterns.pop(1))
    return [PVP(pattern, words, name=f"stock-{n}") for n, pattern in enumerate(patterns)]
