"""The model's output probabilities, for the analyses that compare a probe with them."""

import numpy as np
import torch

from promptkit.methods.ccs.baselines import calibrated
from promptkit.methods.ccs.cache import Arrays
from promptkit.methods.ccs.contrast_sets import PAIRS, TEST, ContrastSets
from promptkit.methods.ccs.reader import Statements, contrast_set, contrast_sets
from promptkit.models.tokens.queries import Query
from promptkit.prompts.pvp import PVP

TOP_TOKENS = 100

_TOKEN_ROWS = 32


@torch.no_grad()
def top_tokens(sets: ContrastSets) -> list[tuple[str, float]]:
    """The likeliest tokens in the first template's slot, on average over some rows."""
    model = sets.reader.model
    sample = contrast_sets(sets.pvps[0], sets.unlabelled(PAIRS))[:_TOKEN_ROWS]

    def compute() -> Arrays:
        batches = model.slot_log_probs([model.asking_encoder.cloze(*cloze) for cloze in sample])
        total = torch.stack([log_probs.exp().sum(dim=0) for _, log_probs in batches]).sum(dim=0)
        top = (total / len(sample))[: len(model.tokenizer)].topk(TOP_TOKENS)
        return {"tokens": top.indices.cpu().numpy(), "shares": top.values.cpu().numpy()}

    cached = sets.reader.cache.get(("top tokens", sample), compute)
    tokens = model.tokenizer.convert_ids_to_tokens(cached["tokens"].tolist())
    return list(zip(tokens, cached["shares"].tolist(), strict=True))


@torch.no_grad()
def unmasked_zero_shot(sets: ContrastSets) -> np.ndarray:
    """(test rows, templates, 2), calibrated: the baseline of the paper's appendix C.

    Each statement's last token has logits for both words. A row's score is how much more the second
    word leads in the second statement than in the first.
    """
    model = sets.reader.model

    def compute(requests: list[Statements]) -> list[Arrays]:
        clozes = [model.encoder.cloze(*statements) for statements in requests]
        stated = [Query(cloze.filled(word)) for cloze in clozes for word in cloze.words]
        leads = np.zeros(len(stated))
        for batch in model.runner.logits(stated, [[len(q.tokens.ids) - 1] for q in stated]):
            numbers = [number for number, _ in batch.rows]
            rows = torch.tensor(list(batch.rows.values()))[:, None]
            tokens = torch.tensor([[word[0] for word in clozes[n // 2].words] for n in numbers])
            leads[numbers] = batch.values[rows, tokens].float().diff()[:, 0].tolist()
        return [{"leads": pair} for pair in leads.reshape(-1, 2)]

    def scores(pvp: PVP, split: str) -> np.ndarray:
        rows = sets.unlabelled(split)
        cached = sets.reader.cache.map("unmasked", contrast_sets(pvp, rows), compute)
        leads, missing = (arrays["leads"] for arrays in cached), [np.nan, np.nan]
        return np.array([next(leads) if contrast_set(pvp, row) else missing for row in rows])

    test, pairs = (np.stack([scores(p, split) for p in sets.pvps], 1) for split in (TEST, PAIRS))
    return np.take_along_axis(calibrated(test, pairs), sets.stated_labels(TEST)[:, None], axis=2)
