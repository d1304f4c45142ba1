"""Every kind of classifier in a program: moved, copied, fitted again and shared by threads."""

import copy
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.base import clone

import promptkit
from promptkit import PVP, Data, InputError, Model, PromptClassifier, Prompts, Run, Training
from promptkit.feedback import collect_warnings
from promptkit.models import references
from promptkit.models.local import checkpoint
from promptkit.models.local.embedder import Embedder
from promptkit.training.ensemble import Ensemble
from tests import stored

TEXTS = [
    f"The {thing} was {word}" for thing in ("soup", "film", "old room") for word in ("good", "bad")
]
LABELS = ["positive", "negative"] * 3
REVIEW = PVP("{text} It was {mask}.", {"negative": "terrible", "positive": "great"})
# Of the stored runs, `fit` has a blend, a tuned prompt and a tuned embedder.
RUNS = ("fit", "demos", "head", "ccs", "zero-shot")
KINDS = (*RUNS, "unfitted", "fitted", "quick fit", "three prompts")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Classifiers whose runs and pretrained models are gone, each with its answers and its copy."""
    home, archive = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("kept")
    stored.unpack(stored.ARCHIVES[0], home)
    with pytest.MonkeyPatch.context() as patch, collect_warnings():
        patch.chdir(home)
        pvps = [PVP(f"{{text}} {word} {{mask}}.", REVIEW.label_words) for word in ("So", "A", "No")]
        three = promptkit.zero_shot(Data(max_test=2), Prompts(pvps=pvps, top=3), "roberta").run
        models = {name: promptkit.load(f"runs/{name}") for name in RUNS} | {
            "unfitted": PromptClassifier(REVIEW, "roberta"),
            "fitted": PromptClassifier(REVIEW, "roberta", updates=2).fit(TEXTS, LABELS),
            "quick fit": promptkit.fit(
                TEXTS, LABELS, "roberta", embedder="roberta", effort="quick"
            ),
            "three prompts": promptkit.load(three),
        }
        classifiers = {}
        for name, model in models.items():
            model.save(home / name)
            folder = shutil.move(home / name, archive)
            classifiers[name] = SimpleNamespace(
                model=model, answers=model.predict_proba(TEXTS), folder=Path(folder)
            )
    shutil.rmtree(home)
    return classifiers


def assert_answers(model, expected):
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_folder_is_all_that_is_needed_and_is_read_once(made, kind, monkeypatch):
    written = [path for path in made[kind].folder.rglob("*") if path.is_file()]
    assert {path.suffix for path in written} <= {".json", ".safetensors", ".jinja"}
    assert "modules.json" not in [path.name for path in written]
    loaded = promptkit.load(shutil.copytree(made[kind].folder, "moved"))
    shutil.rmtree("moved")
    monkeypatch.delattr(checkpoint, "loading")  # Every read of a model or the hub goes through it.
    assert_answers(loaded, made[kind].answers)
    assert_answers(made[kind].model, made[kind].answers)


@pytest.mark.parametrize("kind", KINDS)
def test_a_classifier_pickles_and_deep_copies(made, kind):
    model = made[kind].model
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_answers(twin, made[kind].answers)


def test_a_loaded_copy_pickles_and_saves_again_over_itself(made):
    for kind in ("fit", "three prompts"):
        loaded = promptkit.load(shutil.copytree(made[kind].folder, kind))
        pickle.loads(pickle.dumps(loaded)).save(kind)
        assert_answers(promptkit.load(kind), made[kind].answers)
    assert len(list(Path("three prompts").rglob("*.safetensors"))) == 1


def test_a_contrast_probe_pickles_and_deep_copies():
    states = np.random.default_rng(0).normal(size=(12, 2, 4))
    probe = promptkit.ContrastProbe("tpc").fit(states)
    for twin in (pickle.loads(pickle.dumps(probe)), copy.deepcopy(probe)):
        np.testing.assert_array_equal(twin.predict_proba(states), probe.predict_proba(states))


@pytest.mark.parametrize("kind", ["unfitted", *RUNS])
def test_four_threads_give_the_serial_answers_from_the_first_call(made, kind):
    folder = made[kind].folder
    model = PromptClassifier(REVIEW, folder) if kind == "unfitted" else promptkit.load(folder)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model.predict_proba, [TEXTS[n:] for n in range(6)] * 2))
    for number, probabilities in enumerate(answers):
        np.testing.assert_allclose(probabilities, made[kind].answers[number % 6 :], atol=1e-4)


def test_a_large_ensemble_holds_one_member_at_a_time(made):
    member = made["fitted"].model.predictor_
    model = copy.copy(made["three prompts"].model)
    model.predictor_ = Ensemble(member.task, [lambda: member] * 4)
    model.save("large")
    loaded = pickle.loads(pickle.dumps(promptkit.load("large")))
    first = loaded.predictor_.members[0]
    assert first() is not first()
    assert_answers(loaded, made["fitted"].answers)


def test_an_embedders_copy_keeps_its_modules_and_imports_nothing_that_it_names(tiny, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    body = modules.Transformer(tiny(), max_seq_length=7, do_lower_case=True)
    parts = [
        body,
        modules.Pooling(32, "cls"),
        modules.Dense(32, 8, activation_function=torch.nn.ReLU()),
    ]
    SentenceTransformer(modules=parts).save("original", create_model_card=False)
    embedder = Embedder("original", prefix="query: ")
    with references.copying_weights():
        reference = references.save_embedder(embedder, tmp_path)
    vectors = references.open_embedder(reference, tmp_path).embed(TEXTS)
    np.testing.assert_allclose(vectors, embedder.embed(TEXTS), atol=1e-6)
    config = Path("embedder/2/config.json")
    config.write_text(
        json.dumps({**json.loads(config.read_text()), "activation_function": "torch.a.B"})
    )
    with pytest.raises(InputError, match="Unknown activation"):
        references.open_embedder(reference, tmp_path)


def test_an_embedder_saved_with_no_prefix_entry_gets_none(tiny, tmp_path):
    reference = references.save_embedder(Embedder(shutil.copytree(tiny(), "e5-small-v2")), tmp_path)
    assert references.open_embedder(reference, tmp_path).prefix == "query: "
    del reference["prefix"]
    assert references.open_embedder(reference, tmp_path).prefix == ""


def test_a_loaded_classifier_is_fitted_again_from_the_pretrained_weights(tiny):
    settings = {"updates": 3, "learning_rate": 0.01, "batch_size": np.int64(2), "seed": 7}
    model = PromptClassifier(REVIEW, Model(tiny(), max_length=40), **settings).fit(TEXTS, LABELS)
    model.save("first")
    promptkit.load("first").save("second")
    loaded = PromptClassifier.load("second")
    assert {**loaded.get_params(), "pvp": REVIEW} == model.get_params()
    with collect_warnings() as warnings:
        assert_answers(loaded.fit(TEXTS, LABELS), model.predict_proba(TEXTS))
    assert "may be tuned already" not in " ".join(warnings)


def test_tuned_weights_of_unknown_origin_are_not_fitted_again_in_silence(tiny):
    run = promptkit.train(
        Data(k=2, max_test=2), None, tiny(), training=Training(updates=1), run=Run(seeds=[3, 4])
    ).run
    loaded = promptkit.load(Path(run, "seeds", "4"))
    assert (loaded.model, loaded.updates, loaded.seed) == (Model(tiny()), 1, 4)
    alone = promptkit.load(shutil.copytree(Path(run, "model"), "elsewhere/model"))
    with pytest.warns(UserWarning, match="may be tuned already"):
        alone.set_params(updates=1).fit(TEXTS, LABELS)


def test_what_fit_returns_keeps_its_estimate_and_is_fitted_again(made, tiny):
    for kind in ("fit", "quick fit"):
        loaded, model = promptkit.load(made[kind].folder), made[kind].model
        assert (loaded.estimate_, loaded.chosen_) == (model.estimate_, model.chosen_)
        assert (loaded.effort, loaded.labels_used_) == (model.effort, 6)
    model = promptkit.fit(TEXTS, LABELS, tiny(), embedder=tiny(), effort="quick", seed=5)
    model.save("m")
    for again in (promptkit.load("m"), clone(model)):
        assert_answers(again.fit(TEXTS, LABELS), model.predict_proba(TEXTS))
