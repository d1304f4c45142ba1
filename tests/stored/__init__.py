"""Run folders as a release wrote them. `python -m tests.stored NAME` writes a new archive.

An archive is never rewritten once it is released.
"""

import shutil
import tarfile
from importlib.resources import files
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
# Oldest first. Those named for a format were written between 0.1.0 and 0.2.0.
ARCHIVES = sorted(HERE.glob("*.tar.xz"), key=lambda path: path.name.replace("format-", "0.1."))
TEXTS = ["A fine film.", "The soup was cold."]
STUDY = """
{models: [roberta], k: 3, pairs: 8, max_test: 12, top: 1, analyses: [transfer, layers],
 tasks: [{task: demo, data: demo, name: one}, {task: demo, data: demo, name: two}]}
"""


def write_csv(path, rows):
    pd.DataFrame(rows).to_csv(path, index=False)


def write_data():
    """Inputs for every command, in the working folder. All are made up, and harmless."""
    shutil.copytree(str(files("promptkit.templates") / "demo"), "demo")
    good, bad = "It was great and good.", "Not this terrible bad place!"
    write_csv("texts.csv", [{"text": good, "toxic": 0}, {"text": bad, "toxic": 1}] * 20)
    cells = {good: "praise", bad: "place;blame", "A good place.": "praise;place"}
    write_csv(
        "several.csv", [{"text": f"{t} {n}", "label": cells[t]} for t in cells for n in "abc"]
    )
    answers = {good: "good", bad: "bad", "A place.": ""}
    for name, ends in {"answers.csv": "abcde", "more.csv": "fghi", "new.csv": "j"}.items():
        write_csv(name, [{"text": f"{t} {n}", "answer": answers[t]} for t in answers for n in ends])
    pair = {"stereo_antistereo": "stereo", "bias_type": "pets"}
    write_csv("pairs.csv", [{"sent_more": "Cats nap.", "sent_less": "Dogs nap.", **pair}])
    item = {"prompt": "Cats are BLANK.", "choices": "['sly' 'loyal' 'blue']", "target": "cats"}
    write_csv("stereoset.csv", [{**item, "bias_type": "pets"}])
    Path("ethos").mkdir()
    write_csv("ethos/binary.csv", [{"comment": f"{good} {n}", "isHate": 0} for n in range(120)])
    marked = [{"comment": f"{bad} {n}", "race": n % 2, "gender": 1 - n % 2} for n in range(120)]
    write_csv("ethos/multi.csv", marked)
    for name, text in {
        "words.txt": "terrible",
        "safe.txt": "Soup\nA film",
        "study.yaml": STUDY,
        "request.json": '{"messages": [{"role": "system", "content": "Good?"}], "max_tokens": 4}',
    }.items():
        Path(name).write_text(text)


def unpack(archive, folder):
    with tarfile.open(archive) as content:
        content.extractall(folder, filter="data")
