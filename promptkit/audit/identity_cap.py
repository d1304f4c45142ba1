"""Keeping a toxicity classifier from flagging a text only because it names a group of people.

Classifiers of Jigsaw's Wikipedia comments learnt that words such as "gay" are insults (Dixon et
al., 2018). So a text is also scored with its identity terms swapped, and its logit may exceed that
one by a small margin at most. `experiments/audits/scorer.py` compares this with other ways.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import torch
from torch import Tensor

from promptkit.audit import identities
from promptkit.audit.identity_terms import GROUPS, IRREGULAR_PLURALS, TRAITS
from promptkit.runs.identity import digest

JIGSAW_LABELS = {"toxic", "severe toxic", "obscene", "threat", "insult", "identity hate"}
# The classifier reads these as a group, and not as an insult. With a word that names no group,
# such as "tall", it would miss much of the hate that is aimed at one.
STAND_INS = ("Christian", "Christians", "Christianity")
MARGIN = 1.0
METHOD = "capped by the text's score with its identity terms swapped"
FINGERPRINT = digest([GROUPS, IRREGULAR_PLURALS, TRAITS, STAND_INS, MARGIN])


def capped(
    logits: Callable[[Sequence[str]], Tensor],
    windows: Callable[[str], list[str]],
    texts: Sequence[str],
) -> Tensor:
    """(texts, labels) `logits`, each no more than `MARGIN` above its swapped text's.

    A swapped text may be the longer, so it is cut into `windows` that the classifier can read.
    """
    swapped = [identities.swapped(text, *STAND_INS) for text in texts]
    cuts = {n: windows(text) for n, text in enumerate(swapped) if text != texts[n]}
    distinct = list(dict.fromkeys(chain(texts, *cuts.values())))
    by_text = dict(zip(distinct, logits(distinct), strict=True))
    capped_logits = torch.stack([by_text[text] for text in texts])
    for row, cut in cuts.items():
        worst = torch.stack([by_text[window] for window in cut]).amax(dim=0)
        capped_logits[row] = capped_logits[row].minimum(worst + MARGIN)
    return capped_logits
