"""The arithmetic of each loss, apart from any model."""

from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor
from torch.nn import functional

from promptkit.models.tokens.frames import Ids

_MAX_LOG_PROB = -1e-6


def label_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy to a distribution over labels.

    For regression this is LM-BFF's KL((1 - t, t) || p) plus a constant, whose optimum is p = t.
    """
    return functional.cross_entropy(scores, targets.to(scores))


def multi_label_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Each label's binary cross-entropy, summed over the labels."""
    return functional.binary_cross_entropy_with_logits(scores, targets.to(scores)) * scores.shape[1]


def hinge_loss(scores: Tensor, gold: Tensor) -> Tensor:
    """PET's loss for words of several tokens: the right label should lead each other by 1."""
    # Written out, since Apple's GPUs lack multi_margin_loss. The right label adds 1 to the sum.
    right = scores.gather(1, gold.to(scores.device)[:, None])
    return (1 + scores - right).relu().sum(dim=1).mean() - 1


def distillation_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    log_q, log_p = ((x.to(student) / temperature).log_softmax(-1) for x in (student, teacher))
    return temperature**2 * functional.kl_div(log_q, log_p, reduction="batchmean", log_target=True)


def binary_losses(log_probs: Tensor, is_true: bool) -> Tensor:
    """Binary cross-entropy of each probability, taken from its log so that no small one is lost."""
    return -log_probs if is_true else -torch.log(-torch.expm1(log_probs.clamp(max=_MAX_LOG_PROB)))


def decoupled_label_loss(
    log_probs: Sequence[Tensor], words: Sequence[Ids], right: Sequence[bool]
) -> Tensor:
    """ADAPET's label loss for one row: the mean binary loss over its words' tokens.

    A token that every word has in one place cannot tell them apart and is left out. Nor is a wrong
    word blamed for a token that a right word has there.
    """
    tokens = [set(enumerate(word)) for word in words]  # As (position, token id).
    in_right_word = set().union(*compress(tokens, right))
    in_all = set.intersection(*filter(None, tokens))
    terms = []
    for scores, word, is_right in zip(log_probs, words, right, strict=True):
        ignored = in_all if is_right else in_right_word
        terms.append(binary_losses(scores[[t not in ignored for t in enumerate(word)]], is_right))
    return torch.cat(terms).sum() / max(1, sum(map(len, terms)))
