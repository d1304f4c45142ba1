import pandas as pd
import pytest

from tests.helpers import read_csv, write_csv
from tests.methods.fit.sheets import CLASSES, tickets


@pytest.fixture
def suggest(cli, counting):
    return lambda *more: cli("suggest", *counting[:2], *more)


def test_the_first_rows_cover_every_group_however_rare(suggest):
    rows = [*tickets(12, "billing"), *tickets(4, "shipping", "login")]
    data = write_csv("a.csv", [{"text": row["text"]} for row in rows])
    picks = suggest("--data", data, "--count", 3, "--output", "b.csv")["rows"]
    assert {rows[pick["id"] - 1]["label"] for pick in picks} == set(CLASSES)
    marked = {n: row for n, row in enumerate(read_csv("b.csv"), 1) if row["to_label"]}
    assert marked == {
        pick["id"]: {"text": pick["text"], "label": "", "to_label": "typical"} for pick in picks
    }


def test_a_group_that_has_a_label_is_passed_over(suggest):
    rows = [*tickets(1, "billing"), *tickets(8, label="", seed=1)]
    picks = suggest("--data", write_csv("a.csv", rows), "--count", 2)["rows"]
    assert {CLASSES[(pick["id"] - 2) % 3] for pick in picks} == {"shipping", "login"}


def test_the_loop_picks_hard_rows_and_says_what_that_does_to_the_estimate(cli, counting, suggest):
    mixed = [{"text": f"invoice parcel password {n}x", "label": ""} for n in range(6)]
    rows = [*tickets(4), *tickets(5, label="", seed=1), *mixed]
    pd.DataFrame(rows).to_excel("a.xlsx", index=False)
    assert "hard" not in str(cli("fit", *counting, "--data", "a.xlsx", "--out", "run")["warnings"])
    command = ["suggest", "run", "--data", "a.xlsx", "--count", 4, "--output", "b.xlsx"]
    picks = cli(*command)
    assert len({pick["id"] for pick in picks["rows"] if pick["id"] > 27}) >= 3
    assert "estimate" in str(picks["warnings"]) and picks["labels_used"] == 12
    sheet = pd.read_excel("b.xlsx")
    sheet.loc[sheet["to_label"].notna(), "label"] = "billing"
    sheet.to_excel("b.xlsx", index=False)
    assert "correction of yours" in cli.refuses(*command)
    result = cli("fit", *counting, "--data", "b.xlsx")
    assert result["labels_used"] == 16 and "4 rows were labelled because" in str(result["warnings"])
    again = suggest("--data", "b.xlsx", "--count", 2, "--output", "c.xlsx")["rows"]
    sheet = pd.read_excel("c.xlsx")
    assert list(sheet) == ["text", "label", "to_label"] and sheet["to_label"].count() == len(again)


def test_repeated_and_labelled_texts_are_never_suggested(cli, suggest):
    texts = ["the same words", "the same words", "other words", "done already", "done already"]
    rows = [{"text": text, "label": "x" * (n == 4)} for n, text in enumerate(texts)]
    result = suggest("--data", write_csv("a.csv", rows), "--count", 9)
    assert sorted(pick["id"] for pick in result["rows"]) == [1, 3] and result["warnings"]
    assert "none to suggest" in cli.refuses("suggest", "--data", write_csv("b.csv", tickets(1)))
    assert "is an input" in cli.refuses("suggest", "--data", "a.csv", "--output", "a.csv")
