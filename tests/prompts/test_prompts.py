from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit import PVP, InputError, Prompts, Task
from promptkit.prompts import template
from promptkit.prompts.labels import LabelSet
from promptkit.prompts.parts import SLOT, as_text
from promptkit.prompts.sources import parse_label_words, read_pvps
from promptkit.prompts.storage import as_template
from tests.helpers import WORDS, row


def test_a_pvp_asks_and_states():
    pvp = PVP("{a|strip_punct}? {mask}, {b|lower_first} {{ok}}", {"y": "Yes", "n": "No"})
    example = row(a=" He left. ", b="She stayed.")
    assert as_text(pvp.ask(example)) == "He left? {mask}, she stayed. {ok}"
    assert as_text(pvp.state(example, "n")) == "He left? No, she stayed. {ok}"


def test_words_may_be_the_rows_own_candidates():
    example = row(premise="It fell.", choice1="I let go.", choice2="It Flew.", question="effect")
    assert as_text(Task.load("copa").pvps[2].state(example, "choice2")) == (
        "i let go or it Flew? It fell, so it Flew."
    )


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("{text} It was.", WORDS, "no slot"),
        ("{text} is [MASK], [MASK]", WORDS, r"Write \{mask\} in place of \[MASK\]"),
        ("{text} {mask} {mask}", WORDS, "2 slots"),
        ("It was {mask}.", WORDS, "uses no column"),
        ("{text {mask}", WORDS, "unmatched"),
        ("{text|lowr} {mask}", WORDS, "Did you mean lower"),
        ("{text} {mask}", {"a": "x", "b": ""}, "'b' has no word"),
        ("{text} {mask}", {"a": "x", "b": "x"}, "share the word"),
        ("{text} {mask}", {"a": "x"}, "two labels"),
    ],
)
def test_mistakes_show_the_fix(text, words, message):
    with pytest.raises(InputError, match=message):
        PVP(text, words)


def test_an_unknown_field_names_the_near_one():
    with pytest.raises(InputError, match=r"Try \{sentence\}"):
        PVP("{sentnce} {mask}", WORDS).ask(row(sentence="Hi"))


@given(st.text(max_size=40), st.text())
def test_any_literal_and_any_row_give_one_slot(literal, text):
    parts = PVP(template.escape(literal) + "{text} {mask}", WORDS).ask(row(text=text))
    assert parts.count(SLOT) == 1
    assert as_text(parts) == literal + text.strip() + " {mask}"


@given(st.text("{}|maskep(=;) ", max_size=20))
def test_the_parser_parses_or_refuses(text):
    try:
        assert PVP(text, WORDS).template == text
    except InputError as error:
        assert str(error)


def test_label_words_flag():
    assert parse_label_words("negative=terrible|bad, positive = {a|lower_first}") == {
        "negative": ["terrible", "bad"],
        "positive": ["{a|lower_first}"],
    }


class NliPVP(PVP):
    VERBALIZER = {"yes": ["Yes"], "no": ["No"]}

    def get_parts(self, example):
        premise = self.shortenable(self.remove_final_punc(example.text_a))
        if self.pattern_id == 1 and example.meta["b"].endswith("?"):
            return None
        return [premise, "?"], [self.mask, ",", self.lowercase_first(example.text_b)]


def test_a_subclass_becomes_the_template_that_it_equals():
    plain = as_template(NliPVP(), [row(a="He left.", b="She {stayed}.")])
    assert plain.template == "{a|strip_punct}?{sep} {mask}, {b|lower_first|keep}"
    assert plain.label_words == NliPVP.VERBALIZER


def test_a_subclass_that_branches_on_its_text_has_no_template():
    assert as_template(NliPVP(pattern_id=1), [row(a="He left.", b="She stayed.")]) is None
    assert NliPVP(pattern_id=1).ask(row(a="He left.", b="Why?")) is None


def test_a_subclass_may_give_its_words_through_verbalize_alone():
    class Shouting(PVP):
        def get_parts(self, example):
            return [example.text_a, self.mask], []

        def verbalize(self, label):
            return [label.upper()]

    assert LabelSet(("a", "b")).bind(Shouting()).label_words == {"a": ["A"], "b": ["B"]}


def test_yaml_keeps_yes_and_no_as_words_and_in_order():
    Path("t.yaml").write_text(
        "fields: [text]\nlabels: [yes, no]\n"
        "pvps:\n- template: '{text} {mask}'\n  label_words: {no: No, yes: [Yes, true]}\n"
    )
    assert list(Task.load("t.yaml").pvps[0].label_words.items()) == [
        ("yes", ["Yes", "true"]),
        ("no", ["No"]),
    ]
    assert read_pvps("t.yaml")[0].template == "{text} {mask}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("fields: [text]\nlables: [a, b]", "Did you mean labels"),
        ("fields: [text]\nlabels: [a, b]\npvps:\n- template: {text} is {mask}", "quotes"),
        ("fields: [t]\nlabels: [a, b, c]\nlabel_words: {a: x, b: y}\npvps: ['{t}{mask}']", "'c'"),
        ("- a\n- b", "mapping"),
    ],
)
def test_task_file_mistakes(content, message):
    Path("t.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        Task.load("t.yaml")


def test_labels_are_found_by_name_or_id_but_numeric_names_are_not_ids():
    labels = LabelSet(("not_entailment", "Yes"))
    names = [labels.find(cell) for cell in ("Not Entailment", " YES", 0, "1.0", 2)]
    assert names == ["not_entailment", "Yes", "not_entailment", "Yes", None]
    assert [LabelSet(("1", "2")).find(cell) for cell in (0, 1, 2.0)] == [None, "1", "2"]


def test_a_json_file_of_label_words_may_be_by_label_or_by_pattern(tmp_path):
    def read(content):
        (tmp_path / "words.json").write_text(content)
        return Prompts(label_words=str(tmp_path / "words.json")).verbalizers()

    words = {"good": ["great", "{{fine}}"], "bad": ["awful"]}
    by_label = '{"good": ["great", "{fine}"], "bad": "awful"}'
    assert read(by_label) == read(f'{{"3": {by_label}}}') == [words]
    with pytest.raises(InputError, match="line 2: not valid JSON"):
        read('{"good":\n great}')
    with pytest.raises(InputError, match="must be a mapping"):
        read('["great", "awful"]')
