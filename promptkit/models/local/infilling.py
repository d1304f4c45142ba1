"""Filling several masks with a masked model, as PET does for words of several tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from promptkit.models.devices import to_numpy
from promptkit.models.local.language_model import ABSENT, LanguageModel
from promptkit.models.tokens.encoding import Cloze, Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.models.tokens.queries import Query
from promptkit.prompts.pvp import STEPWISE_RULES

Places = Sequence[int]
_ROWS_IN_CACHE = 32


def token_log_probs(
    model: LanguageModel, asked: Sequence[tuple[Tokens, Places, Sequence[int]]]
) -> list[Tensor]:
    """For each (sequence, places, tokens), those tokens' log-probabilities at those places.

    Equal sequences share one pass.
    """
    askers: dict[Tokens, list[int]] = {}
    for number, (sequence, _, _) in enumerate(asked):
        askers.setdefault(sequence, []).append(number)
    groups = list(askers.values())
    places = [sorted({place for n in group for place in asked[n][1]}) for group in groups]
    model.require_head()
    found: dict[int, Tensor] = {}
    for batch in model.runner.logits(list(map(Query, askers)), places):
        served = [(i, n) for i in dict.fromkeys(i for i, _ in batch.rows) for n in groups[i]]
        rows = [batch.rows[index, place] for index, n in served for place in asked[n][1]]
        tokens = [token for _, n in served for token in asked[n][2]]
        each = picked(batch.values, rows, tokens).split([len(asked[n][2]) for _, n in served])
        found.update(zip((n for _, n in served), each, strict=True))
    return [found[number] for number in range(len(asked))]


def picked(logits: Tensor, rows: list[int], tokens: list[int]) -> Tensor:
    """Each (row, token)'s log-probability. A CPU takes a few rows at a time, to stay in cache."""
    row, token = torch.tensor([rows, tokens], device=logits.device)
    parts = logits.split(_ROWS_IN_CACHE) if logits.is_cpu else [logits]
    totals = torch.cat([part.float().logsumexp(-1) for part in parts])
    return logits[row, token].float() - totals[row]


def under_shared_masks(model: LanguageModel, clozes: Sequence[Cloze]) -> list[list[Tensor]]:
    """For each row and word, its tokens' log-probabilities, from one pass a row.

    The slot has as many masks as the longest word, and a shorter word is read at the first ones.
    """
    mask, asked = model.tokenizer.mask_token_id, []
    for cloze in clozes:
        masked, start = cloze.filled((mask,) * max(map(len, cloze.words))), len(cloze.before)
        asked += [(masked, range(start, start + len(word)), word) for word in cloze.words]
    found = iter(token_log_probs(model, asked))
    return [[next(found) for _ in cloze.words] for cloze in clozes]


def word_scores(model: LanguageModel, clozes: Sequence[Cloze], rule: str) -> Tensor:
    """(rows, words) log-probabilities under any multi-token rule."""
    if rule in STEPWISE_RULES and model.kind == "masked":
        return stepwise_scores(model, clozes, surest_first=rule == "max-first")
    # The other kinds of model write a token at a time anyway.
    return model.word_scores(clozes, "sum" if rule in STEPWISE_RULES else rule)


def stepwise_scores(model: LanguageModel, clozes: Sequence[Cloze], surest_first: bool) -> Tensor:
    """(rows, words): the summed log-probabilities of writing each word a token at a time."""
    mask = model.tokenizer.mask_token_id
    cells = [(cloze, word) for cloze in clozes for word in cloze.words]
    open_steps = [list(range(len(word))) for _, word in cells]
    blank = [0.0 if word else ABSENT for _, word in cells]
    scores = torch.tensor(blank, device=model.network.device)
    while live := [cell for cell, steps in enumerate(open_steps) if steps]:
        asked = []
        for cell in live:
            (cloze, word), steps = cells[cell], open_steps[cell]
            written = tuple(mask if step in steps else token for step, token in enumerate(word))
            places = [len(cloze.before) + step for step in steps]
            asked.append((cloze.filled(written), places, [word[step] for step in steps]))
        found, chosen, start = token_log_probs(model, asked), [], 0
        for cell, log_probs in zip(live, to_numpy(found), strict=True):
            best = int(log_probs.argmax()) if surest_first else 0
            chosen.append(start + best)
            start += len(log_probs)
            del open_steps[cell][best]
        gains = torch.cat(found)[chosen].to(scores)
        scores = scores.index_add(0, torch.tensor(live, device=scores.device), gains)
    return scores.view(len(clozes), -1)


@torch.no_grad()
def write_freely(model: LanguageModel, clozes: Sequence[Cloze], masks: Sequence[int]) -> list[Ids]:
    """What the model puts in so many masks, surest place first."""
    written = [[model.tokenizer.mask_token_id] * count for count in masks]
    open_steps = [list(range(count)) for count in masks]
    model.require_head()
    while live := [row for row, steps in enumerate(open_steps) if steps]:
        queries = [Query(clozes[row].filled(tuple(written[row]))) for row in live]
        places = [[len(clozes[row].before) + step for step in open_steps[row]] for row in live]
        for batch in model.runner.logits(queries, places):
            sureness, tokens = (x.tolist() for x in batch.values.float().log_softmax(-1).max(dim=1))
            for number in dict.fromkeys(number for number, _ in batch.rows):
                row, own = live[number], [batch.rows[number, place] for place in places[number]]
                best = max(own, key=sureness.__getitem__)
                written[row][open_steps[row].pop(own.index(best))] = tokens[best]
    return [tuple(tokens) for tokens in written]
