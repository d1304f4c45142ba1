"""LM-BFF's template generation (Gao, Fisch and Chen, 2021).

T5 fills the gaps on each side of the label word, with one output shared by all the rows.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product, zip_longest

import torch

from promptkit.errors import InputError
from promptkit.feedback import progress
from promptkit.lazy import in_blocks
from promptkit.methods.search.options import SearchEffort
from promptkit.models import devices
from promptkit.models.options import DEFAULT_GENERATOR, Model
from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.models.weights import Decoder, LanguageModel, decoder_for
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP, LabelWords
from promptkit.prompts.template import escape, field_names
from promptkit.runs.trials import Trials

GENERATOR_LENGTH = 256
MAX_STEPS = 18
_GROUP_ROWS, _GROUP_BEAMS = 8, 10


@dataclass(frozen=True)
class Shape:
    """Where the generated words go: between `left` and `right`."""

    prompt: str
    """The template that T5 reads, with the label word at its slot."""
    left: str
    right: str

    def template(self, before: str, after: str) -> str:
        before = before if self.left else before.lstrip()
        return f"{self.left}{escape(before)} {{mask}}{escape(after)}{self.right}"


@dataclass(frozen=True)
class Hypothesis:
    ids: Ids
    score: float
    finished: bool = False


def shapes(fields: Sequence[str]) -> list[Shape]:
    if len(fields) == 1:
        text, capital = f"{{{fields[0]}}}", f"{{{fields[0]}|upper_first}}"
        return [
            Shape(f"{capital} {{mask}}", text, ""),
            Shape(f". {{mask}} {capital}", "", f" {text}"),
        ]
    first = " ".join([*(f"{{{name}}}" for name in fields[:-2]), f"{{{fields[-2]}|strip_punct}}"])
    second = f" {{{fields[-1]}|lower_first}}"
    return [Shape(f"{first} {{mask}}{second}", first, second)]


class Vocabulary:
    """The tokens that mark the two gaps, and those that a template may not hold."""

    def __init__(self, model: LanguageModel) -> None:
        sentinels = [model.sentinel(number) for number in range(3)]
        if model.kind != "seq2seq" or None in sentinels:
            raise InputError(
                f"{model.name} cannot propose templates: that takes a T5 model, which fills gaps. "
                f"Use --generator {DEFAULT_GENERATOR}."
            )
        self.first_gap, self.second_gap, self.close = (token or 0 for token in sentinels)
        self.tokenizer, self.start = model.tokenizer, model.config.decoder_start_token_id
        self.end, self.stop = self.tokenizer.eos_token_id, self.tokenizer.convert_tokens_to_ids(".")
        special, usable = set(self.tokenizer.all_special_ids), [False] * model.config.vocab_size
        for piece, token in self.tokenizer.get_vocab().items():
            filler = piece == "▁" or ".." in piece or piece.startswith("<extra_id_")
            usable[token] = not filler and token not in special
        self.usable = torch.tensor(usable)

    def allowed(self, ids: Ids) -> torch.Tensor:
        """A mask of the next tokens. Unlike LM-BFF, it rules out outputs that have no slot."""
        if len(ids) == 1:
            return torch.arange(len(self.usable)) == self.first_gap
        allowed = self.usable.clone()
        allowed[[self.close, self.end] if self.second_gap in ids else [self.second_gap]] = True
        if ids[-1] == self.stop:
            allowed[self.stop] = False
        return allowed

    def gaps(self, ids: Ids) -> tuple[str, str]:
        middle = ids.index(self.second_gap)
        return self._text(ids[2:middle]), self._text(ids[middle + 1 : -1])

    def _text(self, ids: Ids) -> str:
        return "".join(self.tokenizer.convert_ids_to_tokens(list(ids))).replace("▁", " ")


def beam_search(
    decoder: Decoder, vocabulary: Vocabulary, beams: int, steps: int = MAX_STEPS
) -> list[Hypothesis]:
    """Finished hypotheses, best first. They stay in the pool and compete, with no length bonus."""
    pool = [Hypothesis((vocabulary.start,), 0.0)]
    for _ in progress(range(steps), "Proposing templates"):
        live = [hypothesis for hypothesis in pool if not hypothesis.finished]
        if not live:
            break
        log_probs = decoder.logits([h.ids for h in live]).log_softmax(-1)
        allowed = torch.stack([vocabulary.allowed(h.ids) for h in live]).to(log_probs.device)
        # Only each beam's best tokens can enter the next pool, so only they leave the device.
        top = log_probs.masked_fill(~allowed, -torch.inf).topk(min(beams, log_probs.shape[1]))
        so_far = torch.tensor([h.score for h in live], dtype=torch.double)
        scores, tokens = top.values.cpu() + so_far[:, None], top.indices.flatten().tolist()
        best = scores.flatten().topk(min(beams, int(scores.isfinite().sum())))
        pool = [hypothesis for hypothesis in pool if hypothesis.finished]
        for score, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
            parent, token = index // scores.shape[1], tokens[index]
            finished = token in (vocabulary.close, vocabulary.end)
            pool.append(Hypothesis((*live[parent].ids, token), score, finished))
        pool = sorted(pool, key=lambda hypothesis: -hypothesis.score)[:beams]
    return [hypothesis for hypothesis in pool if hypothesis.finished]


def gapped_inputs(
    model: LanguageModel, vocabulary: Vocabulary, pvp: PVP, rows: Sequence[Example]
) -> list[Tokens]:
    """Each row with its label's word between two sentinels."""
    sources = []
    for row in rows:
        word = pvp.words(row)[row.label or ""][0]
        cloze = model.encoder.cloze(pvp.ask(row) or [], [word], reserve=2)
        sources.append(cloze.filled((vocabulary.first_gap, *cloze.words[0], vocabulary.second_gap)))
    return sources


@torch.no_grad()
def generate_templates(
    model: LanguageModel, shape: Shape, label_words: LabelWords, rows: Sequence[Example], beams: int
) -> list[str]:
    vocabulary = Vocabulary(model)
    model.require_head()
    sources = gapped_inputs(model, vocabulary, PVP(shape.prompt, label_words), rows)
    with devices.running(model.network):
        beam = beam_search(decoder_for(model, sources, beams * MAX_STEPS), vocabulary, beams)
    return list(dict.fromkeys(shape.template(*vocabulary.gaps(h.ids)) for h in beam))


def propose(
    generator: Model,
    fields: Sequence[str],
    pvp: PVP,
    rows: Sequence[Example],
    effort: SearchEffort,
    trials: Trials,
    allowed: Sequence[Example] | None = None,
) -> list[str]:
    """Distinct templates for `pvp`'s words, from the groups of rows that are all in `allowed`.

    Under LM-BFF's protocol each shape has the full beam and reads all the rows, and the best of
    each are kept. That gives near duplicates, so by default each small group has a narrow beam.
    """
    model = LanguageModel(generator, GENERATOR_LENGTH)
    # A column that holds a row's label words is not text for the template.
    word_columns = {name for word in chain(*pvp.label_words.values()) for name in field_names(word)}
    forms = shapes([name for name in fields if name not in word_columns] or fields)
    size = len(rows) if effort.published else max(_GROUP_ROWS, len(pvp.labels))
    groups = list(in_blocks(rows[: max(size, len(rows) - len(rows) % size)], size))
    searches = list(product(groups, forms))[: effort.beams]
    narrow = max(-(-effort.beams // len(searches)), min(effort.beams, _GROUP_BEAMS))
    width = effort.beams if effort.published else narrow

    def generate(number: int) -> list[str]:
        group, shape = searches[number]
        return generate_templates(model, shape, pvp.label_words, group, width)

    usable = [
        number
        for number, (group, _) in enumerate(searches)
        if allowed is None or all(row in allowed for row in group)
    ]
    distinct: dict[str, str] = {}
    for same_rank in zip_longest(*trials.map("generating", usable, generate)):
        for template in filter(None, same_rank):
            letters = re.sub(r"[\W_]", "", template.lower())
            distinct.setdefault(template if effort.published else letters, template)
    return list(distinct.values())[: effort.beams]
