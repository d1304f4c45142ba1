"""Texts, labels and label words that would give a confident wrong answer if taken as they come."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from promptkit import PVP, InputError, PromptClassifier
from promptkit.feedback import collect_warnings
from promptkit.methods.fit.classifier import FitClassifier
from promptkit.models.local.scoring import Prompted
from promptkit.training.estimator import read_training_rows

TEXTS = [f"The {thing} was {word}" for thing in ("soup", "film") for word in ("good", "bad")]
LABELS = ["positive", "negative"] * 2
TEMPLATE = "{text} It was {mask}."
SORTED = PVP(TEMPLATE, {"negative": "terrible", "positive": "great"})
UNSORTED = PVP(TEMPLATE, {"positive": "great", "negative": "terrible"})


WRAPPERS = {
    "cross_val_predict": lambda model, X, y: cross_val_predict(
        model, X, y, cv=2, method="predict_proba"
    ),
    "voting": lambda model, X, y: (
        VotingClassifier([("a", model)], voting="soft").fit(X, y).predict_proba(X)
    ),
    "stacking": lambda model, X, y: StackingClassifier([("a", model)], cv=2).fit(X, y).transform(X),
    "pipeline": lambda model, X, y: (
        VotingClassifier([("a", make_pipeline(model))], voting="soft").fit(X, y).predict_proba(X)
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("names", [("positive", "negative"), ("c", "a", "b"), (10, 9)], ids=str)
def test_scikit_learns_codes_keep_each_label_with_its_word(tiny, wrapper, names):
    pvp = PVP(TEMPLATE, dict(zip(names, ("great", "terrible", "good"), strict=False)))
    texts, labels = [f"{n} films" for n in range(2 * len(names))], list(names) * 2
    with collect_warnings() as warnings:
        actual = WRAPPERS[wrapper](PromptClassifier(pvp, tiny(), updates=0), texts, labels)
    expected = PromptClassifier(pvp, tiny()).predict_proba(texts)
    np.testing.assert_allclose(actual, expected[:, -actual.shape[1] :], atol=1e-5)
    assert "order" not in str(warnings)


@pytest.mark.parametrize(
    "labels", [LABELS, [0, 1] * 2, np.array([0, 1] * 2)], ids=["names", "ids", "array"]
)
def test_a_prompt_that_is_right_stays_right_with_names_or_ids(tiny, monkeypatch, labels):
    def scores(self, rows, context=None, insist=False):
        return np.log([[0.9, 0.1] if "good" in row.text else [0.1, 0.9] for row in rows])

    monkeypatch.setattr(Prompted, "scores", scores)
    model = PromptClassifier(UNSORTED, tiny(), updates=0)
    with collect_warnings():
        assert VotingClassifier([("a", model)]).fit(TEXTS, labels).score(TEXTS, labels) == 1
        assert cross_val_score(model, TEXTS, labels, cv=2).tolist() == [1, 1]


@pytest.mark.parametrize("form", [list, np.array])
def test_bare_ids_follow_the_pvp(tiny, form):
    with collect_warnings():
        model = PromptClassifier(UNSORTED, tiny(), updates=0).fit(TEXTS, form([0, 1, 0, 1]))
    expected = PromptClassifier(UNSORTED, tiny()).predict_proba(TEXTS)[:, ::-1]
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-5)


def test_the_tags_say_what_the_estimators_take():
    prompted, fitted = get_tags(PromptClassifier(SORTED)), get_tags(FitClassifier())
    assert prompted.input_tags.string and fitted.input_tags.string
    assert fitted.classifier_tags.multi_label and not prompted.classifier_tags.multi_label


def test_a_blank_text_gets_equal_probabilities_and_a_warning(tiny):
    model, blanks = PromptClassifier(SORTED, tiny()), [None, np.nan, "", " ", pd.NA]
    for rows in ([*blanks, "A joy."], pd.DataFrame({"text": [*blanks, "A joy."]})):
        with pytest.warns(UserWarning, match=r"5 of 6 rows have no text \(row 0, 1, 2, 3, 4\)"):
            actual = model.predict_proba(rows)
        np.testing.assert_array_equal(actual, [*[[0.5, 0.5]] * 5, *model.predict_proba(["A joy."])])
    with pytest.warns(UserWarning, match="1 of 1 rows have no text"):
        assert model.predict_proba([None]).tolist() == [[0.5, 0.5]]


def test_blank_texts_and_labels_are_counted_and_not_learnt_from(tiny):
    model = PromptClassifier(SORTED, tiny(), updates=2)
    expected = model.fit(TEXTS, LABELS).predict_proba(TEXTS)
    with collect_warnings() as warnings:
        model.fit([*TEXTS, None, "", "A joy."], [*LABELS, "positive", "positive", None])
    assert warnings == [
        "1 of 7 rows have no label and were left out (row 6).",
        "2 of 7 rows have no text and were left out (row 4, 5).",
    ]
    np.testing.assert_array_equal(model.predict_proba(TEXTS), expected)
    with pytest.raises(InputError, match="both a text and a label"):
        model.fit([None, ""], LABELS[:2])


@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame, pd.Series, csr_matrix])
def test_a_matrix_of_labels_is_refused_by_name(tiny, form):
    with pytest.raises(InputError, match="Several labels a row"):
        PromptClassifier(SORTED, tiny()).fit(TEXTS, form([[0, 1], [1, 1]] * 2))


def test_lists_of_labels_are_refused_unless_each_holds_one():
    with pytest.raises(InputError, match="Row 1 has a list of 2 labels"):
        read_training_rows(
            [{"text": "a", "label": ["x"]}, {"text": "b", "label": {"x", "y"}}], None
        )
    for form in (list, np.array, pd.DataFrame):
        rows = read_training_rows(TEXTS, form([[label] for label in LABELS]))[1]
        assert [row.label for row in rows] == LABELS


def test_words_that_the_rule_cannot_tell_apart_are_named(cli, tiny):
    words = ("--label-words", "negative=very bad,positive=very good")
    command = ("zero-shot", "--model", tiny(), "--max-test", 2, *words, "--multi-token")
    assert "'very bad' (negative) and 'very good' (positive)" in str(
        cli(*command, "first")["warnings"]
    )
    assert "same token" not in str(cli(*command, "mean")["warnings"])
    choices = PVP(TEMPLATE, {0: "{a}", 1: "{b}"}, multi_token="first")
    rows = [("Soup.", "good", "bad"), ("Soup.", "very good", "very bad")]
    with pytest.warns(UserWarning, match="start with the same token"):
        PromptClassifier(choices, tiny()).predict(rows)
