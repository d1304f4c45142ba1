"""One interface over masked, causal and seq2seq models."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import Tensor

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models import devices
from promptkit.models.asking import ABSENT
from promptkit.models.local import checkpoint, fast
from promptkit.models.local.annotations import Network
from promptkit.models.local.fast import architectures
from promptkit.models.local.forward import Runner, States
from promptkit.models.options import DEFAULT_LENGTH, Model
from promptkit.models.replies import Unanswered
from promptkit.models.tokens import frames
from promptkit.models.tokens.encoding import Cloze, Encoder, Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.models.tokens.literal import LiteralTokenizer
from promptkit.models.tokens.queries import Query, Reading

Target = tuple[Tokens | Query, Sequence[int], Sequence[int]]
"""A sequence, positions in it, and the token to score at each. A seq2seq model's is a `Query`."""
Observer = Callable[[Sequence[Query], States], None]
"""Sees each pass's hidden states, with the queries that their numbers refer to."""

_AUTO_CLASSES = {
    "masked": transformers.AutoModelForMaskedLM,
    "causal": transformers.AutoModelForCausalLM,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
}
_WITH_HEADS = ("LM", "LMHeadModel", "ForConditionalGeneration")
_CACHED = ("asking_encoder", "_chat")
"""The cached properties that a copy of a model makes anew."""


class LanguageModel:
    """A local model. Its config and tokenizer load at once; its weights, when first needed."""

    sums_spellings = False
    """Whether "Joy" and "joy" are one label word, as they are for a served model."""
    reads_replies = False
    """Whether its written reply decides a label, as opposed to the scores at the reply's start."""

    def __init__(self, options: Model, default_length: int = DEFAULT_LENGTH) -> None:
        options.require_weights("This method")
        self.options, self.name = options, str(options.name)
        self.config = checkpoint.read_config(self.name)
        self.tokenizer = checkpoint.read_tokenizer(self.name)
        self.kind = checkpoint.kind_of(self.config, self.tokenizer, self.name)
        self.fast = fast.enabled()
        self.tuned = False
        self.unanswered = Unanswered()
        self.sums_spellings = self.reads_replies = options.chat
        limit = architectures.length_limit(self.config, self.tokenizer)
        if options.max_length and options.max_length > limit:
            warn(f"{self.name} reads at most {limit} tokens, so --max-length was lowered to that.")
        self.max_length = min(options.max_length or default_length, limit)
        self.use_frame(self._frame())
        self._weights: tuple[Network, set[str]] | None = None
        self._loading = threading.Lock()

    @property
    def _loaded(self) -> tuple[Network, set[str]]:
        """The network, and the names of the weights that its checkpoint lacked."""
        with self._loading:
            self._weights = self._weights or self._read_weights()
        return self._weights

    def __getstate__(self) -> dict[str, Any]:
        """The weights go as plain tensors: a network holds hooks that cannot be pickled."""
        network, missing = self._loaded
        tensors = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
        dropped = ("encoder", "_loading", *_CACHED)
        state = {name: value for name, value in vars(self).items() if name not in dropped}
        weights = type(network), network.config, tensors, missing
        return {**state, "frame": self.encoder.frame, "_weights": weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        cls, config, tensors, missing = state["_weights"]
        vars(self).update(state, _loading=threading.Lock())
        self.use_frame(vars(self).pop("frame"))
        network, _ = checkpoint.read_weights(self.options, cls, config=config, state_dict=tensors)
        self._weights = network, missing

    def _read_weights(self) -> tuple[Network, set[str]]:
        return checkpoint.read_weights(self.options, _AUTO_CLASSES[self.kind])

    @property
    def network(self) -> Network:
        return self._loaded[0]

    @property
    def runner(self) -> Runner:
        network = self.network  # Loading a classifier may give the tokenizer its padding.
        pad_id = self.tokenizer.pad_token_id or 0
        return Runner(network, pad_id, self.encoder.frame.typed, self.fast)

    @property
    def has_head(self) -> bool:
        return not checkpoint.is_classifier(self.config) and not self._loaded[1]

    def require_head(self) -> None:
        if not self.has_head:
            raise InputError(
                f"{self.name} has no trained language-model head, so it cannot score a slot. "
                "Use a pretrained language model such as FacebookAI/roberta-base."
            )

    def expect_head(self) -> None:
        """Like `require_head`, but loads no weights if the config names a head."""
        if not any(name.endswith(_WITH_HEADS) for name in self.config.architectures or ()):
            self.require_head()

    def network_to_tune(self) -> Network:
        self.require_head()
        self.tuned = True
        return self.network

    @property
    def start_token_id(self) -> int:
        """What a causal model reads before a text's first token."""
        start = self.tokenizer.bos_token_id
        return self.tokenizer.eos_token_id if start is None else start

    @property
    def end_tokens(self) -> list[int]:
        """The tokens that end a text: the tokenizer's, and any that the model's config adds."""
        configured = np.ravel(self.network.generation_config.eos_token_id).tolist()
        tokens = dict.fromkeys([self.tokenizer.eos_token_id, *configured])
        return [token for token in tokens if token is not None]

    def sentinel(self, number: int) -> int | None:
        token = self.tokenizer.convert_tokens_to_ids(f"<extra_id_{number}>")
        return None if token == self.tokenizer.unk_token_id else token

    def whole_word(self, token: int, context: str = " ") -> str | None:
        """The word that is exactly this token after `context`, whatever the tokenizer's marks."""
        if token >= len(self.tokenizer):
            return None
        word = self.tokenizer.decode([token]).strip()
        return word if word.isalpha() and self.encoder.word(word, context) == (token,) else None

    @cached_property
    def fills_spans(self) -> bool:
        """Whether a seq2seq model still answers a sentinel with a sentinel.

        T5 does. Instruction-tuned ones keep the token but write the answer straight out, and no
        config field tells the two apart, so the model is asked.
        """
        sentinel = self.sentinel(0)
        if self.kind != "seq2seq" or sentinel is None:
            return False
        literal, end = self.encoder.literal, self.encoder.frame.end
        text = (*literal.opening("The").ids, sentinel, *literal.following(" walks home.").ids, *end)
        query = Query(Tokens((self.config.decoder_start_token_id,)), Tokens(text))
        with torch.no_grad():
            return int(next(self.runner.logits([query], [[0]])).values[0].argmax()) == sentinel

    @cached_property
    def asking_encoder(self) -> Encoder:
        """The encoder for scoring, which differs for a seq2seq model that answers questions."""
        if self.kind != "seq2seq" or self.fills_spans:
            return self.encoder
        frame = replace(self.encoder.frame, answers=True)
        return Encoder(self.encoder.literal, frame, self.max_length)

    def reading(self, cloze: Cloze, word: Ids) -> Reading:
        if self.kind == "masked":
            masks = (self.tokenizer.mask_token_id,) * len(word)
            return Reading(Query(cloze.filled(masks)), len(cloze.before))
        if self.kind == "causal":
            before = cloze.before or (self.start_token_id,)
            query = Query(Tokens((before + word + cloze.after)[:-1]))
            return Reading(query, len(before) - 1, cloze.after)
        sentinel = (self.sentinel(0) or 0,) if self.fills_spans else ()
        written = Tokens((self.config.decoder_start_token_id, *sentinel, *word[:-1]))
        return Reading(Query(written, cloze.filled(sentinel)), len(sentinel))

    def require_masked(self, purpose: str) -> None:
        if self.kind != "masked" or self.config.is_encoder_decoder:
            raise InputError(
                f"{purpose} needs a masked encoder such as roberta-base, not {self.name}."
            )

    def require_causal(self, purpose: str) -> None:
        if self.kind != "causal":
            raise InputError(f"{purpose} needs a causal model such as gpt2, not {self.name}.")

    def token_log_probs(
        self, targets: Sequence[Target], observe: Observer | None = None
    ) -> list[Tensor]:
        """Each target's log-probabilities, token by token. Equal sequences share one pass.

        Gradients flow unless the caller turns them off.
        """
        self.require_head()
        by_query: dict[Query, list[int]] = {}
        for number, (sequence, _, _) in enumerate(targets):
            query = sequence if isinstance(sequence, Query) else Query(sequence)
            by_query.setdefault(query, []).append(number)
        queries, groups, by_target = list(by_query), list(by_query.values()), dict[int, Tensor]()
        positions = [sorted({p for n in group for p in targets[n][1]}) for group in groups]
        for batch in self.runner.logits(queries, positions, states=observe is not None):
            if observe and batch.states:
                observe(queries, batch.states)
            query_of = {n: index for index in batch.queries for n in groups[index]}
            rows = [batch.rows[query_of[n], p] for n in query_of for p in targets[n][1]]
            log_probs = batch.log_probs(rows, [token for n in query_of for token in targets[n][2]])
            sizes = [len(targets[n][2]) for n in query_of]
            by_target.update(zip(query_of, log_probs.split(sizes), strict=True))
        return [by_target[number] for number in range(len(targets))]

    def word_scores(
        self,
        clozes: Sequence[Cloze],
        rule: str = "mean",
        reading: Callable[[Cloze, Ids], Reading] | None = None,
        observe: Observer | None = None,
    ) -> Tensor:
        """(rows, words) log-probabilities, each word read in one pass."""
        words = [(cloze, word) for cloze in clozes for word in cloze.words]
        targets, cells, weights = list[Target](), list[int](), list[float]()
        for cell, (cloze, word) in enumerate(words):
            if word:
                read, size = (reading or self.reading)(cloze, word), len(word)
                tokens = word + read.rest
                targets.append((read.query, range(read.start, read.start + len(tokens)), tokens))
                first, later = {"mean": (1 / size, 1 / size), "sum": (1, 1), "first": (1, 0)}[rule]
                weights += [first, *[later] * (size - 1), *[1] * len(read.rest)]
                cells += [cell] * len(tokens)
        blank = [0.0 if word else ABSENT for _, word in words]
        scores = torch.tensor(blank, device=self.network.device)
        if log_probs := self.token_log_probs(targets, observe):
            gains = torch.cat(log_probs).to(scores) * scores.new_tensor(weights)
            scores = devices.add_at(scores, torch.tensor(cells, device=scores.device), gains)
        return scores.view(len(clozes), -1)

    def slot_log_probs(self, clozes: Sequence[Cloze]) -> Iterator[tuple[list[int], Tensor]]:
        """Batches of row numbers with their (rows, vocabulary) scores for a one-token word."""
        self.require_head()
        readings = [self.reading(cloze, (0,)) for cloze in clozes]
        positions = [[reading.start] for reading in readings]
        for batch in self.runner.logits([reading.query for reading in readings], positions):
            log_probs = batch.values[list(batch.rows.values())].float().log_softmax(-1)
            yield batch.queries, log_probs

    @torch.no_grad()
    def head_inputs(self, clozes: Sequence[Cloze]) -> np.ndarray:
        """(rows, size): each slot's state as the vocabulary projection receives it."""
        captured: list[Tensor] = []
        readings, by_row = [self.reading(cloze, (0,)) for cloze in clozes], {}
        slot_queries, positions = [r.query for r in readings], [[r.start] for r in readings]

        def capture(module: torch.nn.Module, args: tuple[Tensor], output: Tensor) -> None:
            captured.append(args[0].flatten(0, -2))

        head = self.network.get_output_embeddings()
        with devices.usage(self.network).lock, head.register_forward_hook(capture):
            for batch in self.runner.logits(slot_queries, positions):
                if not captured:
                    raise InputError(f"{self.name} does not expose its head's input.")
                states = captured.pop()[batch.head_rows or slice(None)].float().cpu().numpy()
                by_row.update({number: states[row] for (number, _), row in batch.rows.items()})
        return np.stack([by_row[number] for number in range(len(clozes))])

    def with_system(self, system: str) -> Self:
        # Not `copy`, which would go through `__getstate__` and copy the weights.
        twin = object.__new__(type(self))
        vars(twin).update({n: v for n, v in vars(self).items() if n not in _CACHED})
        twin._weights, twin.unanswered = self._loaded, Unanswered()
        twin.options = replace(self.options, system=system)
        twin.encoder = Encoder(self.encoder.literal, twin._frame(), self.max_length)
        return twin

    def use_frame(self, frame: frames.Frame) -> None:
        literal = LiteralTokenizer(self.tokenizer.backend_tokenizer)
        self.encoder = Encoder(literal, frame, self.max_length)

    def save(self, folder: Path) -> None:
        # transformers writes from rank 0 alone, and here each process saves different models.
        vars(self.network)["should_save_on_this_rank"] = bool
        with checkpoint.quietly():
            self.network.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    def _frame(self) -> frames.Frame:
        if self.options.chat:
            if self.kind != "causal":
                raise InputError(f"--chat needs a causal model, and {self.name} is {self.kind}.")
            return frames.chat_frame(self.tokenizer, self.name, system=self.options.system)
        if self.kind == "masked":
            return frames.pair_frame(self.tokenizer)
        frame = frames.single_frame(self.tokenizer)
        return replace(frame, end=()) if self.kind == "causal" else frame
