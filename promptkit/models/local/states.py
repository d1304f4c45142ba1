"""The hidden states of statements: clozes with a word written in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from promptkit.errors import InputError
from promptkit.models.local.forward import States
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.options import Tap
from promptkit.models.tokens import queries
from promptkit.models.tokens.encoding import Cloze, Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.prompts.parts import Part


@dataclass(frozen=True)
class Statement:
    query: queries.Query
    read: tuple[int, ...]
    """The positions in `query.tokens` whose states are averaged."""


def decodes(model: LanguageModel, tap: Tap) -> bool:
    return tap.side == "decoder" and model.config.is_encoder_decoder


def check(model: LanguageModel, tap: Tap) -> None:
    if tap.side != Tap.side and not model.config.is_encoder_decoder:
        raise InputError(f"--side is for a model with an encoder and a decoder, not {model.name}.")
    if tap.append_eos and model.kind != "causal":
        raise InputError(f"--append-eos is for causal models, and {model.name} is {model.kind}.")


def depth(model: LanguageModel, tap: Tap) -> int:
    """The number of states at each token: the embeddings' output, and then each layer's."""
    names = ("num_decoder_layers", "decoder_layers") if decodes(model, tap) else ()
    config = model.config.get_text_config()
    counts = (getattr(config, name, None) for name in (*names, "num_hidden_layers"))
    return 1 + next(filter(None, counts))


def cloze(model: LanguageModel, parts: Sequence[Part], words: Sequence[str], tap: Tap) -> Cloze:
    """One cloze for all the words, so that a long row is cut alike in each statement."""
    if decodes(model, tap):
        return model.asking_encoder.cloze(parts, words)
    return model.encoder.cloze(parts, words, reserve=int(tap.append_eos and model.kind == "causal"))


def statement(model: LanguageModel, cloze: Cloze, word: Ids, tap: Tap) -> Statement:
    if model.kind == "causal":
        end = (model.tokenizer.eos_token_id,) if tap.append_eos else ()
        opened = replace(cloze, before=cloze.before or (model.start_token_id,))
        query = queries.Query(Tokens(opened.filled(word).ids + end))
        word_end = len(opened.before) + len(word) - 1
    elif decodes(model, tap):
        sentinel = (model.sentinel(0) or 0,) if model.fills_spans else ()
        gap = (model.tokenizer.mask_token_id,) if model.kind == "masked" else sentinel
        written = (model.config.decoder_start_token_id, *sentinel, *word)
        query, word_end = queries.Query(Tokens(written), cloze.filled(gap)), len(written) - 1
    else:
        query, word_end = queries.Query(cloze.filled(word)), len(cloze.before) + len(word) - 1
    length = len(query.tokens.ids)
    named = {"last": [length - 1], "word": [word_end], "first": [0], "mean": range(length)}
    if isinstance(tap.position, str):
        return Statement(query, tuple(named[tap.position]))
    if not -length <= tap.position < length:
        raise InputError(f"--position is {tap.position}, but a statement has {length} tokens.")
    return Statement(query, (tap.position % length,))


def pass_also_scores(model: LanguageModel, tap: Tap) -> bool:
    """Whether the pass that gives a statement's states can also score its word."""
    if model.kind == "causal":
        # Earlier tokens may lie in the cached prefix, which leaves no states.
        return tap.position in ("last", "word")
    return model.kind == "seq2seq" and decodes(model, tap)


@torch.no_grad()
def read(
    model: LanguageModel, clozes: Sequence[Cloze], tap: Tap, rule: str | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """(rows, words, layers, hidden) and, given a multi-token `rule`, (rows, words) scores."""
    statements = [statement(model, row, word, tap) for row in clozes for word in row.words]
    by_query: dict[queries.Query, set[Statement]] = {}
    for stated in statements:
        by_query.setdefault(stated.query, set()).add(stated)
    means: dict[Statement, np.ndarray] = {}

    def keep(run_queries: Sequence[queries.Query], batch: States) -> None:
        cells = {
            stated: places[list(stated.read)].tolist()
            for number, places in batch.places.items()
            for stated in by_query[run_queries[number]]
        }
        means.update(zip(cells, batch.means(list(cells.values())), strict=True))

    def reading(row: Cloze, word: Ids) -> queries.Reading:
        return replace(model.reading(row, word), query=statement(model, row, word, tap).query)

    scores, all_queries = None, list(by_query)
    if rule:
        scores = model.word_scores(clozes, rule, reading, keep).cpu().numpy()
    elif decodes(model, tap):
        for batch in model.runner.logits(all_queries, [[0]] * len(all_queries), states=True):
            assert batch.states is not None
            keep(all_queries, batch.states)
    else:
        for states in model.runner.states([query.tokens for query in all_queries]):
            keep(all_queries, states)
    stacked = np.stack([means[stated] for stated in statements])
    return stacked.reshape(len(clozes), -1, *stacked.shape[1:]), scores
