"""Encoding a PVP's row from a tokenizer alone, for a model that the user runs. No torch."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, NotRequired, TypedDict

from promptkit.data import inputs
from promptkit.errors import InputError, listed
from promptkit.models.options import DEFAULT_LENGTH
from promptkit.models.tokens import frames
from promptkit.models.tokens.encoding import Encoder
from promptkit.models.tokens.literal import LiteralTokenizer
from promptkit.prompts.example import POSITIONAL_FIELDS, Example, folded
from promptkit.prompts.parts import SLOT, as_question
from promptkit.prompts.pvp import PVP

if TYPE_CHECKING:
    from promptkit.models.local.annotations import Tokenizer


class Encoded(TypedDict):
    input_ids: list[int]
    token_type_ids: NotRequired[list[int]]
    slot: int
    word_ids: list[list[int]]


def encode(
    pvp: PVP, row: inputs.InputRow, tokenizer: "Tokenizer", max_length: int | None
) -> Encoded | None:
    """`PVP.encode`."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError("Give a tokenizer from AutoTokenizer.from_pretrained, of the fast kind.")
    if (parts := pvp.ask(example := _example(pvp, row))) is None:
        return None
    length = min(max_length or DEFAULT_LENGTH, tokenizer.model_max_length)
    words = list(chain(*pvp.words(example).values()))
    encoder = _encoder(tokenizer, length, len(tokenizer))
    cloze = encoder.cloze(parts, words)
    word_ids = list(map(list, cloze.words))
    if encoder.frame.between is None:  # The model is causal.
        if as_question(parts) != parts[: parts.index(SLOT)]:
            raise InputError(f"A causal model cannot see past the slot. End {pvp!r} with it.")
        ids = list(cloze.before or tokenizer.encode(tokenizer.bos_token or tokenizer.eos_token))
        return Encoded(input_ids=ids, slot=len(ids) - 1, word_ids=word_ids)
    tokens = cloze.filled((tokenizer.mask_token_id,))
    encoded = Encoded(input_ids=list(tokens.ids), slot=len(cloze.before), word_ids=word_ids)
    if encoder.frame.typed:
        second = tokens.second_segment or len(tokens.ids)
        encoded["token_type_ids"] = [int(n >= second) for n in range(len(tokens.ids))]
    return encoded


def _example(pvp: PVP, row: inputs.InputRow) -> Example:
    if isinstance(row, Mapping) and "text_a" not in row and {*pvp.fields} <= {*POSITIONAL_FIELDS}:
        # A guess from one row would differ from row to row.
        texts = [name for name in row if isinstance(row[name], str) and folded(name) != "label"]
        if len(texts) > 1:
            raise InputError(
                f"Which of {listed(texts)} is text_a? Name the columns text_a and text_b, or give "
                f"the row as Example(row, {tuple(texts[:2])})."
            )
    return inputs.as_examples([row], inputs.default_fields([row], pvp.fields))[0]


@lru_cache(maxsize=8)
def _encoder(tokenizer: "Tokenizer", max_length: int, vocabulary_size: int) -> Encoder:
    """Copying a tokenizer is slow, so it is done again only once tokens have been added."""
    frame = frames.single_frame(tokenizer)
    # Some causal models, such as Gemma, have a mask token too, but none that closes a text.
    if tokenizer.mask_token_id is not None and frame.end:
        frame = frames.pair_frame(tokenizer)
    elif "<extra_id_0>" in tokenizer.get_vocab():
        raise InputError(
            "encode is for masked and causal models. A seq2seq model's tokenizer does not say "
            "whether it fills gaps or answers questions: use PromptClassifier or promptkit.train."
        )
    else:
        frame = replace(frame, end=())
    return Encoder(LiteralTokenizer(tokenizer.backend_tokenizer), frame, max_length)
