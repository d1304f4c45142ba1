import json
import re
from pathlib import Path

import pandas as pd
import pytest

import promptkit
from promptkit.data.files.tables import read_table
from tests.helpers import read_csv, write_csv
from tests.methods.optimize.scripted import write_rows


def extracts(body):
    """It keeps to the row's words only under a schema that holds it to them."""
    text = body["messages"][-1]["content"]
    if "Nowhere" in text or not (city := re.search(r"City\d+", text)):
        return "I cannot say."
    is_held = "$defs" in json.dumps(body.get("response_format"))
    return json.dumps({"city": city[0] if is_held else "Paris", "trip": {"days": 2}})


def trips(numbers):
    return [
        {"text": f"To City{n}", "answer": {"city": f"City{n}", "trip": {"days": 2}}}
        for n in numbers
    ]


@pytest.fixture
def found(cli, flags, server):
    server.chat = extracts
    write_rows("train.jsonl", trips(range(16)))
    write_rows("test.jsonl", trips(range(20, 30)))
    return cli(*flags, "--metric", "fields", "--test", "test.jsonl")


def test_the_run_scores_what_it_reported_and_prompt_json_less(cli, found, server):
    assert found["chosen"]["form"] == "spans" and found["details"]["pasted"]["score"] == 0.5
    write_rows("test.jsonl", trips(range(14, 30)))
    scored = cli("evaluate", "run", "--data", "test.jsonl", "--endpoint", server.url)
    assert (scored["metrics"], scored["n_seen"]) == (found["metrics"], 2)
    assert "--endpoint" in cli.refuses("evaluate", "run", "--data", "test.jsonl")


def test_a_replys_keys_stay_text_and_apart_in_a_sheet(cli, found, server):
    server.chat = lambda body: '{"=1+1": "=2+2", "City": "a", "city": "b", "check": "c"}'
    write_csv("new.csv", [{"wish": "To City5"}])
    reading = ["--text-columns", "wish", "--endpoint", server.url]
    cli("predict", "run", "--data", "new.csv", *reading, "--output", "out.csv")
    (row,) = read_csv("out.csv")
    assert (row["'=1+1"], row["City"], row["city_new"], row["check_new"]) == (
        "'=2+2",
        "a",
        "b",
        "c",
    )
    assert "No row has an answer" in cli.refuses("evaluate", "run", "--data", "out.csv", *reading)


def test_a_loaded_run_answers_one_row_or_many(found, server):
    loaded, (row,) = promptkit.load("run", endpoint=server.url), trips([77])
    assert loaded.predict(row["text"]) == loaded.predict({"Text": row["text"]}) == row["answer"]
    assert loaded.predict(pd.DataFrame([row, row])) == [row["answer"]] * 2


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_a_sheet_gets_a_column_for_each_field(cli, found, server, suffix):
    rows = [{"id": "a", "text": "To City50", "answer": '{"city": "Rome"}', "city": "mine"}]
    rows += [{"id": t, "text": t, "answer": "", "city": ""} for t in ("To City51", "Nowhere")]
    write_csv("new.csv", rows)
    command = [
        "predict",
        "run",
        "--data",
        "new.csv",
        "--endpoint",
        server.url,
        "--output",
        f"out.{suffix}",
    ]
    predictions = cli(*command)["predictions"]
    assert predictions[2] == {"id": "Nowhere", "answer": None, "confidence": None}
    table = read_table(Path(f"out.{suffix}"))
    assert table.values("city") == ["mine", "", ""] and table.values("trip.days") == ["2", "2", ""]
    assert table.values("city_new") == ["City50", "City51", ""]
    assert table.values("label_source") == ["given", "predicted", "unanswered"]
    assert table.values("check") == ["", "yes", "yes"]
    cli(*command)
    again = cli("evaluate", "run", "--data", f"out.{suffix}", "--endpoint", server.url)
    assert (again["n_test"], again["metrics"]["score"]) == (1, 0)


@pytest.mark.parametrize(
    "correction", [{"city": "Oslo"}, {"answer": '{"city": "Oslo", "trip": {"days": 2}}'}]
)
def test_a_correction_stands_and_a_guess_is_no_label(cli, found, server, correction):
    write_csv("new.csv", [{"text": "To City60"}, {"text": "To City61"}])
    predict = ["predict", "run", "--endpoint", server.url, "--data"]
    cli(*predict, "new.csv", "--output", "out.csv")
    first, second = read_csv("out.csv")
    write_csv("out.csv", [first | correction, second])
    assert "correction of yours" in cli.refuses(*predict, "new.csv", "--output", "out.csv")
    cli(*predict, "out.csv", "--output", "next.csv")
    rows = read_csv("next.csv")
    assert [row["label_source"] for row in rows] == ["given", "predicted"] and rows[
        0
    ].keys() == first.keys()
    assert json.loads(rows[0]["answer"]) == {"city": "Oslo", "trip": {"days": 2}}


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize("flag", ["--pvps", "--label-separator"])
def test_a_flag_for_classes_is_refused(cli, found, server, command, flag):
    reading = ["--data", "test.jsonl", "--endpoint", server.url]
    assert f"{flag} is for classes" in cli.refuses(command, "run", *reading, flag, "x")


def test_a_moved_run_gives_its_prompt_where_it_is_now(cli, flags, found):
    Path("run").rename("moved")
    again = cli(*flags, "--metric", "fields", "--test", "test.jsonl", "--out", "moved")
    assert Path(again["details"]["prompt_file"]) == Path("moved/prompt.json")


def test_a_test_row_that_the_prompt_quotes_is_a_label_and_is_not_scored(cli, flags):
    Path("prompt.md").write_text("Route it. Ticket 100 is about my invoice: billing.")
    result = cli(*flags, "--test", "test.jsonl", "--effort", "quick")
    assert (result["labels_used"], result["n_test"], result["n_seen"]) == (33, 29, 1)


def test_half_an_emoji_is_sent_as_a_question_mark(cli, flags, server):
    server.chat = extracts
    write_rows("train.jsonl", [{**row, "text": row["text"] + "\ud83d"} for row in trips(range(16))])
    cli(*flags, "--metric", "fields", "--effort", "quick")
    reading = ["--data", "train.jsonl", "--endpoint", server.url]
    assert len(cli("predict", "run", *reading, "--output", "out.csv")["predictions"]) == 16
    assert server.requests[-1]["messages"][-1]["content"].endswith("?")
    assert "\\ud83d" not in json.dumps(server.requests)
