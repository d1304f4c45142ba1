import random
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import promptkit
from promptkit import PVP, Data, InputError, Model, Prompts, Task
from promptkit.data.corpus import load_corpus
from promptkit.data.targets import targets
from promptkit.feedback import collect_warnings
from promptkit.methods.shared.setup import prepare
from promptkit.models.local.embedder import Embedder
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.prompts.example import Example
from promptkit.prompts.formats import lm_bff
from promptkit.prompts.parts import Text, as_text
from promptkit.training.demonstrations import Demonstrations
from promptkit.training.losses import label_loss
from promptkit.training.objectives import masked_lm_loss
from promptkit.training.prompting import PromptPredictor
from tests.helpers import FAST, WORDS, read_csv, row

LM_BFF_TASKS = [
    "sst2",
    "sst5",
    "mr",
    "mpqa",
    "cola",
    "trec",
    "mnli",
    "qnli",
    "rte",
    "mrpc",
    "qqp",
    "stsb",
]
REVIEW = PVP("{text} It was {mask}.", WORDS)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("*cls**sent_0*_It_was*mask*.*sep+*", "{text_a} It was {mask}."),
        ("*cls**mask*:*+sent_0**sep+*", " {mask}: {text_a}"),
        (
            "*cls**sent-_0*?*sep+**mask*,_{a}*+sentl_1**sep+*",
            "{text_a|drop_last}?{sep} {mask}, {{a}} {text_b|lower_first}",
        ),
    ],
)
def test_template_strings(theirs, ours):
    assert lm_bff.to_template(theirs) == ours


def test_a_misspelt_variable_or_code_is_refused():
    with pytest.raises(InputError, match="sentt_0"):
        lm_bff.to_template("*cls**sentt_0**mask**sep+*")
    with pytest.raises(InputError, match="not a mapping"):
        lm_bff.to_label_words("{0: open('made', 'w').name, 1: 'b'}")
    assert not Path("made").exists()


@pytest.mark.parametrize("task", ["SST-2", "MNLI", "RTE", "STS-B", "trec"])
def test_every_shipped_search_output_reads(shared, task):
    data = Data(shared / Task.load(task).name, task)
    rows = load_corpus(data).rows("test")[:1]
    for file in (shared / "lm_bff").glob(f"*/{task}/*.txt"):
        prompts = Prompts(pvps=file)
        with collect_warnings() as left_out:
            pvps = prompts.resolve(prompts.user_pvps(), Task.load(task), rows)
        assert len(pvps) + len(left_out) == len(file.read_text().splitlines())


@pytest.mark.filterwarnings("ignore:.*one word to two labels")
def test_trec_ids_are_lm_bffs_own_in_mappings_and_splits(shared):
    mappings = shared / "lm_bff/auto_label_mapping/trec/16-42.score.txt"
    setup = prepare(Data(shared / "lm_bff_splits/trec", "trec"), Prompts(pvps=mappings, top=1))
    assert setup.pvps[0].label_words["description"] == ["Discussion"]
    assert setup.pvps[0].label_words["abbreviation"] == ["Application"]
    assert len(setup.draw(0).labelled) == 96


def test_a_joint_file_holds_both():
    Path("joint.txt").write_text("0.90000 *cls**sent_0*_A*mask*.*sep+*\t{'0':'bad','1':'good'}\n")
    (pvp,) = prepare(None, Prompts(pvps="joint.txt")).pvps
    assert pvp.template == "{text_a} A {mask}."
    assert pvp.label_words == {"negative": ["bad"], "positive": ["good"]}


@pytest.mark.parametrize("task", LM_BFF_TASKS)
def test_every_task_trains_with_demonstrations(cli, tiny, shared, task):
    data = ["--task", task, "--data", shared / task, "--k", 2, "--max-test", 8]
    demos = ["--demos", "--embedder", tiny("bert"), "--demo-draws", 2]
    result = cli("train", *data, *demos, "--model", tiny(), "--updates", 1)
    assert result["n_test"] == 8 and set(Task.load(task).metrics) <= set(result["metrics"])


def test_demonstrations_are_one_near_row_a_class_and_never_the_row_itself(tiny):
    pool, embedder = load_corpus(Data()).draw(0).labelled, Embedder(tiny("bert"))
    prompted = Prompted(LanguageModel(Model(tiny())), REVIEW)
    sampler = Demonstrations(pool, embedder).sampler(prompted, pool)
    vectors = embedder.embed([example.text for example in pool])
    for n, query in enumerate(pool[:4]):
        nearest = [pool[i] for i in np.argsort(-vectors @ vectors[n]) if i != n]
        for position, label in enumerate(WORDS):
            drawn = {sampler.shown(query, draw)[position].text for draw in range(100)}
            assert drawn == {r.text for r in [r for r in nearest if r.label == label][:7]}
    first, second = sampler.shown(pool[0], 0)
    assert as_text(sampler.context(0)(pool[0], REVIEW.ask(pool[0]))) == (
        f"{pool[0].text} It was {{mask}}.{{sep}}{first.text} It was terrible."
        f"{{sep}}{second.text} It was great."
    )


def test_in_context_equals_writing_the_examples_into_the_template(cli, tiny):
    common = ["zero-shot", "--model", tiny("gpt2"), "--max-test", 5]
    result = cli(*common, "--in-context", "--k", 2)
    shown = load_corpus(Data(k=2)).draw(42).labelled
    prefix = "".join(f"{r.text} It was {WORDS[r.label]}.\n\n" for r in shown)
    by_hand = cli(*common, "--template", prefix + REVIEW.template)
    assert result["labels_used"] == 4 and result["predictions"] == by_hand["predictions"]


@torch.no_grad()
def test_calibration_by_hand(tiny):
    prompted = Prompted(LanguageModel(Model(tiny())), REVIEW)
    rows = [row(text=text) for text in ("Fine.", "N/A", "", "[MASK]")]
    raw = np.exp(prompted.scores(rows))
    expected = raw[0] / raw[1:].mean(axis=0)
    predictor = PromptPredictor(Task("t", ("text",), tuple(WORDS)), prompted).calibrated(rows)
    np.testing.assert_allclose(
        np.exp(predictor.log_probs(rows[:1])[0]), expected / expected.sum(), 1e-4
    )


def test_the_regression_loss_is_least_at_the_target():
    target = torch.tensor(targets([Example({}, (), "high", 4.5)], Task.load("stsb")))
    shares = torch.linspace(0.01, 0.99, 99)
    losses = [label_loss(torch.tensor([[1 - p, p]]).log(), target) for p in shares]
    assert shares[np.argmin(losses)] == pytest.approx(0.9)


@pytest.mark.parametrize("command", [["zero-shot"], ["train", *FAST]])
def test_an_ensemble_averages_its_members_logits(cli, tiny, command):
    def log_odds(*flags):
        model = promptkit.load(cli(*command, "--model", tiny(), *flags)["run"])
        return np.diff(np.log(model.predict_proba(["Fine.", "Awful food."])))

    members = [log_odds("--pattern", number) for number in (0, 1)]
    np.testing.assert_allclose(log_odds("--top", 2), np.mean(members, axis=0), atol=1e-5)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_the_head_baseline_is_a_stock_classifier(cli, tiny, demo, kind):
    run = cli("train", "--method", "head", "--model", tiny(kind), *FAST)["run"]
    ours = cli("predict", run, "--data", demo)["predictions"][0]
    pipeline = transformers.pipeline("text-classification", f"{run}/model")
    (stock,) = pipeline(read_csv(demo / "test.csv")[0]["text"])
    assert stock["score"] == pytest.approx(ours["probabilities"][stock["label"]], abs=1e-4)
    assert "no prompt" in cli.refuses("train", "--method", "head", "--top", 2)


def test_the_paper_protocol_counts_its_dev_labels_and_keeps_the_best_checkpoint(cli, tiny, shared):
    folder = shared / "lm_bff_splits/SST-2"
    flags = ["--task", "SST-2", "--model", tiny(), "--effort", "paper", "--learning-rate", 0.01]
    result = cli("train", "--data", folder, *flags, "--updates", 5, "--out", "run")
    assert result["labels_used"] == 64 and "metrics" not in result
    grid = [
        promptkit.files.read_json(path)["result"] for path in Path("run").glob("**/grid/*.json")
    ]
    assert "all 32 test rows" in cli.refuses("evaluate", "run", "--data", folder / "dev.tsv")
    dev = [line.split("\t") for line in (folder / "dev.tsv").read_text().splitlines()[1:]]
    on_dev = promptkit.load("run").score(
        [text for text, _ in dev], [("negative", "positive")[int(label)] for _, label in dev]
    )
    assert len(grid) == 3 and on_dev == max(trial["score"] for trial in grid)


@pytest.mark.parametrize("command", [["train"], ["pet", "--student-updates", 1, "--pool", 8]])
def test_pretraining_learns_the_tasks_text_and_is_what_is_tuned(cli, tiny, demo, command):
    flags = ["--k", 2, "--model", tiny(), "--updates", 0, "--max-test", 4, "--out", "run"]
    cli(*command, *flags, "--pretrain", 20)
    texts = [line["text"] for line in read_csv(demo / "train.csv")]

    def loss(name):
        model = LanguageModel(Model(name))
        tokens = [model.encoder.cloze([Text(text, True)], []).filled(()) for text in texts]
        return masked_lm_loss(model, tokens, random.Random(0)).item()

    assert loss("run/pretrained") < loss(tiny())
    if command == ["train"]:
        assert loss("run/model") == loss("run/pretrained")
    assert "--pretrain" in cli.refuses(*command, "--model", tiny("gpt2"), "--pretrain", 1)


def test_mnli_mm_tests_on_a_glue_folders_mismatched_file(cli, tiny):
    Path("MNLI").mkdir()
    lines = [f'"It {n}\tIt is.\t{label}' for n, label in enumerate(["entailment", "neutral"] * 3)]
    flags = ["zero-shot", "--data", "MNLI", "--model", tiny(), "--task"]
    for name, count in (("train", 6), ("dev_matched", 2), ("dev_mismatched", 4)):
        if name == "dev_mismatched":
            assert "dev_mismatched" in cli.refuses(*flags, "mnli-mm")
        rows = ["sentence1\tsentence2\tgold_label", *lines[:count]]
        Path(f"MNLI/{name}.tsv").write_text("\n".join(rows))
    assert [cli(*flags, task)["n_test"] for task in ("mnli", "mnli-mm")] == [2, 4]
