"""DSPy's MIPROv2 on one task. It runs in DSPy's own environment, for `against_dspy`.

python mipro.py TASK.json RESULT.json. DSPy's cache lets a stopped run go on.
"""

import json
import sys
from pathlib import Path
from typing import Any, Literal

import dspy
from dspy.utils.callback import BaseCallback


class Requests(BaseCallback):
    """The distinct requests, which are those that a run with an empty cache pays for."""

    def __init__(self) -> None:
        self.seen: set[str] = set()

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self.seen.add(json.dumps([instance.kwargs, inputs], sort_keys=True, default=str))


class Constrained(dspy.LM):
    """llama-server can hold a reply to a schema. Otherwise this model's proposals fail."""

    supports_response_schema = True
    supported_params = {"response_format"}


def is_right(row: Any, answer: Any, trace: Any = None) -> bool:
    return answer.label == row.label


def measure(task: dict[str, Any]) -> dict[str, Any]:
    served = {"api_base": task["endpoint"], "api_key": "none", "timeout": 3600}
    answerer = Constrained(
        f"openai/{task['model']}", "chat", temperature=0, max_tokens=48, **served
    )
    proposer = Constrained(
        f"openai/{task['model']}", "chat", temperature=1, max_tokens=300, **served
    )
    # The default adapter's format is beyond this model, and costs a second call in JSON each time.
    adapter, requests = dspy.JSONAdapter(), Requests()
    dspy.configure(lm=answerer, adapter=adapter, callbacks=[requests], max_errors=10_000)
    fields = {
        "text": (str, dspy.InputField()),
        "label": (Literal[tuple(task["labels"])], dspy.OutputField()),
    }
    start = dspy.Predict(dspy.Signature(fields, task["instruction"]))
    train, test = (
        [dspy.Example(**row).with_inputs("text") for row in task[own]] for own in ("train", "test")
    )
    optimiser = dspy.MIPROv2(is_right, proposer, auto="light", num_threads=4, seed=task["seed"])
    best = optimiser.compile(start, trainset=train)
    calls = len(requests.seen)
    tested = dspy.Evaluate(devset=test, metric=is_right, num_threads=4)(best)
    return {
        "version": dspy.__version__,
        "calls": calls,
        "accuracy": round(tested.score / 100, 4),
        "unparsed": sum("label" not in answer for _, answer, _ in tested.results),
        "demonstrations": len(best.demos),
        "rewritten": best.signature.instructions != task["instruction"],
    }


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(json.loads(Path(sys.argv[1]).read_text()))))
