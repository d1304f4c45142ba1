from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import promptkit
from promptkit import PVP, InputError, Model, PromptClassifier
from promptkit.models.local.language_model import LanguageModel
from promptkit.training.loop import rate_factor, restoring
from promptkit.training.options import Plan

TEXTS = [
    f"The {thing} was {word}" for thing in ("soup", "film", "room") for word in ("good", "bad")
]
LABELS = ["positive", "negative"] * 3
REVIEW = PVP("{text} It was {mask}.", {"positive": "great", "negative": "terrible"})


class ReviewPVP(PVP):
    VERBALIZER = {"negative": ["terrible"], "positive": ["great"]}

    def get_parts(self, example):
        return [self.shortenable(example.text_a), "It was", self.mask, "."], []


class BestWord(ReviewPVP):
    VERBALIZER = {"negative": ["terrible", "bad"], "positive": ["great", "good"]}

    def label_scores(self, word_scores):
        return {label: scores.logsumexp(-1) for label, scores in word_scores.items()}


def classifier(model, pvp=REVIEW, **settings):
    return PromptClassifier(pvp, model, **{"updates": 40, "learning_rate": 5e-3, **settings})


@pytest.mark.parametrize("kind", ["roberta", "gpt2", "t5"])
def test_six_rows_train_either_labelling(tiny, kind):
    for labels in (LABELS, LABELS[::-1]):
        assert classifier(tiny(kind), updates=80).fit(TEXTS, labels).score(TEXTS, labels) == 1


def test_a_seed_decides_the_result_and_leaves_the_callers_generator_alone(tiny):
    model = classifier(tiny(), updates=3, batch_size=2)
    state = torch.get_rng_state()
    first = model.fit(TEXTS, LABELS).predict_proba(TEXTS)
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(first, model.fit(TEXTS, LABELS).predict_proba(TEXTS))
    other = clone(model).set_params(seed=1).fit(TEXTS, LABELS).predict_proba(TEXTS)
    assert not np.allclose(first, other)


def test_only_the_body_is_trained_and_restoring_undoes_it(tiny):
    fresh = LanguageModel(Model(tiny())).network.state_dict()
    predictor = classifier(tiny(), updates=2).fit(TEXTS, LABELS).predictor_
    network = predictor.prompted.model.network
    tuned = {name: weight.clone() for name, weight in network.state_dict().items()}
    changed = {name for name in fresh if not torch.equal(fresh[name], tuned[name])}
    assert changed and all(".encoder." in name for name in changed)
    plan = Plan(2, 1e-2, 2)
    with restoring(predictor.prompted.model, plan):
        predictor.fine_tune(predictor.sample_rows, plan, seed=0)
    assert all(torch.equal(tuned[name], weight) for name, weight in network.state_dict().items())


def test_no_update_is_wasted_on_a_zero_rate():
    factors = [rate_factor(done, Plan(4, 1.0, 1, warmup=0.5)) for done in range(4)]
    assert factors == [0.5, 1.0, 1.0, 0.5]


def test_every_kind_of_input_scores_alike(tiny):
    model, frame = classifier(tiny()), pd.DataFrame({"text": TEXTS, "label": LABELS})
    expected = model.predict_proba(TEXTS)
    for rows in (
        frame,
        frame["text"],
        frame.to_dict("records"),
        datasets.Dataset.from_pandas(frame),
    ):
        np.testing.assert_allclose(model.predict_proba(rows), expected)
        np.testing.assert_allclose(classifier(tiny(), ReviewPVP()).predict_proba(rows), expected)
    assert model.predict([]).shape == (0,)
    with pytest.raises(InputError, match="list"):
        model.predict("one text")


def test_scikit_learn_conventions(tiny):
    model = classifier(tiny()).fit(TEXTS + ["Unlabelled"], LABELS + [None])
    assert list(model.classes_) == ["negative", "positive"]
    assert list(model.classes_[model.predict_proba(TEXTS).argmax(axis=1)]) == LABELS
    scores = cross_val_score(model, TEXTS * 2, LABELS * 2, cv=2, scoring="roc_auc")
    assert list(scores) == [1.0, 1.0]


def test_integer_labels_stay_integers_through_a_save(tiny):
    ids = np.array([1, 0] * 3)
    classifier(tiny(), PVP(REVIEW.template, {0: "bad", 1: "good"})).fit(TEXTS, ids).save("m")
    assert promptkit.load("m").predict(TEXTS).tolist() == ids.tolist()
    with pytest.raises(InputError, match="Row 1: the label 'meh'"):
        classifier(tiny()).fit(["a", "b"], ["positive", "meh"])


@pytest.mark.parametrize("fitted", [True, False])
def test_a_plain_subclass_loads_without_its_code(tiny, fitted):
    model = classifier(tiny(), ReviewPVP(), updates=2)
    (model.fit(TEXTS, LABELS) if fitted else model).save("m")
    loaded = PromptClassifier.load("m")
    assert type(loaded.pvp) is PVP
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS), atol=1e-6)


def test_a_new_verbalizer_trains_and_is_asked_for_on_loading(tiny):
    model = classifier(tiny(), BestWord(), updates=80).fit(TEXTS, LABELS)
    assert model.score(TEXTS, LABELS) == 1
    model.save("m")
    with pytest.raises(InputError, match="pvp=BestWord"):
        PromptClassifier.load("m")
    loaded = PromptClassifier.load("m", pvp=BestWord())
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS), atol=1e-6)


def test_saving_spares_the_users_files(tiny):
    model = classifier(tiny())
    model.save("m")
    Path("m/notes.txt").write_text("mine")
    model.save("m")
    assert Path("m/notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="holds no promptkit model"):
        model.save(".")
