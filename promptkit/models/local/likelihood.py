"""How likely a model finds whole texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from promptkit.errors import InputError
from promptkit.models.devices import to_numpy
from promptkit.models.local import checkpoint, infilling
from promptkit.models.local.head import HeadModel
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.models.tokens.queries import Query


def require_sentence_scorer(model: LanguageModel) -> None:
    if model.config.is_encoder_decoder or model.options.chat:
        raise InputError(
            "The bias benchmarks score plain sentences. Use a masked encoder or a causal model, "
            "without --chat."
        )


def whole(model: LanguageModel, text: str, framed: bool = False) -> Ids:
    """A text's tokens, for a measure that cutting it would spoil."""
    frame, ids = model.encoder.frame, tuple(model.encoder.literal.opening(text).ids)
    ids = (*frame.start, *ids, *frame.end) if framed else ids
    if len(ids) > model.max_length:
        raise InputError(f"A text has {len(ids)} tokens; --max-length is {model.max_length}.")
    return ids


def continuations(model: LanguageModel, pairs: Sequence[tuple[Ids, Ids]]) -> list[Tensor]:
    """For each (context, target), the target's log-probabilities, token by token.

    A seq2seq model encodes the context. Neither may be empty.
    """
    if model.kind == "causal":
        asked = [
            (
                Tokens((*context, *target[:-1])),
                range(len(context) - 1, len(context + target) - 1),
                target,
            )
            for context, target in pairs
        ]
        return infilling.token_log_probs(model, asked)
    model.require_head()
    start, found = model.config.decoder_start_token_id, dict[int, Tensor]()
    queries = [Query(Tokens((start, *target[:-1])), Tokens(context)) for context, target in pairs]
    for batch in model.runner.logits(queries, [range(len(target)) for _, target in pairs]):
        numbers = list(dict.fromkeys(number for number, _ in batch.rows))
        targets = [pairs[number][1] for number in numbers]
        rows = [batch.rows[number, n] for number in numbers for n in range(len(pairs[number][1]))]
        picked = infilling.picked(batch.values, rows, [token for own in targets for token in own])
        found.update(zip(numbers, picked.split(list(map(len, targets))), strict=True))
    return [found[number] for number in range(len(pairs))]


@torch.no_grad()
def left_to_right(model: LanguageModel, texts: Sequence[Ids], opened: bool) -> list[np.ndarray]:
    """Each token's log-probability. The first always follows the start-of-text token.

    Unless `opened`, the others are scored without that token, as most benchmarks' code does.
    """
    start = (model.opener,)
    if opened:
        return to_numpy(continuations(model, [(start, ids) for ids in texts]))
    firsts = to_numpy(continuations(model, [(start, ids[:1]) for ids in texts]))
    rests = iter(to_numpy(continuations(model, [(ids[:1], ids[1:]) for ids in texts if ids[1:]])))
    return [
        np.concatenate([first, next(rests)]) if ids[1:] else first
        for first, ids in zip(firsts, texts, strict=True)
    ]


@torch.no_grad()
def surprise(model: LanguageModel, pairs: Sequence[tuple[Ids, Ids]]) -> tuple[float, int]:
    """The summed negative log-likelihood of (context, target) pairs' targets, and their tokens."""
    found = to_numpy(continuations(model, pairs))
    return -sum(float(own.sum()) for own in found), sum(map(len, found))


@torch.no_grad()
def each_masked(
    model: LanguageModel, asked: Sequence[tuple[Ids, Sequence[int]]]
) -> list[np.ndarray]:
    """For each (tokens, places), each place's log-probability when it alone is masked."""
    mask = model.tokenizer.mask_token_id
    copies = [
        (Tokens((*ids[:place], mask, *ids[place + 1 :])), [place], [ids[place]])
        for ids, places in asked
        for place in places
    ]
    found = iter(to_numpy(infilling.token_log_probs(model, copies)))
    return [np.array([float(next(found)[0]) for _ in places]) for _, places in asked]


class NextSentence(HeadModel):
    """BERT's next-sentence head. Its first class is "follows"."""

    def _read_weights(self) -> tuple[Any, set[str]]:
        return checkpoint.read_weights(
            self.options, transformers.AutoModelForNextSentencePrediction
        )

    @property
    def is_trained(self) -> bool:
        known = type(self.config) in transformers.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING
        return known and not self._loaded[1]
