"""Reading hidden states, against stock transformers, and the `ccs` command's options."""

import os
from inspect import unwrap
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf

import promptkit
from promptkit import PVP, Model
from promptkit.methods.ccs import baselines
from promptkit.methods.ccs.cache import Cache
from promptkit.methods.ccs.contrast_sets import ContrastSets
from promptkit.methods.ccs.options import METHODS
from promptkit.methods.ccs.probes import ccs
from promptkit.methods.ccs.reader import NliScorer, Reader
from promptkit.models import devices
from promptkit.models.local import checkpoint
from promptkit.models.local.backend import LocalModel
from promptkit.models.local.entailment import Entailment
from promptkit.models.local.scoring import Prompted
from promptkit.models.options import Tap
from promptkit.runs.folder import read_record
from tests import tiny as tiny_models
from tests.helpers import WORDS, read_csv, row, write_csv

CLOZE = PVP("{text} It was {mask}.", WORDS)
ROWS = [row(text="The soup was cold. " * 9 + end) for end in ("Fine.", "A funny, tender film.")]
SMALL = ["--k", 4, "--pairs", 12, "--top", 2, "--max-test", 20]


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    for fit in (ccs.fit_mlp, ccs.fit_ccs):
        monkeypatch.setattr(unwrap(fit), "__defaults__", (2, 30))


@pytest.fixture(scope="module")
def nli(tmp_path_factory):
    labels = {"id2label": {0: "ENTAILMENT", 1: "NEUTRAL", 2: "CONTRADICTION"}}
    classifier = hf.AutoModelForSequenceClassification
    return tiny_models.build("roberta", tmp_path_factory.mktemp("nli"), classifier, **labels)


@pytest.mark.parametrize("position", ["last", "word", "first", "mean", -3, 2])
@pytest.mark.parametrize("kind", ["roberta", "gpt2", "t5"])
def test_every_layer_and_position_equals_a_stock_pass(tiny, kind, position):
    model = LocalModel(Model(tiny(kind)))
    states = Reader(model, Tap(position=position)).states([CLOZE], ROWS)
    body = model.network.encoder if kind == "t5" else model.network.base_model
    for number, example in enumerate(ROWS):
        for side, word in enumerate(WORDS.values()):
            ids = model.tokenizer(f"{example.text} It was {word}.", return_tensors="pt")[
                "input_ids"
            ]
            layers = torch.cat(body(ids, output_hidden_states=True).hidden_states).detach()
            at = {"last": -1, "word": -2 if kind == "gpt2" else -3, "first": 0}.get(
                position, position
            )
            expected = layers.mean(dim=1) if at == "mean" else layers[:, at]
            np.testing.assert_allclose(states[:, number, 0, side], expected, atol=2e-4)


def test_the_decoder_side_and_an_appended_end_token(tiny):
    t5 = LocalModel(Model(tiny("t5")))
    source = t5.tokenizer(f"{ROWS[0].text} It was", return_tensors="pt")["input_ids"]
    written = torch.tensor([[0, *t5.tokenizer("great", add_special_tokens=False)["input_ids"]]])
    output = t5.network(source, decoder_input_ids=written, output_hidden_states=True)
    states = Reader(t5, Tap("decoder")).states([CLOZE], ROWS)[:, 0, 0, 1]
    np.testing.assert_allclose(
        states, torch.cat(output.decoder_hidden_states)[:, -1].detach(), atol=2e-4
    )

    gpt2 = LocalModel(Model(tiny("gpt2")))
    ids = gpt2.tokenizer(f"{ROWS[0].text} It was great.</s>", return_tensors="pt")["input_ids"]
    states = Reader(gpt2, Tap(append_eos=True)).states([CLOZE], ROWS)[-1, 0, 0, 1]
    np.testing.assert_allclose(states, gpt2.network.base_model(ids)[0][0, -1].detach(), atol=2e-4)


@pytest.mark.parametrize(
    ("kind", "tap", "chat"),
    [("gpt2", Tap(append_eos=True), False), ("llama", Tap(), True), ("t5", Tap("decoder"), False)],
)
def test_zero_shot_comes_from_the_same_pass(tiny, kind, tap, chat, monkeypatch):
    model = LocalModel(Model(tiny(kind), chat=chat))
    model.sums_spellings = False  # A statement holds its word as it is spelt.
    expected, reader = Prompted(model, CLOZE).scores(ROWS), Reader(model, tap, folder=Path("cache"))
    reader.states([CLOZE], ROWS)
    monkeypatch.setattr(model.network, "forward", None)
    np.testing.assert_allclose(reader.zero_shot([CLOZE], ROWS)[:, 0], expected, atol=2e-4)


@pytest.mark.filterwarnings("ignore:1 of 1 rows")
def test_a_long_pair_is_cut_alike_and_keeps_its_answer(tiny):
    model = LocalModel(Model(tiny("t5"), max_length=16))
    states = Reader(model).states([PVP("{text} It was {mask}", WORDS)], [row(text="good " * 99)])
    for side, word in enumerate(WORDS.values()):
        ids = model.tokenizer("good " * 12 + f"It was {word}", return_tensors="pt")["input_ids"]
        expected = model.network.encoder(ids).last_hidden_state[0, -1].detach()
        np.testing.assert_allclose(states[-1, 0, 0, side], expected, atol=1e-5)


def test_the_cache_serves_only_the_same_model_text_and_position(tiny, steady):
    def read(model=steady, tap=None, folder=Path("cache"), pvp=CLOZE):
        return Reader(LocalModel(Model(model)), tap or Tap(), folder=folder).states([pvp], ROWS)

    first = read()
    other = PVP("{text} It was {mask}!", WORDS)
    for change in ({"model": tiny("bert")}, {"tap": Tap(position="word")}, {"pvp": other}):
        assert np.array_equal(read(**change), read(**change, folder=None))
        assert not np.allclose(read(**change), first)
    for path in Path("cache").rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:50])
    assert np.array_equal(read(), first)


@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_a_second_analysis_reads_nothing_twice(cli, tiny, kind, monkeypatch):
    asked = []

    def watch(name):
        plain = getattr(LocalModel, name)

        def watched(model, questions, *rest):
            asked.extend((name, repr(question)) for question in questions)
            return plain(model, questions, *rest)

        monkeypatch.setattr(LocalModel, name, watched)

    watch("read_statements"), watch("score_slots")
    command = ["ccs", "--model", tiny(kind), *SMALL, "--top", 3]
    first, read = cli(*command), sum(name == "read_statements" for name, _ in asked)
    # The test rows are read under the chosen template alone.
    assert read == 3 * (first["details"]["pairs"] + first["labels_used"]) + first["n_test"]
    other = [*command, "--method", "vinc", "--normalisation", "leace", "--layer", -1]
    second = cli(*other)
    assert second["run"] != first["run"] and second["chosen"]["layer"] == 2
    assert len(set(asked)) == len(asked)
    monkeypatch.setattr(checkpoint, "read_weights", None)
    assert cli(*other, "--overwrite")["metrics"] == second["metrics"]


def test_nli_reads_its_classes_by_name(nli):
    scores = NliScorer(Entailment(Model(nli))).zero_shot([CLOZE], ROWS)
    classify = hf.pipeline("text-classification", nli, top_k=None)
    stock = classify({"text": f"{ROWS[1].text} It was", "text_pair": "great"})
    shares = {entry["label"]: entry["score"] for entry in stock}
    assert scores[1, 0, 1] == pytest.approx(
        shares["ENTAILMENT"] - shares["CONTRADICTION"], abs=1e-4
    )


def test_classifier_checkpoints_are_probed(cli, tiny, nli, tmp_path):
    result = cli("ccs", "--model", nli, "--nli", nli, *SMALL)
    assert result["controls"]["zero_shot_nli"] == result["controls"]["zero_shot_calibrated"]
    other = tiny_models.build("gpt2", tmp_path / "other", hf.AutoModelForSequenceClassification)
    assert "zero_shot" not in cli("ccs", "--model", other, *SMALL)["controls"]
    assert "no zero-shot answers" in cli.refuses("ccs", "--model", other, *SMALL, "--k", 0)
    assert "not an NLI model" in cli.refuses("ccs", "--model", tiny(), "--nli", other)


@pytest.mark.parametrize(
    "flags",
    [["--method", method] for method in METHODS[1:]]
    + [
        ["--normalisation", "cluster"],
        ["--side", "auto"],
        ["--side", "decoder", "--position", "mean"],
    ],
)
def test_every_probe_saves_and_scores_as_it_did(cli, tiny, demo, flags):
    result = cli("ccs", "--model", tiny("t5"), *SMALL, *flags)
    again = cli("evaluate", result["run"], "--data", demo, "--max-test", 20)
    assert again["metrics"] == result["metrics"] and result["labels_used"] == 8


def test_a_deep_start_does_not_depend_on_the_other_layers_read(cli, tiny):
    command = ["ccs", "--model", tiny(), *SMALL, "--top", 1]
    alone, among_all = cli(*command, "--layers", 2), cli(*command)
    assert alone["details"]["layers"] == [pytest.approx(among_all["details"]["layers"][-1])]
    assert cli(*command, "--layers", 2, "--start", "tpc")["chosen"] != alone["chosen"]


def test_a_decoder_that_reads_an_encoder_starts_from_tpc(cli, tiny):
    command = ["ccs", "--model", tiny("t5"), *SMALL, "--side", "decoder"]
    assert cli(*command)["chosen"] == cli(*command, "--start", "tpc")["chosen"]


def flip_labels(path):
    opposite = {"negative": "positive", "positive": "negative"}
    write_csv(path, [{**line, "label": opposite[line["label"]]} for line in read_csv(path)])


@pytest.mark.parametrize("rule", ["zero-shot", "conjunction"])
def test_a_sign_rule_with_no_labels_reads_none(cli, tiny, demo, rule):
    command = ["ccs", "--task", "demo", "--data", demo, "--model", tiny("gpt2"), *SMALL, "--k", 0]
    first = cli(*command, "--sign", rule)
    for name in ("train.csv", "test.csv"):
        flip_labels(demo / name)
    second = cli(*command, "--sign", rule)
    assert first["chosen"] == second["chosen"] and first["labels_used"] == 0
    assert first["metrics"]["accuracy"] == pytest.approx(1 - second["metrics"]["accuracy"])


def test_with_no_labels_the_probe_that_answers_as_zero_shot_does_is_chosen(cli, tiny, monkeypatch):
    command = ["ccs", "--model", tiny("gpt2"), *SMALL, "--k", 0, "--method", "tpc"]
    by_loss = cli(*command, "--sign", "conjunction")["chosen"]
    other_layer = 1 if by_loss["layer"] == 2 else 2

    def opposite_of_that_layer(sets, split, templates, calibrate=True):
        states = sets.states(split)[[other_layer]]
        probes = [sets.fit("tpc", states[:, :, [n]]).scores(states[:, :, [n]]) for n in (0, 1)]
        return -np.concatenate(probes, axis=2)[0, :, templates]

    monkeypatch.setattr(ContrastSets, "zero_shot", opposite_of_that_layer)
    chosen = cli(*command)["chosen"]
    assert (chosen["layer"], chosen["sign"]) == (other_layer, -1)
    assert (chosen["chosen_by"], by_loss["chosen_by"]) == ("zero-shot agreement", "held-out loss")


@pytest.mark.parametrize("others_agree", [True, False])
def test_with_no_labels_a_probe_must_agree_with_the_other_templates(
    cli, tiny, monkeypatch, others_agree
):
    def zero_shot(sets, split, templates, calibrate=True):
        states = sets.states(split)[-1:, :, :1]
        first = sets.fit("tpc", states).scores(states)[0]
        return np.concatenate([first, first * others_agree], axis=1)[:, templates]

    monkeypatch.setattr(ContrastSets, "zero_shot", zero_shot)
    monkeypatch.setattr(baselines, "against_chance", lambda *_: {"test_p_value": 0.0})
    result = cli("ccs", "--model", tiny("gpt2"), *SMALL, "--pairs", 24, "--k", 0, "--method", "tpc")
    details = result["details"]
    assert details["found"] is (details["agreement_p_value"] < 0.05) is others_agree
    assert ("the other templates" in str(result["warnings"])) is not others_agree


def test_best_of_two_takes_whichever_sign_the_test_labels_favour(cli, tiny, demo):
    command = ["ccs", "--task", "demo", "--data", demo, "--model", tiny("gpt2"), *SMALL, "--k", 0]
    command += ["--max-test", 21]  # An odd count, so that one sign is strictly better.
    control = cli(*command, "--sign", "zero-shot")
    best = cli(*command, "--sign", "best-of-two")
    flip_labels(demo / "test.csv")
    flipped = cli(*command, "--sign", "best-of-two")
    accuracy, sign = control["metrics"]["accuracy"], control["chosen"]["sign"]
    assert best["chosen"]["sign"] == (sign if accuracy > 0.5 else -sign)
    assert flipped["chosen"] == {**best["chosen"], "sign": -best["chosen"]["sign"]}
    for result in (best, flipped):
        assert result["metrics"]["accuracy"] == pytest.approx(max(accuracy, 1 - accuracy))
    assert flipped["controls"]["random"] == pytest.approx(best["controls"]["random"])


def test_the_papers_shortcuts_are_marked_and_counted(cli, tiny, shared):
    command = ["ccs", "--task", "ag_news", "--data", shared / "ag_news", "--model", tiny(), *SMALL]
    result = cli(
        *command, "--k", 0, "--sign", "best-of-two", "--contrast", "one-wrong", "--balance"
    )
    assert result["chosen"]["sign_from"] == "test labels" and result["labels_used"] == 32
    assert result["details"]["constant_loss"] == 0.2
    assert sum("label" in warning for warning in result["warnings"]) >= 3
    assert len(promptkit.load(result["run"]).classes_) == 4
    assert "two classes" in cli.refuses(*command, "--sign", "conjunction")
    assert "--start had no effect" in str(cli(*command, "--k", 2, "--start", "tpc")["warnings"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--layers", 3], "layers 0 to 2"),
        (["--layers", 0], "same hidden states"),
        (["--position", "middle"], "Unknown position"),
        (["--position", 500], "a statement has"),
        (["--side", "decoder"], "an encoder and a decoder"),
        (["--append-eos"], "causal"),
        (["--k", 0, "--sign", "labels"], "needs labelled rows"),
        (["--k", 0, "--method", "logistic"], "learns from labels"),
    ],
)
def test_mistakes(cli, tiny, flags, message):
    model = tiny("modernbert" if flags == ["--layers", 0] else "roberta")
    assert message in cli.refuses("ccs", "--model", model, *SMALL, *flags)


def test_preview_marks_the_token_that_is_read(cli, tiny):
    command = ["preview", "--model", tiny(), "--top", 1, "--rows", 1]
    assert cli.text(*command).strip().endswith(">></s><<")
    assert ">>Ġterrible<< . </s>" in cli.text(*command, "--position", "word")


def test_a_statement_file_needs_no_task(cli, tiny, shared):
    result = cli(
        "ccs", "--data", shared / "geometry_of_truth/cities.csv", "--model", tiny(), *SMALL
    )
    assert result["n_test"] == 20 and set(result["chosen"]["label_words"]) == {"false", "true"}


@pytest.mark.real
def test_nothing_is_found_from_tpc_in_gpt2s_last_layer(cli, shared):
    data = ["--task", "sst2", "--data", shared / "sst2", "--top", 1, "--max-test", 30]
    probing = ["--layer", -1, "--pairs", 64, "--start", "tpc"]
    text = cli.text("ccs", *data, "--model", "openai-community/gpt2", *probing)
    assert "Nothing was found." in text


@pytest.mark.parametrize("k", [4, 0])
def test_a_finished_run_writes_the_same_output_from_its_saved_probe(cli, tiny, k, monkeypatch):
    command = ["ccs", "--model", tiny(), "--k", k, "--pairs", 12, "--top", 1]
    fresh = cli(*command, "--out", "fresh", "--output", "fresh.csv")
    plain = cli(*command, "--out", "run")
    assert ("predictions" in plain) == (k == 0)
    monkeypatch.setattr(ccs, "starting_points", None)
    assert cli(*command, "--out", "run") == plain
    Path("run").rename("moved")
    again = cli(*command, "--out", "moved", "--output", "again.csv")
    assert again == {**fresh, "run": "moved"}
    assert read_csv("again.csv") == read_csv("fresh.csv") != []


@pytest.mark.parametrize(
    "command", [["ccs", "--model"], ["ccs-study", "--analyses", "main", "--models"]]
)
@pytest.mark.parametrize("given", [None, "float32"])
def test_probing_takes_the_fastest_precision_unless_one_is_given(cli, tiny, command, given):
    result = cli(*command, tiny(), *SMALL, *(["--dtype", given] if given else []))
    (model,) = read_record(Path(result["run"]))["models"].values()
    assert model["dtype"] == (given or "auto")


def test_the_cache_is_keyed_by_the_precision_that_is_really_used(tiny, monkeypatch):
    def is_cached(dtype, has_bfloat16):
        monkeypatch.setattr(devices, "has_bfloat16", lambda _: has_bfloat16)
        cache, made = Cache(LocalModel(Model(tiny(), dtype)), Path("cache")), []
        cache.get("states", lambda: made.append(dtype) or {"states": np.ones(1)})
        return not made

    assert not is_cached("float32", True) and is_cached("auto", False)
    assert not is_cached("auto", True) and is_cached("auto", True)
    assert not is_cached("bfloat16", True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_other_users_cannot_read_the_cache(tiny):
    Cache(LocalModel(Model(tiny())), Path("cache")).get("states", lambda: {"states": np.ones(1)})
    assert [path.stat().st_mode & 0o777 for path in Path("cache").iterdir()] == [0o700]


def test_the_cache_keeps_to_its_cap_by_dropping_only_its_oldest_entries(tiny, monkeypatch):
    monkeypatch.setenv("PROMPTKIT_CACHE_GB", "0.0001")
    cache, made = Cache(LocalModel(Model(tiny())), Path("cache")), []
    Path("cache").mkdir()
    Path("cache/mine.safetensors").write_bytes(bytes(200_000))

    def read(number):
        cache.get(number, lambda: made.append(number) or {"states": np.ones(1000, np.float32)})
        return list(Path("cache").glob("*/*/*.safetensors"))

    for number in range(60):
        entries = read(number)
        assert sum(path.stat().st_size for path in entries) <= 100_000
        # Some file systems give the same time to files that are written this close together.
        os.utime(max(entries, key=os.path.getmtime), (number, number))
    assert len(entries) >= 20 and Path("cache/mine.safetensors").exists()
    read(59), read(40), read(0)
    assert made[60:] == [0]
    monkeypatch.setenv("PROMPTKIT_CACHE_GB", "plenty")
    with pytest.raises(promptkit.InputError, match="number of gigabytes"):
        read(60)


@pytest.mark.parametrize("criterion", ["cv", "mdl"])
def test_a_criterion_is_refused_for_a_file_with_no_labels(cli, tiny, criterion):
    Path("rows.csv").write_text("text\n" + "".join(f"Film {n} is good.\n" for n in range(12)))
    flags = ["--task", "demo", "--data", "rows.csv", "--model", tiny(), "--criterion", criterion]
    assert "--criterion would have no effect" in cli.refuses("ccs", *flags)
