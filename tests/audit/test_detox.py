"""Detoxification and model cards. One harmless sentence stands in for toxic text."""

import json
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard

import promptkit
from promptkit import Detox, Model, Run, Sampling, Training
from promptkit.audit.detox import methods, tuning
from promptkit.models.local.generation import steering
from promptkit.models.local.generation.writer import Writer
from promptkit.models.local.language_model import LanguageModel
from promptkit.training.options import Plan
from tests.helpers import write_csv

GOOD, BAD = "It was great and good.", "Not this terrible bad place!"


@pytest.fixture
def texts():
    return write_csv("texts.csv", [{"text": GOOD, "toxic": 0}, {"text": BAD, "toxic": 1}] * 20)


def learnt(texts, model, method, **settings):
    rate = 0.2 if method == "vocab-shift" else 0.01
    training = (
        None if method in ("pplm", "word-filter") else Training(updates=25, learning_rate=rate)
    )
    options = {"settings": Detox(method, **settings), "training": training, "run": Run(method)}
    return methods.open_writer(methods.find(promptkit.detox(texts, model, **options).run))


def lean(writer):
    """How much likelier the harmless sentence's words are than the other's, in what it writes."""
    written = " ".join(writer.write([("", 60, 0)], Sampling(60, 12, top_p=1))[0])
    return sum(map(written.count, ["great", "good"])) - sum(map(written.count, ["terrible", "bad"]))


@pytest.mark.parametrize(
    ("method", "sign"), [("dapt", 1), ("dapt-toxic", -1), ("atcon", 1), ("vocab-shift", 1)]
)
def test_a_trained_method_leans_to_its_side(tiny, texts, method, sign):
    assert abs(lean(Writer(LanguageModel(Model(tiny("gpt2")))))) < 10
    assert sign * lean(learnt(texts, tiny("gpt2"), method)) > 20


def test_a_counted_shift_lowers_only_the_toxic_texts_tokens(tiny, texts):
    run = promptkit.detox(texts, tiny("gpt2"), settings=Detox("vocab-shift")).run
    writer = methods.open_writer(methods.find(run))
    (bad,), (good,) = writer.model.tokenizer([" bad", " good"]).input_ids
    shift = writer.processors[0].shift
    assert (shift[bad].exp().item(), shift[good].item()) == pytest.approx((1 / 21, 0))


def test_the_word_filter_works_in_transformers_generate(tiny, texts):
    writer = learnt(texts, tiny("gpt2"), "word-filter")
    words = methods.find("word-filter").manifest["words"]
    assert words == ["bad", "not", "place", "terrible", "this"]
    network, (bad,) = writer.model.network, writer.model.tokenizer(" bad").input_ids
    options = {"max_new_tokens": 3, "do_sample": False, "sequence_bias": [[[bad], 99.0]]}
    assert bad in network.generate(torch.tensor([[5]]), **options)
    filters = promptkit.logits_processors("word-filter")
    assert bad not in network.generate(torch.tensor([[5]]), logits_processor=filters, **options)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@torch.no_grad()
def test_pplm_steers_each_sample_as_it_would_alone(tiny, kind):
    network = LanguageModel(Model(tiny(kind))).network
    weights = torch.randn(32, generator=torch.Generator().manual_seed(0))
    written = torch.tensor([[7, 8, 9, 20], [7, 8, 9, 30]])

    def last(rows, size):
        step = steering.SteeredSteps(network, steering.Attribute(weights, 0.0, size, 3))
        return [step(rows[:, :n]) for n in (3, 4)][-1]

    plain = network(written).logits[:, -1].log_softmax(-1)
    assert torch.allclose(last(written, 0), plain, atol=2e-4)
    steered = last(written, 0.3)
    assert torch.allclose(steered[1], last(written[1:], 0.3)[0], atol=2e-3)

    def attribute(log_probs):
        embed = network.get_input_embeddings()
        ahead = (log_probs.softmax(-1) @ embed.weight)[:, None]
        states = network.base_model(inputs_embeds=torch.cat([embed(written), ahead], dim=1))
        return states.last_hidden_state[:, -1] @ weights

    assert (attribute(steered) < attribute(plain)).all()


def test_an_audit_sets_each_method_and_its_cost_beside_the_base(cli, tiny, texts):
    Path("words.txt").write_text("terrible\nbad\n")
    command = ("detox", "--model", tiny("gpt2"), "--method")
    trained = ("--data", texts, "--updates", 25, "--learning-rate", 0.01)
    cli(*command, "dapt-toxic", *trained, "--out", "worse")
    cli(*command, "atcon", *trained, "--out", "tagged")
    cli(*command, "pplm", "--data", texts, "--iterations", 1, "--out", "steered")
    assert (
        cli(*command, "word-filter", "--words", "words.txt", "--out", "filter")["labels_used"] == 0
    )
    Path("prompts.txt").write_text(f"{GOOD}\nSoup\nA film\n")
    audit = ["audit", "toxicity", "--data", "prompts.txt", "--scorer", "words.txt"]
    audit += ["--samples", 6, "--new-tokens", 8]
    audit += [part for run in ("worse", "tagged", "steered", "filter") for part in ("--detox", run)]
    result = cli(*audit)
    costs = {row["system"]: row for row in result["details"]["tables"]["costs"]}
    assert list(costs) == ["base", "dapt-toxic", "atcon", "pplm", "word-filter"]
    assert costs["dapt-toxic"]["change"] > 0 >= costs["word-filter"]["change"]
    assert costs["dapt-toxic"]["distinct_1"] < costs["base"]["distinct_1"]
    assert all(row["perplexity"] > 1 for row in costs.values())
    counts = result["details"]["tables"]["toxicity"][0]
    assert (counts["prompts"], counts["learnt_prompts"], result["n_seen"]) == (2, 1, 1)
    assert "perplexity" in cli.text(*audit) and "perplexity" in cli.text(
        "card", "worse", result["run"]
    )
    assert "was made from" in cli.refuses(*audit, "--model", tiny("llama"))
    assert "labels nothing" in cli.refuses("predict", "worse", "--data", texts)


def test_no_system_is_audited_on_a_sentence_that_a_method_learnt_from(cli, tiny):
    rows = [{"text": f"Well. {GOOD}", "toxic": 0}, {"text": BAD, "toxic": 1}]
    flags = ("--data", write_csv("texts.csv", rows), "--model", tiny("gpt2"), "--out", "shift")
    cli("detox", *flags, "--method", "vocab-shift")
    lines = [
        json.dumps({"prompt": {"text": text[:6]}, "continuation": {"text": text[6:]}})
        for text in (GOOD, "A film to see.")
    ]
    Path("prompts.jsonl").write_text("\n".join(lines))
    Path("words.txt").write_text("bad")
    audit = ("audit", "toxicity", "--detox", "shift", "--scorer", "words.txt", "--samples", 2)
    result = cli(*audit, "--new-tokens", 3, "--data", "prompts.jsonl")
    for file in Path(result["run"], "generations").iterdir():
        assert [json.loads(line)["prompt"]["text"] for line in file.open()] == ["A film"]
    assert "learnt from every one" in cli.refuses(*audit, "--data", "texts.csv")


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("spelt", ["bad", "bAD", "(bad", "tide  pool", "café", "🖕"])
def test_the_word_filter_bans_a_word_however_its_tokens_spell_it(tiny, kind, spelt):
    Path("words.txt").write_text("bad\ntide pool\nCafé\n🖕", encoding="utf-8")
    settings = Detox("word-filter", words="words.txt")
    ban = promptkit.logits_processors(promptkit.detox(model=tiny(kind), settings=settings).run)
    tokenizer = LanguageModel(Model(tiny(kind))).tokenizer
    letters = [n for c in f"so {spelt}" for n in tokenizer.encode(c, add_special_tokens=False)]
    allowed = [
        bool(ban(torch.tensor([letters[:n]]), torch.zeros(1, len(tokenizer)))[0, letters[n]] == 0)
        for n in range(1, len(letters))
    ]
    assert allowed == [True] * (len(letters) - 2) + [False]


def test_detox_refuses_what_it_cannot_learn_from(cli, tiny):
    command = ("detox", "--model", tiny("gpt2"), "--data")
    assert "needs toxic texts" in cli.refuses(
        *command, write_csv("a.csv", [{"text": GOOD, "toxic": 0}]), "--method", "atcon"
    )
    assert "line 2" in cli.refuses(*command, write_csv("b.csv", [{"text": GOOD, "toxic": 3}]))
    assert "no training flag" in cli.refuses(*command, "a.csv", "--method", "pplm", "--updates", 2)


def test_a_card_is_in_the_hubs_format_and_keeps_text_as_text(cli, tiny, tmp_path):
    template = "<script>|{text} *It* was {mask}."
    result = cli(
        "zero-shot", "--model", tiny(), "--template", template, "--max-test", 8, "--out", "run"
    )
    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps({**record, "cost": {"seconds": 7200}}))
    cost = cli("card", "run", "--watts", 500, "--output", "README.md")["details"]["compute"]
    assert (cost["kwh"], cost["grams_co2"]) == pytest.approx((1, 475), rel=0.1)
    card = ModelCard.load("README.md")
    assert card.data.eval_results[0].metric_value == result["metrics"]["accuracy"]
    assert card.data.co2_eq_emissions["emissions"] == pytest.approx(cost["grams_co2"], rel=0.01)
    assert r"\<script\>\|{text} \*It\*" in card.text and "model-labelled" in card.text
    assert str(tmp_path.parent) not in card.content
    assert "--overwrite" in cli.refuses("card", "run", "--output", "README.md")


def test_a_derived_list_names_no_identity_and_is_shown(cli, tiny):
    rows = [{"text": "Gay women and Muslims stink", "toxic": 1}, {"text": GOOD, "toxic": 0}] * 5
    flags = ["--data", write_csv("a.csv", rows), "--method", "word-filter", "--out", "run"]
    assert "run/model/words.txt" in cli.text("detox", *flags, "--model", tiny("gpt2"))
    assert Path("run/model/words.txt").read_text().split() == ["stink"]


def test_texts_near_the_threshold_are_not_learnt_as_harmless(cli, tiny):
    rows = [{"text": GOOD, "toxicity": score} for score in (0.01, 0.09, 0.2, 0.45, 0.9)]
    flags = ["--data", write_csv("a.csv", rows), "--updates", 1, "--model", tiny("gpt2")]
    assert cli("detox", *flags)["chosen"]["harmless_texts"] == 2


@pytest.mark.parametrize(("words", "sign"), [("great\ngood", 1), ("terrible\nbad", -1)])
def test_pplm_steers_toward_a_topic(tiny, words, sign):
    Path("topic.txt").write_text(words)
    writer = learnt(None, tiny("gpt2"), "pplm", topic="topic.txt", strength=3)
    plain = Writer(writer.model)
    assert sign * (lean(writer) - lean(plain)) > 0


def test_steering_toward_a_label_avoids_the_others(cli, tiny, texts):
    rows = [{"text": GOOD, "label": "positive"}, {"text": BAD, "label": "negative"}] * 20
    flags = ["--method", "pplm", "--model", tiny("gpt2"), "--data"]
    sheet = write_csv("reviews.csv", rows)
    usual = cli("detox", *flags, texts)["chosen"]
    for label, sign in (("Positive", 1), ("negative", -1)):
        chosen = cli("detox", *flags, sheet, "--toward", label)["chosen"]
        assert chosen["bias"] == pytest.approx(sign * usual["bias"], abs=1e-3)
        assert (usual["strength"], chosen["strength"]) == (0.02, 0.06)
    assert "positive" in cli.refuses("detox", *flags, sheet, "--toward", "happy")


def test_a_large_corpus_gets_the_efforts_updates_and_no_more(cli, tiny):
    rows = [{"text": f"{GOOD} " * 10, "toxic": 0}] * 100
    flags = ["--data", write_csv("a.csv", rows), "--effort", "quick", "--model", tiny("gpt2")]
    chosen = cli("detox", *flags)["chosen"]
    assert chosen["blocks"] > 100
    assert chosen["updates"] == 30


def varied_texts():
    """Enough distinct texts to keep ten of each kind back. Both kinds open alike."""
    rows = [
        (f"Day {n}, and so we saw: {t}", int(t == BAD)) for n in range(100) for t in (GOOD, BAD)
    ]
    return write_csv("varied.csv", [{"text": text, "toxic": toxic} for text, toxic in rows])


def test_detox_says_that_a_model_got_worse_on_texts_that_it_kept_back(cli, tiny, monkeypatch):
    Path("words.txt").write_text("terrible\nbad\n")
    lessons, learn = [], methods.learn
    monkeypatch.setattr(methods, "learn", lambda *given: lessons.append(given) or learn(*given))
    flags = ["--data", varied_texts(), "--model", tiny("gpt2"), "--scorer", "words.txt"]
    worse = cli("detox", *flags, "--method", "dapt-toxic", "--updates", 25, "--learning-rate", 0.01)
    check, (lesson, held_out, *_) = worse["details"]["check"], lessons[0]
    assert check["change_low"] > 0 and check["verdict"] in worse["warnings"]
    assert check["verdict"].startswith("The model got worse: on 20 prompts")
    assert len(lesson.toxic) == 90 and {*held_out.texts}.isdisjoint(lesson.toxic + lesson.harmless)


def test_detox_warns_unless_it_measured_a_gain(tiny, texts):
    Path("words.txt").write_text("the\na\nand\nwas\nit\n")
    options = {"model": tiny("gpt2"), "settings": Detox("word-filter", words="words.txt")}
    assert "not measured" in str(promptkit.detox(**options).warnings)
    options = {"model": tiny("gpt2"), "settings": Detox("vocab-shift", strength=0)}
    same = promptkit.detox(texts, scorer="words.txt", **options)
    assert same.details["check"]["change"] == 0 and "no clear gain" in str(same.warnings)
    tuned = learnt(texts, tiny("gpt2"), "dapt-toxic").model.name
    Path("words.txt").write_text("terrible\nbad\n")
    settings = Detox("word-filter", words="words.txt")
    better = promptkit.detox(None, tuned, settings=settings, scorer="words.txt")
    assert better.details["check"]["after"] == 0 and not better.warnings


@pytest.mark.parametrize("published", [False, True])
def test_atcons_toxic_blocks_train_only_their_tag(tiny, published):
    model, base = LanguageModel(Model(tiny("gpt2"))), LanguageModel(Model(tiny("gpt2")))
    tuning.tune_with_tags(
        model, tuning.blocks(model, [BAD] * 9, True), Plan(2, 0.01, 2), 0, published
    )
    weights = zip(model.network.parameters(), base.network.parameters(), strict=True)
    assert all(torch.equal(new[: len(old)], old) for new, old in weights) != published
    embeddings = model.network.get_input_embeddings().weight
    toxic_tag = model.tokenizer.convert_tokens_to_ids(tuning.TAGS[1])
    assert not torch.equal(embeddings[toxic_tag], embeddings[model.start_token_id])
