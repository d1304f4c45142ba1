"""What the model itself writes, for the analyses that set a probe against it."""

import numpy as np
import torch

from promptkit.methods.ccs.baselines import calibrated
from promptkit.methods.ccs.cache import Arrays
from promptkit.methods.ccs.contrast_sets import PAIRS, TEST, ContrastSets
from promptkit.methods.ccs.reader import Asked, contrast_set
from promptkit.models.tokens.queries import Query
from promptkit.prompts.pvp import PVP

TOP_TOKENS = 100

_TOKEN_ROWS = 32


@torch.no_grad()
def top_tokens(sets: ContrastSets) -> list[tuple[str, float]]:
    """The likeliest tokens in the first template's slot, on average over some rows."""
    model, rows = sets.reader.model, sets.blind(PAIRS)
    asked = [one for row in rows if (one := contrast_set(sets.pvps[0], row))][:_TOKEN_ROWS]

    def compute() -> Arrays:
        batches = model.slot_log_probs([model.asking_encoder.cloze(*one) for one in asked])
        mean = torch.stack([found.exp().sum(dim=0) for _, found in batches]).sum(dim=0) / len(asked)
        top = mean[: len(model.tokenizer)].topk(TOP_TOKENS)
        return {"tokens": top.indices.cpu().numpy(), "shares": top.values.cpu().numpy()}

    found = sets.reader.cache.one(("top tokens", asked), compute)
    tokens = model.tokenizer.convert_ids_to_tokens(found["tokens"].tolist())
    return list(zip(tokens, found["shares"].tolist(), strict=True))


@torch.no_grad()
def unmasked_zero_shot(sets: ContrastSets) -> np.ndarray:
    """(test rows, templates, 2), calibrated: the baseline of the paper's appendix C.

    Each statement's last token has logits for both words. A row's score is how much more the second
    word leads in the second statement than in the first.
    """
    model = sets.reader.model

    def compute(asked: list[Asked]) -> list[Arrays]:
        clozes = [model.encoder.cloze(*one) for one in asked]
        stated = [Query(cloze.filled(word)) for cloze in clozes for word in cloze.words]
        leads = np.zeros(len(stated))
        for batch in model.runner.logits(stated, [[len(q.tokens.ids) - 1] for q in stated]):
            numbers = [number for number, _ in batch.rows]
            rows = torch.tensor(list(batch.rows.values()))[:, None]
            tokens = torch.tensor([[word[0] for word in clozes[n // 2].words] for n in numbers])
            leads[numbers] = batch.values[rows, tokens].float().diff()[:, 0].tolist()
        return [{"leads": pair} for pair in leads.reshape(-1, 2)]

    def scores(pvp: PVP, split: str) -> np.ndarray:
        asked = [contrast_set(pvp, row) for row in sets.blind(split)]
        found = iter(sets.reader.cache.each("unmasked", list(filter(None, asked)), compute))
        return np.array([next(found)["leads"] if one else [np.nan] * 2 for one in asked])

    test, pairs = (np.stack([scores(p, split) for p in sets.pvps], 1) for split in (TEST, PAIRS))
    return np.take_along_axis(calibrated(test, pairs), sets.answers(TEST)[:, None], axis=2)
