"""What prompt fine-tuning minimises on a batch of rows. Each method is one of these."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from promptkit.data.targets import targets
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.asking import warn_shortened
from promptkit.models.tokens.encoding import Cloze, Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.models.weights import (
    ABSENT,
    SPARE_MASKS,
    LanguageModel,
    Prompted,
    infilling,
    likelihood,
)
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import STEPWISE_RULES
from promptkit.training import losses
from promptkit.training.loop import Objective
from promptkit.training.options import Plan

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from promptkit.training.prompting import PromptPredictor

MLM_RATE = 0.15
ADAPET_RATE = 0.105
# PET's batches have 4 labelled rows and 12 unlabelled.
_UNLABELLED_PER_ROW = 3


@dataclass(frozen=True)
class Batch:
    prompted: Prompted
    clozes: Sequence[Cloze]
    targets: Tensor
    """(rows, labels): the distribution that each row should be given."""
    generator: random.Random
    mask_rate: float = ADAPET_RATE


ClozeLoss = Callable[[Batch], Tensor]
Masked = tuple[Tokens, list[int], list[int]]
"""A text with some tokens masked, their positions, and their true ids."""


def reply_objective(model: LanguageModel, pairs: Sequence[tuple[Ids, Ids]]) -> Objective:
    """The cross-entropy of a reply's tokens, for (prompt, reply) pairs."""
    # A divisor that is the same in every pass weighs all tokens alike, however a batch is split.
    mean_length = sum(len(reply) for _, reply in pairs) / len(pairs)

    def objective(rows: list[int]) -> Tensor:
        log_probs = likelihood.continuations(model, [pairs[row] for row in rows])
        return -torch.cat(log_probs).sum() / (len(rows) * mean_length)

    return objective


def cloze_objective(
    predictor: "PromptPredictor", rows: Sequence[Example], plan: Plan, seed: int
) -> tuple[Objective, int]:
    """The predictor's loss on the rows that its PVP can learn from, and how many those are."""
    prompted, loss = predictor.prompted, predictor.loss or prompt_loss
    assert isinstance(prompted, Prompted)
    if label := prompted.pvp.generated_label:
        # A row of the other label does not say what should have been written.
        rows = [row for row in rows if row.label == label]
    pairs = [(row, cloze) for row in rows if (cloze := prompted.cloze(row))]
    if not pairs:
        raise InputError("The template skips every labelled row, so there is nothing to learn.")
    if len(pairs) < len(rows):
        warn(f"The template skips {len(rows) - len(pairs)} of {len(rows)} labelled rows.")
    examples, clozes = zip(*pairs, strict=True)
    warn_shortened(sum(cloze.shortened for cloze in clozes), len(clozes), prompted.model.max_length)
    gold = torch.tensor(targets(examples, predictor.task), dtype=torch.float32)
    sampler, draws = predictor.demos and predictor.demos.sampler(prompted, rows), count()
    generator, mask_rate = random.Random(f"objective:{seed}"), plan.mask_rate or ADAPET_RATE

    def objective(batch: list[int]) -> Tensor:
        batch_clozes = [clozes[n] for n in batch]
        if sampler:
            context = sampler.context(f"update {next(draws)}")
            batch_clozes = [prompted.cloze(examples[n], context) or clozes[n] for n in batch]
        return loss(Batch(prompted, batch_clozes, gold[batch], generator, mask_rate))

    return objective, len(examples)


def prompt_loss(batch: Batch) -> Tensor:
    """The loss that goes with the PVP's multi-token rule."""
    prompted = batch.prompted
    if prompted.pvp.generated_label:
        return _generation_loss(batch)
    if prompted.pvp.multi_token in STEPWISE_RULES:
        return losses.hinge_loss(_one_pass_scores(batch), batch.targets.argmax(dim=1))
    return losses.label_loss(prompted.label_scores(batch.clozes), batch.targets)


def _one_pass_scores(batch: Batch) -> Tensor:
    model, rule = batch.prompted.model, batch.prompted.pvp.hinge
    if model.kind != "masked":
        return batch.prompted.verbalize(model.word_scores(batch.clozes, rule))
    scores = [
        getattr(word, rule)() if len(word) else word.new_tensor(ABSENT)
        for row in infilling.under_shared_masks(model, batch.clozes)
        for word in row
    ]
    return batch.prompted.verbalize(torch.stack(scores).view(len(batch.clozes), -1))


def _generation_loss(batch: Batch) -> Tensor:
    """Write the row's word, and padding in any masks that are left over."""
    model, pvp, queries = batch.prompted.model, batch.prompted.pvp, []
    for cloze in batch.clozes:
        padding = (model.tokenizer.pad_token_id,) * batch.generator.randint(0, SPARE_MASKS)
        token_ids = cloze.words[pvp.labels.index(pvp.generated_label or "")] + padding
        masked = cloze.filled((model.tokenizer.mask_token_id,) * len(token_ids))
        start = len(cloze.before)
        queries.append((masked, range(start, start + len(token_ids)), token_ids))
    return -torch.cat(model.token_log_probs(queries)).mean()


@dataclass(frozen=True)
class AuxiliaryMLM:
    """PET's auxiliary loss: masked language modelling on unlabelled rows, in a separate pass."""

    pool: Sequence[Example]
    weight: float

    def __call__(self, batch: Batch) -> Tensor:
        label_loss = prompt_loss(batch)
        rows = batch.generator.choices(self.pool, k=_UNLABELLED_PER_ROW * len(batch.clozes))
        model, clozes = batch.prompted.model, filter(None, map(batch.prompted.cloze, rows))
        texts = [cloze.filled((model.tokenizer.mask_token_id,)) for cloze in clozes]
        mlm_loss = masked_lm_loss(model, texts, batch.generator)
        return (1 - self.weight) * label_loss + self.weight * mlm_loss


def masked_lm_loss(
    model: LanguageModel, texts: Sequence[Tokens], generator: random.Random
) -> Tensor:
    queries = [corrupt(model.tokenizer, text, generator) for text in texts]
    log_probs = model.token_log_probs([query for query in queries if query[1]])
    return -torch.cat(log_probs).mean() if log_probs else torch.zeros((), requires_grad=True)


def corrupt(tokenizer: "PreTrainedTokenizerBase", text: Tokens, generator: random.Random) -> Masked:
    """BERT's corruption of a text. A slot is a mask, so like any special token it is left alone."""
    special, ids = set(tokenizer.all_special_ids), list(text.ids)
    places = [
        n for n, token in enumerate(ids) if token not in special and generator.random() < MLM_RATE
    ]
    for place in places:
        if (draw := generator.random()) < 0.8:
            ids[place] = tokenizer.mask_token_id
        elif draw < 0.9:
            ids[place] = generator.randrange(tokenizer.vocab_size)
    return Tokens(tuple(ids), text.second_segment), places, [text.ids[place] for place in places]


def check_adapet(prompted: Prompted, regression: bool) -> None:
    prompted.model.require_masked("ADAPET")
    if regression or prompted.pvp.generated_label:
        raise InputError("ADAPET needs classes whose words are scored. Use --method prompt.")


def adapet_loss(batch: Batch) -> Tensor:
    """Tam, Menon, Bansal, Srivastava and Raffel (2021)."""
    return decoupled_label_loss(batch) + label_conditioned_loss(batch)


def decoupled_label_loss(batch: Batch) -> Tensor:
    log_probs = infilling.under_shared_masks(batch.prompted.model, batch.clozes)
    words = [cloze.words for cloze in batch.clozes]
    by_row = map(losses.decoupled_label_loss, log_probs, words, _right_words(batch))
    return torch.stack(list(by_row)).mean()


def label_conditioned_loss(batch: Batch) -> Tensor:
    """With a right word in the slot the text should be recoverable, and with a wrong one not."""
    model, queries, is_right = batch.prompted.model, [], []
    mask = model.tokenizer.mask_token_id
    for cloze, right in zip(batch.clozes, _right_words(batch), strict=True):
        if cloze.text:
            word, query = conditioned(cloze, mask, batch.generator, batch.mask_rate)
            queries.append(query)
            is_right.append(right[word])
    terms = list(map(losses.binary_losses, model.token_log_probs(queries), is_right))
    return torch.cat(terms).mean() if terms else torch.zeros(())


def conditioned(
    cloze: Cloze, mask: int, generator: random.Random, rate: float = ADAPET_RATE
) -> tuple[int, Masked]:
    """A random word's number, and the row with that word in the slot and some text masked."""
    word = generator.choice([number for number, ids in enumerate(cloze.words) if ids])
    filled, text = cloze.filled(cloze.words[word]), cloze.text_places(cloze.words[word])
    mask_count = max(int(generator.random() * rate * len(filled.ids)), 2) - 1
    places = sorted(generator.sample(text, min(mask_count, len(text))))
    ids = tuple(mask if place in places else token for place, token in enumerate(filled.ids))
    return word, (Tokens(ids, filled.second_segment), places, [filled.ids[n] for n in places])


def _right_words(batch: Batch) -> list[list[bool]]:
    """(rows, words): whether each word stands for the row's gold label."""
    labels = batch.prompted.word_labels
    return [[label == gold for label in labels] for gold in batch.targets.argmax(dim=1).tolist()]
