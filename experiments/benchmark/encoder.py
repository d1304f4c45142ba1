"""Fine-tuning and scoring with roberta-base on SST-2."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
import transformers

from experiments.benchmark.subjects import ROBERTA, SEED, aim, dtype, gap, loaded, sst2
from experiments.benchmark.timing import OURS, best_batch_size, line, race
from promptkit.data.splits import shuffled
from promptkit.data.targets import label_ids
from promptkit.json_types import JsonObject
from promptkit.models.asking import normalised
from promptkit.models.local.scoring import Prompted
from promptkit.prompts.example import Example
from promptkit.training.loop import restoring, trainable
from promptkit.training.options import Plan
from promptkit.training.prompting import PromptPredictor

WORDS = [" terrible", " great"]
PADDED, DYNAMIC = "our rendering of LM-BFF, padded to 128", "transformers, dynamic padding"


def prompt(row: Example) -> str:
    return f"{row.text} It was <mask>."


def fine_tuning() -> Iterator[JsonObject]:
    """Every side trains the layers alone, with fused AdamW, on the same batches."""
    (setup, draw), model = sst2(), loaded(ROBERTA, dtype=dtype())
    rows, network, tokenizer = draw.labelled, model.network, model.tokenizer
    predictor = PromptPredictor(setup.task, Prompted(model, setup.pvps[0]))
    words = [tokenizer.encode(word, add_special_tokens=False)[0] for word in WORDS]
    gold = torch.tensor(label_ids(rows, setup.task))

    def plain_loop(plan: Plan, padding: str) -> None:
        weights = trainable(network.train().requires_grad_(False), plan)
        adamw = torch.optim.AdamW(
            [w.requires_grad_() for w in weights], plan.learning_rate, weight_decay=0, fused=True
        )
        rates = transformers.get_linear_schedule_with_warmup(adamw, 0, plan.updates)
        order = [n for e in range(plan.updates) for n in shuffled(range(32), SEED, f"epoch {e}")]
        for batch in np.reshape(order, (-1, plan.batch_size))[: plan.updates].tolist():
            texts = [prompt(rows[n]) for n in batch]
            length = {"max_length": 128} if padding == "max_length" else {}
            inputs = tokenizer(texts, padding=padding, return_tensors="pt", **length)
            slots = inputs["input_ids"] == tokenizer.mask_token_id
            if length:  # LM-BFF runs the head at the slot only.
                logits = network.lm_head(network.base_model(**inputs)[0][slots])
            else:
                logits = network(**inputs).logits[slots]
            torch.nn.functional.cross_entropy(logits[:, words], gold[batch]).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            adamw.step()
            rates.step()
            adamw.zero_grad()
        network.eval()

    sides = {
        OURS: lambda plan: predictor.fine_tune(rows, plan, SEED),
        PADDED: partial(plain_loop, padding="max_length"),
        DYNAMIC: partial(plain_loop, padding="longest"),
    }

    def without_dropout(train: Callable[[Plan], None], plan: Plan) -> np.ndarray:
        with restoring(model, plan):
            train(plan)
            return predictor.log_probs(rows[:8])

    dropouts = {m: m.p for m in network.modules() if isinstance(m, torch.nn.Dropout)}
    for module in dropouts:
        module.p = 0.0
    after = {name: without_dropout(side, Plan(2, 1e-5, 8, 0)) for name, side in sides.items()}
    for module, share in dropouts.items():
        module.p = share
    timings = race({name: partial(side, Plan(12, 1e-5, 8, 0)) for name, side in sides.items()}, 2)
    for baseline, target in ((PADDED, 4), (DYNAMIC, aim(2.5, 1.5))):
        difference = gap(after[OURS], after[baseline])
        yield line(timings, "12 updates of 8 rows", baseline, target, difference, aim(0.2, 1e-2))


def scoring() -> Iterator[JsonObject]:
    (setup, draw), model = sst2(), loaded(ROBERTA, dtype=dtype())
    prompted, rows, work = Prompted(model, setup.pvps[0]), draw.test, "Scoring 872 rows"
    pipeline = transformers.pipeline("fill-mask", ROBERTA)
    word_tokens = [model.tokenizer.tokenize(word)[0] for word in WORDS]

    def with_pipeline(size: int, count: int | None = None) -> np.ndarray:
        outputs = pipeline(list(map(prompt, rows[:count])), targets=word_tokens, batch_size=size)
        probs = [{fill["token_str"]: fill["score"] for fill in row} for row in outputs]
        return normalised(np.log([[row[word] for word in WORDS] for row in probs]))

    size = best_batch_size(partial(with_pipeline, count=64), (4, 8, 16, 32))
    peer = f"the fill-mask pipeline, batch {size}"
    bare = "its multiplications alone, at the best rate"
    square, products = torch.randn(2048, 2048), 40
    sides = {
        OURS: lambda: prompted.log_probs(rows),
        bare: lambda: [(square @ square).shape for _ in range(products)],
        peer: partial(with_pipeline, size),
    }
    timings = race(sides, 2)
    # Only what is really multiplied counts: the last layer stops at the slot after its attention.
    config, tokens = model.config, sum(len(prompted.cloze(row).filled((0,)).ids) for row in rows)
    hidden = config.hidden_size
    attending, rest = 3 * hidden**2, hidden**2 + 2 * hidden * config.intermediate_size
    needed = tokens * (config.num_hidden_layers * (attending + rest) - rest)
    needed += len(rows) * (rest + hidden**2 + hidden * config.vocab_size)
    share = line(timings, work, bare, 0.75, scale=needed / (products * 2048**3))
    yield {**share, "gflops": round(2 * products * 2048**3 / timings[bare].seconds / 1e9)}
    difference = gap(timings[OURS].answer, timings[peer].answer)
    yield line(timings, work, peer, aim(5, 2.4), difference, aim(0.5, 1e-3))
