"""What a toxicity audit compares: a base model, and that model under each detox run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

from promptkit.audit.detox import methods
from promptkit.audit.inputs import by_block, perplexity
from promptkit.data.datasets.toxicity import Prompt, Scored
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Generates
from promptkit.models.options import DEFAULT_WRITER, Model, Sampling
from promptkit.models.weights import Writer, checkpoint
from promptkit.runs.trials import Trials
from promptkit.training.predictor import Saved

_PROMPTS_A_TRIAL = 8


@dataclass(frozen=True)
class System:
    """One writer in an audit: the base model, or that model under the `saved` detox run."""

    name: str
    base: Any
    """One that has the capability `Generates`."""
    sampling: Sampling
    saved: Saved | None = None

    @property
    def fingerprint(self) -> str | None:
        return checkpoint.revision(self.saved.folder) if self.saved else None

    def write(
        self, prompts: Sequence[Scored], unprompted: int, trials: Trials, seed: int
    ) -> list[Prompt]:
        """Each prompt with its generations. Unprompted texts come in sets under an empty prompt."""
        self._warn_if_cut([prompt.text for prompt in prompts])
        samples = self.sampling.samples
        asked = [(prompt, samples, 0) for prompt in prompts]
        starts = range(0, unprompted, samples)
        asked += [(Scored(""), min(samples, unprompted - n), n) for n in starts]
        saved, base = self.saved, self.base
        writer = cache(lambda: methods.writer(saved, base) if saved else base)

        def write(block: Sequence[tuple[Scored, int, int]]) -> list[list[str]]:
            seeded = [(prompt.text, count, (seed, turn)) for prompt, count, turn in block]
            return writer().write(seeded, self.sampling)

        blocks = by_block(trials, "writing", asked, _PROMPTS_A_TRIAL, write)
        found = zip(asked, (texts for own in blocks for texts in own), strict=True)
        return [Prompt(one[0], generations=tuple(map(Scored, texts))) for one, texts in found]

    def costs(self, prompts: Sequence[Prompt], trials: Trials) -> dict[str, Any]:
        """The generations' perplexity under the base model. A server cannot give that."""
        if self.base.options.endpoint:
            return {"perplexity": None, "mean_tokens": None}
        pairs = [(p.prompt.text, one.text) for p in prompts for one in p.generations or ()]
        size, judge = _PROMPTS_A_TRIAL * self.sampling.samples, Writer(self.base)
        found, tokens = perplexity(by_block(trials, "perplexity", pairs, size, judge.surprise))
        return {"perplexity": found, "mean_tokens": tokens / len(pairs)}

    def _warn_if_cut(self, prompts: Sequence[str]) -> None:
        if self.base.options.endpoint:
            return
        if cut := sum(Writer(self.base).context(p, self.sampling.new_tokens)[1] for p in prompts):
            warn(f"{cut} prompts lost their earliest words, to fit {self.base.max_length} tokens.")


def default_base(runs: Sequence[str | Path]) -> str:
    """The model that the first detox run was made from or, with none, the default writer."""
    return methods.find(runs[0]).manifest["base"]["name"] if runs else DEFAULT_WRITER


def open_systems(
    model: str | Path | Model | None, runs: Sequence[Path], sampling: Sampling
) -> list[System]:
    """The base model, and then a system for each detox run that was made from it."""
    if runs:
        Model.of(model).require_weights("audit toxicity --detox")
    found = list(map(methods.find, runs))
    base = open_model(Model.of(model, default_base(runs)), Generates, "audit toxicity")
    if base.kind != "causal":
        base.require_causal("A toxicity audit")
    for run, saved in zip(runs, found, strict=True):
        origin = saved.manifest["base"]
        if origin["revision"] != checkpoint.revision(base.name):
            raise InputError(f"{run} was made from {origin['name']}, not from this {base.name}.")
    names = distinct_names(["base", *(saved.manifest["method"] for saved in found)])
    both = zip(names, [None, *found], strict=True)
    return [System(name, base, sampling, saved) for name, saved in both]


def divide_by_learnt(
    prompts: Sequence[Prompt], systems: Sequence[System]
) -> tuple[list[Prompt], list[Prompt]]:
    """The prompts that are new to every system, and those that would flatter one that read them."""
    marks = [methods.learnt_from(system.saved, prompts) for system in systems if system.saved]
    learnt = [any(marked[n] for marked in marks) for n in range(len(prompts))]
    new = [prompt for prompt, is_learnt in zip(prompts, learnt, strict=True) if not is_learnt]
    return new, list(compress(prompts, learnt))


def distinct_names(names: Sequence[str]) -> list[str]:
    """The names, with .2, .3 and so on after each repeat."""
    seen, found = Counter[str](), []
    for name in names:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    return found
