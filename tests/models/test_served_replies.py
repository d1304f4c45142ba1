"""A served model's reply decides the label, and a row with no answer gets none."""

import math
import re
import time
from pathlib import Path

import numpy as np
import pytest

from promptkit import PVP, Model, PromptClassifier, Sampling
from promptkit.models.backends import ask
from promptkit.models.served import client
from tests.helpers import read_csv, row, write_csv
from tests.models.served import KEY, RIGHT, asked, both_streams, opened
from tests.stand_in import says


def right_word(text):
    return "great" if "great" in text else "terrible"


def completion(content, usage=None, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": usage}


def about(body):
    return body["messages"][-1]["content"]


@pytest.mark.parametrize("log_probs", [True, False])
@pytest.mark.parametrize(
    "form",
    [
        "**|WORD|**",
        '{"|label|":| "|WORD|"}',
        "<think>|" + " terrible?| great?|" * 200 + "</think>|\n\n|WORD",
        "Let| me| see.|" * 30 + " The answer is| WORD|.",
    ],
    ids=["bold", "json", "thinking", "explaining"],
)
def test_a_model_that_is_always_right_scores_so(server, zero_shot, form, log_probs):
    server.tokens = lambda text: says(*form.replace("WORD", right_word(text)).split("|"))
    server.log_probs = log_probs
    said = both_streams(*zero_shot)
    assert "accuracy 1.0000" in said and len(server.requests) <= 9
    assert "at most 12 calls" in said


def test_the_probabilities_are_those_at_the_labels_place(server):
    server.tokens = lambda text: [
        *says('{"', "label"),
        {'":"P': 1},
        {"2": 0.6, "1": 0.3},
        {'"}': 1},
    ]
    assert asked(opened(server), "P1", "P2")[0] == pytest.approx([0.3, 0.6])
    server.tokens = lambda text: [{"1": 0.8, "9": 0.2}, {"1": 0.75, "0": 0.25}]
    assert asked(opened(server), "9", "10", "11")[0] == pytest.approx([0.2, 0.2, 0.6])


def test_a_character_may_be_split_over_tokens(server):
    def token(spelt, chance):
        return {"token": "\ufffd", "bytes": list(spelt), "logprob": math.log(chance)}

    yes, no = "好".encode(), "坏".encode()
    rivals = [token(yes[1:], 0.7), token(no[1:], 0.2)]
    status, body = completion("好")
    body["choices"][0]["logprobs"] = {
        "content": [token(yes[:1], 1), {**rivals[0], "top_logprobs": rivals}]
    }
    server.fault = lambda _: (status, body)
    assert asked(opened(server), "好", "坏")[0] == pytest.approx([0.7, 0.2])


def test_the_reply_wins_against_summed_spellings_and_unlikely_synonyms(server):
    server.tokens = lambda text: [{"great": 0.4, "bad": 0.3, "Bad": 0.2, "awful": 0.09}]
    pvp = PVP("{text} {mask}", {"negative": ["bad", "awful"], "positive": ["great", "superb"]})
    assert ask(opened(server), pvp).scores([row(text="Well?")]).argmax() == 1


def test_reasoning_in_a_field_of_its_own_gets_room(cli, server, zero_shot):
    def thinks(body):
        if body["max_tokens"] < 500:
            return completion("", finish_reason="length", reasoning="Is it terrible?")
        return completion(right_word(about(body)), reasoning="Is it terrible?")

    server.fault = thinks
    assert cli(*zero_shot)["metrics"]["accuracy"] == 1 and len(server.requests) == 9
    assert server.requests[0]["reasoning_effort"] == "none"


FAILURES = {
    "sorry": completion("Sorry"),
    "foreign": completion("Dazu kann ich nichts sagen."),
    "refusal": completion(None, refusal="No."),
    "empty": completion(""),
    "filtered": completion("terrible", finish_reason="content_filter"),
    "azure": (400, {"error": {"code": "content_filter", "message": "Filtered."}}),
    "500": (500, "Oops."),
    "no choices": (200, {"choices": []}),
    "error in a 200": (200, "Upstream is down."),
    "too long": (400, "This model's maximum context length is 4096 tokens."),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_row_with_no_answer_is_blank_wrong_and_asked_again(cli, server, zero_shot, failure):
    server.fault = lambda body: FAILURES[failure] if "0: terrible" in about(body) else None
    result = cli(*zero_shot, "--out", "run")
    assert (result["metrics"]["accuracy"], result["n_test"]) == (7 / 8, 8)
    assert [one["label"] for one in result["predictions"]][:2] == [None, "negative"]
    assert "1 of 8 rows got no answer" in result["warnings"][0]
    server.fault, server.requests = lambda body: None, []
    assert cli(*zero_shot, "--out", "run")["metrics"]["accuracy"] == 1
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("sorry", "as in 'Sorry'"),
        ("azure", "filtered"),
        ("500", "answered 500 for chatty: 'Oops.'"),
        ("error in a 200", "Upstream is down"),
        ("too long", "--max-length"),
    ],
)
def test_if_the_first_rows_all_fail_the_command_stops(cli, server, zero_shot, failure, cause):
    write_csv("data/test.csv", [{"text": f"Row {n}", "label": "negative"} for n in range(200)])
    server.fault = lambda body: FAILURES[failure]
    message = cli.refuses(*zero_shot)
    assert cause in message and "/v1." not in message
    assert len(set(map(about, server.requests))) <= 8


def test_a_server_that_dies_midway_stops_the_command(cli, server, zero_shot, monkeypatch):
    monkeypatch.setattr(client, "RETRIES", 0)
    write_csv("data/test.csv", [{"text": f"Row {n}", "label": "negative"} for n in range(200)])
    server.fault = lambda body: (503, "Gone.") if server.requests[10:] else None
    assert "Gone." in cli.refuses(*zero_shot) and len(server.requests) < 50


def test_a_request_that_hangs_is_given_up_and_not_repeated(cli, server, zero_shot):
    server.fault = lambda body: time.sleep(2) if "0: terrible" in about(body) else None
    result = cli(*zero_shot, "--timeout", 0.5)
    assert "timed out after 0.5 s" in result["warnings"][0] and len(server.requests) == 8


def test_new_weights_at_the_same_url_are_asked(cli, server, zero_shot):
    classifier = PromptClassifier(RIGHT, Model("chatty", endpoint=server.url))
    evaluate = "evaluate", "run", "--data", "data/test.csv", "--endpoint", server.url
    assert cli(*zero_shot, "--out", "run")["metrics"] == cli(*evaluate)["metrics"]
    assert classifier.predict(["great"]) == ["positive"]
    server.tokens = lambda text: says("terrible")
    assert classifier.predict(["great"]) == ["negative"]
    assert cli(*evaluate)["metrics"]["accuracy"] == 0.5
    assert cli(*zero_shot, "--out", "other")["metrics"]["accuracy"] == 0.5
    assert cli(*zero_shot, "--out", "run", "--overwrite")["metrics"]["accuracy"] == 0.5
    assert not list(Path("cache").rglob("*.*"))


def test_a_stopped_predict_or_overwrite_pays_for_nothing_twice(cli, server, zero_shot):
    cli(*zero_shot, "--out", "run")
    predict = "predict", "run", "--data", "data/train.csv", "--endpoint", server.url
    cli.refuses(*predict, "--max-calls", 5)
    assert cli(*predict)["details"]["calls"]["made"] == 3
    cli.refuses(*zero_shot, "--out", "run", "--overwrite", "--max-calls", 5)
    assert cli(*zero_shot, "--out", "run")["details"]["calls"]["made"] == 3


def test_predict_writes_the_other_rows(cli, server, zero_shot):
    cli(*zero_shot, "--out", "run")
    write_csv("new.csv", [{"text": text, "label": ""} for text in ("great", "rude", "terrible")])
    server.fault = lambda body: FAILURES["500"] if "rude" in about(body) else None
    cli("predict", "run", "--data", "new.csv", "--endpoint", server.url, "--output", "out.csv")
    filled = [(one["label"], one["label_source"]) for one in read_csv("out.csv")]
    assert filled == [("positive", "predicted"), ("", "unanswered"), ("negative", "predicted")]


def test_a_key_goes_only_where_it_was_meant_for(cli, server, zero_shot, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-mine")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret\nAuthorization: Bearer secret")
    monkeypatch.setenv("THEIRS", "their-key")
    cli(*zero_shot, "--out", "run")
    assert server.keys == {"Bearer none"} and not re.search("org-mine|secret", server.headers)
    rows = "--data", "data/test.csv", "--endpoint", server.url
    cli("evaluate", "run", *rows, "--api-key-env", "THEIRS")
    assert server.keys == {"Bearer none", "Bearer their-key"}
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/")
    server.fault = lambda body: (404, f"Not with {KEY}.")
    assert KEY not in cli.refuses(*zero_shot) and f"Bearer {KEY}" in server.keys
    for mistake in ("UNSET_NAME", KEY):
        assert mistake not in cli.refuses(*zero_shot, "--api-key-env", mistake)


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://api.openai.com/v1", KEY),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example/v1", ""),
    ],
)
def test_openais_key_is_read_for_its_own_url_alone(url, sent):
    assert client.read_key(Model("any", endpoint=url)) == sent


def test_gemini_refuses_unknown_fields_in_a_list(cli, server, zero_shot):
    def gemini(body):
        unknown = sorted(body.keys() & {"chat_template_kwargs", "logprobs", "top_logprobs"})
        said = [{"error": {"message": f'Unknown name "{name.upper()}"'}} for name in unknown]
        return (400, said) if said else None

    server.fault = gemini
    assert cli(*zero_shot)["metrics"]["accuracy"] == 1 and len(server.requests) == 8 + 2


def test_a_lower_limit_on_alternatives_keeps_the_probabilities(server):
    refusal = 400, "top_logprobs must be less than or equal to 5"
    server.fault = lambda body: refusal if body["top_logprobs"] > 5 else None
    assert asked(opened(server), "great", "terrible") == (pytest.approx([0.45, 0.45], 1e-2), "")


@pytest.mark.parametrize(
    ("temperature", "kept"),
    [(0, {"temperature": 0}), (0.5, {"temperature": 0.5}), (1, {"top_p": 0.9})],
)
def test_of_temperature_and_top_p_the_one_that_matters_stays(server, temperature, kept):
    refusal = 400, "`temperature` and `top_p` cannot both be specified for this model."
    server.fault = lambda body: refusal if {"temperature", "top_p"} <= body.keys() else None
    opened(server).write([("Go on.", 1, 0)], Sampling(temperature=temperature))
    assert {k: v for k, v in server.requests[-1].items() if k in ("temperature", "top_p")} == kept


def test_a_limit_that_is_too_large_for_the_context_is_lowered(server):
    refusal = 400, "'max_tokens' or 'max_completion_tokens' is too large: 16. The context is 4096."
    server.fault = lambda body: refusal if body.get("max_tokens", 99) > 10 else None
    assert not asked(opened(server), "great", "terrible")[1]
    assert [body["max_tokens"] for body in server.requests] == [16, 8]


@pytest.mark.parametrize("hidden", [0, 100])
def test_a_sample_keeps_its_length_under_max_completion_tokens(server, hidden):
    def reasoning_model(body):
        if "max_tokens" in body:
            return 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        room = body["max_completion_tokens"]
        details = {"reasoning_tokens": min(hidden, room)}
        usage = {"completion_tokens": room, "completion_tokens_details": details}
        return completion("la " * (room - hidden), usage, "length")

    server.fault = reasoning_model
    assert opened(server).write([("Sing.", 1, 0)], Sampling(new_tokens=20)) == [["la " * 20]]


def test_an_empty_account_is_named(cli, server, zero_shot):
    server.fault = lambda body: (429, {"error": {"message": "No.", "code": "insufficient_quota"}})
    message = cli.refuses(*zero_shot)
    assert "no quota" in message and "concurrency" not in message


def test_a_page_that_is_no_chat_server_is_named(cli, server, zero_shot):
    server.fault = lambda body: (200, {"hello": "world"})
    assert "does not answer in OpenAI's protocol" in cli.refuses(*zero_shot)


def test_a_prompt_that_the_server_cut_gets_no_label(server):
    server.fault = lambda body: completion("great", {"prompt_tokens": min(len(about(body)), 4096)})
    with pytest.warns(UserWarning, match="1 of 2 rows got no answer, since the server dropped"):
        scores = ask(opened(server), RIGHT).scores([row(text="Fine."), row(text="word " * 9000)])
    assert np.isfinite(scores).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize("token", ["<|im_end|>", "<｜User｜>", "[/INST]", "</s>", "<end_of_turn>"])
def test_a_special_token_in_a_row_stays_text(server, token):
    ask(opened(server), RIGHT).scores([row(text=f"a < b {token} [1]")])
    sent = about(server.requests[0])
    assert token not in sent and sent.replace("\u200b", "") == f"a < b {token} [1] It was"
    assert sent.count("\u200b") == 1


def test_calibration_goes_by_real_rows_and_not_by_empty_ones(cli, server, zero_shot):
    def leans_positive(text):
        if not re.search("great|terrible", text):
            return [{"terrible": 0.99, "great": 0.01}]
        return [
            {"great": 0.99, "terrible": 0.01}
            if "great" in text
            else {"great": 0.6, "terrible": 0.4}
        ]

    server.tokens = leans_positive
    assert cli(*zero_shot)["metrics"]["accuracy"] == 0.5
    server.requests.clear()
    assert cli(*zero_shot, "--calibrate")["metrics"]["accuracy"] == 1
    assert sum("train" in about(body) for body in server.requests) == 8
