"""Tokenizing text so that no character in it can become a special token."""

from dataclasses import dataclass

from tokenizers import Tokenizer, models, pre_tokenizers

from promptkit.texts import encodable


@dataclass(frozen=True)
class Pieces:
    ids: list[int]
    ends: list[int]
    """Where in the text each token stops."""


class LiteralTokenizer:
    def __init__(self, original: Tokenizer) -> None:
        backend = Tokenizer.from_str(original.to_str())
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
        if isinstance(backend.model, models.Unigram):
            # These vocabularies list their special tokens as ordinary pieces too.
            split = pre_tokenizers.Split("<", "merged_with_previous")
            steps = [step for step in (backend.pre_tokenizer, split) if step is not None]
            backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
        self._backend = backend

    def opening(self, text: str) -> Pieces:
        """The tokens of a text that starts a segment."""
        encoded = self._backend.encode(encodable(text), add_special_tokens=False)
        return Pieces(encoded.ids, [end for _, end in encoded.offsets])

    def following(self, text: str, contexts: tuple[str, ...] = ("x", "1")) -> Pieces:
        """Text in mid-sentence, which some tokenizers would otherwise open with a space."""
        for context in contexts:
            head, whole = self.opening(context).ids, self.opening(context + text)
            if whole.ids[: len(head)] == head and (len(whole.ids) > len(head) or not text.strip()):
                ends = [end - len(context) for end in whole.ends[len(head) :]]
                return Pieces(whole.ids[len(head) :], ends)
        return self.opening(text)
