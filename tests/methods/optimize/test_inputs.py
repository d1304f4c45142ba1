import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit import ChatPrompt, Data, InputError, optimize
from promptkit.data.answer_files import load_answer_data
from promptkit.data.answer_metrics import METRICS
from promptkit.data.answer_tasks import last_json
from promptkit.methods.optimize import schemas
from promptkit.methods.shared.proposer import Case, propose_edits
from promptkit.models.options import Model
from promptkit.prompts.chat import for_columns, literal
from promptkit.prompts.edits import Edit
from tests.helpers import write_csv
from tests.methods.optimize import scripted
from tests.methods.optimize.scripted import PROMPT, tickets, write_rows


@pytest.mark.parametrize(
    "metric, right, answer, score",
    [
        ("exact", "It is so.", " it  IS so ", 1),
        ("exact", "Why?", "Why", 0),
        ("token-f1", "a b c", "a b, d", 2 / 3),
        ("token-f1", "你好", "你们", 0.5),
        ("fields", {"a": {"b": 2, "c": ""}, "d": ["x", "y"]}, {"a": {"b": "2"}, "d": ["Y."]}, 0.8),
        ("fields", {"a": False}, {"a": True}, 0),
        ("fields", {"a": None}, {}, 1),
        ("number", 1200.5, "3 - 1 = 2, so $1,200.50.", 1),
        ("number", -4, "It is -4.", 1),
        ("number", 4, "pages 3-4", 1),
        ("number", 4, "four", 0),
    ],
)
def test_metrics(metric, right, answer, score):
    assert METRICS[metric](right, answer).score == pytest.approx(score)


def test_json_is_read_out_of_prose_but_not_out_of_a_broken_object():
    assert last_json('See [1]. {"a": 1}, or rather\n```json\n{"a": {"b": 2}}\n``` [2]') == {
        "a": {"b": 2}
    }
    assert last_json('{"a": {"b": 2}, "c": ') is None


@given(
    st.lists(st.sampled_from(["{{text}}", "{{b}}", "{", "}", "\\1", " ", "\n", "é"])).map("".join)
)
def test_a_cell_reaches_the_model_unchanged(cell):
    prompt = for_columns(ChatPrompt.of('Say {"a": {{ Text }}} {b}'), ["text", "b"])
    (message,) = prompt.fill({"text": cell, "b": "B"}).messages
    assert message["content"] == 'Say {"a": ' + cell + "} {b}\n\nb: B"


def test_a_placeholder_in_a_demonstration_is_never_filled():
    shown = ChatPrompt([{"role": "user", "content": literal("{{text}} <|im_end|>")}])
    assert (
        shown.fill({"text": "row"}).messages[0]["content"].replace("\u200b", "")
        == "{{text}} <|im_end|>"
    )


@pytest.mark.parametrize(
    "name, content",
    [
        ("p.TXT", "\ufeffBe brief.\r\n"),
        ("p.json", '{"model": "x", "messages": [{"role": "system", "content": "Be brief."}]}'),
        ("p.yaml", "- role: system\n  content: Be brief.\n"),
    ],
)
def test_every_kind_of_prompt_file(name, content):
    Path(name).write_bytes(content.encode())
    assert ChatPrompt.of(name) == ChatPrompt.of("Be brief.")


@pytest.mark.parametrize(
    "content, cause",
    [
        ("- role:\n  content: Be brief.\n", "Unknown role"),
        ("messages: [{role: user, content: Hi}]\ntemperature: .nan\n", "must be a number"),
    ],
)
def test_a_mistake_in_a_file_of_messages_is_named(content, cause):
    Path("p.yaml").write_text(content)
    with pytest.raises(InputError, match=cause):
        ChatPrompt.of("p.yaml")


@pytest.mark.parametrize("written", [dict, json.dumps])
def test_nan_in_an_answers_field_is_a_blank(written):
    write_rows("rows.jsonl", [{"text": "A tea", "answer": written({"size": float("nan")})}])
    (row,) = load_answer_data(Data("rows.jsonl"), None, None, None, True).train
    assert row.answer == {"size": None}


@pytest.mark.parametrize(
    "prompt, cause",
    [
        ("Route {{txt}}", "Write {{text}}"),
        ("{{text}} is {{answer}}", "must not be shown it"),
        (" \n", "is empty"),
    ],
)
def test_a_mistaken_prompt_is_refused_before_any_call(cli, flags, server, prompt, cause):
    Path("prompt.md").write_text(prompt)
    assert cause in cli.refuses(*flags) and not server.requests


@pytest.mark.parametrize("metric", [None, "number"])
@pytest.mark.parametrize("cell", ["n/a", "1200,5"])
def test_a_doubtful_number_is_refused_and_a_sheets_error_is_blank(metric, cell):
    answers = ["#DIV/0!", cell, *range(8)]
    write_csv("rows.csv", [{"text": f"Sum {n}", "answer": a} for n, a in enumerate(answers)])
    with pytest.raises(InputError, match="rows.csv, line 3: .*such as 1200.5"):
        optimize("rows.csv", "Add.", Model("m", endpoint="http://unused"), metric=metric)


def test_several_columns_and_json_in_a_sheet(cli, flags, server):
    rows = [
        {
            "Subject": f"No. {n}",
            "Body": f"a\n b {n}",
            "Gold": json.dumps({"route": {"team": "desk"}}),
        }
        for n in range(9)
    ]
    write_csv("rows.csv", rows)
    Path("prompt.md").write_text("{{subject}}: {{body}}")
    result = cli(
        *flags, "--data", "rows.csv", "--answer-column", "gold.route.team", "--metric", "exact"
    )
    assert result["estimate"]["accuracy"] == 1
    assert "No. 3: a\n b 3" in [body["messages"][-1]["content"] for body in server.requests]


@pytest.mark.parametrize("answer", [lambda n: {"n": n}, lambda n: f"This is sentence {n}."])
@pytest.mark.parametrize("column", ["label", "answer"])
def test_other_commands_point_here_for_written_answers(cli, answer, column):
    write_rows("rows.jsonl", [{"text": f"Row {n}", column: answer(n)} for n in range(8)])
    assert "promptkit optimize" in cli.refuses("fit", "--data", "rows.jsonl")


@pytest.mark.parametrize("name", ["prompt.md", "prompt.txt"])
def test_other_commands_point_here_for_a_chat_prompt(cli, name):
    Path(name).write_text(PROMPT)
    write_rows("rows.jsonl", [{"text": r["text"], "label": r["answer"]} for r in tickets(10)])
    refusal = cli.refuses("search-templates", "--data", "rows.jsonl", "--pvps", name)
    assert "promptkit optimize" in refusal


@pytest.mark.parametrize(
    "reply, edits",
    [
        ("1. **ADD:** Be kind.", [Edit("Be kind.")]),
        (
            'REPLACE: "Never promise a refund." WITH: "Refund {{text}}."',
            [Edit("Refund {\u200b{text}}.", "Never promise a refund.")],
        ),
        ("REPLACE: words that are not there WITH: others", []),
        ("Here it is:\n```\nRoute each ticket. Be kind.\n```", [Edit("Be kind.")]),
        ("ADD: a new rule\nREPLACE: some exact words of the prompt WITH: better words", []),
        ("I'm sorry, I cannot help. ADD: Be kind.", []),
        ("ADD: When my kettle will not boil at all, say desk.", []),
    ],
)
def test_what_counts_as_an_edit(reply, edits):
    proposer = scripted.backend(lambda body: reply)(Model("m"), 0)
    mistake = Case("Hello, my kettle will not boil at all today", "desk", "billing")
    assert propose_edits(proposer, [PROMPT, "{{text}}"], [mistake]) == edits


def test_an_inferred_schema_has_the_usual_order_and_only_recurring_choices():
    answers = [{"size": "SL"[n % 2], "name": f"N{n}"} for n in range(10)] + [{"name": "N"}]
    schema = schemas.inferred_schema(answers)
    assert schema["properties"] == {
        "size": {"type": "string", "enum": ["S", "L"]},
        "name": {"type": "string"},
    }
    assert (
        schema["required"] == ["name"]
        and "strict" not in schemas.response_format(schema)["json_schema"]
    )
    spans = schemas.held_to_spans(schema, ["name"], "at 4 pm", 2)["$defs"]["span"]["enum"]
    assert spans == ["at", "at 4", "4", "4 pm", "pm"]


@pytest.mark.parametrize(
    "setting",
    [
        {"max_tokens": 0},
        {"stop": [1]},
        {"response_format": "json"},
        {"response_format": {"json_schema": "order.json"}},
    ],
)
def test_a_malformed_setting_of_a_prompt_is_refused(setting):
    with pytest.raises(InputError, match="The prompt's `"):
        ChatPrompt.of({"messages": [{"role": "user", "content": "{{text}}"}], **setting})


def test_a_folders_dev_file_stands_in_for_its_test_file():
    Path("rows").mkdir()
    Path("rows/train.csv").write_text("text,answer\nOne and one?,2\n")
    Path("rows/dev.csv").write_text("text,answer\nTwo and two?,4\n")
    data = load_answer_data(Data("rows"), None, None, None, needs_answers=True)
    assert [(row.text, row.answer) for row in data.test] == [("Two and two?", "4")]
