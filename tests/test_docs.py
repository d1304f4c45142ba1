"""The docs' commands and code run as written, with tiny models in the real ones' places."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from promptkit.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN_WHOLE = ["README", "spreadsheet", "quick-start", "extending", "migrating", "training-loop"]


def blocks(page):
    return re.findall(r"^```(\w+)( \S+)?\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(block):
    lines = [
        shlex.split(line.removeprefix("scripts/env "), comments=True) for line in block.splitlines()
    ]
    return [words[1:] for words in lines if words[:1] == ["promptkit"]]


@pytest.mark.parametrize("name", RUN_WHOLE)
def test_a_page_runs(cli, stand_ins, demo, name):
    shutil.copy(demo / "test.csv", "reviews.csv")
    shutil.copy(demo / "tickets" / "test.csv", "messages.csv")
    scope, page_blocks = {}, blocks(next(page for page in PAGES if page.stem == name))
    for language, file, block in page_blocks:
        if file:
            Path(file.strip()).write_text(block)
        elif language == "python":
            exec(block, scope)
        elif language == "sh":
            for words in commands(block):
                assert cli.text(*words).strip()
    assert page_blocks


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_documented_command_parses_and_every_link_leads_somewhere(page):
    for words in (w for kind, _, block in blocks(page) if kind == "sh" for w in commands(block)):
        command = main
        while words and words[0] in getattr(command, "commands", ()):
            command, words = command.commands[words[0]], words[1:]
        command.make_context("promptkit", words)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
