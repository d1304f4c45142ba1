"""Filling several masks with a masked model, as PET does for words of several tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from promptkit.models.devices import to_numpy
from promptkit.models.local.language_model import ABSENT, LanguageModel
from promptkit.models.tokens.encoding import Cloze
from promptkit.models.tokens.frames import Ids
from promptkit.models.tokens.queries import Query
from promptkit.prompts.pvp import STEPWISE_RULES


def under_shared_masks(model: LanguageModel, clozes: Sequence[Cloze]) -> list[list[Tensor]]:
    """For each row and word, its tokens' log-probabilities, from one pass a row.

    The slot has as many masks as the longest word, and a shorter word is read at the first ones.
    """
    mask, targets = model.tokenizer.mask_token_id, []
    for cloze in clozes:
        masked, start = cloze.filled((mask,) * max(map(len, cloze.words))), len(cloze.before)
        targets += [(masked, range(start, start + len(word)), word) for word in cloze.words]
    log_probs = iter(model.token_log_probs(targets))
    return [[next(log_probs) for _ in cloze.words] for cloze in clozes]


def word_scores(model: LanguageModel, clozes: Sequence[Cloze], rule: str) -> Tensor:
    """(rows, words) log-probabilities under any multi-token rule."""
    if rule in STEPWISE_RULES and model.kind == "masked":
        return stepwise_scores(model, clozes, max_first=rule == "max-first")
    # The other kinds of model write a token at a time anyway.
    return model.word_scores(clozes, "sum" if rule in STEPWISE_RULES else rule)


def stepwise_scores(model: LanguageModel, clozes: Sequence[Cloze], max_first: bool) -> Tensor:
    """(rows, words): the summed log-probabilities of writing each word a token at a time."""
    mask = model.tokenizer.mask_token_id
    cells = [(cloze, word) for cloze in clozes for word in cloze.words]
    open_steps = [list(range(len(word))) for _, word in cells]
    blank = [0.0 if word else ABSENT for _, word in cells]
    scores = torch.tensor(blank, device=model.network.device)
    while unfinished := [cell for cell, steps in enumerate(open_steps) if steps]:
        targets = []
        for cell in unfinished:
            (cloze, word), steps = cells[cell], open_steps[cell]
            written = tuple(mask if step in steps else token for step, token in enumerate(word))
            positions = [len(cloze.before) + step for step in steps]
            targets.append((cloze.filled(written), positions, [word[step] for step in steps]))
        by_cell, chosen, start = model.token_log_probs(targets), [], 0
        for cell, log_probs in zip(unfinished, to_numpy(by_cell), strict=True):
            best = int(log_probs.argmax()) if max_first else 0
            chosen.append(start + best)
            start += len(log_probs)
            del open_steps[cell][best]
        gains = torch.cat(by_cell)[chosen].to(scores)
        scores = scores.index_add(0, torch.tensor(unfinished, device=scores.device), gains)
    return scores.view(len(clozes), -1)


@torch.no_grad()
def write_freely(model: LanguageModel, clozes: Sequence[Cloze], masks: Sequence[int]) -> list[Ids]:
    """The tokens that the model puts in each row's number of `masks`, most confident first."""
    written = [[model.tokenizer.mask_token_id] * count for count in masks]
    open_steps = [list(range(count)) for count in masks]
    model.require_head()
    while active := [row for row, steps in enumerate(open_steps) if steps]:
        queries = [Query(clozes[row].filled(tuple(written[row]))) for row in active]
        positions = [[len(clozes[row].before) + step for step in open_steps[row]] for row in active]
        for batch in model.runner.logits(queries, positions):
            confidence, tokens = (x.tolist() for x in batch.values.float().log_softmax(-1).max(1))
            for query in batch.queries:
                row, cells = active[query], [batch.rows[query, p] for p in positions[query]]
                best = max(cells, key=confidence.__getitem__)
                written[row][open_steps[row].pop(cells.index(best))] = tokens[best]
    return [tuple(tokens) for tokens in written]
