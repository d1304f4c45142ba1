"""Hub data sets, with stand-ins that have the hub's columns."""

import json
from pathlib import Path

import datasets
import pytest

from promptkit import Data, InputError, Task
from promptkit.data.corpus import load_corpus
from promptkit.feedback import collect_warnings


@pytest.fixture
def serve(monkeypatch):
    """Make these columns every split of any data set, and list what is then asked for."""

    def start(names=None, **columns):
        rows, asked = datasets.Dataset.from_dict(columns), []
        if names:
            rows = rows.cast_column(list(columns)[-1], datasets.ClassLabel(names=names))

        def load(path, name=None, revision=None):
            asked.append((path, name, revision))
            return dict.fromkeys(("train", "validation", "test"), rows)

        monkeypatch.setattr(datasets, "load_dataset", load)
        return asked

    return start


@pytest.mark.parametrize(
    ("task", "names", "labels", "ids_stay", "warned"),
    [
        ("mr", ["positive", "negative"], ["positive", "negative"], False, False),
        ("mr", ["pos", "neg"], ["positive", "negative"], False, False),
        ("mr", ["neg", "pos"], ["negative", "positive"], True, False),
        ("mr", ["fresh", "rotten"], ["negative", "positive"], True, True),
        ("yelp_polarity", ["1", "2"], ["negative", "positive"], True, False),
        (Task("stars", ("text",), ("1", "2")), ["1", "2"], ["1", "2"], False, False),
    ],
)
def test_class_names_decide_the_labels(serve, task, names, labels, ids_stay, warned):
    serve(names, text=["a", "b", "c"], label=[0, 1, -1])
    with collect_warnings() as warnings:
        corpus = load_corpus(Data("hf:some/set", task))
    assert [row.label for row in corpus.rows("train")] == [*labels, None]
    # Runs of 0.1.0 know their rows by a hash of the ids.
    assert (corpus.tables["train"].rows[0]["label"] == 0) == ids_stay
    assert any("fresh as negative" in own for own in warnings) == bool(warnings) == warned


def test_an_unknown_class_beside_a_moved_one_is_refused(serve):
    serve(["positive", "awful"], text=["a", "b"], label=[0, 1])
    with pytest.raises(InputError, match="'awful' is not one of"):
        load_corpus(Data("hf:some/set", "mr"))


def test_a_revision_and_a_config_reach_datasets(serve):
    names = ["ABBR", "ENTY", "DESC", "HUM", "LOC", "NUM"]
    asked = serve(names, text=["Who?", "Where?"], coarse_label=[3, 4])
    own = load_corpus(Data("hf:some/set:small@refs/pr/1", label_column="coarse_label"))
    assert own.task.name == "set:small (train)"
    rows = load_corpus(Data(task="trec")).rows("test")
    assert asked == [
        ("some/set", "small", "refs/pr/1"),
        ("CogComp/trec", None, "refs/convert/parquet"),
    ]
    assert [row.label for row in rows] == ["human", "location"]


def test_a_loading_script_is_refused_with_the_way_out():
    Path("old").mkdir()
    Path("old/old.py").touch()
    with pytest.raises(InputError, match="hf:old@refs/convert/parquet"):
        load_corpus(Data("hf:old"))


def test_sst2_and_ag_news_are_plain_sentences(serve):
    serve(text=["a joy", "a bore"], label=[1, 0], label_text=["positive", "negative"])
    first = load_corpus(Data(task="sst2")).rows("train")[0]
    assert (first.field("sentence"), first.label) == ("a joy", "positive")
    serve(["World", "Sports", "Business", "Sci/Tech"], text=["A band\\of\\new cynics"], label=[2])
    (row,) = load_corpus(Data(task="ag_news")).rows("train")
    assert (row.text, row.label) == ("A band of new cynics", "Business")


def test_a_record_row_with_too_many_entities_keeps_the_first():
    row = {"passage": "p", "query": "@placeholder won.", "entities": [f"e{n}" for n in range(61)]}
    Path("rows.json").write_text(json.dumps([row | {"answers": [own]} for own in ("e59", "e60")]))
    with collect_warnings() as warnings:
        rows = load_corpus(Data("rows.json", "record")).rows("train")
    assert [own.label for own in rows] == ["entity60", None]
    assert "2 rows have over 60 entities" in warnings[0]
