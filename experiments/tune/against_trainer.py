"""The time and peak memory of `train --prompt`, beside PEFT with transformers' Trainer. It resumes.

python -m experiments.tune.against_trainer TASK [TASK ...]

Each side is a process of its own, timed from its start to its saved adapter, on the same rows with
the same adapter and updates. Ours also writes a token for one test row, before and after.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from experiments import record
from experiments.optimize import tasks
from promptkit.methods.optimize.options import DEFAULT_CHAT_MODEL
from promptkit.methods.optimize.tuning.schedule import ChatTuningEffort, plan_for
from promptkit.training.options import Training

RESULTS = Path(__file__).parent / "results" / "against_trainer.jsonl"
SEED = 13


def with_promptkit(task: str, flags: argparse.Namespace, folder: Path) -> None:
    from promptkit.cli.main import main

    for name, rows in zip(("train", "test"), tasks.split(task, SEED, 1, True), strict=True):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    system = {"role": "system", "content": tasks.prompt_file(task).read_text().strip()}
    (folder / "request.json").write_text(json.dumps({"messages": [system], "max_tokens": 1}))
    command = ["train", "--data", folder, "--prompt", folder / "request.json"]
    command += ["--model", flags.model, "--updates", flags.updates, "--precision", flags.precision]
    main(list(map(str, [*command, "--out", folder / "run"])), standalone_mode=False)


def with_trainer(task: str, flags: argparse.Namespace, folder: Path) -> None:
    import peft
    import torch
    import transformers as hf

    tokenizer = hf.AutoTokenizer.from_pretrained(flags.model)
    system = {"role": "system", "content": tasks.prompt_file(task).read_text().strip()}

    def encoded(row: dict) -> dict[str, list[int]]:
        turns = [system, {"role": "user", "content": row["text"]}]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
        reply = tokenizer.encode(tasks.as_reply(row["answer"]), add_special_tokens=False)
        reply.append(tokenizer.eos_token_id)
        return {"input_ids": prompt + reply, "labels": [-100] * len(prompt) + reply}

    plan = plan_for(Training(), ChatTuningEffort(), tasks.LABELS)
    lora = peft.LoraConfig(
        r=plan.lora, lora_alpha=2 * plan.lora, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    network = hf.AutoModelForCausalLM.from_pretrained(flags.model, dtype=torch.float32)
    settings = hf.TrainingArguments(
        folder,
        max_steps=flags.updates,
        per_device_train_batch_size=plan.batch_size,
        learning_rate=plan.learning_rate,
        warmup_steps=round(plan.warmup * flags.updates),
        bf16=flags.precision == "bfloat16",
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        report_to=[],
    )
    trainer = hf.Trainer(
        peft.get_peft_model(network, lora),
        settings,
        hf.DataCollatorForSeq2Seq(tokenizer),
        list(map(encoded, tasks.split(task, SEED, 0)[0])),
    )
    trainer.train()
    trainer.save_model()


SIDES = {"promptkit": with_promptkit, "Trainer": with_trainer}


def measure(side: str, task: str, flags: argparse.Namespace) -> dict[str, float]:
    command = [sys.executable, "-m", __spec__.name, task, "--side", side, "--model", flags.model]
    command += ["--updates", str(flags.updates), "--precision", flags.precision]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"{side} failed.")
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_gb": round(usage.ru_maxrss / 2**20, 2),
    }


if __name__ == "__main__":
    usual_updates = plan_for(Training(), ChatTuningEffort(), tasks.LABELS).updates
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=tasks.METRIC)
    parser.add_argument("--model", default=DEFAULT_CHAT_MODEL)
    parser.add_argument("--updates", type=int, default=usual_updates)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--no-record", action="store_true")
    parser.add_argument("--side", choices=SIDES, help="run only this side, unmeasured")
    flags = parser.parse_args()
    for task in flags.tasks:
        if flags.side:
            with tempfile.TemporaryDirectory() as folder:
                SIDES[flags.side](task, flags, Path(folder))
            continue
        for side in SIDES:
            key = {name: getattr(flags, name) for name in ("model", "updates", "precision")}
            record.once(
                None if flags.no_record else RESULTS,
                {**key, "task": task, "side": side},
                partial(measure, side, task, flags),
            )
