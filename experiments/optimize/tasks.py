"""The rows of the tasks with written answers, and scoring a request with `openai` alone."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, mode
from typing import Any

import openai

from experiments.sheets import DATA
from promptkit.data.answer_metrics import METRICS
from promptkit.data.answer_tasks import last_json

LABELS = 32
AT_ONCE = 4
"""How many requests are sent together. Give the server as many slots."""
METRIC = {
    "snips_weather": "fields",
    "snips_restaurant": "fields",
    "negation": "exact",
    "disfl_qa": "exact",
    "svamp": "number",
    "facility": "fields",
}
Rows = list[dict[str, Any]]


def prompt_file(task: str) -> Path:
    return DATA / "answer_tasks" / task / "prompt.txt"


def split(task: str, seed: int, test_rows: int, for_tuning: bool = False) -> tuple[Rows, Rows]:
    """Labelled rows and test rows. `for_tuning` takes the second from the training file too."""
    train, test = (
        [json.loads(line) for line in prompt_file(task).with_name(name).read_text().splitlines()]
        for name in ("train.jsonl", "test.jsonl")
    )
    random.Random(seed).shuffle(train)
    return train[:LABELS], (train[LABELS:] if for_tuning else test)[:test_rows]


def as_reply(answer: Any) -> str:
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)


def grade(task: str, row: dict[str, Any], reply: str) -> float:
    answer = last_json(reply) if METRIC[task] == "fields" else reply
    return METRICS[METRIC[task]](row["answer"], answer).score


def score_request(task: str, request: dict[str, Any], rows: Rows, endpoint: str) -> float:
    """Send a prompt.json for each row, as an application with no promptkit would."""
    client = openai.OpenAI(base_url=endpoint, api_key="none")

    def score(row: dict[str, Any]) -> float:
        messages = [
            {**message, "content": message["content"].replace("{{text}}", row["text"])}
            for message in request["messages"]
        ]
        reply = client.chat.completions.create(model="any", **{**request, "messages": messages})
        return grade(task, row, reply.choices[0].message.content or "")

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return round(fmean(pool.map(score, rows)), 4)


def all_rows_pasted(task: str, labelled: Rows) -> dict[str, Any]:
    """The cheapest baseline: the given prompt, with every labelled row as a demonstration."""
    messages = [{"role": "system", "content": prompt_file(task).read_text().strip()}]
    for row in labelled:
        messages.append({"role": "user", "content": row["text"]})
        messages.append({"role": "assistant", "content": as_reply(row["answer"])})
    messages.append({"role": "user", "content": "{{text}}"})
    return {"messages": messages, "temperature": 0, "max_tokens": 256}


def best_constant_score(task: str, rows: Rows) -> float:
    """The best of the rows' answers as a reply to all, or of each field's commonest value."""
    answers = [row["answer"] for row in rows]
    replies = map(as_reply, [*answers, _commonest(answers)])
    return round(max(fmean(grade(task, row, reply) for row in rows) for reply in replies), 4)


def _commonest(values: list[Any]) -> Any:
    if not isinstance(values[0], dict):
        return mode(values)
    always = [key for key in values[0] if all(key in value for value in values)]
    return {key: _commonest([value[key] for value in values]) for key in always}
