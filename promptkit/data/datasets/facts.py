"""Reading a file of facts: a subject and its one-word answer on each row."""

from dataclasses import replace

from promptkit.data.columns import require_column
from promptkit.data.corpus import Corpus, Data
from promptkit.data.examples import read_examples
from promptkit.data.sources import read_source
from promptkit.errors import InputError
from promptkit.prompts import facts

# The setting of Perez, Kiela and Cho (2021).
DEFAULT_FACTS = 5


def load_facts(data: Data) -> Corpus:
    """Read LAMA's facts as a corpus. Facts have no classes, so `k` counts them in all."""
    if data.source is None or data.task is not None:
        raise InputError("Prompts with [X] and [Y] need a file of facts as --data, and no --task.")
    layout = data.layout(facts.TASK, [facts.OBJECT])
    tables = read_source(data.source, layout, facts.TASK)
    if "file" in tables:
        tables = {"train": tables["file"]}
    if data.test is not None:
        tables["test"] = next(iter(read_source(data.test, layout, facts.TASK).values()))
    examples = {}
    for split, table in tables.items():
        require_column(table, facts.OBJECT)
        _, rows = read_examples(table, facts.TASK, None, data.text_columns, with_labels=False)
        examples[split] = [
            replace(row, label=facts.ANSWER) if row.field(facts.OBJECT) else row for row in rows
        ]
    options = replace(data, k=DEFAULT_FACTS if data.k is None else data.k)
    return Corpus(facts.TASK, options, tables, examples)
