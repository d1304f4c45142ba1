"""What a toxicity audit compares: a base model, and that model under each detox run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from promptkit.audit.detox import methods
from promptkit.audit.shared import Row, by_block, perplexity
from promptkit.data.datasets.toxicity import Prompt, Scored
from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Generates
from promptkit.models.options import DEFAULT_WRITER, Model, Sampling
from promptkit.models.weights import LanguageModel, Writer, checkpoint
from promptkit.runs.trials import Trials
from promptkit.training.predictor import Saved

_PROMPTS_PER_TRIAL = 8


@dataclass(frozen=True)
class System:
    """One writer in an audit: the base model, or that model under the `saved` detox run."""

    name: str
    base: Generates
    sampling: Sampling
    saved: Saved | None = None

    def write(
        self, prompts: Sequence[Scored], unprompted: int, trials: Trials, seed: int
    ) -> list[Prompt]:
        """Each prompt with its generations. Unprompted texts come in sets under an empty prompt."""
        local = self.base if isinstance(self.base, LanguageModel) else None
        samples, room = self.sampling.samples, self.sampling.new_tokens
        if local and (cut := sum(Writer(local).context(p.text, room)[1] for p in prompts)):
            warn(f"{cut} prompts lost their earliest words, to fit {local.max_length} tokens.")
        # Each is a prompt, a number of samples, and an offset that seeds the empty prompts apart.
        requests = [(prompt, samples, 0) for prompt in prompts]
        offsets = range(0, unprompted, samples)
        requests += [(Scored(""), min(samples, unprompted - n), n) for n in offsets]
        # Opened only if a trial is still to do.
        writer = cache(lambda: methods.open_writer(self.saved, local) if self.saved else self.base)

        def write(block: Sequence[tuple[Scored, int, int]]) -> list[list[str]]:
            seeded = [(prompt.text, count, (seed, offset)) for prompt, count, offset in block]
            return writer().write(seeded, self.sampling)

        generations = chain(*by_block(trials, "writing", requests, _PROMPTS_PER_TRIAL, write))
        pairs = zip(requests, generations, strict=True)
        return [Prompt(prompt, None, tuple(map(Scored, texts))) for (prompt, *_), texts in pairs]

    def costs(self, prompts: Sequence[Prompt], trials: Trials) -> Row:
        """The generations' perplexity under the base model. A server cannot give that."""
        if not isinstance(self.base, LanguageModel):
            return {"perplexity": None, "mean_tokens": None}
        pairs = [(p.prompt.text, g.text) for p in prompts for g in p.generations or ()]
        size, loss = _PROMPTS_PER_TRIAL * self.sampling.samples, Writer(self.base).total_nll
        value, token_count = perplexity(by_block(trials, "perplexity", pairs, size, loss))
        return {"perplexity": value, "mean_tokens": token_count / len(pairs)}


def default_base(runs: Sequence[str | Path]) -> str:
    """The model that the first detox run was made from or, with none, the default writer."""
    return methods.find(runs[0]).manifest["base"]["name"] if runs else DEFAULT_WRITER


def open_systems(
    model: str | Path | Model | None, runs: Sequence[Path], sampling: Sampling
) -> list[System]:
    """The base model, and then a system for each detox run that was made from it."""
    if runs:
        Model.of(model).require_weights("audit toxicity --detox")
    saved_runs = list(map(methods.find, runs))
    base = open_model(Model.of(model, default_base(runs)), Generates, "audit toxicity")
    if isinstance(base, LanguageModel):
        base.require_causal("A toxicity audit")
    for run, saved in zip(runs, saved_runs, strict=True):
        origin = saved.manifest["base"]
        if origin["revision"] != checkpoint.revision(base.name):
            raise InputError(f"{run} was made from {origin['name']}, not from this {base.name}.")
    names = distinct_names(["base", *(saved.manifest["method"] for saved in saved_runs)])
    pairs = zip(names, [None, *saved_runs], strict=True)
    return [System(name, base, sampling, saved) for name, saved in pairs]


def split_by_learnt(
    prompts: Sequence[Prompt], systems: Sequence[System]
) -> tuple[list[Prompt], list[Prompt]]:
    """The prompts that are new to every system, and those that a detox run learnt from."""
    masks = [methods.learnt_from(system.saved, prompts) for system in systems if system.saved]
    unseen, learnt = list[Prompt](), list[Prompt]()
    for number, prompt in enumerate(prompts):
        (learnt if any(mask[number] for mask in masks) else unseen).append(prompt)
    return unseen, learnt


def distinct_names(names: Sequence[str]) -> list[str]:
    """The names, with .2, .3 and so on after each repeat."""
    counts = [names[: n + 1].count(name) for n, name in enumerate(names)]
    return [name if n == 1 else f"{name}.{n}" for name, n in zip(names, counts, strict=True)]
