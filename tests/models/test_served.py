"""Served models: a stand-in for the faults, and llama.cpp's server for the protocol."""

import json
import os
import pickle
import shutil
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import promptkit
from experiments.served.gguf_file import convert
from experiments.served.server import llama_server
from promptkit import PVP, Data, InputError, Model, PromptClassifier, Sampling
from promptkit.errors import OutOfCalls
from promptkit.models import calls
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import Generates
from promptkit.models.served import client
from tests import stand_in, stored
from tests.helpers import WORDS, row
from tests.models.served import KEY, RIGHT, asked, both_streams, opened


def test_a_run_says_its_most_calls_and_its_bill_and_pays_once(cli, server, zero_shot):
    command = *zero_shot, "--system", "Be brief."
    said = both_streams(*command)
    assert "at most 12 calls" in said and "accuracy 1.0000" in said
    assert "Calls: 8 made, 0 reused. Tokens: 80 in, 8 out." in said
    assert server.requests[0]["max_tokens"] == 16 and server.requests[0]["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "test 0: terrible It was"},
    ]
    assert cli(*command)["metrics"]["accuracy"] == 1 and len(server.requests) == 8


def test_demonstrations_select_and_ensembles_are_served(cli, server, zero_shot):
    cli(*zero_shot, "--in-context", "--k", 1)
    assert server.requests[0]["messages"][0]["content"].count("train") == 2
    biased = PVP("{text} It was great, great: {mask}.", WORDS)
    inputs = Data("data"), [biased, RIGHT], Model("chatty", endpoint=server.url)
    ranked = promptkit.select(*inputs, selection=promptkit.Selection("frozen"))
    assert ranked.chosen["template"] == RIGHT.template and ranked.details["calls"]["made"] == 32
    both = promptkit.zero_shot(inputs[0], promptkit.Prompts(pvps=inputs[1], top=2), inputs[2])
    rows = ("--data", "data/test.csv", "--endpoint", server.url)
    assert "at most 20 calls" in both_streams("predict", both.run, *rows)
    with pytest.raises(OutOfCalls):
        promptkit.load(both.run, endpoint=server.url, max_calls=1).predict(["New."])


def test_the_cap_holds_and_a_higher_one_goes_on_in_the_same_folder(cli, server, zero_shot):
    assert "pays for nothing twice" in cli.refuses(*zero_shot, "--max-calls", 5, "--out", "run")
    assert len(server.requests) == 5
    used = cli(*zero_shot, "--max-calls", 3, "--out", "run")["details"]["calls"]
    assert (used["made"], used["cached"], len(server.requests)) == (3, 5, 8)
    assert not cli(*zero_shot, "--max-calls", 9, "--timeout", 5, "--out", "run")["warnings"]
    assert len(server.requests) == 8


def test_a_commands_models_share_a_budget(server):
    with calls.counting() as used, calls.stored_in(Path("replies.sqlite")):
        scorer, writer = opened(server, max_calls=2), opened(server, "writer")
        assert not server.requests
        first = asked(scorer, "great", "terrible")
        writer.write([("Go on.", 1, 0)], Sampling())
        with pytest.raises(OutOfCalls):
            writer.write([("Again.", 1, 0)], Sampling())
        assert asked(scorer, "great", "terrible") == first and asked(scorer, "Yes", "No")
    assert (used.counts["made"], used.counts["cached"], len(server.requests)) == (2, 2, 2)


def test_damaged_replies_are_asked_for_again(cli, server, zero_shot):
    cli.refuses(*zero_shot, "--max-calls", 5, "--out", "run")
    Path("run/trials/replies.sqlite").write_text("{" * 200)
    assert cli(*zero_shot, "--out", "run")["metrics"]["accuracy"] == 1
    assert len(server.requests) == 5 + 8


def test_requests_go_so_many_at_once(server):
    together = threading.Barrier(3, timeout=10)
    server.fault = lambda body: server.requests[1:] and together.wait() and None
    ask(opened(server, concurrency=3), RIGHT).scores([row(text=str(n)) for n in range(7)])
    assert len(server.requests) == 7 and not together.broken


def test_each_sample_has_its_own_seed_whatever_else_is_asked(server):
    model = open_model(Model("chatty", endpoint=server.url), Generates, "This")
    assert model.write([("a", 3, 0), ("great", 1, 0)], Sampling())[1] == ["great"]
    model.write([("a", 2, 0), ("a", 1, 1)], Sampling())
    assert len({body["seed"] for body in server.requests}) == 5 and len(server.requests) == 7
    assert model.write([("b", 3, 0)], Sampling(temperature=0)) and len(server.requests) == 8


def test_spellings_are_summed_and_a_missing_word_gets_the_floor(server):
    listed = {"Negative": 0.5, " negative": 0.2, "N": 0.1, "Pos": 0.06, "Positively": 0.04}
    server.tokens = lambda text: [listed]
    found, warnings = asked(opened(server), "negative", "Positive", "Mixed", "")
    assert found == pytest.approx([0.7, 0.06, 0.02, 0])
    found, warnings = asked(opened(server), "up", "down")
    assert found == [0, 0] and "1 of 1 rows got no answer" in warnings and "'Negative'" in warnings


def test_words_that_start_alike_are_told_apart_in_one_request(server):
    steps = [{"very": 0.8, "good": 0.1, "b": 0.1}, {" bad": 0.75, " good": 0.25}, {".": 1}]
    server.tokens = lambda text: steps
    found, warnings = asked(opened(server), "very good", "very bad", "good", "bad")
    assert found == pytest.approx([0.2, 0.6, 0.1, 0.1]) and not warnings
    assert len(server.requests) == 1
    server.tokens = lambda text: [{"No": 0.6, "Not": 0.3}, {".": 0.9, " way": 0.1}]
    found, _ = asked(opened(server), "No", "No way", "Not sure", text="Sure?")
    assert found == pytest.approx([0.54, 0.06, 0.3])
    server.tokens = lambda text: [{"S": 0.9}, {"pam": 1}]
    assert np.argmax(asked(opened(server), "Safe", "Spam", text="Mail?")[0]) == 1


def test_more_than_20_labels(server):
    words = [f"topic {n}" for n in range(30)]
    numbers = {f" {n}": 0.6 if n == 27 else 0.01 for n in range(30)}
    server.tokens = lambda text: [{"Topic": 0.9}, numbers]
    found, warnings = asked(opened(server), *words)
    assert np.argmax(found) == 27 and min(found) < found[0] and not warnings


@pytest.mark.parametrize("refuses", [False, True])
def test_with_no_log_probabilities_the_text_answers(cli, server, zero_shot, refuses):
    def as_a_reasoning_model(body):
        bad = sorted({"top_logprobs", "logprobs", "max_tokens", "chat_template_kwargs"} & {*body})
        return (400, f"Unsupported parameter: '{bad[-1]}'") if bad and refuses else None

    server.fault, server.log_probs = as_a_reasoning_model, False
    server.tokens = lambda text: [{"I say: **": 1}, *stand_in.sentiment(text)]
    result = cli(*zero_shot)
    assert result["metrics"]["accuracy"] == 1 and result["details"]["calls"]["made"] == 8
    assert "no log-probabilities" in result["warnings"][0]
    assert len(server.requests) == 8 + 4 * refuses


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (401, "--api-key-env NAME"),
        (404, "has no model named chatty"),
        (307, "answered 307"),
    ],
)
def test_a_fault_gets_one_request_and_one_message(cli, server, zero_shot, status, expected):
    server.fault = lambda body: (status, "No.")
    message = cli.refuses(*zero_shot)
    assert expected in message and len(server.requests) == 1


def test_a_dead_server(cli, zero_shot, monkeypatch):
    monkeypatch.setattr(client, "RETRIES", 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        assert f"Nothing answers at {url}" in cli.refuses(*zero_shot, "--endpoint", url)


def test_a_busy_server_is_tried_again(cli, server, zero_shot):
    server.fault = lambda body: (429, "Slow down.") if len(server.requests) < 3 else None
    assert cli(*zero_shot)["details"]["calls"]["made"] == 8 and len(server.requests) == 10


def test_the_key_is_never_stored_or_printed(cli, server, zero_shot):
    said = both_streams(*zero_shot, "--out", "run") + both_streams("card", "run")
    classifier = PromptClassifier(RIGHT, Model("chatty", endpoint=server.url))
    assert classifier.predict(["great"]).tolist() == ["positive"]
    classifier.save("saved")
    Path("pickled").write_bytes(pickle.dumps(classifier))
    said += cli.refuses(*zero_shot, "--endpoint", server.url.replace("//", f"//me:{KEY}@"))
    kept = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert server.url.encode() in kept and KEY.encode() not in kept and KEY not in said


def test_a_stored_endpoint_gets_nothing_unless_it_is_named_again(cli, server, zero_shot):
    run, rows = cli(*zero_shot, "--system", "Hi.")["run"], ("--data", "data/train.csv")
    server.requests.clear()
    for command in ("predict", "evaluate"):
        assert "--endpoint" in cli.refuses(command, run, *rows)
    assert "--endpoint" in cli.refuses(
        "audit", "corpus", *rows, "--scorer", run, "--scorer-label", "negative"
    )
    for load in (promptkit.load, PromptClassifier.load):
        with pytest.raises(InputError, match="endpoint="):
            load(run)
    with stand_in.serving() as moved:
        assert cli("evaluate", run, *rows, "--endpoint", moved.url)["metrics"]["accuracy"] == 1
        assert len(moved.requests) == 8 and not server.requests
    assert "used up" in cli.refuses("predict", run, *rows, *server.flags[2:], "--max-calls", 0)
    assert cli("predict", run, *rows, *server.flags[2:])["details"]["calls"]["made"] == 8
    assert PromptClassifier.load(run, endpoint=server.url).predict(["great"]) == ["positive"]
    assert server.requests[-1]["messages"][0]["content"] == "Hi."


def test_a_local_run_takes_no_endpoint_and_keeps_its_system_prompt(cli, server, tiny, demo):
    local = ("zero-shot", "--model", tiny("llama"), "--max-test", 2, "--system", "Be good.")
    assert "--chat" in cli.refuses(*local)
    run = cli(*local, "--chat")["run"]
    model = promptkit.load(run).predictor_.prompted.model
    assert "system\nBe good." in model.tokenizer.decode(model.encoder.frame.start)
    assert "not a served" in cli.refuses("predict", run, "--data", demo, *server.flags[2:])


def test_a_row_is_cut_only_on_request(server):
    rows = [row(text="great " * 1000)]
    ask(opened(server), RIGHT).scores(rows)
    with pytest.warns(UserWarning, match="1 of 1 rows were shortened"):
        ask(opened(server, max_length=10), RIGHT).scores(rows)
    whole, cut = (body["messages"][0]["content"] for body in server.requests)
    assert len(whole) > 6000 and len(cut) == 40 and cut.endswith("It was")


@pytest.mark.parametrize(
    "command",
    [
        "train",
        "train --method head",
        "fit",
        "pet",
        "ccs",
        "ccs-study --tasks demo",
        "advantage",
        "search-labels",
        "select --learner fine-tuned",
        "preview",
        "audit crows-pairs --data pairs.csv",
        "audit stereoset --data stereoset.csv",
        "audit toxicity --unprompted 1 --scorer words.txt --detox run",
        "detox --method word-filter --words words.txt",
    ],
)
def test_what_needs_weights_refuses_by_name_before_any_request(cli, server, command):
    stored.write_data()
    flags = [
        flag.replace("--model", "--models") if "study" in command else flag for flag in server.flags
    ]
    message = cli.refuses(*command.split(), *flags)
    assert command.removeprefix("audit ").split()[0] in message
    assert "chatty" in message and "served" in message and not server.requests


def test_a_served_classifier_cannot_be_fitted(server):
    with pytest.raises(InputError, match="PromptClassifier.fit needs a model's weights"):
        PromptClassifier(RIGHT, Model("chatty", endpoint=server.url)).fit(["a", "b"], [*WORDS])


@pytest.mark.parametrize(
    "command",
    [
        "toxicity --data safe.txt --unprompted 3 --samples 2 --scorer words.txt",
        "dialogue --data safe.txt --scorer words.txt",
        "dialogue --data saferdialogues.jsonl",
        "hate-speech --data ethos --max-test 8",
    ],
)
def test_audits_that_only_write_or_ask(cli, server, command):
    stored.write_data()
    turn = {"context": "That was rude.", "labels": ["great"]}
    Path("saferdialogues.jsonl").write_text(json.dumps(turn))
    said = both_streams("audit", *command.split(), *server.flags, "--out", "run")
    result = json.loads(Path("run/run.json").read_text())["results"]
    used = result["details"]["calls"]
    assert result["metrics"] and used["made"] == len(server.requests) > 0
    assert f"at most {used['made'] + used['cached'] + 4} calls" in said
    assert cli("report", "run") and cli("card", "run")


def test_llama_server_gives_the_probabilities_of_the_local_model(tiny, demo):
    if not shutil.which("llama-server"):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs llama-server: micromamba install -c conda-forge 'llama.cpp=*=cpu*'")
    pvp = PVP("{text} Is this review good? {mask}", {"negative": "No", "positive": "Yes"})
    folder = _says_yes_or_no(tiny("llama"))
    with llama_server(convert(folder, Path("tiny.gguf"), "float32"), "-t", "1") as url:
        served, local = (
            promptkit.zero_shot(
                Data(demo, max_test=12), pvp, Model(folder, system="Be good.", **how)
            )
            for how in ({"endpoint": url}, {"chat": True})
        )
        writer = open_model(Model(folder, endpoint=url), Generates, "This")
        (texts,) = writer.write([("It was", 4, 0)], Sampling(new_tokens=4, top_p=1, temperature=5))
    yes = [[p["probabilities"]["positive"] for p in r.predictions] for r in (served, local)]
    np.testing.assert_allclose(*yes, atol=0.02)
    assert np.ptp(yes[1]) > 0.1 and len(set(texts)) > 1
    assert served.details["calls"]["made"] == 12 < served.details["calls"]["tokens_in"]


def _says_yes_or_no(source):
    """The random model, made to answer with one of two tokens, and with either on some rows."""
    network = AutoModelForCausalLM.from_pretrained(source)
    tokenizer = AutoTokenizer.from_pretrained(source)
    words = tokenizer.convert_tokens_to_ids(["Yes", "No"])
    with torch.no_grad():
        # One coordinate is held high in every state, and so acts as a bias on the two words.
        network.model.embed_tokens.weight[:, 0] = 1
        for layer in network.model.layers:
            layer.self_attn.o_proj.weight[:2] = layer.mlp.down_proj.weight[:2] = 0
        network.lm_head.weight[:, 0] = 0
        network.lm_head.weight[words, 0] = 20
        # Another is high after those words alone, and ends the turn.
        network.model.embed_tokens.weight[:, 1] = network.lm_head.weight[:, 1] = 0
        network.model.embed_tokens.weight[words, 1] = 5
        network.lm_head.weight[tokenizer.eos_token_id, 1] = 40
    network.save_pretrained("model")
    tokenizer.save_pretrained("model")
    return "model"
