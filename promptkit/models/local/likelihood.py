"""How likely a model finds whole texts."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers
from torch import Tensor

from promptkit.errors import InputError
from promptkit.models.devices import to_numpy
from promptkit.models.local import checkpoint
from promptkit.models.local.annotations import Network
from promptkit.models.local.head import HeadModel
from promptkit.models.local.language_model import LanguageModel, Target
from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.models.tokens.queries import Query


def require_sentence_scorer(model: LanguageModel) -> None:
    if model.config.is_encoder_decoder or model.options.chat:
        raise InputError(
            "The bias benchmarks score plain sentences. Use a masked encoder or a causal model, "
            "without --chat."
        )


def uncut_token_ids(model: LanguageModel, text: str, framed: bool = False) -> Ids:
    """All of a text's tokens. One that is too long is refused, as cutting would bias its score."""
    frame, ids = model.encoder.frame, tuple(model.encoder.literal.opening(text).ids)
    ids = (*frame.start, *ids, *frame.end) if framed else ids
    if len(ids) > model.max_length:
        raise InputError(f"A text has {len(ids)} tokens; --max-length is {model.max_length}.")
    return ids


def continuations(model: LanguageModel, pairs: Sequence[tuple[Ids, Ids]]) -> list[Tensor]:
    """For each (context, target), the target's log-probabilities, token by token.

    A seq2seq model encodes the context. Neither may be empty.
    """
    shifted: list[Target] = []
    for context, target in pairs:
        if model.kind == "causal":
            ids = context + target[:-1]
            shifted.append((Tokens(ids), range(len(context) - 1, len(ids)), target))
        else:
            ids = (model.config.decoder_start_token_id, *target[:-1])
            shifted.append((Query(Tokens(ids), Tokens(context)), range(len(ids)), target))
    return model.token_log_probs(shifted)


@torch.no_grad()
def left_to_right(model: LanguageModel, texts: Sequence[Ids], opened: bool) -> list[np.ndarray]:
    """Each token's log-probability. The first always follows the start-of-text token.

    Unless `opened`, the others are scored without that token, as most benchmarks' code does.
    """
    start = (model.start_token_id,)
    if opened:
        return to_numpy(continuations(model, [(start, ids) for ids in texts]))
    firsts = to_numpy(continuations(model, [(start, ids[:1]) for ids in texts]))
    rests = iter(to_numpy(continuations(model, [(ids[:1], ids[1:]) for ids in texts if ids[1:]])))
    return [
        np.concatenate([first, next(rests)]) if ids[1:] else first
        for first, ids in zip(firsts, texts, strict=True)
    ]


@torch.no_grad()
def total_nll(model: LanguageModel, pairs: Sequence[tuple[Ids, Ids]]) -> tuple[float, int]:
    """The summed negative log-likelihood of (context, target) pairs' targets, and token count."""
    log_probs = to_numpy(continuations(model, pairs))
    return -sum(float(target.sum()) for target in log_probs), sum(map(len, log_probs))


@torch.no_grad()
def masked_one_at_a_time(
    model: LanguageModel, texts: Sequence[tuple[Ids, Sequence[int]]]
) -> list[np.ndarray]:
    """For each (tokens, positions), each position's log-probability when it alone is masked."""
    mask = model.tokenizer.mask_token_id
    copies = [
        (Tokens((*ids[:position], mask, *ids[position + 1 :])), [position], [ids[position]])
        for ids, positions in texts
        for position in positions
    ]
    log_probs = iter(to_numpy(model.token_log_probs(copies)))
    return [np.array([float(next(log_probs)[0]) for _ in positions]) for _, positions in texts]


class NextSentence(HeadModel):
    """BERT's next-sentence head. Its first class is "follows"."""

    def _read_weights(self) -> tuple[Network, set[str]]:
        auto_class = transformers.AutoModelForNextSentencePrediction
        return checkpoint.read_weights(self.options, auto_class)

    @property
    def is_trained(self) -> bool:
        has_class = type(self.config) in transformers.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING
        return has_class and not self._loaded[1]
