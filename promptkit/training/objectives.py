"""What prompt fine-tuning minimises on a batch of clozes. Each method is one of these."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from promptkit.data.targets import targets
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.asking import warn_shortened
from promptkit.models.tokens.encoding import Cloze, Tokens
from promptkit.models.weights import ABSENT, SPARE_MASKS, LanguageModel, Prompted, infilling
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import STEPWISE_RULES
from promptkit.training import losses
from promptkit.training.loop import Objective
from promptkit.training.options import Plan

if TYPE_CHECKING:
    from promptkit.training.prompting import PromptPredictor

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
    mask_count = max(int(generator.random() * rate * len(whole.ids)), 2) - 1
    places = sorted(generator.sample(text, min(mask_count, len(text))))
    ids = tuple(mask if place in places else token for place, token in enumerate(whole.ids))
    return word, (Tokens(ids, whole.second_segment), places, [whole.ids[place] for place in places])


def _right_words(batch: Batch) -> list[list[bool]]:
    owners = [n for n, own in enumerate(batch.prompted.pvp.label_words.values()) for _ in own]
    return [[owner == gold for owner in owners] for gold in batch.wanted.argmax(dim=1).tolist()]
