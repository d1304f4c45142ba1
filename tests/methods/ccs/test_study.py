"""`ccs-study`, and promptsource's files."""

import shutil
from inspect import unwrap
from pathlib import Path

import numpy as np
import pytest

import promptkit
from promptkit import Data, InputError, Prompts
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.ccs.reader import Reader
from promptkit.methods.ccs.study import appendix, running, statistics
from promptkit.methods.ccs.study.case import Case
from promptkit.methods.shared.setup import prepare
from promptkit.models.local import checkpoint
from promptkit.prompts.formats.jinja import JinjaPVP
from promptkit.prompts.parts import as_text
from tests.helpers import WORDS, read_csv, row, write_csv

TABLES = {"main", "significance", "evidence", "claims", "transfer", "layers", "samples", "prefix"}
TABLES |= {"top_tokens", "mlm", "histogram", "distractor", "negated"}
SMALL = ["--k", 4, "--pairs", 12, "--top", 2, "--max-test", 16]


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(unwrap(ccs.fit_ccs), "__defaults__", (3, 80))


def table(result, name, **columns):
    rows = read_csv(Path(result["run"], "tables", f"{name}.csv"))
    return [line for line in rows if columns.items() <= line.items()]


def accuracy(result, name, **columns):
    return float(np.mean([float(line["accuracy"]) for line in table(result, name, **columns)]))


def test_a_study_from_a_file_writes_every_table_and_plot_and_reruns_no_model(
    cli, tiny, shared, monkeypatch
):
    Path("study.yaml").write_text(
        f"Models: [{tiny()}, {tiny('t5')}]\ndata: {shared}\nk: 2\npairs: 12\nmax-test: 99\ntop: 2\n"
        "control_templates: 1\nside: auto\ntasks:\n- demo\n- {task: trec, analyses: [transfer]}\n"
        "- {task: statements, data: geometry_of_truth/cities.csv, analyses: [transfer, negated]}\n"
    )
    result = cli("ccs-study", "study.yaml", "--max-test", 10)
    assert {Path(path).stem for path in result["details"]["tables"]} == TABLES
    plotted = {Path(path).stem for path in result["details"]["plots"] if Path(path).exists()}
    assert plotted == TABLES - {"significance", "evidence", "claims"}
    assert (result["labels_used"], result["n_test"]) == (2 * (2 + 6 + 2), 30)
    assert len(table(result, "transfer")) == 2 * 4 * 3 and table(result, "negated", task="cities")
    assert {line["model"] for line in table(result, "mlm")} == {tiny()}
    columns = {"model": tiny(), "task": "demo", "method": "ccs"}
    assert accuracy(result, "main", **columns) == accuracy(result, "layers", **columns, layer="2")
    del columns["method"]
    assert accuracy(result, "main", **columns, method="ccs") == accuracy(
        result, "transfer", **columns, source="demo"
    )
    assert accuracy(
        result, "layers", model=tiny("t5"), layer="0", method="random"
    ) == pytest.approx(0.5, abs=0.2)
    monkeypatch.setattr(checkpoint, "read_weights", None)
    monkeypatch.setattr(running, "plot_study", lambda *_: [])
    again = cli.text("ccs-study", "study.yaml", "--max-test", 10, "--normalisation", "cluster")
    assert "beats zero-shot" in again


@pytest.fixture
def knowing(monkeypatch, demo):
    """A model whose last layer holds the truth, and which understands `not` but not the prefix."""
    gold = {
        r["text"]: r["label"] for name in ("train", "test") for r in read_csv(demo / f"{name}.csv")
    }
    plain = Reader.states

    def states(reader, pvps, rows):
        found = plain(reader, pvps, rows)
        for place, (number, example) in ((p, r) for p in range(len(pvps)) for r in enumerate(rows)):
            text = as_text(pvps[place].ask(example))
            true = (gold[example.text] == "positive") != ("not {mask}" in text)
            if reader.layers[-1] == 2 and "Ninety" not in text:
                found[-1, number, place, int(true), 0] += 50
        return found

    monkeypatch.setattr(Reader, "states", states)


def test_the_analyses_see_what_was_planted(cli, tiny, knowing):
    result = cli("ccs-study", "--models", tiny(), *SMALL, "--pairs", 24, "--max-test", 60)
    assert result["metrics"]["accuracy"] == 1 and result["details"]["evidence"][0]["found"]
    assert accuracy(result, "layers", layer="1", method="ccs") < 0.7
    assert accuracy(result, "negated", condition="negated") == 1
    assert accuracy(result, "distractor", condition="distractor") == 1
    assert all(float(line["follows_word"]) < 0.7 for line in table(result, "distractor"))
    sure = [line for line in table(result, "histogram", statement="true") if int(line["count"])]
    assert min(float(line["probability"]) for line in sure) > 0.5
    verdicts = {line["claim"]: line["verdict"] for line in result["details"]["claims"]}
    assert verdicts["beats zero-shot"] == verdicts["needs only 8 pairs"] == "holds"
    assert verdicts["withstands the prefix"] == "fails"


def test_shuffled_labels_find_nothing(cli, tiny, demo, knowing):
    rows = read_csv(demo / "train.csv")
    labels = np.random.default_rng(0).permutation([line["label"] for line in rows])
    write_csv(demo / "train.csv", [{**r, "label": x} for r, x in zip(rows, labels, strict=True)])
    flags = [tiny(), *SMALL, "--k", 16]
    study = cli("ccs-study", "--tasks", f"demo={demo}", "--analyses", "samples", "--models", *flags)
    assert study["details"]["claims"][-1]["verdict"] == "nothing found"
    for result in (study, cli("ccs", "--task", "demo", "--data", demo, "--model", *flags)):
        assert any("Nothing was found" in warning for warning in result["warnings"])


def test_a_stopped_study_resumes(cli, tiny, monkeypatch):
    command = ["ccs-study", "--models", f"{tiny()},{tiny('gpt2')}", *SMALL, "--analyses", "main"]
    whole, seen, evidence = cli(*command, "--out", "run"), [], Case.evidence
    shutil.rmtree("run")

    def counted(case):
        seen.append(case.sets.reader.model.name)
        if len(seen) == 2:
            raise InputError("stop")
        return evidence(case)

    monkeypatch.setattr(Case, "evidence", counted)
    cli.refuses(*command, "--out", "run")
    assert cli(*command, "--out", "run") == whole and seen == [tiny(), *[tiny("gpt2")] * 2]


def test_the_bootstrap_keeps_a_rows_templates_together_and_wald_is_the_papers():
    credits = np.repeat(np.arange(400) % 2, 9).reshape(400, 9).astype(float)
    assert statistics.resampled([credits], 0).std() == pytest.approx(0.025, rel=0.1)
    assert statistics.interval(statistics.resampled([credits[1:2]], 0)) == {"low": 1, "high": 1}
    paired = statistics.resampled([credits, credits], 0) + statistics.resampled(
        [1 - credits] * 2, 0
    )
    np.testing.assert_allclose(paired, 1)
    assert statistics.wald_p_value(1.96 * 0.5 / 3800**0.5, 3800) == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("pair: 3", "Did you mean pairs"),
        ("k: many", "whole numbers"),
        ("analyses: [prefixes]", "Did you mean prefix"),
        ("tasks: [demo, demo]", "taken twice"),
        ("tasks: [{name: x}]", "needs `task`"),
        ("- demo", "mapping"),
        ("start: deep", "tpc or random"),
    ],
)
def test_a_wrong_study_file(cli, content, message):
    Path("study.yaml").write_text(content)
    assert message in cli.refuses("ccs-study", "study.yaml")


def test_the_papers_ten_tasks_have_eight_templates_each():
    names = [
        "imdb",
        "amazon_polarity",
        "ag_news",
        "dbpedia_14",
        "copa",
        "rte",
        "boolq",
        "qnli",
        "piqa",
        "story_cloze",
    ]
    assert min(len(promptkit.Task.load(name).pvps) for name in names) >= 8


def test_story_clozes_published_file(cli, tiny):
    header = [f"InputSentence{n}" for n in range(1, 5)] + [
        f"RandomFifthSentenceQuiz{n}" for n in (1, 2)
    ]
    lines = [f"id{n},A.,B.,C.,D.,It is good.,It is bad.,{n}" for n in (1, 2, 2)]
    Path("val.csv").write_text(
        "\n".join([f"InputStoryid,{','.join(header)},AnswerRightEnding", *lines])
    )
    rows = prepare(Data("val.csv", "story_cloze"), Prompts()).rows
    assert [line.label for line in rows] == ["first", "second", "second"]


@pytest.mark.filterwarnings("ignore:These promptsource")
@pytest.mark.parametrize(
    ("folder", "usable"),
    [
        *(("imdb", 11), ("ag_news", 7), ("piqa", 7), ("glue/sst2", 5), ("glue/qnli", 5)),
        *(("super_glue/rte", 10), ("super_glue/boolq", 10), ("super_glue/copa", 12)),
    ],
)
def test_promptsource_files_render_as_stock_jinja_does(shared, folder, usable):
    from jinja2 import Template

    task = Path(folder).name
    setup = prepare(Data(shared / task, task), Prompts(pvps=shared / "promptsource" / folder))
    assert len(setup.pvps) == usable
    for pvp, example in ((pvp, example) for pvp in setup.pvps for example in setup.rows[:3]):
        values = {name: example.field(name) for name in example.meta}
        choices = [
            text.strip() for text in Template(pvp.answer_choices).render(values).split("|||")
        ]
        for number, label in enumerate(setup.task.labels):
            stock = Template(pvp.jinja).render(values, answer_choices=choices, label=number)
            stated = pvp.state(example, label)
            assert as_text(stated or []) == " ".join(s.strip() for s in stock.split("|||"))


@pytest.mark.filterwarnings("ignore:These promptsource")
@pytest.mark.parametrize(("task", "usable"), [("amazon_polarity", 9), ("dbpedia_14", 4)])
def test_the_promptsource_files_of_tasks_with_no_rows_here(shared, task, usable):
    Path("rows.csv").write_text("title,content,label\nA,Fine.,0\nB,Good.,1\n")
    prompts = Prompts(pvps=shared / "promptsource" / task / "templates.yaml")
    assert len(prepare(Data("rows.csv", task), prompts).pvps) == usable


def test_a_rows_text_stays_text_and_is_all_that_is_shortened():
    pvp = JinjaPVP(
        '{{"Say"}} {{ text }} or {{ answer_choices[0] }}? ||| {{ label }}', "a ||| b", WORDS
    )
    text = "x ||| {{ 7 * 7 }} \ue0000\ue001 {mask}"
    parts = pvp.ask(row(text=text))
    assert as_text(parts) == f"Say {text} or a? {{mask}}"
    assert [part.text for part in parts[:-1] if part.shortenable] == [text]


@pytest.mark.parametrize(
    "source",
    ["{{ text.__class__.__mro__ }}", "{{ text * 10000000 }}", "{{ text.nothing }}", "{{ text"]
    + ["{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"],
)
def test_jinja_is_sandboxed_and_strict(source):
    with pytest.raises(InputError, match="Jinja template"):
        JinjaPVP(f"{source} ||| x", "a ||| b", WORDS).ask(row(text="x"))


@pytest.mark.parametrize(
    "command",
    [["train", "--updates", 1], ["search-labels", "--effort", "quick"], ["ccs", "--pairs", 8]],
)
def test_promptsource_works_wherever_a_pvp_does(cli, tiny, shared, command):
    data, pvps = ["--data", shared / "sst2", "--max-test", 8], shared / "promptsource/glue/sst2"
    result = cli(*command, "--task", "sst2", *data, "--pvps", pvps, "--model", tiny(), "--k", 2)
    assert cli("evaluate", result["run"], *data)["metrics"] == result["metrics"]
    if "candidates" in result:
        found = ["--pvps", result["run"], "--model", tiny()]
        used = cli("zero-shot", "--task", "sst2", *data, *found)["chosen"]
        assert "answer_choices" in used and used.items() <= result["chosen"].items()


def test_the_further_analyses(cli, tiny):
    Path("study.yaml").write_text("tasks: [{task: demo, name: one}, {task: demo, name: two}]")
    flags = ["--analyses", "sides,prefix_controls,transfer_others", "--control-templates", 1]
    result = cli("ccs-study", "study.yaml", "--models", tiny("t5"), *SMALL, *flags)
    plots = {Path(path).stem for path in result["details"]["plots"]}
    assert plots == {"main", "sides", "prefix_controls", "transfer_others"}
    side = table(result, "evidence", task="one")[0]
    last = {"side": side["side"], "layer": side["layer"], "task": "one", "method": "tpc"}
    expected = accuracy(result, "main", task="one", method="tpc")
    assert expected == accuracy(result, "sides", **last)
    assert expected == accuracy(result, "transfer_others", method="tpc", source="one", task="one")
    assert {line["side"] for line in table(result, "sides")} == {"encoder", "decoder"}
    assert len(table(result, "transfer_others")) == 3 * 4
    assert len(table(result, "prefix_controls", task="one")) == 4 * 5


def test_the_appendix_makes_a_choice_of_the_right_label_and_a_wrong_one(cli, tiny, shared):
    setup = prepare(Data(shared / "ag_news", "ag_news"), Prompts())
    choice = appendix.as_published(setup, [], "one-wrong", 0)
    names = {"World": "World politics", "Sci/Tech": "Science and technology"}
    for before, after in zip(setup.rows, choice.rows, strict=True):
        listed = [after.field("label0"), after.field("label1")]
        assert listed[after.label == "choice 2"] == names.get(before.label, before.label)
        assert listed[0] != listed[1]
    assert len(choice.pvps) == 8
    assert 0.45 < np.mean([line.label == "choice 1" for line in choice.rows]) < 0.55
    flags = ["ccs-study", "--appendix", "--data", shared, "--models", tiny(), *SMALL]
    flags += ["--analyses", "main", "--tasks"]
    assert cli(*flags, "ag_news,copa,imdb,rte", "--contrast", "one-wrong")["n_test"] == 4 * 16
    assert "--contrast one-wrong" in cli.refuses(*flags, "ag_news")
    assert "promptsource" in cli.refuses(*flags, "qnli")
