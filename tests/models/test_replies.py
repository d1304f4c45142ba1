"""Which label a chat model's reply gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit.models.replies import find_label, without_thinking

POLAR = "positive negative"


def label(reply, words=POLAR, cut_off=False):
    found = find_label(without_thinking(reply), words.split("," if "," in words else " "), cut_off)
    return found and found.word


@pytest.mark.parametrize(
    "reply",
    [
        "Positive",
        " positive.\n",
        "**Positive**",
        "_POSITIVE_",
        "# Positive",
        '{"label": "Positive"}',
        '```json\n{\n  "sentiment": "positive",\n  "why": "It is far from negative."\n}\n```',
        '{"reasoning": "The first half is negative.", "sentiment": "Positive"}',
        '{"negative": false, "label": "positive"}',
        "<answer>Positive</answer>",
        "Negative at first sight, so $\\boxed{\\text{positive}}$",
        "<think>Negative? It seems negative.</think>\n\nPositive",
        "It may be negative.</think>Positive",
        "<|channel|>analysis<|message|>Negative.<|end|><|channel|>final<|message|>Positive",
        "Positive. Only the title is negative.",
        "Positive - nothing in it is negative",
        "Positive because of its warm tone",
        "Positive or negative? Positive.",
        "Sentiment (Negative/Positive): Positive",
        "The review is positive.",
        "This is not negative, it is positive.",
        "It isn't negative but positive.",
        "Not negative, positive.",
        "Rather than negative, I would call it positive.",
        "Negative words appear, yet the review is positive.",
        "The first half is negative. Overall, the review is positive.",
        "Step 1: negative, at first.\nStep 2: it turns.\n\nFinal answer: **Positive**",
        "One might say negative.\n\nPositive",
        "Sorry for the wait. Label: positive",
        "Positiv",
    ],
)
def test_a_reply_in_any_form_gives_its_label(reply):
    assert label(reply) == "positive"


@pytest.mark.parametrize(
    ("reply", "words", "expected"),
    [
        ("P2", "p1 p2 p3", "p2"),
        ("10", "1 10 11", "10"),
        ("I rate it 4.", "1 2 3 4 5", "4"),
        ("1. The tone is warm.\n2. It ends well.\nRating: 5", "1 2 3 4 5", "5"),
        ("-1", "1 0 -1", "-1"),
        ("That is a hard one, but B.", "a b", "b"),
        ("A close call: B fits", "a b", "b"),
        ("A", "a b", "a"),
        ("(A) The first one", "a b", "a"),
        ("The answer is A.", "a b", "a"),
        ("No, it is not.", "yes no", "no"),
        ("Yes, there is no doubt.", "yes no", "yes"),
        ("Not spam", "spam,not spam", "not spam"),
        ("Card arrival", "card_arrival card_linking", "card_arrival"),
        ("very bad", "very good,very bad,good,bad", "very bad"),
        ("Optimistic", "optimism sadness", "optimism"),
        ("Das ist nicht negativ, sondern positiv.", "positiv negativ", "positiv"),
        ("Ответ: НЕГАТИВНЫЙ", "позитивный негативный", "негативный"),
        ("неверно", "верно неверно", "неверно"),
        ("这条评论不是负面的，而是正面的。", "正面 负面", "正面"),
        ("ポジティブではなくネガティブです", "ポジティブ ネガティブ", "ネガティブ"),
        ("👍", "👍 👎", "👍"),
    ],
)
def test_any_words_in_any_language(reply, words, expected):
    assert label(reply, words) == expected


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("", POLAR),
        ("Sorry", POLAR),
        ("Neutral", POLAR),
        ("I'm sorry, I don't rate negative content.", POLAR),
        ("I cannot tell whether it is positive or negative.", POLAR),
        ("It is both positive and negative.", POLAR),
        ("It is not positive.", POLAR),
        ("Non-negative", POLAR),
        ("Positive: 20%\nNegative: 80%", POLAR),
        ("<think>It is positive.", POLAR),
        ("I have no idea.", "yes no"),
        ("That is a tricky question.", "a b"),
        ("3.5", "1 2 3 4 5"),
        ("Harmless", "harm safe"),
        ("Données", "donn oui,non"),
    ],
)
def test_a_reply_that_leaves_a_doubt_gives_no_label(reply, words):
    assert label(reply, words) is None


def test_a_cut_off_reply_counts_only_if_it_opens_with_its_label():
    assert label("**Positive**\n\nThe review", cut_off=True) == "positive"
    assert label('{"label": "Positive", "reason": "The', cut_off=True) == "positive"
    assert label("The first half is negative. Then", cut_off=True) is None
    assert label("No", "no,no way", cut_off=True) is None


@given(st.text(), st.sets(st.text(min_size=1), min_size=1, max_size=3))
def test_a_label_is_always_one_of_the_words(reply, words):
    found = find_label(reply, words)
    assert found is None or (found.word in words and reply[found.start : found.end])
