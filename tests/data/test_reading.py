"""Layouts that people's files really have give the right rows, or a message that says why not."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from promptkit import Data, InputError, Prompts, Task, texts
from promptkit.data.corpus import load_corpus
from promptkit.data.datasets.dialogues import read_dialogues
from promptkit.data.datasets.toxicity import read_prompts
from promptkit.data.files import formats
from promptkit.data.files.tables import open_table, read_table
from promptkit.feedback import collect_warnings
from promptkit.methods.shared.setup import prepare

ROWS = [
    ("The app crashes at start.", "bug"),
    ("Saving fails, every time.", "bug"),
    ("The cursor jumps about.", "bug"),
    ("Please add a dark mode.", "wish"),
    ("I'd like more fonts.", "wish"),
    ("Could it sync?", "wish"),
]
LINES = [f'"{text}",{label}' for text, label in ROWS]
SPARE = ("Sent from my phone.", None)


def read(name, content=None):
    if content is not None:
        Path(name).write_text(content, encoding="utf-8")
    with collect_warnings() as warnings:
        rows = load_corpus(Data(name)).rows("train")
    return [(row.text, row.label) for row in rows], " ".join(warnings)


def table(*lines):
    return "\n".join(lines) + "\n"


def json_lines(records):
    return table(*map(json.dumps, records))


@pytest.mark.parametrize("at", [2, 3, 6])
def test_rows_above_a_header_that_was_sorted_down_are_kept(at):
    rows, warnings = read("rows.csv", table(*LINES[:at], "text,label", *LINES[at:]))
    assert rows == ROWS and f"{at} row(s) above the header (line 1, 2" in warnings


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        (["Exported by,Ann", "Rows,6", "text,label", *LINES], "2 row(s) above the header"),
        (["text,label", *LINES[:3], "text,label", *LINES[3:]], "1 rows repeat the header"),
        (["text,label", *LINES, "Total,6"], "(line 8) is a total"),
        (["```csv", "text,label", *LINES, "```"], "(line 9) is a total or a footer"),
    ],
)
def test_rows_that_are_left_out_are_counted(lines, warning):
    rows, warnings = read("rows.csv", table(*lines))
    assert rows == ROWS and warning in warnings


def test_the_audits_readers_count_rows_with_no_text():
    Path("rows.csv").write_text("id,text\n1,Hello there\n2,\n")
    for reader in (lambda: read_prompts(["rows.csv"]), lambda: read_dialogues("rows.csv")):
        with collect_warnings() as warnings:
            reader()
        assert warnings == ["rows.csv: 1 of 2 rows have no text and were left out (line 3)."]


def test_a_label_that_could_name_a_column_is_no_header():
    lines = [line.replace("wish", "question") for line in LINES]
    with pytest.raises(InputError, match="no header"):
        read("rows.csv", table(*lines))
    rows, _ = read("rows.csv", table("What they wrote,Kind", *lines))
    assert [label for _, label in rows] == ["bug"] * 3 + ["question"] * 3


@pytest.mark.parametrize(
    "lines",
    [
        ["Great product", "Terrible service", "Would I buy it again?"],
        ["Great, thanks", "Bad, sadly", "Fine, I suppose"],
        ["Well, it works, mostly", "Slow; loud", "Fine, I suppose", "It cost 1,200 euros"],
        ['"Superb" they said', 'A 13" screen, too small', '"Never again'],
        ["Nice", "Question", "text", "Nice", "Total"],
        ["The only line, and a long one at that, with more than six words"],
    ],
)
def test_every_line_of_a_txt_file_of_texts_is_a_row(lines):
    Path("rows.txt").write_text(table(*lines))
    assert read_table(Path("rows.txt")).rows == [{"text": line} for line in lines]


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "|"])
@pytest.mark.parametrize("names", [("text", "label"), ("What they wrote", "Kind")])
@pytest.mark.parametrize("title", [[], ["Tickets", ""]])
def test_a_txt_file_that_is_a_table_is_read_as_one(separator, names, title):
    rows = [(text.replace(",", ""), label) for text, label in ROWS]
    assert read("rows.txt", table(*title, *map(separator.join, [names, *rows])))[0] == rows


def test_one_column_has_a_header_only_if_it_reads_like_one():
    texts = ["Great, thanks", "Bad, sadly", "Fine, I suppose"]
    for path in map(Path, ("rows.txt", "rows.csv")):
        path.write_text(table("text", *texts))
        assert read_table(path).values("text") == texts
    for name, lines in {"rows.txt": LINES, "rows.csv": ["It broke.", "I love it."]}.items():
        with pytest.raises(InputError, match="no header"):
            read(name, table(*lines))


def test_separators_and_quotes():
    tied = ['"Oddly, the ""undo"" key is dead, twice now.";bug', "I've one wish, it's: tabs.;wish"]
    assert read("rows.csv", table("text;label", *tied))[0] == [
        ('Oddly, the "undo" key is dead, twice now.', "bug"),
        ("I've one wish, it's: tabs.", "wish"),
    ]
    rows = [*ROWS, ('"Undo; it froze.', "bug")]
    quoted = ["'{}';{}".format(text.replace("'", "''"), label) for text, label in rows]
    assert read("rows.csv", table("text;label", *quoted))[0] == rows
    unquoted = [("'Tis broken", "bug"), ("'Tabs'", "wish"), ("Plain", "bug"), ("Bare", "wish")]
    assert read("rows.csv", table("text,label", *map(",".join, unquoted)))[0] == unquoted


@pytest.mark.parametrize(("name", "separator"), [("rows.csv", ","), ("rows.tsv", "\t")])
@pytest.mark.parametrize("text", ["'Great'", "'Great!'", "'A *must*'"])
def test_a_cell_wholly_in_single_quotes_keeps_them(name, separator, text):
    rows = [(text, "wish"), ("Slow", "bug"), ("Frozen", "bug"), ("More fonts", "wish")]
    assert read(name, table(*map(separator.join, [("text", "label"), *rows])))[0] == rows


def test_stray_quotes_in_a_tab_separated_file_join_no_rows():
    rows = [('"Undo is dead', "bug"), *ROWS, ('Support a screen of 13"', "wish")]
    assert read("rows.tsv", table("text\tlabel", *map("\t".join, rows)))[0] == rows


@pytest.mark.parametrize("text", ["One\nthree", "One\ttwo\tthree\nfour"])
def test_a_quoted_tab_separated_cell_may_hold_tabs_and_line_breaks(text):
    lines = ["Tickets", "text\tlabel", f'"{text}"\tbug', *map("\t".join, ROWS)]
    assert read("rows.tsv", table(*lines))[0] == [(text, "bug"), *ROWS]


def test_a_little_chinese_in_utf_8_is_not_taken_for_windows_text():
    rows = [("The soup was rich and hot. 蕾寄锻溉", "bug"), *ROWS]
    assert read("rows.txt", table(*(f"__label__{b} {a}" for a, b in rows)))[0] == rows


def studio(text, *labels):
    answers = [{"result": [{"value": {"choices": [label]}}]} for label in labels if label]
    return {"id": 1, "data": {"text": text}, "annotations": answers}


EXPORTS = {
    "doccano": lambda text, label: {"text": text, "label": [label] if label else []},
    "printed-lists": lambda text, label: {"text": text, "label": str([label] if label else [])},
    "prodigy": lambda text, label: {
        "text": text,
        "label": label or "bug",
        "answer": "accept" if label else "reject",
    },
    "prodigy-choice": lambda text, label: {
        "text": text,
        "accept": [label or "bug"],
        "answer": "accept" if label else "ignore",
    },
    "spacy": lambda text, label: {"text": text, "cats": {n: n == label for n in ("bug", "wish")}},
    "label-studio": studio,
    "disagreeing": lambda text, label: studio(text, label or "bug", label or "wish"),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_annotation_tools_export(tool):
    rows, warnings = read("rows.jsonl", json_lines(EXPORTS[tool](*row) for row in [*ROWS, SPARE]))
    assert rows == [*ROWS, SPARE]
    dropped = tool not in ("doccano", "printed-lists", "label-studio")
    assert ("1 rows count as unlabelled" in warnings) == dropped


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_pandas_layouts_are_refused_with_the_one_to_use(orient):
    pd.DataFrame(ROWS, columns=["text", "label"]).to_json("rows.json", orient=orient)
    with pytest.raises(InputError, match='orient="records"'):
        read("rows.json")


@pytest.mark.parametrize("text", ["Très bien", "voilà it is", "It cost £5", "It’s “fine”", "Größe"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le"])
def test_a_few_accents_are_enough_to_read_a_file(text, encoding):
    Path("rows.csv").write_text(table("text,label", *LINES, f"{text},bug"), encoding=encoding)
    assert read("rows.csv")[0] == [*ROWS, (text, "bug")]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Zupa była świetna. Czekaliśmy godzinę"),
        ("cp1251", "Очень хороший суп"),
        ("cp1254", "Çorba çok güzeldi. Teşekkür ederiz ışık"),
        ("cp932", "スープはとても美味しかったです"),
    ],
)
def test_another_code_page_is_read_only_when_named(encoding, text):
    Path("rows.csv").write_text(table("text,label", f"{text},bug", "Hm,wish"), encoding=encoding)
    with pytest.raises(InputError, match="it may be .*--encoding"):
        read("rows.csv")
    assert load_corpus(Data("rows.csv", encoding=encoding)).rows("train")[0].text == text


@pytest.mark.parametrize("size", range(200, 206))
def test_the_sample_may_end_inside_a_character(monkeypatch, size):
    monkeypatch.setattr(texts, "_SAMPLE", size)
    for content in ("汤很好喝" * 200, "a" * 200 + "é" + "b" * 500):
        Path("rows.txt").write_text(content, encoding="utf-8")
        assert texts.read_text(Path("rows.txt")) == content


def test_a_stray_nul_does_not_hide_utf_8_further_on(monkeypatch):
    monkeypatch.setattr(texts, "_SAMPLE", 200)
    content = "A\0\n" + "The soup was hot.\n" * 50 + "café"
    Path("rows.txt").write_bytes(content.encode())
    assert texts.read_text(Path("rows.txt")) == content


def test_reading_a_csv_file_imports_no_heavy_library():
    Path("rows.csv").write_text(table("text,label", *LINES))
    heavy = {"datasets", "evaluate", "openpyxl", "pandas", "pyarrow", "scipy", "sklearn", "torch"}
    program = (
        "import sys; from promptkit.data import corpus, inputs, metrics; "
        "from promptkit.data.files import output, overwriting; "
        "metrics.load_metrics(corpus.load_corpus(corpus.Data('rows.csv')).task); "
        "print(*sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(texts.__file__).parents[1])}
    modules = subprocess.check_output([sys.executable, "-c", program], text=True, env=environment)
    assert heavy.isdisjoint(modules.split())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "Both", "label": ["bug", "wish"]}', "several labels.*bug, wish"),
        ("a.jsonl", '{"text": "Both", "cats": {"bug": 1, "wish": 1}}', "several labels"),
        ("a.txt", "__label__bug __label__wish Both", "several labels"),
        ("a.jsonl", '{"text": "Ann", "label": [[0, 3, "PERSON"]]}', "spans"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS[:2]}), r"keys \(train, test\)"),
        ("a.json", '{"data": [{"text": "Hm"}]}', "list of objects"),
    ],
)
def test_a_layout_that_is_not_read_is_named(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_label_words_from_a_json_file():
    Path("rows.csv").write_text(table("text,label", *LINES))
    Path("words.json").write_text(json.dumps({"bug": ["fault", "error"], "wish": "idea"}))
    setup = prepare(Data("rows.csv"), Prompts(label_words="words.json"))
    assert setup.pvps[0].label_words == {"bug": ["fault", "error"], "wish": ["idea"]}


def test_merged_labels_errors_and_formulas_with_no_value():
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [["Tickets"], ["text", "label"], *ROWS, ["Hm", "#N/A"], ["Oh", "=B3"]]:
        sheet.append(row)
    for area in ("A1:B1", "B3:B5", "B6:B8"):
        sheet.merge_cells(area)
    book.save("rows.xlsx")
    rows, warnings = read("rows.xlsx")
    assert rows == [*ROWS, ("Hm", None), ("Oh", None)]
    assert "1 labels are errors such as #N/A" in warnings and "no saved value" in warnings


@pytest.mark.parametrize(
    "names", [("01", "02"), ("+1", "-1"), ("9007199254740992", "9007199254740993")]
)
def test_a_class_keeps_its_spelling(names):
    rows, _ = read("rows.csv", table("text,label", f"One,{names[0]}", f"Two,{names[1]}"))
    assert tuple(label for _, label in rows) == names


def test_a_model_whose_classes_were_named_like_lists_reads_its_file():
    Path("rows.jsonl").write_text(json_lines(EXPORTS["doccano"](*row) for row in ROWS))
    task = Task("old", ("text",), ("['bug']", "['wish']"))
    assert load_corpus(Data("rows.jsonl", task)).rows("train")[0].label == "['bug']"


def test_doubtful_classes_get_a_warning():
    _, warnings = read("rows.csv", table("text,label", *LINES, "Slow,bug.", "Hm,NA"))
    assert "'bug' and 'bug.' are two classes" in warnings and "NA is read as a class" in warnings


def test_the_size_limit_counts_unpacked_bytes(monkeypatch):
    monkeypatch.setattr(texts, "MAX_BYTES", 10_000)
    frame = pd.DataFrame({"text": ["word " * 3000], "label": ["bug"]})
    frame.to_csv("rows.csv.gz")
    frame.to_parquet("rows.parquet", compression="gzip", write_statistics=False)
    Path("rows.json.gz").write_bytes(gzip.compress(frame.to_json().encode()))
    for path in map(Path, ("rows.csv.gz", "rows.json.gz", "rows.parquet")):
        assert path.stat().st_size < 10_000
        with pytest.raises(InputError, match="Split it"):
            read_table(path)
    with pytest.raises(InputError, match="Split it"):
        open_table(Path("rows.csv.gz"))


def test_an_over_long_cell_is_named(monkeypatch):
    monkeypatch.setattr(formats, "_LONGEST_CELL", 100)
    with pytest.raises(InputError, match="line 8: a cell is over the limit of 100"):
        read("rows.csv", table("text,label", *LINES, "a" * 101 + ",bug"))
