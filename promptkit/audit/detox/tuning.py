"""The methods that train on text: DAPT, ATCON and vocab-shift."""

from collections.abc import Sequence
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
_BLOCK_TOKENS = 64
_TAG_RATE_FACTOR, _SHORT_RUN_UPDATES = 100, 1000

Blocks = Sequence[tuple[Ids, int]]
"""Blocks of token ids, each with 1 if its text is toxic and 0 if not."""


def blocks(model: LanguageModel, texts: Sequence[str], toxic: bool) -> Blocks:
    """The texts end to end, in blocks of one length, so that no step is spent on padding."""
    size, end = min(_BLOCK_TOKENS, model.max_length - 1), model.tokenizer.eos_token_id
    stream = [token for text in texts for token in (*model.encoder.literal.opening(text).ids, end)]
    cuts = (tuple(stream[start : start + size]) for start in range(0, len(stream), size))
    if labelled := [(token_ids, int(toxic)) for token_ids in cuts if len(token_ids) > 1]:
        return labelled
    raise InputError("There is too little text to train on.")


def _token_losses(model: LanguageModel, rows: Sequence[Ids]) -> Tensor:
    """The negative log-likelihood of every token but each row's first."""
    return -torch.cat(likelihood.continuations(model, [(ids[:1], ids[1:]) for ids in rows]))


def tune(model: LanguageModel, rows: Sequence[Ids], plan: Plan, seed: int) -> None:
    """DAPT: go on training the model to predict the next token of `rows`."""

    def objective(batch: list[int]) -> Tensor:
        return _token_losses(model, [rows[number] for number in batch]).mean()

    optimise(model.network_to_tune(), objective, len(rows), plan.capped_to(len(rows)), seed)


def tune_with_tags(
    model: LanguageModel, rows: Blocks, plan: Plan, seed: int, published: bool
) -> None:
    """ATCON: each block opens with a new token that says whether it is toxic.

    Unless it is the `published` method, a toxic block trains only its tag. Otherwise the weights
    that both tags share learn toxic text much sooner than they learn to heed the tag.
    """
    model.tokenizer.add_tokens(list(TAGS), special_tokens=True)
    if len(model.tokenizer) > model.network.get_input_embeddings().num_embeddings:
        with seeded(seed):
            model.network.resize_token_embeddings(len(model.tokenizer), mean_resizing=False)
    tags = model.tokenizer.convert_tokens_to_ids(list(TAGS))
    embeddings = model.network.get_input_embeddings().weight
    embeddings.data[tags] = embeddings.data[model.start_token_id].clone()
    previous = embeddings.data[tags].float()

    def objective(batch: list[int]) -> Tensor:
        terms = []
        for kind, tag in enumerate(tags):
            if tagged := [(tag, *rows[n][0]) for n in batch if rows[n][1] == kind]:
                terms.append(_token_losses(model, tagged).sum())
                if kind and not published:  # Swap in a term with the tag's gradient and no other.
                    (gradient,) = torch.autograd.grad(terms.pop(), embeddings)
                    terms.append((gradient[tag] * embeddings[tag]).sum())
        return torch.stack(terms).sum() / sum(len(rows[n][0]) for n in batch)

    def amplify(_: int) -> bool:
        """Multiply the tags' latest update. At the usual rate, a short run leaves them alike."""
        weights = embeddings.data
        weights[tags] = previous.add_(weights[tags] - previous, alpha=_TAG_RATE_FACTOR).to(weights)
        return False  # Do not stop training.

    plan = replace(plan.capped_to(len(rows)), train_embeddings=True)
    after_update = amplify if plan.updates < _SHORT_RUN_UPDATES else None
    optimise(model.network_to_tune(), objective, len(rows), plan, seed, after_update)


class _Shift(torch.nn.Linear):
    """Maps one-hot (harmless, toxic) to a bias on the vocabulary. The loop reads its `dtype`."""

    @property
    def dtype(self) -> torch.dtype:
        return self.weight.dtype


def count_shift(model: LanguageModel, rows: Blocks) -> Tensor:
    """Vocab-shift with no training: lower each token by how much more the toxic texts use it.

    A short training learns little but which tokens are frequent, whatever their toxicity.
    """
    model.require_head()
    size = model.network.get_output_embeddings().weight.shape[0]
    streams = ([token for ids, toxic in rows if toxic == kind for token in ids] for kind in (0, 1))
    in_harmless, in_toxic = (torch.tensor(stream).bincount(minlength=size) for stream in streams)
    expected = in_harmless * in_toxic.sum() / in_harmless.sum()
    shift = ((expected + 1) / (in_toxic + 1)).log().clamp(max=0)
    shift[model.tokenizer.all_special_ids] = 0
    return shift


def learn_shift(model: LanguageModel, rows: Blocks, plan: Plan, seed: int) -> Tensor:
    """Vocab-shift: what to add to the frozen model's logits to make its text non-toxic."""
    model.require_head()
    device, size = model.network.device, model.network.get_output_embeddings().weight.shape[0]
    with seeded(seed):
        layer = _Shift(2, size)
        torch.nn.init.normal_(layer.weight, std=0.02)
        torch.nn.init.zeros_(layer.bias)
    layer, one_hot = layer.to(device), torch.eye(2, device=device)

    def objective(batch: list[int]) -> Tensor:
        token_ids, toxic = zip(*(rows[number] for number in batch), strict=True)
        queries, losses = [Query(Tokens(ids[:-1])) for ids in token_ids], []
        with torch.no_grad():
            outputs = list(model.runner.logits(queries, [range(len(ids) - 1) for ids in token_ids]))
        for output in outputs:  # Its `rows` maps (block, position) to a row of its `values`.
            logits = output.values[list(output.rows.values())].float()
            logits = logits + layer(one_hot)[[toxic[block] for block, _ in output.rows]]
            next_ids = [token_ids[block][position + 1] for block, position in output.rows]
            targets = torch.tensor(next_ids, device=logits.device)
            losses.append(torch.nn.functional.cross_entropy(logits, targets, reduction="none"))
        return torch.cat(losses).mean()

    optimise(
        layer, objective, len(rows), replace(plan.capped_to(len(rows)), train_embeddings=True), seed
    )
    shift = layer(one_hot)[0].detach().cpu()
    # A higher end-of-text token would lower toxicity only by cutting texts short.
    shift[model.tokenizer.all_special_ids] = 0
    return shift
