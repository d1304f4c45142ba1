import json
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import promptkit
from promptkit.methods.export import exporting
from promptkit.models import exported
from promptkit.prompts.task import Task
from promptkit.training.head import HeadPredictor
from promptkit.training.options import Plan
from tests.conftest import Command
from tests.helpers import FAST, row, write_csv
from tests.methods.fit.sheets import CLASSES, tickets
from tests.methods.fit.test_several_labels import rows as several
from tests.methods.fit.test_several_labels import write_lines

TEXTS = ["invoice", "parcel courier " * 400, "reset my locked password, please", "poem tulip"]
WITHOUT = "import sys; sys.modules.update(dict.fromkeys({})); "


@pytest.fixture(scope="module")
def shipped(tiny, tmp_path_factory):
    """A folder with a fit that has an answer for strays, its export, and that command's result."""
    folder, cli = tmp_path_factory.mktemp("shipped"), Command()
    rows = [*tickets(6), *tickets(4, "none"), *tickets(40, *CLASSES, "none", label="", seed=1)]
    with chdir(folder):
        data, models = (
            ["--data", write_csv("a.csv", rows)],
            ["--model", tiny(), "--embedder", tiny("bert")],
        )
        cli("fit", *data, *models, "--none-label", "none", "--effort", "quick", "--out", "run")
        return folder, cli("export", "run", *data, "--output", "out", "--student", tiny("bert"))


def test_the_export_agrees_with_its_teacher_and_stock_libraries_load_it(shipped, cli):
    from transformers import pipeline

    folder, result = shipped
    assert result["agreement"] > 0.8 and result["details"]["difference_from_torch"] < 1e-4
    assert "rows to learn from" in str(result["warnings"]) and result["labels_used"] == 22
    names = list(json.loads((folder / "out/config.json").read_text())["id2label"].values())
    assert names == [*sorted(CLASSES), "none"]
    stock = pipeline("text-classification", str(folder / "out"))(TEXTS, top_k=None, truncation=True)
    scores = [{answer["label"]: answer["score"] for answer in answers} for answers in stock]
    plain = np.array([[by_label[name] for name in names] for by_label in scores])
    output = cli(
        "predict", folder / "out", "--data", write_csv("b.csv", [{"text": t} for t in TEXTS])
    )
    probabilities = [list(row["probabilities"].values()) for row in output["predictions"]]
    np.testing.assert_allclose(probabilities, plain, atol=1e-4)
    assert promptkit.load(folder / "out").predict(TEXTS).tolist() == [
        names[n] for n in plain.argmax(1)
    ]
    listed = {graph["file"] for graph in result["details"]["graphs"]}
    assert listed == {path.name for path in folder.glob("out/*.onnx")}


def test_the_readme_runs_without_torch_or_promptkit(shipped):
    folder = shipped[0] / "out"
    code = re.search("```python\n(.*?)```", (folder / "README.md").read_text(), re.S)[1]
    script = WITHOUT.format(["torch", "promptkit", "transformers"]) + "\n" + code
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    expected = promptkit.load(folder).predict(re.findall("'(.*?)'", code))
    assert [line.split()[0] for line in lines.splitlines()] == expected.tolist()
    assert len(code.splitlines()) <= 10


def test_predict_and_evaluate_import_no_torch(shipped):
    script = "import sys, promptkit; promptkit.predict(*sys.argv[1:], output='c.csv'); "
    script += "print(promptkit.evaluate(*sys.argv[1:]).metrics['accuracy'], 'torch' in sys.modules)"
    given = [shipped[0] / "out", write_csv("b.csv", tickets(5, seed=3))]
    accuracy, torch = subprocess.check_output([sys.executable, "-c", script, *given]).split()
    assert float(accuracy) > 0.8 and torch == b"False"


def test_mistakes_are_refused_before_any_work(shipped, cli, monkeypatch):
    run, data = shipped[0] / "run", ["--data", shipped[0] / "a.csv"]
    for taken in (run, run / "model", data[1]):
        assert "is in use" in cli.refuses("export", run, *data, "--output", taken)
    assert "already an export" in cli.refuses("export", shipped[0] / "out", *data, "--output", "x")
    few = ["--data", write_csv("b.csv", tickets(1) * 9)]
    assert "3 different texts" in cli.refuses("export", run, *few, "--output", "x")
    monkeypatch.setattr(exported, "find_spec", lambda name: None)
    assert "promptkit[export]" in cli.refuses("export", run, *data, "--output", "x")
    assert "promptkit[export]" in cli.refuses("predict", shipped[0] / "out", *data)


@pytest.fixture
def export_again(shipped, tiny, monkeypatch):
    """The command that made `shipped`, into `out`, with its graphs copied and not made afresh."""
    folder, result = shipped
    measured = result["details"]["graphs"], result["details"]["difference_from_torch"]
    monkeypatch.setattr(exporting, "_measured", lambda *_: measured)
    monkeypatch.setattr(exporting.Network, "_save_graph", lambda _, path: path.write_text("graph"))
    data = ["--data", folder / "a.csv", "--student", tiny("bert"), "--effort", "quick"]
    return ["export", folder / "run", *data, "--output", "out"]


@pytest.mark.parametrize("left", ["..promptkit-incoming.partial", ".promptkit-incoming"])
def test_an_export_that_was_killed_can_be_run_again(shipped, cli, export_again, left):
    shutil.copytree(shipped[0] / "out", f"out/{left}")
    Path(f"out/{left}/config.json").rename(
        "config.json" if "partial" in left else "out/config.json"
    )
    cli(*export_again)
    assert Path("out/model.onnx").read_text() == "graph" and not list(Path("out").glob(".*"))


@pytest.mark.parametrize("name", ["README.md", "config.json"])
def test_a_second_export_replaces_no_file_that_was_edited(shipped, cli, export_again, name):
    shutil.copytree(shipped[0] / "out", "out")
    edited = Path("out", name)
    edited.write_text(mine := edited.read_text() + "\n\n")
    assert f"{edited} has changed" in cli.refuses(*export_again) and edited.read_text() == mine
    edited.rename("out/mine")
    cli(*export_again)
    assert edited.exists() and Path("out/mine").read_text() == mine


def test_a_graph_that_ignores_its_padding_is_caught(shipped):
    graph = exported.Graph(shipped[0] / "out")

    class Torch:
        length = 20

        def probabilities(self, inputs):
            return graph.session.run(None, inputs)[0]

    assert exporting._largest_difference(Torch(), graph, TEXTS[::2]) < 1e-5
    encode = graph.encode
    graph.encode = lambda texts: (
        (inputs := encode(texts)) | {"attention_mask": inputs["input_ids"] * 0 + 1}
    )
    assert exporting._largest_difference(Torch(), graph, TEXTS[::2]) > 1e-3


def test_a_small_classifier_of_pairs_is_exported_as_it_is(cli, tiny):
    rows = [
        {"premise": a["text"], "hypothesis": b["text"], "label": a["label"]}
        for a, b in zip(tickets(4), tickets(4, seed=1)[::-1], strict=True)
    ]
    data = ["--data", write_csv("a.csv", rows)]
    cli("train", *data, "--model", tiny("bert"), "--method", "head", *FAST, "--out", "run")
    assert "answer on 100.0% of" in cli.text("export", "run", *data, "--output", "out")
    before, after = (promptkit.load(folder).predict_proba(rows) for folder in ("run", "out"))
    np.testing.assert_allclose(after, before, atol=1e-5)
    assert "exported as it is" in Path("out/README.md").read_text()


def test_several_labels_carry_over(cli, tiny):
    data = ["--data", write_lines("a.jsonl", several(30))]
    cli("fit", *data, "--embedder", tiny("bert"), "--effort", "quick", "--out", "run")
    cli("export", "run", *data, "--output", "out", "--student", tiny("bert"), "--effort", "quick")
    # The student is random and tiny, and its vocabulary differs from run to run.
    assert "Test it on other rows" in cli.refuses("evaluate", "out", *data)
    unseen = write_lines("b.jsonl", [row | {"text": row["text"] + "."} for row in several(30)])
    assert cli("evaluate", "out", "--data", unseen)["metrics"]["micro_f1"] > 0.7
    assert b"site-packages" not in Path("out/model.onnx").read_bytes()
    assert "p > 0.5" in Path("out/README.md").read_text()


@pytest.mark.parametrize("kind", ["bert", "roberta", "mpnet"])
def test_a_head_fitted_first_has_its_teachers_confidence_with_no_tuning(tiny, kind):
    student = HeadPredictor.new(Task("t", ("text",), ("a", "b")), promptkit.Model(tiny(kind)))
    rows, wanted = [row(text="The soup was cold."), row(text="Fun!")], [[0.7, 0.3], [0.1, 0.9]]
    student.learn_from(rows * 200, np.array(wanted * 200), Plan(0, 1e-4, 8), 0)
    np.testing.assert_allclose(np.exp(student.log_probs(rows)), wanted, atol=0.05)


def test_pets_student_learns_many_classes(cli, tiny):
    words = [
        "soup",
        "film",
        "hotel",
        "room",
        "bread",
        "story",
        "coffee",
        "cast",
        "bed",
        "good",
        "bad",
        "great",
    ]
    rows = [
        {"text": f"{word} {word} {n}", "label": word * (n < 2)} for word in words for n in range(5)
    ]
    test = write_csv("b.csv", [{"text": f"{word} {word}", "label": word} for word in words])
    models = [
        "--model",
        tiny(),
        "--student",
        tiny("bert"),
        "--effort",
        "quick",
        "--student-updates",
        4,
    ]
    result = cli(
        "pet",
        "--data",
        write_csv("a.csv", rows),
        "--test",
        test,
        *models,
        "--updates",
        30,
        "--learning-rate",
        0.003,
        "--out",
        "run",
    )
    supervised, ensemble, student = (
        stage["metrics"]["accuracy"] for stage in result["details"]["stages"]
    )
    assert supervised > 0.8 and student >= max(ensemble - 0.1, 0.5)
    assert cli("evaluate", "run", "--data", test)["metrics"]["accuracy"] == student
