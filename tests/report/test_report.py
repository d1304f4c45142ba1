import csv
import html
import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import promptkit
from promptkit import Data, Run, Task
from promptkit.data.diagnostics import diagnose
from promptkit.runs.results import from_record
from promptkit.texts import as_line
from tests import stored
from tests.helpers import read_csv, row, write_csv

MARKUP = '<img src=x onerror="document.title=1"></td><script>document.title=2</script> $x$'


def test_diagnostics_by_hand():
    probabilities = np.array([[0.95, 0.05], [0.09, 0.91], [0.35, 0.65], [1.0, 1e-30]])
    rows = [replace(row(text=text), label="a") for text in "wxyz"]
    tables = diagnose(rows, np.log(probabilities), Task("t", ("text",), ("a", "b")))
    assert [tuple(cell.values()) for cell in tables["confusion"]] == [("a", "a", 2), ("a", "b", 2)]
    assert [mistake["text"] for mistake in tables["mistakes"]] == ["x", "y"]
    bins = [tuple(cell.values()) for cell in tables["calibration"]]
    np.testing.assert_allclose(bins, [(0.65, 0, 1), (2.86 / 3, 2 / 3, 3)])


@pytest.fixture
def hostile(tiny):
    """A run whose texts, labels and template are all markup."""
    labels = ["<b>&", "$a_b$"]
    write_csv(
        "rows.csv", [{"text": f"{MARKUP} {n // 2}", "label": labels[n % 2]} for n in range(8)]
    )
    pvp = promptkit.PVP("<i>{text} {mask}", dict(zip(labels, ["bad", "good"], strict=True)))
    return promptkit.zero_shot(Data("rows.csv"), pvp, tiny(), run=Run("=a&b_run"))


def test_the_page_in_a_browser(cli, hostile, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not browser:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    stored.unpack(stored.ARCHIVES[-1], tmp_path)
    runs = [
        hostile.run,
        *(f"runs/{name}" for name in json.loads(Path("commands.json").read_text())),
    ]
    page = Path(cli("report", *runs)["details"]["file"]).resolve()
    assert not re.search(r"""(src|href)=["'](?!data:)""", page.read_text())

    # The page forbids scripts, so a copy without that rule measures it, and shows that none runs.
    probe = """<script>onload = () => document.body.innerText = JSON.stringify({
        title: document.title, text: document.body.innerText,
        injected: document.querySelectorAll("i, td b, th b, td img, main script").length,
        broken: [...document.images].filter(image => !image.naturalWidth).length,
        overflow: document.documentElement.scrollWidth > innerWidth,
        leads: [...document.querySelectorAll("h1 + .verdict")].map(lead => lead.innerText),
        cut: [...document.querySelectorAll("figure:has(table)")]
            .filter(figure => figure.scrollWidth > figure.clientWidth).length,
        panels: [...document.querySelectorAll("h2")].map(heading => heading.innerText),
    })</script>"""
    page.write_text(re.sub("<meta http-equiv.*", "", page.read_text()) + probe)
    quiet = "disable-gpu no-first-run disable-background-networking disable-component-update"
    flags = ["headless", *quiet.split(), f"user-data-dir={tmp_path / 'browser'}", "dump-dom"]
    flags += ["window-size=500,900"]  # The narrowest that Chromium allows, for a phone's layout.
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags), page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.findall("<body>(.*)</body>", dom, re.S)[0]))
    assert MARKUP in seen["text"] and seen["title"].startswith("promptkit: =a&b_run")
    assert (seen["injected"], seen["broken"], seen["cut"], seen["overflow"]) == (0, 0, 0, False)
    assert len(seen["leads"]) == len(runs) + 1 and all(t.endswith(".") for t in seen["leads"])
    assert {title.partition(":")[0] for title in seen["panels"]} >= {
        *("Candidates", "Confusion", "The most confident mistakes", "Calibration", "Generations"),
        *("Learning curves", "Layers and controls", "Layers", "Transfer", "Stereotype score"),
        *("Expected maximum", "Toxic share"),
    }


def test_a_table_pools_seeds_and_flags_what_differs(cli, tiny):
    def run(name, *flags):
        return cli("train", "--model", tiny(), "--k", 2, "--updates", 2, "--out", name, *flags)

    scores = [seed["metrics"]["accuracy"] for seed in run("a", "--seeds", "1,2")["seeds"]]
    scores.append(run("b", "--seed", 3)["metrics"]["accuracy"])
    run("head", "--method", "head")
    run("other", "--k", 3, "--model", tiny("bert"), "--max-test", 9)
    printed = cli.text("report", "a", "b", "head", "other", "--table", "csv")
    pooled, head, other = csv.DictReader(io.StringIO(printed))
    assert (pooled["run"], pooled["n"], head["sd"]) == ("a + b", "3", "")
    assert [float(pooled[n]) for n in ("mean", "sd")] == pytest.approx(
        [np.mean(scores), np.std(scores)]
    )
    assert (head["differs_in"], other["differs_in"]) == ("", "labels, model, test rows")
    assert not Path("a/report.html").exists()


@pytest.mark.parametrize(("dtype", "pooled"), [("auto", True), ("bfloat16", False)])
def test_a_run_of_0_1_0_pools_with_a_new_one_of_the_same_settings(cli, tmp_path, dtype, pooled):
    stored.unpack(stored.ARCHIVES[0], tmp_path)
    options = "--data demo --k 3 --max-test 12 --effort quick --model roberta --updates 2"
    options += " --label-words negative=terrible,positive=great --seed 3 --out new"
    cli("train", *options.split(), *["--dtype", dtype] * (not pooled))
    rows = cli("report", "runs/train", "new", "--table", "csv")["details"]["tables"]["comparison"]
    assert [(line["run"], line["n"]) for line in rows] == (
        [("train + new", 3)] if pooled else [("train", 2), ("new", 1)]
    )


@pytest.mark.parametrize(
    ("medium", "shown"),
    [
        ("plain", "a_b (c: <é>\x1b, 0.3333)"),
        ("terminal", r"a_b (c: <é>\x1b, 0.3333)"),
        ("markdown", "a\\_b (c: \\<é\\>\x1b, 0.3333)"),
        ("latex", "a\\_b (c: \\textless{}é\\textgreater{}\x1b, 0.3333)"),
    ],
)
def test_a_value_is_escaped_for_where_it_is_shown(medium, shown):
    assert as_line({"a_b": {"c": ["<é>\x1b", 1 / 3], "d": None}}, medium) == shown


def test_names_stay_text_in_tables_and_no_file_is_lost(cli, hostile):
    assert r"=a\&b\_run & rows &" in cli.text("report", hostile.run, "--table", "latex")
    cli("report", hostile.run, "--table", "csv", "--output", "table.csv")
    assert read_csv("table.csv")[0]["run"] == "'=a&b_run"
    assert "--overwrite" in cli.refuses("report", hostile.run, "--output", "rows.csv")
    assert "not a promptkit run" in cli.refuses("report", ".")


def test_the_paths_in_a_moved_runs_result_follow_it():
    details = {"prompt_file": "old/prompt.json", "words_file": "old/model/words.txt"}
    result = from_record({"labels_used": 0, "run": "old", "details": details}, Path("new"))
    assert [Path(path).parts[0] for path in result.details.values()] == ["new", "new"]


def test_a_result_in_a_notebook_and_as_a_frame(hostile):
    assert list(hostile.to_frame()) == ["id", "label", "p_<b>&", "p_$a_b$"]
    assert hostile.to_frame("metrics")["accuracy"].tolist() == [0.5]
    assert hostile.to_frame("confusion")["rows"].sum() == 8
    shown = hostile._repr_html_()
    assert "&lt;i&gt;{text}" in shown and "<i>" not in shown and "<b>&" not in shown
    with pytest.raises(promptkit.InputError, match="Choose from: predictions"):
        hostile.to_frame("candidates")
