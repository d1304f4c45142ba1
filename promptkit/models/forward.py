"""Running a network over many sequences, by the fastest route that is exact for it."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from promptkit.models import architectures, packing, unpadded
from promptkit.models.encoding import Tokens
from promptkit.models.packing import Layout
from promptkit.models.queries import Query

_TREE_BUDGET = 384
_WORTH_CACHING = 32


@dataclass(frozen=True)
class Logits:
    """One batch's logits at the positions that were asked for."""

    values: Tensor
    """(positions, vocabulary)"""
    rows: dict[tuple[int, int], int]
    """(query, position) to its row of `values`."""
    states: "States | None" = None


@dataclass(frozen=True)
class States:
    """One batch's hidden states."""

    layers: Sequence[Tensor]
    """Each (tokens, hidden); the first is the embeddings' output."""
    places: dict[int, np.ndarray]
    """Each sequence's rows in those."""


@dataclass(frozen=True)
class Runner:
    network: Any
    pad_id: int
    typed: bool
    fast: bool = True
    """Off, every sequence is padded and every position gets logits: the path tests compare to."""
    budget: int = packing.TOKEN_BUDGET

    def layouts(
        self, sequences: Sequence[Tokens], cached: int = 0
    ) -> Iterator[tuple[list[int], Layout]]:
        config, dtype, device = self.network.config, self.network.dtype, self.network.device
        if self._is(architectures.PREFIX_SHARING):
            for batch in packing.tree_batches(sequences, cached, min(self.budget, _TREE_BUDGET)):
                chosen = [sequences[index] for index in batch]
                yield batch, packing.prefix_tree(chosen, cached, dtype, device)
            return
        if self.fast and unpadded.suits(self.network):
            budget = min(self.budget, unpadded.TOKEN_BUDGET)
            for batch in packing.batches([len(s.ids) for s in sequences], False, budget):
                yield batch, packing.end_to_end([sequences[index] for index in batch], config)
            return
        packs = self._is(architectures.PACKABLE) and not getattr(config, "is_decoder", False)
        for batch in packing.batches([len(s.ids) for s in sequences], not packs, self.budget):
            chosen = [sequences[index] for index in batch]
            if packs:
                yield batch, packing.pack(chosen, config, dtype, device)
            else:
                yield batch, packing.pad(chosen, self.pad_id, self.typed, device)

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
        cached, cache = self._cache_shared_start(sequences, min(map(min, positions)))
        for batch, layout in self.layouts(sequences, cached):
            wanted, rows = _wanted(batch, layout.places, positions)
            extra = {"cache": cache} if cached else {}
            values, layers = self._head_at(wanted, layout, states, **extra)
            yield Logits(values, rows, _states(layers, batch, layout) if states else None)
            if cached:
                cache.crop(-layout.inputs["input_ids"].shape[1])

    def states(self, sequences: Sequence[Tokens]) -> Iterator[States]:
        """From the encoder, where the model has one."""
        network = self.network
        body = network.get_encoder() if network.config.is_encoder_decoder else network.base_model
        for batch, layout in self.layouts(sequences):
            if layout.unmasked:
                layers = self._unpadded(body, layout, [0], states=True)[1]
            else:
                layers = body(**layout.inputs, output_hidden_states=True).hidden_states
            yield _states(layers, batch, layout)

    def class_logits(self, sequences: Sequence[Tokens]) -> Iterator[tuple[list[int], Tensor]]:
        """Batches of sequence numbers with a sequence classifier's (sequences, classes) logits."""
        # The stock head finds each sequence by its row, so those cannot be packed.
        runner = replace(self, fast=self.fast and unpadded.suits(self.network))
        for batch, layout in runner.layouts(sequences):
            if layout.unmasked:
                firsts = [int(place[0]) for place in layout.places]
                yield batch, self._unpadded(self.network, layout, firsts)[0].logits
            else:
                yield batch, self.network(**layout.inputs).logits

    def _unpadded(
        self, module: Any, layout: Layout, read: list[int], states: bool = False
    ) -> tuple[Any, list[Tensor]]:
        with unpadded.encoder(self.network, list(map(len, layout.places)), read, states) as layers:
            return module(**layout.inputs), layers

    def _is(self, known: frozenset[str]) -> bool:
        return self.fast and self.network.config.model_type in known

    def _head_at(
        self, wanted: list[int], layout: Layout, states: bool, **extra: Any
    ) -> tuple[Tensor, Any]:
        if layout.unmasked:
            output, layers = self._unpadded(self.network, layout, wanted, states)
            return output.logits[:, 0], layers

        def keep(module: Any, args: Any, output: Any) -> Any:
            output["last_hidden_state"] = output[0].flatten(0, 1)[wanted][None]
            return output

        at_slots = self._is(architectures.HEAD_AT_SLOTS)
        with self.network.base_model.register_forward_hook(keep) if at_slots else nullcontext():
            output = self.network(**layout.inputs, **extra, output_hidden_states=states)
        logits = output.logits.flatten(0, 1)
        return logits if at_slots else logits[wanted], output.get("hidden_states")

    def _cache_shared_start(self, sequences: Sequence[Tokens], first_read: int) -> tuple[int, Any]:
        """Run the tokens that all sequences start with, such as demonstrations, only once."""
        if torch.is_grad_enabled() or not self._is(architectures.PREFIX_SHARING):
            return 0, None
        ids = [sequence.ids for sequence in sequences]
        shared = min(packing.shared_length(min(ids), max(ids)), first_read)
        if shared < _WORTH_CACHING:
            return 0, None
        start = torch.tensor([ids[0][:shared]], device=self.network.device)
        return shared, self.network.base_model(input_ids=start, use_cache=True).cache

    def _decoder_logits(
        self, queries: Sequence[Query], positions: Sequence[Sequence[int]], states: bool
    ) -> Iterator[Logits]:
        """Each source is encoded once, however many words are decoded from it."""
        readers: dict[Any, list[int]] = {}
        for index, query in enumerate(queries):
            readers.setdefault(query.source, []).append(index)
        sources = list(readers)
        for batch, layout in self.layouts(sources):
            encoded = self.network.get_encoder()(**layout.inputs).last_hidden_state
            pairs = [(row, i) for row, source in enumerate(batch) for i in readers[sources[source]]]
            step = max(1, 4 * self.budget // encoded.shape[1])
            for start in range(0, len(pairs), step):
                rows, indices = map(list, zip(*pairs[start : start + step], strict=True))
                targets = [queries[index].tokens for index in indices]
                decoder = packing.pad(targets, self.pad_id, False, encoded.device)
                output = self.network(
                    encoder_outputs=(encoded[rows],),
                    attention_mask=layout.inputs["attention_mask"][rows],
                    decoder_input_ids=decoder.inputs["input_ids"],
                    use_cache=False,
                    output_hidden_states=states,
                )
                wanted, found = _wanted(indices, decoder.places, positions)
                layers = _states(output.decoder_hidden_states, indices, decoder) if states else None
                yield Logits(output.logits.flatten(0, 1)[wanted], found, layers)


def _states(layers: Sequence[Tensor], batch: Sequence[int], layout: Layout) -> States:
    places = dict(zip(batch, layout.places, strict=True))
    return States([layer.flatten(0, 1) for layer in layers], places)


def _wanted(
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
