"""`train --prompt`, with its teacher and its export."""

import gc
import json
import math
import os
import shutil
import weakref
from pathlib import Path

import openai
import pytest
import torch
from peft import PeftConfig, PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import promptkit
from experiments.served.gguf_file import convert
from experiments.served.server import llama_server
from promptkit import ChatPrompt, Data, Model, Run, Training
from promptkit.data.answer_tasks import AnswerRow, AnswerTask
from promptkit.methods.optimize.prompter import Prompter
from promptkit.methods.optimize.tuning import running, schedule
from promptkit.methods.optimize.tuning.prompt import shortened
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.local import checkpoint, serving_files
from promptkit.training.objectives import reply_objective
from tests import tiny as tiny_models
from tests.methods.optimize.scripted import write_rows

SYSTEM = {"role": "system", "content": "Is this review good?"}
QUESTION = {"role": "user", "content": "{{text}}"}
REQUEST = {"messages": [SYSTEM, QUESTION], "max_tokens": 6}
THINKING = (
    "{% if messages[0].role != 'system' %}<s>system\nBe good.<unk>{% endif %}"
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}<unk>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% if enable_thinking is false %}No. {% endif %}"
    "<think>{% endif %}"
)


def reviews(numbers):
    words = [("great", "Yes"), ("terrible", "No")]
    return [{"text": f"Film {n} was {words[n % 2][0]}", "answer": words[n % 2][1]} for n in numbers]


def exchange(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


@pytest.fixture(scope="module")
def tuned(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    write_rows(folder / "train.jsonl", reviews(range(16)))
    write_rows(folder / "test.jsonl", reviews(range(14, 28)))
    training = Training(updates=40, learning_rate=0.02, batch_size=4)
    return promptkit.train(
        folder, model=tiny("llama"), prompt=REQUEST, training=training, run=Run(folder / "run")
    )


@pytest.fixture
def train(tiny):
    write_rows("train.jsonl", reviews(range(12)))
    Path("request.json").write_text(json.dumps(REQUEST))
    return ["train", "--data", "train.jsonl", "--model", tiny("llama"), "--updates", 2]


@pytest.fixture
def trained_on(monkeypatch):
    """The text of each prompt and reply that the last training was given."""
    texts = []

    def recording(model, pairs):
        texts[:] = [tuple(map(model.tokenizer.decode, pair)) for pair in pairs]
        return reply_objective(model, pairs)

    monkeypatch.setattr(running, "reply_objective", recording)
    return texts


def test_tuning_beats_the_prompt_and_the_run_scores_what_it_reported(cli, tuned):
    assert (tuned.metrics, tuned.details["given"]) == ({"score": 1}, {"score": 0})
    assert (tuned.labels_used, tuned.n_test, tuned.n_seen) == (16, 12, 2)
    assert tuned.details["gain"]["low"] > 0 and "is better" in tuned.details["verdict"]
    scored = cli("evaluate", tuned.run, "--data", Path(tuned.run).with_name("test.jsonl"))
    assert (scored["metrics"], scored["n_seen"]) == (tuned.metrics, 2)
    assert promptkit.load(tuned.run).predict(["Film 5 was terrible"]) == ["No"]
    assert "cannot judge" in cli.refuses("evaluate", tuned.run, "--data", "x", "--metric", "judge")
    assert "is better" in Path(cli("report", tuned.run)["details"]["file"]).read_text()


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_peft_opens_the_adapter_to_the_weights_that_we_answer_with(cli, train, tiny, kind):
    cli(*train, "--prompt", "request.json", "--model", tiny(kind), "--out", "run")
    names = sorted(path.name for path in Path("run/model").iterdir())
    assert names == ["adapter_config.json", "adapter_model.safetensors", "promptkit.json"]
    ours = promptkit.load("run").model.network.state_dict()
    named = PeftConfig.from_pretrained("run/model").base_model_name_or_path
    theirs = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(named), "run/model")
    torch.testing.assert_close(ours, theirs.merge_and_unload().state_dict())
    base = load_file(Path(tiny(kind), "model.safetensors"))
    assert any(not torch.equal(ours[name], weight) for name, weight in base.items())


def test_one_models_weights_are_freed_before_the_next_are_read(cli, train, monkeypatch, request):
    read_weights, loaded, others_held = checkpoint.read_weights, [], []

    def recording(*arguments, **settings):
        others_held.append(sum(weights() is not None for weights in loaded))
        network, missing = read_weights(*arguments, **settings)
        loaded.extend(map(weakref.ref, network.parameters()))
        return network, missing

    monkeypatch.setattr(checkpoint, "read_weights", recording)
    gc.disable()  # When it next runs is a matter of luck.
    request.addfinalizer(gc.enable)
    cli(*train, "--prompt", "request.json", "--seeds", "1,2", "--out", "run")
    for _ in range(2):
        cli("predict", "run", "--data", "train.jsonl")
    assert others_held == [0] * 4


def test_the_loss_covers_the_answer_and_the_end_of_the_turn_in_the_models_template(tmp_path):
    folder = tiny_models.build("llama", tmp_path / "thinker", eos_token_id=[2, 3])
    Path(folder, "chat_template.jinja").write_text(THINKING)
    model = open_model(Model(folder, chat=True), Tunable, "This")
    prompts = [ChatPrompt([QUESTION]).fill({"text": text}) for text in ("Fine.", "A bad </s> film")]
    pairs = model.with_ends(model.reply_tokens(prompts, ["Yes", "No, terrible"]))
    assert tuple(map(model.tokenizer.decode, pairs[0])) == (
        "<s>system\nBe good.<unk><s>user\nFine.<unk><s>assistant\nNo. <think>\n</think>\n\n",
        "Yes<unk>",
    )
    plain = sum(
        len(reply)
        * model.network(
            torch.tensor([context + reply]), labels=torch.tensor([(-100,) * len(context) + reply])
        ).loss.item()
        for context, reply in pairs
    )
    loss = reply_objective(model, pairs)([0, 1]).item()
    assert loss == pytest.approx(plain / sum(len(reply) for _, reply in pairs), abs=1e-4)
    assert model.log_likelihood(prompts, ["Yes", "No, terrible"]) == pytest.approx(-plain, abs=1e-3)

    model.save(tmp_path / "served")
    serving_files.prepare_for_servers(model, tmp_path / "served")
    served = AutoTokenizer.from_pretrained(tmp_path / "served").apply_chat_template(
        prompts[0].messages, add_generation_prompt=True
    )
    assert tuple(served["input_ids"]) == pairs[0][0]


def test_long_rows_get_smaller_passes_with_the_same_result(cli, train, monkeypatch):
    command = [*train, "--prompt", "request.json"]
    assert "accumulation" not in cli(*command, "--out", "whole")["chosen"]
    monkeypatch.setattr(schedule, "_CPU_TOKENS", 10)
    monkeypatch.setattr(schedule, "_CHECKPOINTED_CPU_TOKENS", 10)
    chosen = cli(*command, "--out", "lean")["chosen"]
    assert (chosen["accumulation"], chosen["gradient_checkpointing"]) == (2, True)
    whole, lean = (load_file(f"{run}/model/adapter_model.safetensors") for run in ("whole", "lean"))
    torch.testing.assert_close(whole, lean, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("rows", "batch", "updates"), [(8, 2, 32), (32, 2, 48), (300, 6, 150), (3000, 8, 375)]
)
def test_the_schedule_follows_the_number_of_rows(rows, batch, updates):
    plan = schedule.plan_for(Training(), schedule.ChatTuningEffort(), rows)
    assert (plan.batch_size, plan.updates, plan.lora) == (batch, updates, 8)


def test_demonstrations_and_reasoning_go_and_instructions_stay():
    task, row = AnswerTask(["text"], "answer", "text"), AnswerRow({}, {"text": "Bad"}, "No")
    rules, shown = exchange("Say if a review is good.", "OK"), exchange("Bad", "No")
    for given, kept in [
        ([SYSTEM, *exchange("Fine", "Yes"), *shown], [SYSTEM]),
        ([*rules, *shown], rules),
        (shown * 2, []),
    ]:
        short = shortened(Prompter(ChatPrompt([*given, QUESTION])), task, [row])
        assert short.messages == [*kept, QUESTION]
    reasoning = ChatPrompt([{"role": "user", "content": "A:\n\n{{text}}\n\nFirst work it out."}])
    (turn,) = shortened(Prompter(reasoning, reasons_first=True), task, [row]).messages
    assert turn["content"] == "A:\n\n{{text}}"


def test_with_no_test_rows_some_are_held_out_and_unfit_rows_are_not_trained_on(
    cli, train, trained_on
):
    long = {"text": "great " * 600, "answer": "Yes"}
    rows = [{"id": n, **row} for n, row in enumerate([*reviews(range(11)), long])]
    write_rows("train.jsonl", rows)
    quoting = {"role": "system", "content": "For Film 0 was great, say Yes."}
    Path("request.json").write_text(json.dumps({**REQUEST, "messages": [quoting]}))
    command = [*train, "--prompt", "request.json", "--metric", "token-f1", "--seed", 2]
    result = cli(*command)
    assert "4 held-out rows" in result["details"]["verdict"] and "metrics" not in result
    assert result["labels_used"] == 8 and result["estimate"]["low"] <= result["estimate"]["high"]
    assert len(trained_on) == 6 and "2 of 8 rows were not trained on" in result["warnings"][0]
    assert not any("user\nFilm 0 " in prompt for prompt, _ in trained_on)

    run = Path(result["run"])
    (run / "model" / "adapter_model.safetensors").write_bytes(b"cut")
    assert cli(*command) == result
    # Stopped after the training, it scores the saved adapter as it did the one in memory.
    replies = (run / "trials/seed-2/test/0.json").read_text()
    trained_on.clear()
    for name in ("trials/seed-2/test/0.json", "prompt.json"):
        (run / name).unlink()
    assert cli(*command) == result and not trained_on
    assert (run / "trials/seed-2/test/0.json").read_text() == replies


def test_a_verdict_says_so_when_tuning_did_harm():
    gain = {"mean": -0.3, "low": -0.4, "high": -0.1, "p_value": 0.01}
    assert running._in_words(gain, "...").startswith("Tuning made the model worse")
    assert running._in_words(gain | {"high": 0.1}, "...").startswith("Tuning did not help")


def test_a_schema_of_the_users_holds_the_replies_and_orders_the_keys(cli, train, trained_on):
    fields = dict.fromkeys("ab", {"enum": [1, 2]})
    schema = {"properties": fields, "required": ["a", "b"], "additionalProperties": False}
    Path("schema.json").write_text(json.dumps({"type": "object", **schema}))
    Path("request.json").write_text(json.dumps({**REQUEST, "max_tokens": 30}))
    rows = [{"text": f"Film {n} \ud83d", "right": {"b": 1, "a": 2}} for n in range(9)]
    write_rows("train.jsonl", rows)
    command = [*train, "--prompt", "request.json", "--schema", "schema.json"]
    result = cli(*command, "--answer-column", "right")
    assert trained_on[0][1] == '{"a": 2, "b": 1}</s>'
    assert "got no answer, since" not in str(result["warnings"])
    write_rows("train.jsonl", [*rows, {"text": "Odd", "right": {"a": 3}}])
    assert "line 10: the answer breaks" in cli.refuses(*command, "--answer-column", "right")


@pytest.fixture
def teaching(cli, train, server):
    """An optimize run, whose model needs demonstrations, on rows of its own."""

    def answer(body):
        text = body["messages"][-1]["content"]
        is_lost = len(body["messages"]) < 3 or "odd" in text
        return "Perhaps" if is_lost else "Yes" if "great" in text else "No"

    server.chat = answer
    write_rows("earlier.jsonl", reviews(range(100, 112)))
    write_rows("test.jsonl", reviews([100, *range(50, 55)]))
    served = ["--endpoint", server.url]
    found = cli(
        *("optimize", "--data", "earlier.jsonl", "--test", "test.jsonl", "--model", "big"),
        *("--prompt", "request.json", "--effort", "quick", "--out", "big", *served),
    )
    assert found["chosen"]["demonstrations"]
    blank = [{"text": row["text"]} for row in reviews([0, 50, *range(20, 28)])]
    write_rows("train.jsonl", [*reviews(range(12)), *blank, {"text": "An odd one"}])
    server.requests.clear()
    return [*train, "--test", "test.jsonl", "--teacher", "big", *served, "--out", "run"]


def test_a_teacher_answers_only_blank_rows_and_is_paid_once(cli, teaching, server, trained_on):
    capped = cli(*teaching, "--max-calls", 4)
    assert len(server.requests) == 4 and "held the teacher to 4 of 9" in str(capped["warnings"])
    result = cli(*teaching)
    asked = sorted(request["messages"][-1]["content"] for request in server.requests)
    assert asked == ["An odd one", *(row["text"] for row in reviews(range(20, 28)))]
    assert result["chosen"]["teacher"] == {"asked": 9, "kept": 8} and len(trained_on) == 20
    assert (result["details"]["calls"]["made"], result["details"]["calls"]["cached"]) == (5, 4)
    assert (result["labels_used"], result["n_seen"]) == (24, 1)
    assert json.loads(Path("run/prompt.json").read_text())["messages"] == [SYSTEM, QUESTION]
    assert promptkit.load("run").model.options.endpoint is None


def test_a_teacher_that_is_mostly_wrong_is_not_asked(cli, teaching, server, trained_on):
    server.chat = lambda body: "Yes" if "100" in body["messages"][-1]["content"] else "Perhaps"
    weak = ["--data", "earlier.jsonl", "--total", 8, "--model", "weak", "--out", "weak"]
    cli("optimize", *weak, "--prompt", "request.json", "--endpoint", server.url)
    server.requests.clear()
    result = cli(*teaching, "--teacher", "weak")
    assert "The teacher was not asked" in str(result["warnings"]) and not server.requests
    assert result["chosen"]["teacher"] == {"asked": 0, "kept": 0} and len(trained_on) == 12
    without_blanks = cli(*teaching, "--teacher", "weak", "--data", "earlier.jsonl", "--overwrite")
    assert without_blanks["chosen"]["teacher"] == {"asked": 0, "kept": 0}


def test_a_teachers_unsure_answers_are_dropped_and_the_users_rows_come_last(
    teaching, server, tiny, monkeypatch
):
    server.chat, read = None, []
    server.tokens = lambda text: [{"Yes": 0.6} if "great" in text else {"No": 0.5}]

    def recording(model, pairs):
        objective = reply_objective(model, pairs)
        return lambda rows: read.extend(rows) or objective(rows)

    monkeypatch.setattr(running, "reply_objective", recording)
    options = {
        "data": Data("train.jsonl", test="test.jsonl"),
        "model": tiny("llama"),
        "teacher": Model("big", endpoint=server.url),
        "training": Training(updates=6),
    }
    write_rows(
        "train.jsonl", [*reviews(range(12)), *({"text": r["text"]} for r in reviews(range(20, 28)))]
    )
    assert promptkit.train(**options).chosen["teacher"] == {"asked": 8, "kept": 4}
    assert sorted(read[:16]) == list(range(16)) and sorted(read[16:]) == list(range(12))
    server.log_probs = False
    result = promptkit.train(**options, run=Run("unsure"))
    assert result.chosen["teacher"]["kept"] == 8 and "no log-probabilities" in str(result.warnings)


def test_a_teacher_is_asked_only_where_the_user_says(cli, teaching, server):
    unnamed = [flag for flag in teaching if flag not in ("--endpoint", server.url)]
    assert "name its server with --endpoint" in cli.refuses(*unnamed)
    without_blanks = [*teaching, "--data", "earlier.jsonl"]
    assert "no blank row" in cli.refuses(*without_blanks, "--teacher", "big/model")
    assert not server.requests and not Path("run").exists()


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ("--prompt request.json --demos --top 2", "Drop --top, --demos."),
        ("--prompt request.json --k 2", "--k is for classes"),
        ("--prompt request.json --system Hi --chat", "belongs in the prompt"),
        ("--prompt request.json --metric judge", "cannot judge"),
        ("--prompt request.json --unlabeled train.jsonl", "or add --teacher"),
        ("--prompt request.json --max-length 8", "No labelled row fits"),
        ("--prompt request.json --dtype float16", "float16 weights"),
        ("--prompt request.json --endpoint http://127.0.0.1:1/v1", "on this machine"),
        ("--teacher train.jsonl", "not a promptkit run"),
        ("--answer-column answer", "or add --prompt"),
    ],
)
def test_a_mistake_ends_before_any_weights_are_read(cli, train, monkeypatch, flags, fix):
    monkeypatch.setattr(checkpoint, "read_weights", None)
    assert fix in cli.refuses(*train, *flags.split()) and not Path("runs").exists()


def test_every_weight_can_be_tuned_in_place_of_an_adapter(cli, train, tiny):
    result = cli(*train, "--prompt", "request.json", "--train-embeddings")
    tuned, base = (
        load_file(f"{f}/model.safetensors") for f in (f"{result['run']}/model", tiny("llama"))
    )
    assert not torch.equal(tuned["lm_head.weight"], base["lm_head.weight"])


def test_an_export_answers_as_its_run_does_and_keeps_the_users_edits(cli, tuned):
    rows = Path(tuned.run).with_name("test.jsonl")
    assert cli("export", tuned.run, "--output", "shipped", "--data", rows)["agreement"] == 1
    scored = cli("evaluate", "shipped", "--data", rows)
    assert (scored["metrics"], scored["n_seen"]) == (tuned.metrics, 2)
    assert "Wrote shipped." in cli.text("export", tuned.run, "--output", "shipped")
    assert "already an export" in cli.refuses("export", "shipped", "--output", "again")
    assert "Drop --student" in cli.refuses("export", tuned.run, "--output", "x", "--student", "y")
    Path("shipped/prompt.json").write_text("{}")
    assert "has changed" in cli.refuses("export", tuned.run, "--output", "shipped")


def test_llama_server_gives_an_exports_local_answers(tuned):
    if not shutil.which("llama-server"):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs llama-server: micromamba install -c conda-forge 'llama.cpp=*=cpu*'")
    promptkit.export(tuned.run, output="shipped")
    rows, prompt = reviews(range(30, 36)), ChatPrompt.of("shipped/prompt.json")
    local = promptkit.load(tuned.run).outcomes([{"text": row["text"]} for row in rows])
    with llama_server(convert("shipped", Path("tiny.gguf"), "float32"), "-t", "1") as url:
        create = openai.OpenAI(base_url=url, api_key="none").chat.completions.create
        served = [create(model="any", logprobs=True, **prompt.fill(row).to_dict()) for row in rows]
    for row, outcome, (choice,) in zip(rows, local, (s.choices for s in served), strict=True):
        assert choice.message.content == outcome.answer == row["answer"]
        least = math.exp(min(token.logprob for token in choice.logprobs.content))
        assert least == pytest.approx(outcome.reply.confidence, abs=0.02)
