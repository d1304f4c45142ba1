import json
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from promptkit import Data, InputError, Task
from promptkit.data.choices import choice_columns, shuffle_choices
from promptkit.data.corpus import load_corpus
from promptkit.data.files.output import write_table
from promptkit.data.metrics import load_metrics, measure
from promptkit.feedback import collect_warnings
from promptkit.prompts.example import Example
from tests.helpers import read_csv

ROWS = [("Très bien, merci", "good"), ('He said "no"; twice', "bad"), ("NA", "bad"), ("Fine", None)]
CSV = 'text,label\n"Très bien, merci",good\n"He said ""no""; twice",bad\nNA,bad\nFine,\n'
SEMICOLONS = 'text;label\nTrès bien, merci;good\n"He said ""no""; twice";bad\nNA;bad\nFine;\n'


def read(path, **options):
    return [(row.text, row.label) for row in load_corpus(Data(path, **options)).rows("train")]


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode(),
        CSV.encode("utf-8-sig"),
        CSV.encode("utf-16"),
        CSV.encode("cp1252"),
        CSV.replace("è", "e\u0300").encode(),
        CSV.replace("\n", "\r\n").encode(),
        CSV.replace("text,label", " Text ,LABEL").replace("NA,bad", "NA,bad ").encode(),
        CSV.replace("\n", ",,\n").encode(),
        CSV.replace("\nNA", "\n\n,\nNA").encode(),
        ("Reviews, March\n\n" + CSV).encode(),
        SEMICOLONS.encode(),
        ("My reviews;\n" + SEMICOLONS).encode(),
        'text\tlabel\nTrès bien, merci\tgood\nHe said "no"; twice\tbad\nNA\tbad\nFine\t\n'.encode(),
    ],
)
def test_ways_of_saving_a_csv(content):
    Path("rows.csv").write_bytes(content)
    assert read("rows.csv") == ROWS


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_every_format_reads_what_was_written(suffix):
    write_table(Path(f"rows.{suffix}"), [{"text": text, "label": label} for text, label in ROWS])
    assert read(f"rows.{suffix}") == ROWS


def test_pandas_files_with_blank_integer_labels():
    frame = pd.DataFrame({"text": ["a b", "c d", "e f"], "label": [0, None, 1]})
    frame.to_json("rows.json", orient="records")
    frame.to_parquet("rows.parquet")
    frame.to_csv("rows.csv")
    for name in ("rows.json", "rows.parquet", "rows.csv"):
        assert read(name) == [("a b", "0"), ("c d", None), ("e f", "1")]


def test_the_sheet_with_the_table_is_found():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Rows")
    for cells in [["Survey"], [], ["Text", "Label"], *ROWS]:
        sheet.append(cells)
    book.save("rows.xlsx")
    with collect_warnings() as warnings:
        assert read("rows.xlsx") == read("rows.xlsx", sheet="rows") == ROWS
    assert "--sheet" in warnings[0]


def test_one_column_keeps_its_commas():
    Path("rows.csv").write_text('text\nGood, really\n"Bad, sadly"\nFine\n')
    assert [text for text, _ in read("rows.csv", task="demo")] == [
        "Good, really",
        "Bad, sadly",
        "Fine",
    ]


def test_columns_are_guessed_without_usual_names():
    lines = [f"{n},what the customer wrote {n},{'ab'[n % 2]}x" for n in range(8)]
    Path("rows.csv").write_text("\n".join(["ticket,Feedback,Team", *lines]))
    task = load_corpus(Data("rows.csv")).task
    assert (task.fields, task.label_column, task.labels) == (("Feedback",), "Team", ("ax", "bx"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nok,positive\nbad,negativ\n", "rows.csv, line 3.*Did you mean 'negative'"),
        ("text,label\nok,positive\nbad, sadly,negative\n", "line 3: 3 cells"),
        ('text,label\n"ok,positive\nbad,negative\n', "line 2"),
        ("nice,positive\nawful,negative\nsuper,positive\n", "no header"),
        ("text,Text,label\na,b,positive\n", "one name"),
        ("text,label\n", "no rows"),
        ("", "empty"),
    ],
)
def test_bad_files_name_the_place(content, message):
    Path("rows.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read("rows.csv", task="demo")


def test_blank_texts_are_reported_by_line_in_the_unlabelled_file_too(demo):
    Path("pool.csv").write_text("id,text\n1,fine\n2,\n")
    with collect_warnings() as warnings:
        corpus = load_corpus(Data(demo, unlabeled="pool.csv"))
    assert [row.text for row in corpus.draw(0).unlabelled] == ["fine"]
    assert warnings == ["pool.csv: 1 of 2 rows have no text and were left out (line 3)."]


def test_draws_are_seeded_nested_and_blind():
    small, large = (load_corpus(Data(k=k)).draw(7) for k in (2, 16))
    assert Counter(row.label for row in large.labelled) == {"negative": 16, "positive": 16}
    assert all(row in large.labelled for row in small.labelled)
    assert large == load_corpus(Data()).draw(7) != load_corpus(Data()).draw(8)
    assert {row.label for row in large.unlabelled} == {None}
    assert len({row.text for row in large.labelled + large.unlabelled}) == 140


def test_k_defaults_to_every_row_of_a_users_file_and_is_otherwise_literal(demo):
    assert len(load_corpus(Data(demo)).draw(0).labelled) == 140
    assert load_corpus(Data(demo, k=0)).draw(0).labelled == []
    with pytest.raises(InputError, match="negative has 70"):
        load_corpus(Data(demo, k=71)).draw(0)


def test_the_hub_route_on_a_local_data_set(tmp_path):
    import datasets

    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["neg", "pos"])
    )
    (tmp_path / "set").mkdir()
    for split, labels in {"train": [0, 1], "validation": [1, 0], "test": [-1, -1]}.items():
        rows = datasets.Dataset.from_dict({"text": ["a", "b"], "label": labels}, features)
        rows.to_parquet(tmp_path / "set" / f"{split}.parquet")
    corpus = load_corpus(Data(f"hf:{tmp_path / 'set'}"))
    assert [row.label for row in corpus.rows("test")] == ["pos", "neg"]
    corpus = load_corpus(Data(f"hf:{tmp_path / 'set'}", task="mr"))
    assert [row.label for row in corpus.rows("train")] == ["negative", "positive"]


@pytest.mark.parametrize(
    ("task", "file", "rows", "first"),
    [
        ("sst2", "original_formats/SST-2/dev.tsv", 200, "positive"),
        ("rte", "original_formats/RTE/dev.tsv", 200, "not_entailment"),
        ("ag_news", "original_formats/ag_news/test.csv", 200, "Business"),
        ("cb", "original_formats/CB/val.jsonl", 56, "contradiction"),
        ("rte", "original_formats/RTE/val.jsonl", 200, "not_entailment"),
        ("trec", "original_formats/TREC/TREC_10.label", 200, "number"),
        ("trec", "lm_bff_splits/trec/train.csv", 96, "location"),
        ("boolq", "fewglue/BoolQ/train.jsonl", 32, None),
    ],
)
def test_files_as_their_authors_ship_them(shared, task, file, rows, first):
    examples = read(shared / file, task=task)
    assert len(examples) == rows and all(label for _, label in examples)
    assert first in (None, examples[0][1])


def test_glue_quotes_stay_as_they_are(shared):
    lines = (shared / "original_formats/RTE/dev.tsv").read_text().splitlines()[1:]
    expected = [" ".join(cell.strip() for cell in line.split("\t")[1:3]) for line in lines]
    assert [t for t, _ in read(shared / "original_formats/RTE/dev.tsv", task="rte")] == expected


def test_shuffled_choices_keep_the_right_answer_and_move_it():
    rows = [Example({"choice1": "no", "choice2": "yes"}, ("choice1",), "choice2")] * 40
    moved = shuffle_choices(rows, choice_columns(Task.load("copa").pvps), seed=0)
    assert {row.field(row.label) for row in moved} == {"yes"}
    assert {row.label for row in moved} == {"choice1", "choice2"}


def test_metrics_and_an_evaluate_module():
    Path("wrong").mkdir()
    Path("wrong/wrong.py").write_text(
        "import datasets\nimport evaluate\n\nclass Wrong(evaluate.Metric):\n"
        "    def _info(self):\n        n = datasets.Value('int32')\n"
        "        features = datasets.Features(predictions=n, references=n)\n"
        "        return evaluate.MetricInfo('', '', features)\n"
        "    def _compute(self, predictions, references):\n"
        "        return {'wrong': sum(p != r for p, r in zip(predictions, references))}\n"
    )
    task = Task("t", ("text",), ("yes", "no"))
    rows = [Example({}, (), label) for label in ("yes", "no", "no", "no", None)]
    log_probs = np.log([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8], [np.nan] * 2, [0.5, 0.5]])
    scores = measure(rows, log_probs, task, load_metrics(task, ["f1", "matthews", "./wrong"]))
    assert (scores.n_test, scores.n_skipped) == (3, 1)
    assert scores.metrics == pytest.approx(
        {"accuracy": 2 / 3, "f1": 2 / 3, "matthews": 0.5, "wrong": 1}
    )


def test_text_never_becomes_a_formula():
    rows = [{"text": "=1+1", "change": "-3"}]
    for name in ("out.csv", "out.xlsx", "out.json"):
        write_table(Path(name), rows)
    assert read_csv("out.csv") == [{"text": "'=1+1", "change": "-3"}]
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert json.loads(Path("out.json").read_text()) == rows


def test_no_break_spaces_and_nuls_read_as_the_clean_text(tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\nA\xa0joy\0,good\nA bore,bad\n")
    rows = load_corpus(Data(tmp_path / "rows.csv")).rows("train")
    assert [row.text for row in rows] == ["A joy", "A bore"]
    (tmp_path / "task.yaml").write_text("fields:\xa0text\nlabels: [good, bad]\n")
    assert Task.load(tmp_path / "task.yaml").fields == ("text",)
