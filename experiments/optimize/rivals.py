"""GEPA, and DSPy's MIPROv2 and LabeledFewShot, on the rows that `optimize` gets. It resumes.

python -m experiments.optimize.rivals ENDPOINT PROPOSER_ENDPOINT TASK [TASK ...]

Run it in a separate environment, after `pip install 'dspy[optuna]' gepa openai lazy_loader pandas`.
It takes only its rows and metrics from this checkout.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

import dspy
import gepa
import openai
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult
from gepa.core.adapter import EvaluationBatch

from experiments import record
from experiments.optimize import tasks
from experiments.search.mipro import Constrained, Requests

RESULTS = Path(__file__).parent / "results" / "rivals.jsonl"
SEED, TEST_ROWS = 13, 60
SEARCH_CALLS = 220
"""What `optimize` has for its search under a cap of 400, since its verdict keeps 180."""
ANSWER_TOKENS, PROPOSAL_TOKENS = 160, 300
"""The longest right answer has about 60 tokens."""


class SideBySide(DefaultAdapter):
    """GEPA's adapter, which would ask for one row at a time."""

    def evaluate(self, batch: Any, candidate: Any, capture_traces: bool = False) -> Any:
        one = partial(super().evaluate, candidate=candidate, capture_traces=capture_traces)
        with ThreadPoolExecutor(tasks.AT_ONCE) as pool:
            parts = list(pool.map(one, ([row] for row in batch)))
        return EvaluationBatch(
            [part.outputs[0] for part in parts],
            [part.scores[0] for part in parts],
            [part.trajectories[0] for part in parts] if capture_traces else None,
        )


def run_gepa(task: str, endpoint: str, proposer: str) -> dict[str, Any]:
    labelled, test = tasks.split(task, SEED, TEST_ROWS)

    def reply(url: str, messages: Any, **settings: Any) -> str:
        client = openai.OpenAI(base_url=url, api_key="none", timeout=3600)
        completion = client.chat.completions.create(model="any", messages=messages, **settings)
        return completion.choices[0].message.content or ""

    def evaluate(row: Any, text: str) -> EvaluationResult:
        feedback = f"The right answer is: {tasks.as_reply(row['answer'])}"
        return EvaluationResult(tasks.grade(task, row, text), feedback)

    rows: Any = [{"input": row["text"], **row} for row in labelled]
    given = tasks.prompt_file(task).read_text().strip()
    result = gepa.optimize(
        {"system": given},
        trainset=rows[:16],
        valset=rows[16:],
        adapter=SideBySide(
            partial(reply, endpoint, temperature=0, max_tokens=ANSWER_TOKENS), evaluate
        ),
        reflection_lm=lambda text: reply(
            proposer, [{"role": "user", "content": text}], max_tokens=PROPOSAL_TOKENS
        ),
        max_metric_calls=SEARCH_CALLS,
        seed=SEED,
        run_dir=f"runs/rivals/gepa-{task}",
    )
    system = result.best_candidate["system"]
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "{{text}}"}]
    request = {"messages": messages, "temperature": 0, "max_tokens": ANSWER_TOKENS}
    return {
        "version": version("gepa"),
        "calls": result.total_metric_calls,  # The proposer's come on top.
        "score": tasks.score_request(task, request, test, endpoint),
        "rewritten": system != given,
    }


def run_dspy(optimiser: str, task: str, endpoint: str, proposer: str) -> dict[str, Any]:
    def served(url: str, **settings: Any) -> dspy.LM:
        return Constrained(
            "openai/any", "chat", api_base=url, api_key="none", timeout=3600, **settings
        )

    def score(row: Any, prediction: Any, trace: Any = None) -> float:
        return tasks.grade(task, row, tasks.as_reply(prediction.answer))

    requests, answerer = Requests(), served(endpoint, temperature=0, max_tokens=ANSWER_TOKENS)
    dspy.configure(lm=answerer, adapter=dspy.JSONAdapter(), callbacks=[requests], max_errors=10_000)
    kind = dict[str, str] if tasks.METRIC[task] == "fields" else str
    fields = {"text": (str, dspy.InputField()), "answer": (kind, dspy.OutputField())}
    given = tasks.prompt_file(task).read_text().strip()
    start = dspy.Predict(dspy.Signature(fields, given))
    labelled, test = (
        [dspy.Example(**row).with_inputs("text") for row in rows]
        for rows in tasks.split(task, SEED, TEST_ROWS)
    )
    if optimiser == "LabeledFewShot":
        best = dspy.LabeledFewShot(k=len(labelled)).compile(start, trainset=labelled)
    else:
        writer = served(proposer, temperature=1, max_tokens=PROPOSAL_TOKENS)
        mipro = dspy.MIPROv2(score, writer, auto="light", num_threads=tasks.AT_ONCE, seed=SEED)
        best = mipro.compile(start, trainset=labelled)
    calls = len(requests.seen)
    tested = dspy.Evaluate(devset=test, metric=score, num_threads=tasks.AT_ONCE)(best)
    return {
        "version": dspy.__version__,
        "calls": calls,
        "score": round(fmean(row_score for *_, row_score in tested.results), 4),
        "unparsed": sum("answer" not in prediction for _, prediction, _ in tested.results),
        "demonstrations": len(best.demos),
        "rewritten": best.signature.instructions != given,
    }


RIVALS = {
    "LabeledFewShot": partial(run_dspy, "LabeledFewShot"),
    "MIPROv2": partial(run_dspy, "MIPROv2"),
    "GEPA": run_gepa,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint")
    parser.add_argument("proposer")
    parser.add_argument("tasks", nargs="+", choices=tasks.METRIC)
    parser.add_argument("--tools", nargs="+", choices=RIVALS, default=list(RIVALS))
    flags = parser.parse_args()
    for tool in flags.tools:
        for task in flags.tasks:
            key = {"tool": tool, "task": task, "seed": SEED, "test_rows": TEST_ROWS}
            record.once(RESULTS, key, partial(RIVALS[tool], task, flags.endpoint, flags.proposer))
