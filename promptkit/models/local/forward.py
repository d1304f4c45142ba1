"""Running a network over many sequences, by the fastest route that is exact for it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from os.path import commonprefix
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, PreTrainedModel
from transformers.utils import ModelOutput

from promptkit.errors import InputError
from promptkit.models import devices
from promptkit.models.local.fast import architectures, enabled, packing, unpadded
from promptkit.models.local.fast.packing import Layout
from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.queries import Query

Output = TypeVar("Output")

# A tree is one row, so its attention grows with the square of its size.
_TREE_TOKENS_ON_CPU, _TREE_TOKENS = 384, 2048
_WORTH_CACHING = 32
_ROWS_IN_CACHE = 32


@dataclass(frozen=True)
class Logits:
    """One batch's logits at the positions that were asked for."""

    values: Tensor
    """(positions, vocabulary)"""
    rows: dict[tuple[int, int], int]
    """(query, position) to its row of `values`."""
    states: "States | None" = None
    head_rows: list[int] | None = None
    """If the head ran at every token, which rows of its input gave `values`."""

    @property
    def queries(self) -> list[int]:
        """The numbers of the queries in this batch."""
        return list(dict.fromkeys(query for query, _ in self.rows))

    def log_probs(self, rows: list[int], tokens: list[int]) -> Tensor:
        """Of each token in its row of `values`. A CPU takes a few rows at a time, in its cache."""
        row, token = torch.tensor([rows, tokens], device=self.values.device)
        parts = self.values.split(_ROWS_IN_CACHE) if self.values.is_cpu else [self.values]
        totals = torch.cat([part.float().logsumexp(-1) for part in parts])
        return self.values[row, token].float() - totals[row]


@dataclass(frozen=True)
class States:
    """One batch's hidden states."""

    layers: Sequence[Tensor]
    """Each (tokens, hidden); the first is the embeddings' output."""
    places: dict[int, np.ndarray]
    """For each sequence's number, the rows of `layers` that hold its tokens."""

    def means(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """(groups, layers, hidden): the mean state of each group of rows, copied in one go."""
        rows = torch.as_tensor(np.concatenate(groups), device=self.layers[0].device)
        sizes = np.array([len(group) for group in groups])
        group_ids = torch.as_tensor(np.repeat(np.arange(len(groups)), sizes), device=rows.device)
        sums = [
            devices.add_at(states.new_zeros(len(groups), states.shape[1]), group_ids, states)
            for states in (layer[rows].float() for layer in self.layers)
        ]
        return torch.stack(sums, dim=1).cpu().numpy() / sizes[:, None, None].astype(np.float32)


@dataclass(frozen=True)
class Runner:
    network: PreTrainedModel
    pad_id: int
    typed: bool
    """Whether the network takes token types."""
    fast: bool = field(default_factory=enabled)
    """If false, take the plain path: pad every sequence, and run the head at every position."""

    def logits(
        self, queries: Sequence[Query], positions: Sequence[Sequence[int]], states: bool = False
    ) -> Iterator[Logits]:
        """`states` asks for the hidden states of the same pass: the decoder's, given a source."""
        if not queries:
            return
        if queries[0].source is not None:
            yield from self._decoder_logits(queries, positions, states)
            return
        sequences = [query.tokens for query in queries]
        cached, cache = self._cache_prefix(sequences, min(map(min, positions)))

        def read(batch: Sequence[int], layout: Layout) -> Logits:
            cells, rows = _cells_to_read(batch, layout.places, positions)
            # A pass appends to the cache that it is given.
            extra = {architectures.CACHE: copy.deepcopy(cache)} if cache is not None else {}
            values, layers, head_rows = self._logits_at(cells, layout, states, extra)
            hidden_states = self._states(layers, batch, layout) if states else None
            return Logits(self._finite(values), rows, hidden_states, head_rows)

        yield from self._passes(sequences, read, cached)

    def states(self, sequences: Sequence[Tokens], last_only: bool = False) -> Iterator[States]:
        """Hidden states, from the encoder where the model has one."""
        network = self.network
        body = network.get_encoder() if network.config.is_encoder_decoder else network.base_model

        def read(batch: Sequence[int], layout: Layout) -> States:
            if layout.unmasked:
                layers = unpadded.run(body, layout, [0], states=True)[1]
            else:
                output = body(**layout.inputs, output_hidden_states=not last_only)
                layers = [output[0]] if last_only else output.hidden_states
            return self._states(layers[-1:] if last_only else layers, batch, layout)

        return self._passes(sequences, read)

    def class_logits(self, sequences: Sequence[Tokens]) -> Tensor:
        """A sequence classifier's (sequences, classes) logits."""

        def read(batch: Sequence[int], layout: Layout) -> dict[int, Tensor]:
            if layout.unmasked:
                output, _ = unpadded.run(self.network, layout, [int(p[0]) for p in layout.places])
            else:
                output = self.network(**layout.inputs)
            return dict(zip(batch, self._finite(output["logits"]).float(), strict=True))

        # The stock head finds each sequence by its row, so those cannot be packed.
        runner = replace(self, fast=self.fast and unpadded.suits(self.network))
        by_number = {n: row for part in runner._passes(sequences, read) for n, row in part.items()}
        return torch.stack([by_number[number] for number in range(len(sequences))])

    def _passes(
        self,
        sequences: Sequence[Tokens],
        read: Callable[[Sequence[int], Layout], Output],
        cached: int = 0,
    ) -> Iterator[Output]:
        """Batch the sequences, and yield `read(sequence numbers, layout)` for each batch."""
        batches, lay_out = self._plan(sequences, cached)

        def run_batch(batch: Sequence[int]) -> Output:
            return read(batch, lay_out([sequences[index] for index in batch]))

        for batch in batches:
            yield from devices.in_halves(self.network, batch, run_batch)

    def _plan(
        self, sequences: Sequence[Tokens], cached: int
    ) -> tuple[Iterator[list[int]], Callable[[Sequence[Tokens]], Layout]]:
        config, dtype, device = self.network.config, self.network.dtype, self.network.device
        lengths = [len(sequence.ids) for sequence in sequences]
        budget = devices.token_budget(self.network)
        if self.fast and architectures.shares_prefixes(config):
            budget = min(budget, _TREE_TOKENS_ON_CPU if device.type == "cpu" else _TREE_TOKENS)
            trees = packing.tree_batches(sequences, cached, budget)
            return trees, partial(packing.prefix_tree, cached=cached, dtype=dtype, device=device)
        if self.fast and unpadded.suits(self.network):
            batches = packing.batches(lengths, False, min(budget, unpadded.TOKEN_BUDGET))
            return batches, partial(packing.end_to_end, config=config)
        is_encoder = not getattr(config, "is_decoder", False)
        if self.fast and is_encoder and config.model_type in architectures.PACKABLE:
            batches = packing.batches(lengths, False, budget)
            return batches, partial(packing.pack, config=config, dtype=dtype, device=device)
        padding = partial(packing.pad, pad_id=self.pad_id, typed=self.typed, device=device)
        return packing.batches(lengths, True, budget), padding

    def _logits_at(
        self, cells: list[int], layout: Layout, states: bool, extra: dict[str, Cache]
    ) -> tuple[Tensor, Sequence[Tensor], list[int] | None]:
        """The logits at `cells`, any hidden states, and `Logits.head_rows`."""
        if layout.unmasked:
            output, layers = unpadded.run(self.network, layout, cells, states)
            return output["logits"][:, 0], layers, None

        def keep(module: torch.nn.Module, args: tuple[Tensor], output: ModelOutput) -> ModelOutput:
            output["last_hidden_state"] = output[0].flatten(0, 1)[cells][None]
            return output

        at_slots = self.fast and self.network.config.model_type in architectures.HEAD_AT_SLOTS
        with self.network.base_model.register_forward_hook(keep) if at_slots else nullcontext():
            output = self.network(**layout.inputs, **extra, output_hidden_states=states)
        logits, layers = output["logits"].flatten(0, 1), output.get("hidden_states", [])
        return (logits, layers, None) if at_slots else (logits[cells], layers, cells)

    def _cache_prefix(self, sequences: Sequence[Tokens], limit: int) -> tuple[int, Cache | None]:
        """Run up to `limit` tokens that all sequences start with, such as demonstrations, once."""
        shares_prefixes = self.fast and architectures.shares_prefixes(self.network.config)
        if torch.is_grad_enabled() or not shares_prefixes:
            return 0, None
        ids = [sequence.ids for sequence in sequences]
        shared = min(len(commonprefix(ids)), limit)
        if shared < _WORTH_CACHING:
            return 0, None
        start = torch.tensor([ids[0][:shared]], device=self.network.device)
        with devices.running(self.network):
            output = self.network.base_model(input_ids=start, use_cache=True)
        return shared, output[architectures.CACHE]

    def _decoder_logits(
        self, queries: Sequence[Query], positions: Sequence[Sequence[int]], states: bool
    ) -> Iterator[Logits]:
        """Each source is encoded once, however many words are decoded from it."""
        by_source: dict[Tokens, list[int]] = {}
        for index, query in enumerate(queries):
            assert query.source is not None
            by_source.setdefault(query.source, []).append(index)
        sources = list(by_source)

        def encode(batch: Sequence[int], layout: Layout) -> tuple[Sequence[int], Tensor, Tensor]:
            encoded = self.network.get_encoder()(**layout.inputs).last_hidden_state
            return batch, encoded, layout.inputs["attention_mask"]

        def decode(encoded: Tensor, mask: Tensor, pairs: Sequence[tuple[int, int]]) -> Logits:
            rows, indices = map(list, zip(*pairs, strict=True))
            targets = [queries[index].tokens for index in indices]
            decoder = packing.pad(targets, self.pad_id, False, mask.device)
            output = self.network(
                encoder_outputs=(encoded[rows],),
                attention_mask=mask[rows],
                decoder_input_ids=decoder.inputs["input_ids"],
                use_cache=False,
                output_hidden_states=states,
            )
            cells, logit_rows = _cells_to_read(indices, decoder.places, positions)
            layers = output.decoder_hidden_states
            hidden_states = self._states(layers, indices, decoder) if states else None
            logits = self._finite(output.logits.flatten(0, 1)[cells])
            return Logits(logits, logit_rows, hidden_states, cells)

        for batch, encoded, mask in self._passes(sources, encode):
            pairs = [(row, i) for row, n in enumerate(batch) for i in by_source[sources[n]]]
            step = max(1, 4 * devices.token_budget(self.network) // encoded.shape[1])
            for start in range(0, len(pairs), step):
                chunk = pairs[start : start + step]
                yield from devices.in_halves(self.network, chunk, partial(decode, encoded, mask))

    def _states(self, layers: Sequence[Tensor], batch: Sequence[int], layout: Layout) -> States:
        # Under a device map, the layers lie on several devices.
        gathered = [layer.flatten(0, 1).to(layers[0].device) for layer in layers]
        self._finite(gathered[-1])
        return States(gathered, dict(zip(batch, layout.places, strict=True)))

    def _finite(self, values: Tensor) -> Tensor:
        """Refuse an overflow, whose NaN would later be taken for a row that the template skips."""
        if self.network.dtype == torch.float16 and not values.isfinite().all():
            raise InputError(
                "This model's activations overflow in float16. Use --dtype bfloat16 or float32."
            )
        return values


def _cells_to_read(
    batch: Sequence[int], places: Sequence[np.ndarray], positions: Sequence[Sequence[int]]
) -> tuple[list[int], dict[tuple[int, int], int]]:
    """The distinct grid cells to read, and which of them answers each (query, position)."""
    cells: dict[int, int] = {}
    rows = {
        (index, position): cells.setdefault(int(place[position]), len(cells))
        for index, place in zip(batch, places, strict=True)
        for position in positions[index]
    }
    return list(cells), rows
