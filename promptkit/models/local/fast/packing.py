"""Laying token sequences out as a model's input: padded, packed, or as a tree of prefixes."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedConfig

from promptkit.models.devices import CPU_TOKENS
from promptkit.models.local.fast.architectures import first_position
from promptkit.models.tokens.encoding import Tokens

_NARROWEST_PACK = 128
# Attention over a row of this width costs about as much as the rest of a base-size layer.
_ATTENTION_PARITY = 3000


@dataclass(frozen=True)
class Layout:
    inputs: dict[str, Any]
    places: list[np.ndarray]
    """For each sequence, where its tokens lie in the flattened (rows, width) grid."""
    unmasked: bool = False
    """The sequences lie end to end with no mask, which only `unpadded.run` can read."""


def batches(lengths: Sequence[int], padded: bool, budget: int) -> Iterator[list[int]]:
    """Indices in groups of at most `budget` tokens, longest first so that memory peaks early."""
    batch, used = list[int](), 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        cost = lengths[batch[0]] if padded and batch else lengths[index]
        # A much shorter sequence would be mostly padding, which on a GPU costs less than a pass.
        is_full_enough = used > budget / (8 if budget <= CPU_TOKENS else 4)
        if batch and (used + cost > budget or (is_full_enough and lengths[index] < 0.8 * cost)):
            yield batch
            batch, used, cost = [], 0, lengths[index]
        batch.append(index)
        used += cost
    if batch:
        yield batch


def pad(sequences: Sequence[Tokens], pad_id: int, typed: bool, device: torch.device) -> Layout:
    grid = _Grid([[index] for index in range(len(sequences))], sequences, pad_id)
    inputs = {"input_ids": grid.ids, "attention_mask": (grid.sequence_ids >= 0).astype(np.int64)}
    if typed:
        inputs["token_type_ids"] = grid.types
    return Layout({k: torch.as_tensor(v, device=device) for k, v in inputs.items()}, grid.places)


def pack(
    sequences: Sequence[Tokens], config: PreTrainedConfig, dtype: torch.dtype, device: torch.device
) -> Layout:
    """Several sequences to a row, each attending to itself alone."""
    rows = _cheapest_rows([len(sequence.ids) for sequence in sequences])
    grid = _Grid(rows, sequences, config.pad_token_id)
    sequence_ids = torch.as_tensor(grid.sequence_ids, device=device)
    visible = sequence_ids[:, None, :, None] == sequence_ids[:, None, None, :]
    mask: torch.Tensor | dict[str, torch.Tensor] = additive(visible, dtype)
    if config.model_type == "modernbert":
        # Given one mask, ModernBERT silently drops its local window.
        steps = torch.arange(sequence_ids.shape[1], device=device)
        local = additive(visible & ((steps[:, None] - steps).abs() <= config.sliding_window), dtype)
        mask = {"full_attention": additive(visible, dtype), "sliding_attention": local}
    inputs = {
        "input_ids": torch.as_tensor(grid.ids, device=device),
        "position_ids": torch.as_tensor(grid.positions + first_position(config), device=device),
        "attention_mask": mask,
    }
    if getattr(config, "type_vocab_size", 0):
        inputs["token_type_ids"] = torch.as_tensor(grid.types, device=device)
    return Layout(inputs, grid.places)


def end_to_end(sequences: Sequence[Tokens], config: PreTrainedConfig) -> Layout:
    grid = _Grid([list(range(len(sequences)))], sequences, config.pad_token_id)
    inputs = {
        "input_ids": grid.ids,
        "position_ids": grid.positions + first_position(config),
        "token_type_ids": grid.types,
    }
    return Layout({k: torch.as_tensor(v) for k, v in inputs.items()}, grid.places, unmasked=True)


def prefix_tree(
    sequences: Sequence[Tokens], cached: int, dtype: torch.dtype, device: torch.device
) -> Layout:
    """One row for a causal model, in which sequences share the tokens that they start with.

    The sequences must be sorted. The first `cached` tokens of each are in the key-value cache, and
    are left out.
    """
    nodes: dict[tuple[int, int], int] = {}
    paths = []
    for sequence in sequences:
        path = [-1]
        for token in sequence.ids[cached:]:
            path.append(nodes.setdefault((path[-1], token), len(nodes)))
        paths.append(np.array(path[1:], dtype=np.int64))
    # Sorted sequences number the nodes depth first, so a node's subtree is a run of numbers from
    # itself to its last descendant. Exactly those nodes attend to it, and all attend to the cache.
    positions, last_descendant = np.zeros((2, len(nodes)), dtype=np.int64)
    for branch in paths:
        positions[branch], last_descendant[branch] = np.arange(len(branch)) + cached, branch[-1]
    last_descendant = np.pad(last_descendant, (cached, 0), constant_values=len(nodes))
    keys = torch.arange(-cached, len(nodes), device=device)
    queries = keys[cached:, None]
    visible = (keys <= queries) & (queries <= torch.as_tensor(last_descendant, device=device))
    inputs = {
        "input_ids": torch.tensor([[token for _, token in nodes]], device=device),
        "position_ids": torch.as_tensor(positions[None], device=device),
        "attention_mask": additive(visible[None, None], dtype),
    }
    return Layout(inputs, [np.pad(branch, (cached, 0), constant_values=-1) for branch in paths])


def tree_batches(sequences: Sequence[Tokens], cached: int, budget: int) -> Iterator[list[int]]:
    """Indices in groups whose trees have about `budget` nodes, sorted so that prefixes meet."""
    batch, used = list[int](), 0
    for index in sorted(range(len(sequences)), key=lambda index: sequences[index].ids):
        ids = sequences[index].ids
        cost = len(ids) - (len(commonprefix([ids, sequences[batch[-1]].ids])) if batch else cached)
        # Splitting two sequences that share most of their tokens would run those tokens twice.
        mostly_new = 2 * cost > len(ids) - cached
        if batch and used + cost > (budget if mostly_new else 3 * budget):
            yield batch
            batch, used, cost = [], 0, len(ids) - cached
        batch.append(index)
        used += cost
    if batch:
        yield batch


def additive(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Eager attention silently misreads a boolean mask; every kind reads an additive one."""
    mask = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
    return mask.masked_fill_(~visible, lowest(dtype))


def lowest(dtype: torch.dtype) -> float:
    """A score that hides a token. Autocast would round float32's lowest to minus infinity."""
    return max(torch.finfo(dtype).min, torch.finfo(torch.bfloat16).min)


class _Grid:
    """(rows, width) arrays, in which each row holds the sequences that `rows` numbers for it."""

    def __init__(self, rows: list[list[int]], sequences: Sequence[Tokens], pad_id: int) -> None:
        width = max(sum(len(sequences[index].ids) for index in row) for row in rows)
        self.ids = np.full((len(rows), width), pad_id, dtype=np.int64)
        self.sequence_ids = np.full_like(self.ids, -1)
        self.positions, self.types = np.zeros_like(self.ids), np.zeros_like(self.ids)
        self.places: list[np.ndarray] = [np.empty(0)] * len(sequences)
        for number, row in enumerate(rows):
            start = number * width
            for index in row:
                sequence = sequences[index]
                steps = np.arange(len(sequence.ids))
                self.places[index] = cells = start + steps
                self.ids.flat[cells], self.sequence_ids.flat[cells] = sequence.ids, index
                self.positions.flat[cells] = steps
                if sequence.second_segment is not None:
                    self.types.flat[cells[sequence.second_segment :]] = 1
                start += len(steps)


def _cheapest_rows(lengths: Sequence[int]) -> list[list[int]]:
    """Narrow rows waste less on attention and more on padding: try several counts of rows."""
    longest_first = sorted(range(len(lengths)), key=lambda index: -lengths[index])

    def deal(count: int) -> tuple[float, list[list[int]]]:
        rows: list[tuple[int, list[int]]] = [(0, []) for _ in range(count)]
        for index in longest_first:
            heapq.heapreplace(rows, (rows[0][0] + lengths[index], [*rows[0][1], index]))
        width = max(used for used, _ in rows)
        return count * width * (1 + width / _ATTENTION_PARITY), [row for _, row in rows]

    max_rows = min(len(lengths), max(1, sum(lengths) // _NARROWEST_PACK))
    return min(deal(count) for count in range(max_rows, 0, -1 - max_rows // 17))[1]
