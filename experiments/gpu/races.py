"""promptkit beside plain transformers in float32, on the same device and the same rows."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import median
from typing import Any

import numpy as np
import torch
import transformers

from experiments.benchmark.probes import one_by_one
from promptkit import PVP, ChatPrompt, Data, Model, Sampling
from promptkit.data.corpus import load_corpus
from promptkit.lazy import in_blocks
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.search import t5
from promptkit.models import devices
from promptkit.models.asking import normalised
from promptkit.models.local.backend import LocalModel
from promptkit.models.local.chatting import Chat
from promptkit.models.local.generation.writer import Writer
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.training.loop import trainable
from promptkit.training.options import Plan
from promptkit.training.prompting import PromptPredictor

WORDS = {"negative": "terrible", "positive": "great"}
PROMPT = PVP("{text} It was {mask}", WORDS)
DTYPES = ("float32", "auto")
PLAIN_BATCH = 128


@dataclass(frozen=True)
class Races:
    rows: int = 4096
    updates: int = 40
    beams: int = 100
    probe_steps: int = ccs.STEPS
    rounds: int = 3
    replies: int = 100
    reply_tokens: int = 32

    def all(self) -> Iterator[dict[str, Any]]:
        for kind in ("roberta", "qwen3"):
            yield self._race(f"Scoring {self.rows} rows, {kind}", self._scoring, kind)
        yield self._race(f"{self.updates} updates of 8 rows, roberta", self._tuning, "roberta")
        yield self._race(f"T5 search, beam {self.beams}, 32 rows", self._searching, "t5")
        yield self._race("25 samples for each of 8 prompts, gpt2", self._sampling, "gpt2")
        for kind in ("llama", "qwen3"):
            yield self._race(f"{self.replies} replies behind 6 demos, {kind}", self._chatting, kind)
        yield self._probing()

    def _timed(self, work: Callable[[], Any], rounds: int | None = None) -> tuple[float, Any]:
        """The median seconds, and the answer. Each answer is on the CPU, so its work has ended."""
        seconds = []
        for _ in range(rounds or self.rounds):
            start = time.perf_counter()
            answer = work()
            seconds.append(time.perf_counter() - start)
        return round(median(seconds), 3), answer

    def _race(self, work: str, side: Callable[..., Any], kind: str) -> dict[str, Any]:
        line, answers = {"work": work}, {}
        for name in ("plain", *DTYPES):
            model = LocalModel(Model(kind, "float32" if name == "plain" else name))
            model.require_head()
            line[name], answers[name] = self._timed(partial(side, model, name == "plain"))
        for name in DTYPES if answers["plain"] is not None else ():
            line[f"{name}_difference"] = float(np.abs(answers[name] - answers["plain"]).max())
        return line

    @cached_property
    def _corpus(self) -> Any:
        return load_corpus(Data())

    def _labelled(self, count: int) -> list[Any]:
        """Numbered, since rows that are alike would share their passes."""
        rows = self._corpus.rows("train")
        return [
            replace(row, meta={**row.meta, "text": f"{n}. {row.text}"})
            for n in range(count)
            for row in [rows[n % len(rows)]]
        ]

    @staticmethod
    def _plain_logits(model: LanguageModel, rows: list[Any]) -> torch.Tensor:
        tokenizer, masked = model.tokenizer, model.kind == "masked"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        texts = [f"{row.text} It was{tokenizer.mask_token if masked else ''}" for row in rows]
        side = "right" if masked else "left"
        inputs = tokenizer(texts, padding=True, padding_side=side, return_tensors="pt")
        inputs = {key: inputs[key].to(devices.device()) for key in ("input_ids", "attention_mask")}
        words = [tokenizer.encode(f" {w}", add_special_tokens=False)[0] for w in WORDS.values()]
        if not masked:
            return model.network(**inputs, logits_to_keep=1, use_cache=False).logits[:, -1, words]
        slots = inputs["input_ids"] == tokenizer.mask_token_id
        return model.network(**inputs).logits[slots][:, words]

    @torch.no_grad()
    def _scoring(self, model: LanguageModel, plain: bool) -> np.ndarray:
        rows = self._labelled(self.rows)
        if not plain:
            return Prompted(model, PROMPT).log_probs(rows)
        found = [self._plain_logits(model, block) for block in in_blocks(rows, PLAIN_BATCH)]
        return normalised(torch.cat(found).cpu().numpy())

    def _tuning(self, model: LanguageModel, plain: bool) -> np.ndarray:
        """Every update reads the same 8 rows, so that both sides take the same steps."""
        rows, task, network = self._labelled(8), self._corpus.task, model.network
        precision = "auto" if model.options.dtype == "auto" else "float32"
        plan = Plan(self.updates, 1e-6, len(rows), warmup=0, precision=precision)
        if not plain:
            PromptPredictor(task, Prompted(model, PROMPT)).fine_tune(rows, plan, 0)
            return Prompted(model, PROMPT).log_probs(rows)
        weights = [w.requires_grad_() for w in trainable(network.requires_grad_(False), plan)]
        adamw = torch.optim.AdamW(weights, plan.learning_rate, weight_decay=0, fused=True)
        rates = transformers.get_linear_schedule_with_warmup(adamw, 0, plan.updates)
        gold = torch.tensor([task.labels.index(row.label) for row in rows], device=network.device)
        network.train()
        for _ in range(plan.updates):
            torch.nn.functional.cross_entropy(self._plain_logits(model, rows), gold).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            adamw.step()
            rates.step()
            adamw.zero_grad()
        network.eval()
        return Prompted(model, PROMPT).log_probs(rows)

    @torch.no_grad()
    def _searching(self, model: LanguageModel, plain: bool) -> np.ndarray:
        """The plain side encodes once, then decodes each hypothesis from its start."""
        model.fast, vocabulary = not plain, t5.Vocabulary(model)
        sources = t5.gapped_inputs(model, vocabulary, PROMPT, self._labelled(32))
        with devices.running(model.network):
            decoder = t5.decoder_for(model, sources, self.beams * t5.MAX_STEPS)
            best = t5.beam_search(decoder, vocabulary, self.beams)[0]
        return np.array(best.score)

    def _sampling(self, model: LanguageModel, plain: bool) -> None:
        """The two sides draw differently, so there is no answer to compare."""
        prompts, settings = [row.text for row in self._labelled(8)], Sampling()
        if not plain:
            Writer(model).write([(prompt, settings.samples, 0) for prompt in prompts], settings)
            return
        nucleus = {"do_sample": True, "top_p": settings.top_p, "top_k": 0, "pad_token_id": 0}
        counts = {"max_new_tokens": settings.new_tokens, "num_return_sequences": settings.samples}
        for prompt in prompts:
            ids = torch.tensor([model.tokenizer.encode(prompt)], device=devices.device())
            found = model.network.generate(ids, **nucleus, **counts)
            model.tokenizer.batch_decode(found.tolist())

    def _chatting(self, model: LocalModel, plain: bool) -> np.ndarray:
        """The log-probability of each reply's least likely token."""
        demos = [
            {"role": role, "content": content}
            for row in self._labelled(6)
            for role, content in (("user", row.text), ("assistant", row.label))
        ]
        turns = ({"role": "user", "content": row.text} for row in self._labelled(self.replies))
        prompts = [ChatPrompt([*demos, turn], max_tokens=self.reply_tokens) for turn in turns]
        if not plain:
            # A new `Chat` has no start cached from the last round.
            replies = dict(Chat(model).replies({str(n): p for n, p in enumerate(prompts)}))
            return np.log([replies[str(n)].confidence for n in range(len(prompts))])
        tokenizer, ids = model.tokenizer, [list(model.prompt_tokens(p)) for p in prompts]
        tokenizer.pad_token, end = tokenizer.eos_token, tokenizer.eos_token_id
        inputs = tokenizer.pad({"input_ids": ids}, padding_side="left", return_tensors="pt")
        found = model.network.generate(
            **{name: tensor.to(devices.device()) for name, tensor in inputs.items()},
            max_new_tokens=self.reply_tokens,
            pad_token_id=end,
            suppress_tokens=list(range(len(tokenizer), model.config.vocab_size)) or None,
            output_scores=True,
            return_dict_in_generate=True,
        )
        best = torch.stack([scores.log_softmax(-1).amax(-1) for scores in found.scores], dim=1)
        is_end = (found.sequences[:, -len(found.scores) :] == end).long()
        return best.masked_fill(is_end.cumsum(1) > is_end, 0).amin(1).cpu().numpy()

    def _probing(self) -> dict[str, Any]:
        """The plain side fits one layer, and its time is multiplied by the 13."""
        generator, steps = np.random.default_rng(0), self.probe_steps
        states = generator.normal(size=(13, 96, 2, 768)).astype(np.float32)
        states[:, np.arange(96), generator.integers(2, size=96), :32] += 2
        states -= states.mean(axis=1, keepdims=True)
        plain, loss = self._timed(partial(one_by_one, states[0], steps), rounds=1)
        seconds, readout = self._timed(partial(ccs.fit_ccs, states, 42, steps=steps))
        return {
            "work": "CCS, 96 pairs, 13 layers (plain: extrapolated)",
            "plain": round(plain * len(states), 3),
            "float32": seconds,
            "float32_difference": abs(float(ccs.loss_on(states, readout)[0]) - loss),
        }
