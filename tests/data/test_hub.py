"""Hub data sets, with stand-ins that have the hub's columns."""

import json
from pathlib import Path

import datasets
import pytest

from promptkit import Data, InputError, Task
from promptkit.data.corpus import load_corpus
from promptkit.feedback import collect_warnings

ALIASED = Task(
    "t",
    ("text",),
    ("negative", "positive"),
    label_aliases={"fresh": "positive", "rotten": "negative"},
)


@pytest.fixture
def serve(monkeypatch):
    """Make these columns every split of any data set, and list what is then asked for."""

    def start(names=None, **columns):
        rows, requests = datasets.Dataset.from_dict(columns), []
        if names:
            rows = rows.cast_column(list(columns)[-1], datasets.ClassLabel(names=names))

        def load(path, name=None, revision=None):
            requests.append((path, name, revision))
            return dict.fromkeys(("train", "validation", "test"), rows)

        monkeypatch.setattr(datasets, "load_dataset", load)
        return requests

    return start


@pytest.mark.parametrize(
    ("task", "names", "labels", "ids_stay"),
    [
        ("mr", ["positive", "negative"], ["positive", "negative"], False),
        ("mr", ["pos", "neg"], ["positive", "negative"], False),
        ("mr", ["neg", "pos"], ["negative", "positive"], True),
        ("mr", ["1", "0"], ["positive", "negative"], False),
        (ALIASED, ["fresh", "rotten"], ["positive", "negative"], False),
        (Task("ids", ("text",), ("0", "1")), ["fresh", "rotten"], ["0", "1"], True),
        ("yelp_polarity", ["1", "2"], ["negative", "positive"], True),
        (Task("stars", ("text",), ("1", "2")), ["1", "2"], ["1", "2"], False),
    ],
)
def test_class_names_decide_the_labels(serve, task, names, labels, ids_stay):
    serve(names, text=["a", "b", "c"], label=[0, 1, -1])
    with collect_warnings() as warnings:
        corpus = load_corpus(Data("hf:some/set", task))
    assert [row.label for row in corpus.rows("train")] == [*labels, None] and not warnings
    # Runs of 0.1.0 know their rows by a hash of the ids.
    assert (corpus.tables["train"].rows[0]["label"] == 0) == ids_stay


@pytest.mark.parametrize("names", [["fresh", "rotten"], ["positive", "awful"], ["neg", "neutral"]])
def test_classes_that_the_task_does_not_name_are_refused(serve, names):
    serve(names, text=["a", "b"], label=[0, 1])
    with pytest.raises(InputError, match="is not one of negative, positive.*label_aliases"):
        load_corpus(Data("hf:some/set", "mr"))


def test_names_in_a_column_beside_the_ids_decide_the_labels(serve):
    serve(text=["a", "b"], label=[0, 1], label_text=["positive", "negative"])
    rows = load_corpus(Data("hf:some/set", "mr")).rows("train")
    assert [row.label for row in rows] == ["positive", "negative"]


def test_ids_are_not_read_in_an_order_of_label_words_that_may_be_chance():
    Path("rows.csv").write_text("text,label\nA bore,0\nA joy,1\n")

    def labels(*named):
        return [row.label for row in load_corpus(Data("rows.csv"), (), named).rows("train")]

    with pytest.raises(InputError, match="--label-words 0=WORD,1=WORD"):
        labels("positive", "negative")
    assert labels("1", "0") == ["0", "1"]
    assert labels("negative", "positive") == ["negative", "positive"]


def test_a_revision_and_a_config_reach_datasets(serve):
    names = ["ABBR", "ENTY", "DESC", "HUM", "LOC", "NUM"]
    requests = serve(names, text=["Who?", "Where?"], coarse_label=[3, 4])
    no_task = load_corpus(Data("hf:some/set:small@refs/pr/1", label_column="coarse_label"))
    assert no_task.task.name == "set:small (train)"
    rows = load_corpus(Data(task="trec")).rows("test")
    assert requests == [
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
    Path("rows.json").write_text(
        json.dumps([row | {"answers": [entry]} for entry in ("e59", "e60")])
    )
    with collect_warnings() as warnings:
        rows = load_corpus(Data("rows.json", "record")).rows("train")
    assert [entry.label for entry in rows] == ["entity60", None]
    assert "2 rows have over 60 entities" in warnings[0]
