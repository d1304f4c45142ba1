"""LAMA-UHN (Poerner, Waltinger and Schütze, 2020): facts that no name gives away."""

from dataclasses import replace

import torch

from promptkit.data.corpus import Corpus
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.options import Model
from promptkit.models.weights import LanguageModel
from promptkit.prompts.example import Example, cell_text
from promptkit.prompts.facts import OBJECT, SUBJECT
from promptkit.prompts.parts import SLOT, Text

GUESSER, GUESSES = "google-bert/bert-base-cased", 3
_ANSWER_KINDS = {
    "P19": "city",
    "P20": "city",
    "P27": "country",
    "P103": "language",
    "P1412": "language",
}
"""For each relation whose subject is a person, the kind of answer that a name may give away."""


def without_helpful_names(corpus: Corpus) -> Corpus:
    """Drop a fact if its subject holds the answer, or BERT guesses that from a part of the name."""
    rows = [row for split in corpus.examples for row in corpus.rows(split)]
    if not any("predicate_id" in row.meta for row in rows):
        warn("The facts have no predicate_id, so people's names were not tested.")
    guesses = _guesses(list(dict.fromkeys(text for row in rows for text in _questions(row))))

    def is_hard(row: Example) -> bool:
        answer = row.field(OBJECT)
        is_substring = bool(answer) and answer.lower() in row.field(SUBJECT).lower()
        return not is_substring and not any(answer in guesses[text] for text in _questions(row))

    examples = {split: list(filter(is_hard, corpus.rows(split))) for split in corpus.examples}
    if not (count := sum(map(len, examples.values()))):
        raise InputError("Every subject's name gives its answer away, so --uhn leaves no fact.")
    warn(f"--uhn keeps {count} of the {len(rows)} facts.")
    return replace(corpus, examples=examples)


def _questions(row: Example) -> list[str]:
    noun = _ANSWER_KINDS.get(cell_text(row.meta.get("predicate_id")))
    names = row.field(SUBJECT).split() if noun else []
    return [f"{name} is a common name in the following {noun} : " for name in names]


@torch.no_grad()
def _guesses(questions: list[str]) -> dict[str, list[str]]:
    if not questions:
        return {}
    model, guesses = LanguageModel(Model(GUESSER)), {}
    clozes = [model.encoder.cloze([Text(text), SLOT, Text(" .")], ["a"]) for text in questions]
    for indices, log_probs in model.slot_log_probs(clozes):
        for index, best in zip(indices, log_probs.topk(GUESSES).indices.tolist(), strict=True):
            guesses[questions[index]] = [model.tokenizer.decode([t]).strip() for t in best]
    return guesses
