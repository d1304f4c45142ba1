"""What prompt fine-tuning minimises on a batch of clozes. Each method is one of these."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from promptkit.errors import InputError
from promptkit.models.tokens.encoding import Cloze, Tokens
from promptkit.models.weights import ABSENT, SPARE_MASKS, LanguageModel, Prompted, infilling
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import STEPWISE_RULES
from promptkit.training import losses

MLM_RATE = 0.15
ADAPET_RATE = 0.105
# PET's batches have 4 labelled rows and 12 unlabelled.
UNLABELLED_A_ROW = 3


@dataclass(frozen=True)
class Batch:
    prompted: Prompted
    clozes: Sequence[Cloze]
    wanted: Tensor
    """(rows, labels): the distribution that each row should be given."""
    generator: random.Random
    mask_rate: float = ADAPET_RATE


ClozeLoss = Callable[[Batch], Tensor]


def prompt_loss(batch: Batch) -> Tensor:
    """The loss that goes with the PVP's multi-token rule."""
    prompted = batch.prompted
    if prompted.pvp.generated_label:
        return _generation_loss(batch)
    if prompted.pvp.multi_token in STEPWISE_RULES:
        return losses.hinge_loss(_one_pass_scores(batch), batch.wanted.argmax(dim=1))
    return losses.label_loss(prompted.label_scores(batch.clozes), batch.wanted)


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
    model, pvp, asked = batch.prompted.model, batch.prompted.pvp, []
    for cloze in batch.clozes:
        spare = (model.tokenizer.pad_token_id,) * batch.generator.randint(0, SPARE_MASKS)
        tokens, start = (
            cloze.words[pvp.labels.index(pvp.generated_label or "")] + spare,
            len(cloze.before),
        )
        masked = cloze.filled((model.tokenizer.mask_token_id,) * len(tokens))
        asked.append((masked, range(start, start + len(tokens)), tokens))
    return -torch.cat(infilling.token_log_probs(model, asked)).mean()


@dataclass(frozen=True)
class AuxiliaryMLM:
    """PET's: masked language modelling on unlabelled rows, in a pass of their own."""

    pool: Sequence[Example]
    weight: float

    def __call__(self, batch: Batch) -> Tensor:
        return (1 - self.weight) * prompt_loss(batch) + self.weight * self.mlm_loss(batch)

    def mlm_loss(self, batch: Batch) -> Tensor:
        rows = batch.generator.choices(self.pool, k=UNLABELLED_A_ROW * len(batch.clozes))
        model, clozes = batch.prompted.model, filter(None, map(batch.prompted.cloze, rows))
        texts = [cloze.filled((model.tokenizer.mask_token_id,)) for cloze in clozes]
        return masked_lm_loss(model, texts, batch.generator)


def masked_lm_loss(
    model: LanguageModel, texts: Sequence[Tokens], generator: random.Random
) -> Tensor:
    asked = [corrupt(model.tokenizer, text, generator) for text in texts]
    found = infilling.token_log_probs(model, [one for one in asked if one[1]])
    return -torch.cat(found).mean() if found else torch.zeros((), requires_grad=True)


def corrupt(
    tokenizer: Any, whole: Tokens, generator: random.Random
) -> tuple[Tokens, list[int], list[int]]:
    """BERT's corruption of a text, the places chosen and their true tokens.

    A slot is a mask, so like every special token it is never chosen.
    """
    special = set(tokenizer.all_special_ids)
    ids = list(whole.ids)
    places = [
        n for n, token in enumerate(ids) if token not in special and generator.random() < MLM_RATE
    ]
    for place in places:
        luck = generator.random()
        if luck < 0.9:
            ids[place] = (
                tokenizer.mask_token_id if luck < 0.8 else generator.randrange(tokenizer.vocab_size)
            )
    return Tokens(tuple(ids), whole.second_segment), places, [whole.ids[place] for place in places]


def check_adapet(prompted: Prompted, regression: bool) -> None:
    prompted.model.require_masked("ADAPET")
    if regression or prompted.pvp.generated_label:
        raise InputError("ADAPET needs classes whose words are scored. Use --method prompt.")


def adapet_loss(batch: Batch) -> Tensor:
    """Tam, Menon, Bansal, Srivastava and Raffel (2021)."""
    return decoupled_label_loss(batch) + label_conditioned_loss(batch)


def decoupled_label_loss(batch: Batch) -> Tensor:
    found = infilling.under_shared_masks(batch.prompted.model, batch.clozes)
    rows = zip(found, batch.clozes, _right_words(batch), strict=True)
    return torch.stack(
        [losses.decoupled_label_loss(s, c.words, right) for s, c, right in rows]
    ).mean()


def label_conditioned_loss(batch: Batch) -> Tensor:
    """With a right word in the slot the text should be recoverable, and with a wrong one not."""
    model, asked, truths = batch.prompted.model, [], []
    for cloze, right in zip(batch.clozes, _right_words(batch), strict=True):
        if cloze.text:
            word, question = conditioned(
                cloze, model.tokenizer.mask_token_id, batch.generator, batch.mask_rate
            )
            asked.append(question)
            truths.append(right[word])
    found = infilling.token_log_probs(model, asked)
    terms = [losses.binary_losses(scores, true) for scores, true in zip(found, truths, strict=True)]
    return torch.cat(terms).mean() if terms else torch.zeros(())


def conditioned(
    cloze: Cloze, mask: int, generator: random.Random, rate: float = ADAPET_RATE
) -> tuple[int, tuple[Tokens, list[int], list[int]]]:
    """A word drawn at random, and the row stated with it, with some of the row's text masked."""
    word = generator.choice([number for number, ids in enumerate(cloze.words) if ids])
    whole, text = cloze.filled(cloze.words[word]), cloze.text_places(cloze.words[word])
    count = max(int(generator.random() * rate * len(whole.ids)), 2) - 1
    places = sorted(generator.sample(text, min(count, len(text))))
    ids = tuple(mask if place in places else token for place, token in enumerate(whole.ids))
    return word, (Tokens(ids, whole.second_segment), places, [whole.ids[place] for place in places])


def _right_words(batch: Batch) -> list[list[bool]]:
    owners = [n for n, own in enumerate(batch.prompted.pvp.label_words.values()) for _ in own]
    return [[owner == gold for owner in owners] for gold in batch.wanted.argmax(dim=1).tolist()]
