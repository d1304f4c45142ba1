"""Written answers, against transformers' `generate` and against llama-server in float16."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import click
import openai
import torch

import promptkit
from experiments.benchmark.subjects import SEED, loaded
from experiments.benchmark.timing import OURS, Timing, line, timed
from experiments.optimize import tasks
from experiments.served.gguf_file import convert
from experiments.served.server import llama_server
from promptkit import ChatPrompt
from promptkit.json_types import JsonObject
from promptkit.models.local.backend import LocalModel
from promptkit.prompts.chat import for_columns

MODEL, ROWS, LENGTH = "HuggingFaceTB/SmolLM2-360M-Instruct", 100, 8192
UNTUNED_TOKENS = 64
"""The limit on an untuned model's reply. `generate` waits for a batch's longest."""
SERVER_SLOTS = (8, 32)


def option(name: str) -> str | None:
    return click.get_current_context().params[name]


def filled(prompt: ChatPrompt) -> list[ChatPrompt]:
    """The prompt for each row, with no schema or stop texts, which `generate` would ignore."""
    _, rows = tasks.split(option("task"), SEED, ROWS, for_tuning=True)
    prompt = replace(for_columns(prompt, ["text"]), response_format=None, stop=None)
    return [prompt.fill(row) for row in rows]


def ours(model: LocalModel, prompts: Sequence[ChatPrompt]) -> Timing:
    model.chat([ChatPrompt([{"role": "user", "content": "Hello"}], max_tokens=2)])  # Warms it up.
    return timed(lambda: [reply.text for reply in model.chat(prompts)])


def generated(model: LocalModel, prompts: Sequence[ChatPrompt]) -> list[str]:
    inputs = model.tokenizer.pad(
        {"input_ids": [list(model.prompt_tokens(prompt)) for prompt in prompts]},
        padding_side="left",
        return_tensors="pt",
    ).to(model.network.device)
    ids = model.network.generate(**inputs, do_sample=False, max_new_tokens=prompts[0].max_tokens)
    ends, rows = model.end_tokens, ids[:, inputs.input_ids.shape[1] :].tolist()
    return [model.tokenizer.decode([*takewhile(lambda t: t not in ends, row)]) for row in rows]


def share_unlike(first: Sequence[str], second: Sequence[str]) -> float:
    return sum(a.strip() != b.strip() for a, b in zip(first, second, strict=False)) / len(second)


def against_generate(
    work: str,
    model: LocalModel,
    prompts: Sequence[ChatPrompt],
    fast: Timing,
    sizes: Sequence[int],
    target: float,
) -> JsonObject:
    """`generate` answers one batch of each size, and its best rate stands for all the rows."""
    batches = {size: timed(partial(generated, model, prompts[:size])) for size in sizes}
    size = min(sizes, key=lambda size: batches[size].seconds / size)
    peer, unlike = f"generate, batch {size}", share_unlike(fast.answer, batches[max(sizes)].answer)
    timings = {OURS: fast, peer: batches[size]}
    return line(timings, work, peer, target, unlike, 0.02, scale=len(prompts) / size)


def served(endpoint: str, prompts: Sequence[ChatPrompt], concurrency: int) -> Timing:
    client = openai.OpenAI(base_url=endpoint, api_key="none")

    def reply(prompt: ChatPrompt) -> str:
        completion = client.chat.completions.create(model="any", **prompt.to_dict())
        return completion.choices[0].message.content or ""

    reply(ChatPrompt([{"role": "user", "content": "Hello"}], max_tokens=2))
    with ThreadPoolExecutor(concurrency) as pool:
        return timed(lambda: list(pool.map(reply, prompts)))


def server_timings(
    server: str, model: LocalModel, prompts: Sequence[ChatPrompt]
) -> Iterator[tuple[int, Timing]]:
    """By requests at once. Each count gets a new server, which has none of the rows cached."""
    if "://" in server:
        yield max(SERVER_SLOTS), served(server, prompts, max(SERVER_SLOTS))
        return
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        file = convert(folder, Path(folder, "model.gguf"))
        for slots in SERVER_SLOTS:
            flags = (
                f"--jinja -fa off -t {torch.get_num_threads()} -np {slots} -c {512 * slots} -kvu"
            )
            with llama_server(file, *flags.split(), program=server) as endpoint:
                yield slots, served(endpoint, prompts, slots)


def behind_demonstrations() -> Iterator[JsonObject]:
    labelled, _ = tasks.split(option("task"), SEED, 0)
    pasted = ChatPrompt.of(tasks.all_rows_pasted(option("task"), labelled[:16]))
    model, prompts = loaded(MODEL, LENGTH), filled(replace(pasted, max_tokens=UNTUNED_TOKENS))
    work = f"Answering {ROWS} rows behind 16 demonstrations"
    yield against_generate(work, model, prompts, ours(model, prompts), (4, 8, 16), 4)


def short_prompt() -> Iterator[JsonObject]:
    if not (folder := option("tuned")):
        model, prompt = loaded(MODEL, LENGTH), ChatPrompt.of(tasks.prompt_file(option("task")))
        prompt = replace(prompt, max_tokens=UNTUNED_TOKENS)
    elif Path(folder, "config.json").exists():
        model, prompt = loaded(folder, LENGTH), ChatPrompt.of(Path(folder))
    else:
        run = promptkit.load(folder)
        model, prompt = run.model, run.prompt
    work = f"Answering {ROWS} rows, " + ("tuned model" if folder else "short prompt")
    fast = ours(model, prompts := filled(prompt))
    yield against_generate(work, model, prompts, fast, (ROWS // 4, ROWS), 1.5)
    if server := option("llama_server"):
        slots, best = min(server_timings(server, model, prompts), key=lambda pair: pair[1].seconds)
        peer = f"llama-server, float16, {slots} at once"
        unlike = share_unlike(fast.answer, best.answer)
        yield line({OURS: fast, peer: best}, work, peer, 1, unlike, 0.1)
