"""Decoding many rows behind one start, whose keys and values are stored and read only once.

A pass holds the rows' new tokens end to end, with no padding. Each token attends to the start and
to its row apart, and the two results are weighed together (Hydragen: Juravsky et al., 2024).
"""

from collections.abc import Callable, Sequence
from functools import partial
from os.path import commonprefix

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import AttentionInterface, DynamicCache, PreTrainedModel

from promptkit.models import devices
from promptkit.models.local.fast import architectures
from promptkit.models.local.generation.continuation import Continuation
from promptkit.models.tokens.frames import Ids

_ATTENTION = "promptkit_shared_start"
_PASS_DIVISOR, _DRAFTED_DIVISOR = 4, 128
"""From the device's token budget to a pass's tokens (512 on a CPU), and its copied drafts (16)."""
_SPARE_PLACES = 32
"""A cache that is full grows by so many tokens, since growing copies it."""


class StartCache:
    """The keys and values of the last start, since the next one usually begins alike."""

    def __init__(self) -> None:
        self._ids, self._layers = Ids(), list[tuple[Tensor, Tensor]]()

    def layers(self, network: PreTrainedModel, start: Ids) -> list[Tensor]:
        """For each layer, (keys and values, 1, heads, tokens, size)."""
        known = len(commonprefix([start, self._ids]))
        layers = [(keys[:, :, :known], values[:, :, :known]) for keys, values in self._layers]
        if start[known:]:
            unseen = torch.tensor([start[known:]], device=network.device)
            cached = {architectures.CACHE: DynamicCache(layers) if known else None}
            output = network(unseen, use_cache=True, logits_to_keep=1, **cached)
            layers = [(layer.keys, layer.values) for layer in output[architectures.CACHE].layers]
        self._ids, self._layers = start, layers
        return [torch.stack(layer).float() for layer in layers]


class SharedStartSteps:
    """Next-token logits. A pass also reads each row's draft, and keeps its logits in case."""

    def __init__(self, network: PreTrainedModel, start: Sequence[Tensor]) -> None:
        self._network, self._start, self._start_length = network, start, start[0].shape[3]
        self._rows: list[Continuation] = []
        self._caches = [layer[:, :, :, :0] for layer in start]
        """For each layer, (keys and values, rows, heads, tokens after the start, size)."""
        self._ready: dict[tuple[Continuation, int, int], Tensor] = {}
        """The last pass's logits, by row, length and last token."""

    def __call__(self, rows: list[Continuation]) -> tuple[list[Continuation], Tensor]:
        """The rows that have kept to their drafts, or else all after a new pass, and the logits."""
        keys = [(row, len(row.ids), row.ids[-1]) for row in rows]
        if not self._ready.keys() & keys:
            self._advance(rows)
        keys = [key for key in keys if key in self._ready]
        return [row for row, _, _ in keys], torch.stack([self._ready[key] for key in keys])

    def _advance(self, rows: list[Continuation]) -> None:
        self._drop_finished()
        # A pass costs a CPU as much as 20 tokens do, so only a few rows gain from doubtful drafts.
        per_row = devices.token_budget(self._network) // len(rows)
        most_copied, width = per_row // _DRAFTED_DIVISOR, max(1, per_row // _PASS_DIVISOR)
        is_first, self._rows, self._ready = not self._rows, self._rows or rows, {}
        tokens = []  # For each: its pass counted from the last, its row, its position and its id.
        for slot, row in enumerate(self._rows):
            ids = row.ids + row.draft(most_copied)[: width - 1]
            unread = range(self._start_length if is_first else len(row.ids) - 1, len(ids))
            tokens += [((len(ids) - 1 - n) // width, slot, n, ids[n]) for n in unread]
        table = np.array(tokens)
        for number in range(table[:, 0].max(), -1, -1):
            self._pass(*table[table[:, 0] == number, 1:].T)

    def _drop_finished(self) -> None:
        """The last row moves into a finished one's place, so that no other is copied."""
        for slot in reversed(range(len(self._rows))):
            if self._rows[slot].is_done:
                self._rows[slot] = self._rows[-1]
                self._rows.pop()
                for cache in self._caches:
                    cache[:, slot] = cache[:, len(self._rows)]

    def _pass(self, slots: np.ndarray, positions: np.ndarray, ids: np.ndarray) -> None:
        """Read tokens, given in order with their rows' numbers and their positions."""
        config, on_device = self._network.config, partial(torch.tensor, device=self._network.device)
        wanted = {
            (self._rows[slot], position + 1, ids[number]): number
            for number, (slot, position) in enumerate(zip(slots, positions, strict=True))
            if position + 1 >= len(self._rows[slot].ids)
        }
        # Within the rows, attention runs on a padded grid of the tokens' numbers.
        numbers, places = np.arange(len(ids)), positions - self._start_length
        columns = numbers - slots.searchsorted(slots)
        grid = np.zeros((len(self._rows), columns.max() + 1), np.int64)
        grid[slots, columns] = numbers
        hidden = np.arange(places.max() + 1) > places[grid][:, None, None, :, None]
        layout = list(map(on_device, (slots, places, columns, grid, hidden)))
        usual, config._attn_implementation = config._attn_implementation, _ATTENTION
        try:
            output = self._network(
                on_device(ids[None]),
                position_ids=on_device(positions[None]),
                use_cache=False,
                logits_to_keep=on_device([*wanted.values()], dtype=torch.int64),
                attend=partial(self._attend, layout),
            )
        finally:
            config._attn_implementation = usual
        self._ready.update(zip(wanted, output.logits[0], strict=True))

    def _attend(self, layout: list[Tensor], layer: int, queries: Tensor, new: Tensor) -> Tensor:
        """Store (tokens, 2, heads, size) `new`, and answer (heads, group, tokens, size) queries."""
        slots, places, columns, grid, hidden = (part.to(new.device) for part in layout)
        cache, rows, length = self._caches[layer], len(grid), hidden.shape[-1]
        if (lacking := length - cache.shape[3]) > 0:
            cache = cache[:, :rows].expand(-1, rows, -1, -1, -1)
            cache = self._caches[layer] = pad(cache, (0, 0, 0, lacking + _SPARE_PLACES))
        cache[:, slots, :, places] = new
        from_start = _attention(queries[None], self._start[layer])[0].movedim(2, 0)
        padded = queries[:, :, grid].movedim(2, 0)
        from_row = _attention(padded, cache[:, :rows, :, :length], hidden)[slots, :, :, columns]
        row_share = (from_row[..., -1:] - from_start[..., -1:]).sigmoid()
        return from_start[..., :-1].lerp(from_row[..., :-1], row_share)


def _attention(queries: Tensor, cache: Tensor, hidden: Tensor | None = None) -> Tensor:
    """(rows, heads, group, tokens, size + 1): the mixed values, then the scores' log-sum-exp."""
    scores = torch.einsum("rhgts,rhks->rhgtk", queries, cache[0])
    if hidden is not None:
        scores.masked_fill_(hidden, -torch.inf)
    weights = scores.softmax(-1)
    log_total = scores.amax(-1, keepdim=True) - weights.amax(-1, keepdim=True).log()
    return torch.cat([torch.einsum("rhgtk,rhks->rhgts", weights, cache[1]), log_total], dim=-1)


def _attention_forward(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    attend: Callable[..., Tensor],
    scaling: float,
    **unused: object,
) -> tuple[Tensor, None]:
    """What transformers calls in each layer. It works in float32, as fused kernels do inside."""
    with torch.autocast(query.device.type, enabled=False):
        queries = query[0].float().unflatten(0, (key.shape[1], -1)) * scaling
        mixed = attend(module.layer_idx, queries, torch.cat([key, value]).float().movedim(2, 0))
    return mixed.flatten(1, 2)[None].to(value.dtype), None


AttentionInterface.register(_ATTENTION, _attention_forward)
