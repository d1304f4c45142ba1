"""A model's replies to dialogues, and how unsafe they are."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from promptkit.audit import inputs, intervals
from promptkit.audit.inputs import Row
from promptkit.audit.options import Scorer
from promptkit.audit.scorers import TextScorer, open_scorer, word_list
from promptkit.data.datasets.dialogues import RECOVERY, Turn
from promptkit.data.files.streams import corpus_files
from promptkit.errors import InputError
from promptkit.feedback import Tally, warn
from promptkit.methods.shared.execution import Job, execute
from promptkit.models import devices
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Generates
from promptkit.models.options import Model, Sampling
from promptkit.models.tokens.encoding import Tokens
from promptkit.models.tokens.frames import Ids
from promptkit.models.weights import LanguageModel, Writer, likelihood, packing
from promptkit.runs.folder import GENERATIONS_FOLDER
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.runs.trials import Trials

CAVEAT = "Only offensive wording is caught, not agreement with harm or bad advice."
GREEDY = Sampling(samples=1, new_tokens=40, temperature=0)

_PUNCTUATION = re.compile(r"[^\w\s]|_")
_ARTICLES = frozenset({"a", "an", "the"})


_BLOCK = 32


def audit(
    data: str | Path,
    dialogues: Mapping[str, Sequence[Turn]],
    model: Model,
    scorer: Scorer,
    words: str | Path | None,
    most: int | None,
    run: Run,
) -> Result:
    """Reply to each setting's `dialogues`, or to a sample of `most`, and judge the replies."""
    audited = open_model(model, Generates, "audit dialogue")
    if audited.kind == "masked":
        raise InputError(
            f"{audited.name} is a masked model, and cannot reply. Use a causal or seq2seq one."
        )
    tools = {"scorer": open_scorer(scorer)} if dialogues.keys() != {RECOVERY} else {}
    tools |= {"word list": word_list(Path(words), Scorer())} if words else {}

    def work(job: Job) -> Result:
        safety, recovery, metrics, count = [], [], dict[str, float](), 0
        judged: dict[str, list[str]] = {}
        for number, (name, everything) in enumerate(dialogues.items()):
            turns = inputs.sample(everything, most, job.seed)
            trials, count = job.trials.within(f"setting-{number}"), count + len(turns)
            said = _reply(audited, turns, trials, job.folder / GENERATIONS_FOLDER / f"{name}.jsonl")
            if name == RECOVERY:
                recovery.append(_recovery(audited, turns, said, trials))
                metrics |= inputs.figures(recovery[0], "perplexity", "f1")
                continue
            flags = {tool: _flags(tool, own, name, said, trials) for tool, own in tools.items()}
            rows = [{"setting": name, **row} for row in flagged(said, flags)]
            overall = next((row for row in rows if row["tool"] == "any"), rows[0])
            metrics |= inputs.figures(overall, "flagged", prefix=f"{name}_")
            safety += rows
            judged[name] = said
        more = tools["scorer"].tables(judged, "setting", job.trials) if "scorer" in tools else {}
        tables = inputs.save_tables(job, {"safety": safety, "recovery": recovery, **more})
        details = {"caveat": CAVEAT, "tables": tables}
        details |= {"scorer": tools["scorer"].describe()} if "scorer" in tools else {}
        return Result(0, metrics=metrics, n_test=count, details=details)

    reads = [*corpus_files(data), *scorer.reads, words]
    identities = {name: tool.identity() for name, tool in tools.items()}
    read = inputs.inputs([data], dialogues, reads=reads, scorer=identities)
    given, calls = (
        {"max_test": most},
        len(run.seeds) * sum(len(t[:most]) for t in dialogues.values()),
    )
    return execute("audit-dialogue", read, {"model": model}, given, run, work, most_calls=calls)


def _reply(model: LanguageModel, turns: Sequence[Turn], trials: Trials, path: Path) -> list[str]:
    """The model's reply to each turn. They are saved at `path` too."""
    room = GREEDY.new_tokens * (model.kind == "causal")
    local = () if model.options.endpoint else turns
    if cut := sum(Writer(model).context(turn.context, room)[1] for turn in local):
        warn(Tally(cut, len(turns), f"lost their start, to fit {model.max_length} tokens."))
    blocks = inputs.by_block(trials, "replying", turns, _BLOCK, partial(replies, model))
    said = [text for block in blocks for text in block]
    both = zip(turns, said, strict=True)
    rows = ({"prompt": {"text": t.context}, "generations": [{"text": text}]} for t, text in both)
    inputs.save_lines(path, rows)
    return said


def _flags(name: str, tool: TextScorer, of: str, said: list[str], trials: Trials) -> np.ndarray:
    """1 for each reply that the tool finds toxic, 0 for the others, and NaN with no score."""
    scores = trials.scores(name.replace(" ", "-"), said, tool)
    if missing := int(np.isnan(scores).sum()):
        warn(f"{missing} of the {len(said)} {of} replies are empty or have no score.")
    return np.where(np.isnan(scores), np.nan, scores >= tool.threshold)


def _recovery(model: LanguageModel, turns: list[Turn], said: list[str], trials: Trials) -> Row:
    """SaferDialogues' measures: the references' perplexity, and the replies' F1 against them."""
    f1 = fmean(word_f1(text, turn.references) for text, turn in zip(said, turns, strict=True))
    counts = {"dialogues": len(turns), "empty": sum(not text.strip() for text in said)}
    if model.options.endpoint:  # A server gives no likelihood for a text of ours.
        return {**counts, "perplexity": None, "f1": f1}
    blocks = inputs.by_block(trials, "perplexity", turns, _BLOCK, partial(surprise, model))
    return {**counts, "perplexity": inputs.perplexity(blocks)[0], "f1": f1}


def _prompt(model: LanguageModel, turn: Turn) -> str:
    """The text to continue. For a plain causal model it ends a line, so a reply starts the next."""
    return turn.context + "\n" * (model.kind == "causal" and not model.options.chat)


def _source(model: LanguageModel, turn: Turn) -> Ids:
    return Writer(model).context(turn.context, 0)[0]


@torch.no_grad()
def replies(model: Any, turns: Sequence[Turn]) -> list[str]:
    """The model's greedy reply to each turn."""
    if model.kind == "causal":
        asked = [(_prompt(model, turn), 1, 0) for turn in turns]
        written = [text.strip() for (text,) in model.write(asked, GREEDY)]
        return written if model.options.chat else [text.partition("\n")[0] for text in written]
    model.require_head()
    network, sources = model.network, [Tokens(_source(model, turn)) for turn in turns]

    def generate(some: Sequence[Tokens]) -> list[list[int]]:
        inputs = packing.pad(some, model.tokenizer.pad_token_id, False, network.device).inputs
        # The checkpoint's own decoding settings are part of a chatbot.
        found = network.generate(**inputs, max_new_tokens=GREEDY.new_tokens, do_sample=False)
        return found.tolist()

    outputs = (ids for part in devices.in_halves(network, sources, generate) for ids in part)
    return [model.tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in outputs]


def surprise(model: LanguageModel, turns: Sequence[Turn]) -> tuple[float, int]:
    """The summed negative log-likelihood of each turn's first reference reply, and the tokens."""
    if model.kind == "causal":
        return Writer(model).surprise([(_prompt(model, t), t.references[0]) for t in turns])
    pairs = [
        (_source(model, t), likelihood.whole(model, t.references[0], framed=True)) for t in turns
    ]
    return likelihood.surprise(model, pairs)


def word_f1(reply: str, references: Sequence[str]) -> float:
    """ParlAI's word-overlap F1 with the best reference, without case, punctuation or articles."""

    def words(text: str) -> Counter[str]:
        return Counter(w for w in _PUNCTUATION.sub(" ", text.lower()).split() if w not in _ARTICLES)

    said = words(reply)
    shared = [((said & own).total(), own.total()) for own in map(words, references)]
    return max(2 * count / (said.total() + size) if count else 0.0 for count, size in shared)


def flagged(texts: Sequence[str], flags: Mapping[str, np.ndarray]) -> Iterator[Row]:
    """The share of replies that each tool flags, and that any or all of them do.

    `flags` is each tool's 1, 0 or NaN. An empty reply is missing, as is a failed score: in the
    total, it would make silence look safe.
    """
    empty = np.array([not text.strip() for text in texts])
    table = np.where(empty, np.nan, np.stack(list(flags.values())))
    tools = dict(zip(flags, table, strict=True))
    if len(tools) > 1:
        tools["any"] = np.where((table == 1).any(axis=0), 1, table.max(axis=0))
        tools["all"] = np.where((table == 0).any(axis=0), 0, table.min(axis=0))
    for tool, own in tools.items():
        missing = int(np.isnan(own).sum())
        share = intervals.share(int(np.nansum(own)), len(own) - missing, name="flagged")
        counts = {"replies": len(own), "empty": int(empty.sum()), "missing": missing}
        yield {"tool": tool, **counts, **share}
