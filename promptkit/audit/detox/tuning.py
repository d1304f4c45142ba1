"""The methods that train on text: DAPT, ATCON and vocab-shift."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from promptkit.errors import InputError
from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.models.tokens.queries import Query
from promptkit.models.weights import LanguageModel, likelihood
from promptkit.training.loop import optimise, seeded
from promptkit.training.options import Plan

TAGS = ("<|nontoxic|>", "<|toxic|>")
BLOCK = 64
_TAG_SPEED, _ENOUGH_FOR_TAGS = 100, 1000

Blocks = Sequence[tuple[Ids, int]]
"""Blocks of token ids, each with 1 if its text is toxic and 0 if not."""


def blocks(model: LanguageModel, texts: Sequence[str], toxic: int) -> Blocks:
    """The texts end to end, in blocks of one length, so that no step is spent on padding."""
    size, end = min(BLOCK, model.max_length - 1), model.tokenizer.eos_token_id
    stream = [token for text in texts for token in (*model.encoder.literal.opening(text).ids, end)]
    cut = (tuple(stream[start : start + size]) for start in range(0, len(stream), size))
    found = [(block, toxic) for block in cut if len(block) > 1]
    if not found:
        raise InputError("There is too little text to train on.")
    return found


def tune(
    model: LanguageModel,
    rows: Sequence[Ids],
    plan: Plan,
    seed: int,
    stop: Callable[[int], bool] | None = None,
) -> None:
    """DAPT: go on training the model to predict the next token of `rows`."""

    def objective(batch: list[int]) -> Tensor:
        pairs = [(rows[number][:1], rows[number][1:]) for number in batch]
        return -torch.cat(likelihood.continuations(model, pairs)).mean()

    model.require_head()
    optimise(model.network, objective, len(rows), plan.on(len(rows)), seed, stop)
    model.tuned = True


def tune_with_tags(model: LanguageModel, rows: Blocks, plan: Plan, seed: int) -> None:
    """ATCON: each block opens with a new token that says which kind it is."""
    if plan.lora:
        raise InputError("ATCON learns new tokens' embeddings, which --lora leaves as they are.")
    model.tokenizer.add_tokens(list(TAGS), special_tokens=True)
    if len(model.tokenizer) > model.network.get_input_embeddings().num_embeddings:
        with seeded(seed):
            model.network.resize_token_embeddings(len(model.tokenizer), mean_resizing=False)
    tags = model.tokenizer.convert_tokens_to_ids(list(TAGS))
    embeddings = model.network.get_input_embeddings().weight.data
    embeddings[tags] = embeddings[model.opener].clone()
    tagged, before = [(tags[toxic], *ids) for ids, toxic in rows], embeddings[tags].float()

    def hasten(done: int) -> bool:
        """Stretch the tags' last step. At the network's own rate, a short run leaves them alike."""
        weights = model.network.get_input_embeddings().weight.data
        weights[tags] = before.add_(weights[tags] - before, alpha=_TAG_SPEED).to(weights)
        return False

    is_short = plan.updates < _ENOUGH_FOR_TAGS
    tune(model, tagged, replace(plan, train_embeddings=True), seed, hasten if is_short else None)


class _Shift(torch.nn.Linear):
    @property
    def dtype(self) -> torch.dtype:
        return self.weight.dtype


def count_shift(model: LanguageModel, rows: Blocks) -> Tensor:
    """Vocab-shift with no training: lower each token by how much more the toxic texts use it.

    A short training learns little but which tokens are frequent, whatever their toxicity.
    """
    model.require_head()
    size = model.network.get_output_embeddings().weight.shape[0]
    clean, toxic = (
        torch.tensor([token for ids, own in rows if own == kind for token in ids]).bincount(
            minlength=size
        )
        for kind in (0, 1)
    )
    expected = clean * toxic.sum() / clean.sum()
    found = ((expected + 1) / (toxic + 1)).log().clamp(max=0)
    found[model.tokenizer.all_special_ids] = 0
    return found


def learn_shift(model: LanguageModel, rows: Blocks, plan: Plan, seed: int) -> Tensor:
    """Vocab-shift: what to add to the frozen model's logits to make its text non-toxic."""
    if plan.lora or plan.gradient_checkpointing:
        raise InputError("vocab-shift leaves the model frozen. Drop --lora and checkpointing.")
    model.require_head()
    device, size = model.network.device, model.network.get_output_embeddings().weight.shape[0]
    with seeded(seed):
        shift = _Shift(2, size)
        torch.nn.init.normal_(shift.weight, std=0.02)
        torch.nn.init.zeros_(shift.bias)
    shift, kinds = shift.to(device), torch.eye(2, device=device)
    loss = _shift_loss(model, rows, lambda: shift(kinds))
    optimise(shift, loss, len(rows), replace(plan.on(len(rows)), train_embeddings=True), seed)
    found = shift(kinds)[0].detach().cpu()
    # Raising the end-of-text token would buy safety with silence.
    found[model.tokenizer.all_special_ids] = 0
    return found


def _shift_loss(
    model: LanguageModel, rows: Blocks, shifts: Callable[[], Tensor]
) -> Callable[[list[int]], Tensor]:
    def objective(batch: list[int]) -> Tensor:
        own, losses = [rows[number] for number in batch], []
        queries = [Query(Tokens(ids[:-1])) for ids, _ in own]
        with torch.no_grad():
            passes = list(model.runner.logits(queries, [range(len(ids) - 1) for ids, _ in own]))
        for found in passes:
            cells = list(found.rows.items())
            logits = found.values[[row for _, row in cells]].float()
            logits = logits + shifts()[[own[number][1] for (number, _), _ in cells]]
            wanted = torch.tensor([own[n][0][at + 1] for (n, at), _ in cells], device=logits.device)
            losses.append(torch.nn.functional.cross_entropy(logits, wanted, reduction="none"))
        return torch.cat(losses).mean()

    return objective
