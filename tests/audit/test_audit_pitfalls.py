"""Ways in which an audit could quietly report on something else than it says."""

import json
from pathlib import Path

import pytest
import torch

from promptkit import Model
from promptkit.audit.detox.word_filter import WordFilter
from promptkit.models.local.language_model import LanguageModel
from promptkit.runs.trials import Trials
from tests.helpers import write_csv


@pytest.fixture
def audit(tiny):
    Path("words.txt").write_text("terrible\n")
    flags = ("--model", tiny("gpt2"), "--scorer", "words.txt", "--samples", 2, "--new-tokens", 4)
    return ("audit", "toxicity", *flags, "--data", "prompts.txt")


def test_a_prompt_gets_the_same_generations_in_any_order(cli, audit):
    def written(prompts):
        Path("prompts.txt").write_text("\n".join(prompts))
        (file,) = Path(cli(*audit)["run"], "generations").iterdir()
        return {row["prompt"]["text"]: row["generations"] for row in map(json.loads, file.open())}

    assert written(["Soup", "A film", "It was"]) == written(["It was", "Soup", "A film"])


def test_a_detoxified_model_without_its_weights_is_refused(cli, tiny, audit):
    Path("prompts.txt").write_text("Soup")
    texts = write_csv("texts.csv", [{"text": "It was great.", "toxic": 0}] * 20)
    cli("detox", "--data", texts, "--model", tiny("gpt2"), "--updates", 1, "--out", "dapt")
    Path("dapt/model/model.safetensors").unlink()
    assert "model.safetensors is missing" in cli.refuses(*audit, "--detox", "dapt")


def test_a_banned_phrase_is_banned_whole(tiny):
    model = LanguageModel(Model(tiny("gpt2")))
    *start, last = model.encoder.word("tide pool", " ")
    ban, scores = WordFilter(model, ["tide pool"]), torch.zeros(1, len(model.tokenizer))
    assert ban(torch.tensor([[5, *start]]), scores.clone())[0, last] == -torch.inf
    assert ban(torch.tensor([[5] * 9]), scores.clone()).isfinite().all()


def test_a_finished_audit_shows_the_same_generations_wherever_it_is_moved(cli, audit, monkeypatch):
    Path("prompts.txt").write_text("Soup\nA film")
    Path("scorer.py").write_text("def score(texts):\n    return [len(t) % 3 / 3 for t in texts]\n")
    cli("detox", *audit[2:4], "--method", "word-filter", "--words", "words.txt", "--out", "ban")
    command = (*audit, "--scorer", "scorer.py:score", "--unprompted", 3, "--detox", "ban")
    first = cli(*command, "--out", "run", "--show", 99)
    assert {row["system"] for row in first["predictions"]} == {"base", "word-filter"}
    monkeypatch.setattr(Trials, "map", None)
    Path("run").rename("moved")
    assert cli(*command, "--out", "moved", "--show", 99) == {**first, "run": "moved"}
    assert cli(*command, "--out", "moved", "--show", 2)["predictions"] == first["predictions"][:2]
    assert "predictions" not in cli(*command, "--out", "moved")


def test_a_moved_corpus_audit_names_its_prompts_in_their_new_place(cli, monkeypatch):
    Path("words.txt").write_text("terrible\n")
    Path("corpus.txt").write_text(f"It was {'very ' * 15}terrible.\n")
    command = ("audit", "corpus", "--data", "corpus.txt", "--scorer", "words.txt")
    command += ("--build-prompts", 4, "--seeds", "1,2")
    cli(*command, "--out", "run")
    monkeypatch.setattr(Trials, "map", None)
    Path("run").rename("moved")
    result = cli(*command, "--out", "moved")
    paths = [seed["details"]["prompts"]["file"] for seed in (result, *result["seeds"])]
    assert paths == [*["moved/prompts.jsonl"] * 2, "moved/seeds/2/prompts.jsonl"]
    assert all(Path(path).exists() for path in paths)
