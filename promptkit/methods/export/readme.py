"""The page that goes with an export, for the engineer who serves it."""

from typing import Any

from promptkit.prompts.task import Task
from promptkit.texts import described

_PAGE = """# Text classifier: {name}

Labels, in the order of the graph's `probabilities`: {labels}.

{origin} It was checked on {checked_rows} rows{unseen}. `agreement` is the share of them on which a
graph gives the original model's answer. Times are for one row at a time, on the machine that made
this folder. `model.onnx` was within {difference_from_torch:.1g} of torch's probabilities.

| File | Agreement | MB | ms a row |
|---|---|---|---|
{graphs}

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
_ONE = "labels[str(probabilities.argmax())], probabilities.max()"
_SEVERAL = "[labels[str(n)] for n, p in enumerate(probabilities) if p > 0.5]"
_INT8 = " With `model_int8.onnx`, a row's probabilities vary a little with the rest of its batch."


def readme(task: Task, pairs: bool, facts: dict[str, Any]) -> str:
    student, fields = (
        described(facts["student"], "markdown"),
        described(list(task.fields), "markdown"),
    )
    texts: list[Any] = ["The first text.", "Another, which is longer than the first."]
    reading = f"Give each row as its {fields}, joined by spaces." if task.fields[1:] else ""
    if pairs:
        texts, reading = [tuple(texts)], f"Give each row as a pair: {fields}."
    answer = _SEVERAL if task.multi_label else _ONE
    if task.range:
        answer = f"{task.range[0]:g} + {task.range[1] - task.range[0]:g} * probabilities[1]"
    distilled = f"This is {student}, taught on {facts['learnt_rows']} rows by a promptkit model."
    return _PAGE.format_map(
        facts
        | {
            "name": described(task.name, "markdown"),
            "labels": "; ".join(described(label, "markdown") for label in task.labels),
            "origin": distilled if student else "This is a promptkit model, exported as it is.",
            "unseen": " that it did not learn from" if student else "",
            "graphs": "\n".join(
                f"| {' | '.join(map(described, own.values()))} |" for own in facts["graphs"]
            ),
            "reading": reading,
            "texts": texts,
            "answer": answer,
            "int8": _INT8 * (len(facts["graphs"]) > 1),
        }
    )
