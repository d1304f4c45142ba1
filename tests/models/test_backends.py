"""Methods ask for capabilities, so a back end needs no weights."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import promptkit
from promptkit import PVP, Data, InputError, Model, Selection
from promptkit.models import backends, devices, references
from promptkit.models.asking import Asking
from promptkit.models.capabilities import Generates, GivesStates, ScoresSlots, Tunable
from promptkit.prompts.parts import as_text
from tests.helpers import WORDS, row, write_csv


class WordCounter:
    """Finds a word as likely as it is frequent in the cloze."""

    kind, tuned = "causal", False

    def __init__(self, options, length):
        self.options, self.name, self.max_length = options, options.name, length

    @staticmethod
    def revision(name):
        return "1"

    def score_slots(self, questions, rule):
        counts = [[as_text(q.parts).count(word) for word in q.words] for q in questions]
        return np.log(np.array(counts) + 0.1)


@pytest.fixture
def counted(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, "local", WordCounter)
    Path("data").mkdir()
    for split in ("train", "test"):
        rows = [{"text": f"{split} {n}: {WORDS[k]}", "label": k} for k in WORDS for n in range(4)]
        write_csv(f"data/{split}.csv", rows)
    return Data("data")


RIGHT = PVP("{text} It was {mask}.", WORDS)
BIASED = PVP("{text} It was great, great: {mask}.", WORDS)


def test_a_scorer_with_no_weights_drives_zero_shot(counted):
    result = promptkit.zero_shot(counted, RIGHT, "counter")
    assert result.metrics == {"accuracy": 1.0}
    assert promptkit.load(result.run).predict(["terrible"]).tolist() == ["negative"]
    assert promptkit.zero_shot(counted, BIASED, "counter").metrics == {"accuracy": 0.5}
    assert promptkit.zero_shot(counted, BIASED, "counter", calibrate=True).metrics["accuracy"] == 1


@pytest.mark.parametrize("learner", ["frozen", "in-context"])
def test_a_scorer_with_no_weights_drives_select(counted, learner):
    result = promptkit.select(counted, [BIASED, RIGHT], "counter", selection=Selection(learner))
    assert [entry["template"] for entry in result.candidates] == [RIGHT.template, BIASED.template]


def test_a_method_that_needs_more_refuses_by_name(counted):
    with pytest.raises(InputError, match="fine-tuned needs a model that can be fine-tuned"):
        promptkit.select(counted, RIGHT, "counter", selection=Selection("fine-tuned"))
    for command in ("train", "pet", "ccs", "search_labels"):
        with pytest.raises(InputError, match=f"{command.replace('_', '-')} needs a model that can"):
            getattr(promptkit, command)(counted, RIGHT, "counter")


@pytest.mark.parametrize("kind", ["roberta", "gpt2", "t5"])
@pytest.mark.parametrize("rule", ["mean", "max-first"])
def test_the_local_back_end_scores_alike_through_the_protocol(tiny, kind, rule):
    model = backends.open_model(Model(tiny(kind)), ScoresSlots, "This")
    assert all(isinstance(model, need) for need in (Generates, GivesStates, Tunable))
    pvp, rows = (
        PVP(RIGHT.template, {"a": "unspeakable", "b": "great"}, multi_token=rule),
        [row(text="Fine.")],
    )
    np.testing.assert_allclose(
        Asking(model, pvp).scores(rows), backends.ask(model, pvp).scores(rows)
    )


def test_a_pvp_subclass_is_given_tensors_by_a_back_end_that_works_in_numpy():
    class BestWord(PVP):
        def label_scores(self, word_scores):
            return {label: scores.amax(dim=1) for label, scores in word_scores.items()}

    words, rows = {"a": ["bad", "poor"], "b": ["good", "fine"]}, [row(text="bad bad good")]
    model = WordCounter(Model("counter"), 512)
    best, mean = (
        Asking(model, kind("{text} {mask}", words)).scores(rows) for kind in (BestWord, PVP)
    )
    np.testing.assert_allclose(np.exp(best), [[2.1, 1.1]])
    np.testing.assert_allclose(np.exp(2 * mean), [[0.21, 0.11]])


def test_opening_and_asking_a_served_model_loads_no_heavy_library(server):
    program = f"""
import sys
import promptkit.methods.loading
from promptkit import PVP, Model
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import ScoresSlots
from promptkit.prompts.example import Example

model = open_model(Model("chatty", endpoint={server.url!r}), ScoresSlots, "This")
pvp = PVP({RIGHT.template!r}, {WORDS!r})
print(ask(model, pvp).scores([Example(dict(text="great"), ("text",))]).argmax())
print(sorted(sys.modules.keys() & {{"torch", "transformers", "sklearn", "scipy", "pandas"}}))
"""
    root = Path(promptkit.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True)
    assert output.split() == ["1", "[]"]


def test_one_switch_turns_every_fast_path_off(tiny, monkeypatch):
    def opened():
        return backends.open_model(Model(tiny("gpt2")), ScoresSlots, "This")

    rows, fast = [row(text="Fine."), row(text="The soup was cold.")], opened()
    expected = backends.ask(fast, RIGHT).log_probs(rows)
    monkeypatch.setenv("PROMPTKIT_FAST_PATHS", "0")
    plain = opened()
    fused = [
        any(isinstance(m, torch.nn.GELU) for m in model.network.modules())
        for model in (fast, plain)
    ]
    assert fused == [True, False] and not plain.runner.fast
    np.testing.assert_allclose(backends.ask(plain, RIGHT).log_probs(rows), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("command", "dtype", "used"),
    [
        ("zero-shot", (), {"scoring": ["float32"]}),
        ("zero-shot", ("--dtype", "auto"), {"scoring": ["bfloat16"]}),
        ("select", (), {"scoring": ["bfloat16"]}),
        ("train", (), {"training": ["bfloat16"], "scoring": ["float32"]}),
        ("train", ("--dtype", "float32"), {"training": ["float32"], "scoring": ["float32"]}),
    ],
)
def test_the_default_precision_depends_on_the_work(cli, tiny, monkeypatch, command, dtype, used):
    monkeypatch.setattr(devices, "has_bfloat16", lambda where: True)
    cli(
        command,
        "--model",
        tiny(),
        *dtype,
        "--k",
        2,
        "--max-test",
        2,
        "--effort",
        "quick",
        "--out",
        "run",
    )
    assert json.loads(Path("run/run.json").read_text())["precision"] == used


def test_a_search_in_bfloat16_saves_a_model_that_answers_in_float32(cli, tiny, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda where: True)
    found = cli("search-labels", "--model", tiny(), "--k", 2, "--max-test", 2, "--effort", "quick")
    assert promptkit.load(found["run"]).model.dtype == "float32"


def test_a_chat_model_neither_thinks_nor_reads_the_date_unless_it_was_saved_so(tiny):
    model = backends.open_model(Model(tiny("llama")), ScoresSlots, "This")
    model.tokenizer.chat_template = (
        "{{ strftime_now('%Y') }} {{ messages[0].content }}"
        "{% if enable_thinking is not false %} think{% endif %}"
    )
    model.save(Path("chat"))
    model = backends.open_model(Model("chat", chat=True), ScoresSlots, "This")
    saved = references.save_model(model, Path())

    def frame(reference):
        found = references.load_model(reference, Path()).encoder.frame
        return model.tokenizer.decode(found.start + found.end)

    assert frame(saved) == "2025 "
    del saved["chat_frame"]
    assert frame(saved).endswith("think") and "2025" not in frame(saved)


@pytest.mark.parametrize(
    ("words", "rule"), [(["terrible", "No"], "first"), (["very bad", "Very good"], "sum")]
)
def test_a_chat_model_sums_a_words_spellings_unless_it_was_saved_without(tiny, words, rule):
    model = backends.open_model(Model(tiny("llama"), chat=True), ScoresSlots, "This")
    saved, rows = references.save_model(model, Path()), [row(text="Fine.")]

    def scores(reference, words, rule):
        pvp = PVP("{text} Is it good? {mask}", dict(enumerate(words)), multi_token=rule)
        return backends.ask(references.load_model(reference, Path()), pvp).scores(rows)[0]

    del saved["reads_replies"]
    older = {key: value for key, value in saved.items() if key != "sums_spellings"}
    apart = [scores(older, list(map(case, words)), rule) for case in (str.lower, str.capitalize)]
    np.testing.assert_allclose(scores(saved, words, "mean"), np.logaddexp(*apart), atol=2e-4)
    with pytest.raises(InputError, match="in some case"):
        backends.ask(model, PVP("{text} {mask}", {"a": "No", "b": "no"})).check(rows)
