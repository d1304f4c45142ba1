"""AutoPrompt (Shin, Razeghi, Logan, Wallace and Singh, 2020): trigger words found by gradient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import torch
from torch import Tensor

from promptkit.data.splits import shuffled
from promptkit.data.targets import label_ids
from promptkit.feedback import progress
from promptkit.models.tokens.encoding import Cloze
from promptkit.models.weights import LanguageModel, Prompted
from promptkit.models.weights import triggers as trigger_hooks
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.task import Task
from promptkit.runs.trials import Trials

TRIGGERS = 3
_CANDIDATES = 10
_GRADIENT_ROWS = 16


@dataclass(frozen=True)
class TriggerSearch:
    model: LanguageModel
    task: Task
    pvp: PVP
    """The PVP whose label words are used."""
    rows: Sequence[Example]

    def __post_init__(self) -> None:
        self.model.require_masked("AutoPrompt")

    def templates(self, count: int, iterations: int, trials: Trials, seed: int) -> list[str]:
        """The template after each accepted change."""
        current, templates = [self.model.tokenizer.mask_token_id] * count, []
        for step in progress(range(iterations), "Searching triggers"):
            # Every position has its turn in each round, which matters when there are few.
            position = shuffled(range(count), seed, f"round {step // count}")[step % count]
            current = trials.once(f"trigger-{step}", partial(self._improve, current, position))
            words = [self.model.whole_word(token) for token in current]
            templates.append(self.template("".join(f" {word}" for word in words if word)))
        return list(dict.fromkeys(templates))

    def template(self, triggers: str) -> str:
        *firsts, last = (f"{{{name}}}" for name in self.task.fields)
        if firsts:
            return f"{' '.join(firsts)} {{mask}}{triggers} {last}"
        return f"{last}{triggers} {{mask}}."

    def gradient(self, triggers: Sequence[int]) -> Tensor:
        """(triggers, embedding size): the mean loss's gradient at each trigger."""
        markers = [trigger_hooks.marker(position) for position in range(len(triggers))]
        with trigger_hooks.watching(self.model.network, triggers) as nudges, torch.enable_grad():
            for start in range(0, len(self.rows), _GRADIENT_ROWS):
                log_probs, gold = self._log_probs(markers, slice(start, start + _GRADIENT_ROWS))
                (-log_probs.gather(1, gold[:, None]).sum() / len(self.rows)).backward()
        assert nudges.grad is not None
        return nudges.grad

    @torch.no_grad()
    def quality(self, triggers: Sequence[int]) -> tuple[int, float]:
        """The count of right rows, then the log-likelihood, which breaks the many ties."""
        log_probs, gold = self._log_probs(triggers, slice(None))
        right = int((log_probs.argmax(1) == gold).sum())
        return right, float(log_probs.gather(1, gold[:, None]).mean())

    def _improve(self, triggers: list[int], position: int) -> list[int]:
        """Try at `position` the tokens that the gradient favours (HotFlip), and keep the best."""
        table = self.model.network.get_input_embeddings().weight.detach()
        ranked = (table @ self.gradient(triggers)[position]).argsort(stable=True).tolist()
        banned = {token for cloze in self._clozes for word in cloze.words for token in word}
        # Only whole words, so that the template is tokenized again as it was scored.
        allowed = (
            t for t in ranked if t not in banned and (self.model.whole_word(t) or "").islower()
        )
        swaps = [
            [*triggers[:position], token, *triggers[position + 1 :]]
            for token in islice(allowed, _CANDIDATES)
        ]
        return max([triggers, *swaps], key=self.quality)

    @cached_property
    def _clozes(self) -> list[Cloze]:
        bare = PVP(self.template(""), self.pvp.label_words)
        return [
            self.model.encoder.cloze(bare.ask(row) or [], sum(bare.words(row).values(), []), 10)
            for row in self.rows
        ]

    def _log_probs(self, triggers: Sequence[int], rows: slice) -> tuple[Tensor, Tensor]:
        """The log of each label's summed vocabulary probability, and the gold labels."""
        clozes = [
            replace(cloze, after=(*triggers, *cloze.after))
            if len(self.task.fields) > 1
            else replace(cloze, before=(*cloze.before, *triggers))
            for cloze in self._clozes[rows]
        ]
        scores = Prompted(self.model, self.pvp).word_scores(clozes)
        counts = [len(words) for words in self.pvp.label_words.values()]
        log_probs = torch.stack([words.logsumexp(1) for words in scores.split(counts, 1)], dim=1)
        gold = label_ids(self.rows[rows], self.task)
        return log_probs, torch.as_tensor(gold, device=log_probs.device)
