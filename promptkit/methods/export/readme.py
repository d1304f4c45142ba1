"""The page that goes with an export, for the engineer who serves it."""

from typing import TypedDict

from promptkit.prompts.task import Task
from promptkit.texts import as_line

_PAGE = """# Text classifier: {name}

Labels, in the order of the graph's `probabilities`: {labels}.

{origin} It was checked on {checked_rows} rows{unseen}. `agreement` is the share of them on which a
graph gives the original model's answer. Times are for one row at a time, on the machine that made
this folder. `model.onnx` was within {difference_from_torch:.1g} of torch's probabilities.

| File | Agreement | MB | ms a row |
|---|---|---|---|
{table}

## Running it

Run `pip install onnxruntime tokenizers`, and then this in the folder. {reading}

```python
import json
import onnxruntime
from tokenizers import Tokenizer

labels = json.load(open("config.json", encoding="utf-8"))["id2label"]
session = onnxruntime.InferenceSession("model.onnx")
rows = Tokenizer.from_file("tokenizer.json").encode_batch({texts})
inputs = {{"input_ids": [r.ids for r in rows], "attention_mask": [r.attention_mask for r in rows]}}
for probabilities in session.run(["probabilities"], inputs)[0]:
    print({answer})
```

The tokenizer cuts and pads the texts by itself. The folder also opens in transformers, with
`AutoModelForSequenceClassification.from_pretrained`.{int8}
"""
_ONE_LABEL = "labels[str(probabilities.argmax())], probabilities.max()"
_MULTI_LABEL = "[labels[str(n)] for n, p in enumerate(probabilities) if p > 0.5]"
_INT8 = " With `model_int8.onnx`, a row's probabilities vary a little with the rest of its batch."


class GraphDetails(TypedDict):
    file: str
    agreement: float
    megabytes: float
    milliseconds_a_row: float


class ExportDetails(TypedDict):
    student: str | None
    learnt_rows: int
    checked_rows: int
    graphs: list[GraphDetails]
    difference_from_torch: float


def readme(task: Task, pairs: bool, details: ExportDetails) -> str:
    student = as_line(details["student"], "markdown")
    fields = as_line(list(task.fields), "markdown")
    texts = ("The first text.", "Another, which is longer than the first.")
    reading = f"Give each row as its {fields}, joined by spaces." if task.fields[1:] else ""
    answer = _MULTI_LABEL if task.multi_label else _ONE_LABEL
    if task.range:
        answer = f"{task.range[0]:g} + {task.range[1] - task.range[0]:g} * probabilities[1]"
    distilled = f"This is {student}, taught on {details['learnt_rows']} rows by a promptkit model."
    table = [f"| {' | '.join(map(as_line, graph.values()))} |" for graph in details["graphs"]]
    return _PAGE.format(
        **details,
        name=as_line(task.name, "markdown"),
        labels="; ".join(as_line(label, "markdown") for label in task.labels),
        origin=distilled if student else "This is a promptkit model, exported as it is.",
        unseen=" that it did not learn from" if student else "",
        table="\n".join(table),
        reading=f"Give each row as a pair: {fields}." if pairs else reading,
        texts=[texts] if pairs else list(texts),
        answer=answer,
        int8=_INT8 * (len(table) > 1),
    )
