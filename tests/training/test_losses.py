"""Each loss against plain loops over the stock model's forward pass."""

import math
import random
from dataclasses import replace

import pytest
import torch

from promptkit import PVP, Model
from promptkit.models.local import infilling
from promptkit.models.local.language_model import LanguageModel
from promptkit.models.local.scoring import Prompted
from promptkit.training import losses, objectives
from promptkit.training.objectives import AuxiliaryMLM, Batch
from tests.helpers import row

WORDS = {"a": "great", "b": "a waste of money", "c": "a good film"}
ROWS = [row(text="The soup was cold. " * 8, noun="the soup"), row(text="A tender film.", noun="it")]
GOLD = [1, 2]


def make_batch(tiny, words=WORDS, seed=0, **options):
    pvp = PVP("{text} It was {mask}.", words, **options)
    prompted = Prompted(LanguageModel(Model(tiny())), pvp)
    targets = torch.eye(len(words))[[gold % len(words) for gold in GOLD]]
    return Batch(
        prompted, [prompted.cloze(example) for example in ROWS], targets, random.Random(seed)
    )


@torch.no_grad()
def read(model, ids):
    return model.network(torch.tensor([ids])).logits[0].double().log_softmax(-1).tolist()


def at_slot(model, cloze, filling):
    return read(model, cloze.before + tuple(filling) + cloze.after)[len(cloze.before) :]


def masks(model, count):
    return [model.tokenizer.mask_token_id] * count


def close(tensor, expected):
    return float(tensor.detach()) == pytest.approx(expected, abs=1e-4)


def cross_entropy(model, clozes):
    total = 0
    for cloze, gold in zip(clozes, GOLD, strict=True):
        scores = []
        for word in cloze.words:
            log_probs = at_slot(model, cloze, masks(model, len(word)))
            scores.append(sum(log_probs[n][token] for n, token in enumerate(word)) / len(word))
        total += math.log(sum(map(math.exp, scores))) - scores[gold]
    return total / len(clozes)


@pytest.mark.parametrize("hinge", ["sum", "mean"])
def test_the_hinge_loss(tiny, hinge):
    batch = make_batch(tiny, multi_token="max-first", hinge=hinge)
    model, total = batch.prompted.model, 0
    for cloze, gold in zip(batch.clozes, GOLD, strict=True):
        log_probs = at_slot(model, cloze, masks(model, max(map(len, cloze.words))))
        scores = [
            sum(log_probs[n][t] for n, t in enumerate(word)) / (len(word) if hinge == "mean" else 1)
            for word in cloze.words
        ]
        total += sum(max(0, 1 - scores[gold] + s) for n, s in enumerate(scores) if n != gold)
    assert total > 0 and close(objectives.prompt_loss(batch), total / 2)


@pytest.mark.parametrize("rule", ["max-first", "left-to-right"])
def test_writing_a_word_a_token_at_a_time(tiny, rule):
    batch = make_batch(tiny, multi_token=rule)
    model, scores = batch.prompted.model, batch.prompted.label_scores(batch.clozes)
    for number, cloze in enumerate(batch.clozes):
        for column, word in enumerate(cloze.words):
            filling, left, total = masks(model, len(word)), list(range(len(word))), 0
            while left:
                log_probs = at_slot(model, cloze, filling)
                by_step = {n: log_probs[n][word[n]] for n in left}
                step = max(by_step, key=by_step.get) if rule == "max-first" else left[0]
                total, filling[step] = total + by_step[step], word[step]
                left.remove(step)
            assert close(scores[number, column], total)


def masked(prompted, cloze):
    return cloze.filled((prompted.model.tokenizer.mask_token_id,))


def test_free_generation_and_its_loss(tiny):
    batch = make_batch(tiny, {"false": "other", "true": "{noun}"}, multi_token="generate")
    model, generator, terms = batch.prompted.model, random.Random(0), []
    for cloze in batch.clozes:
        target = cloze.words[1] + (model.tokenizer.pad_token_id,) * generator.randint(0, 3)
        log_probs = at_slot(model, cloze, masks(model, len(target)))
        terms += [-log_probs[n][token] for n, token in enumerate(target)]
    assert close(objectives.prompt_loss(batch), sum(terms) / len(terms))

    filling, left = masks(model, 3), [0, 1, 2]
    while left:
        log_probs = at_slot(model, batch.clozes[0], filling)
        step = max(left, key=lambda n: max(log_probs[n]))
        filling[step] = log_probs[step].index(max(log_probs[step]))
        left.remove(step)
    assert infilling.write_freely(model, batch.clozes, [3, 2])[0] == tuple(filling)


@pytest.mark.parametrize(
    ("said", "label"), [(" Soup", 1), (" the cold soup", 1), (" film", 0), ("", 0)]
)
def test_a_generated_answer_matches_by_its_words(tiny, monkeypatch, said, label):
    batch = make_batch(tiny, {"false": "other", "true": "{noun}"}, multi_token="generate")
    tokenizer = batch.prompted.model.tokenizer
    ids = (*tokenizer.encode(said, add_special_tokens=False), tokenizer.pad_token_id)
    monkeypatch.setattr(infilling, "write_freely", lambda *_: [ids])
    assert batch.prompted.label_scores(batch.clozes[:1]).argmax() == label


def test_the_auxiliary_loss(tiny):
    batch, generator, terms = make_batch(tiny), random.Random(0), []
    prompted, model = batch.prompted, batch.prompted.model
    for example in generator.choices(ROWS, k=6):
        tokens, places, truth = objectives.corrupt(
            prompted.model.tokenizer, masked(prompted, prompted.cloze(example)), generator
        )
        log_probs = read(model, tokens.ids)
        terms += [-log_probs[place][token] for place, token in zip(places, truth, strict=True)]
    expected = 0.9 * cross_entropy(model, batch.clozes) + 0.1 * sum(terms) / len(terms)
    assert close(AuxiliaryMLM(ROWS, 0.1)(batch), expected)


def test_corruption_spares_the_slot_and_keeps_berts_shares(tiny):
    batch = make_batch(tiny)
    cloze, mask = batch.clozes[0], batch.prompted.model.tokenizer.mask_token_id
    length, chosen = len(cloze.before) + 1 + len(cloze.after), []
    for _ in range(500):
        tokens, places, truth = objectives.corrupt(
            batch.prompted.model.tokenizer, masked(batch.prompted, cloze), batch.generator
        )
        assert not {0, len(cloze.before), length - 1} & set(places)
        chosen += [(tokens.ids[place], token) for place, token in zip(places, truth, strict=True)]
    assert len(chosen) / (500 * (length - 3)) == pytest.approx(0.15, abs=0.01)
    assert sum(seen == mask for seen, _ in chosen) / len(chosen) == pytest.approx(0.8, abs=0.03)
    assert sum(seen == true for seen, true in chosen) / len(chosen) == pytest.approx(0.1, abs=0.03)


def binary(log_prob, true):
    return -log_prob if true else -math.log(1 - math.exp(log_prob))


def test_adapets_two_losses(tiny):
    batch, generator = make_batch(tiny, seed=5), random.Random(5)
    model, decoupled, conditioned, truths = batch.prompted.model, 0, [], set()
    for cloze, gold in zip(batch.clozes, GOLD, strict=True):
        log_probs = at_slot(model, cloze, masks(model, max(map(len, cloze.words))))
        terms = [
            binary(log_probs[n][token], label == gold)
            for label, word in enumerate(cloze.words)
            for n, token in enumerate(word)
            if label == gold or cloze.words[gold][n : n + 1] != (token,)
        ]
        decoupled += sum(terms) / len(terms) / 2
        word, (tokens, places, truth) = objectives.conditioned(cloze, *masks(model, 1), generator)
        log_probs = read(model, tokens.ids)
        conditioned += [
            binary(log_probs[p][t], word == gold) for p, t in zip(places, truth, strict=True)
        ]
        truths.add(word == gold)
    assert close(objectives.decoupled_label_loss(batch), decoupled)
    again = replace(batch, generator=random.Random(5))
    assert close(objectives.adapet_loss(again), decoupled + sum(conditioned) / len(conditioned))


def test_binary_losses_and_tokens_that_every_word_shares():
    log_probs = [torch.tensor([0.5, 0.25]).log(), torch.tensor([0.5, 0.6]).log()]
    loss = losses.decoupled_label_loss(log_probs, [(7, 8), (7, 9)], [True, False])
    assert close(loss, -(math.log(0.25) + math.log(0.4)) / 2)
    assert losses.binary_losses(torch.zeros(1), False).isfinite().all()


def test_adapet_masks_only_the_rows_own_text(tiny):
    model = make_batch(tiny).prompted.model
    prompted = Prompted(model, PVP("{noun} was {mask}, so {text}", WORDS))
    cloze = prompted.cloze(ROWS[1])
    ids = cloze.filled(cloze.words[1]).ids
    text = prompted.model.tokenizer.decode([ids[n] for n in cloze.text_places(cloze.words[1])])
    assert text.replace(" ", "") == "itAtenderfilm."


def test_the_distillation_loss():
    student, teacher = [[1.0, -2.0, 0.5], [0.0, 0.3, 0.1]], [[3.0, 0.0, -1.0], [-1.0, 2.0, 2.0]]

    def softened(logits):
        return [math.exp(x / 2) / sum(math.exp(y / 2) for y in logits) for x in logits]

    total = sum(
        p * math.log(p / q)
        for logits, taught in zip(student, teacher, strict=True)
        for q, p in zip(softened(logits), softened(taught), strict=True)
    )
    loss = losses.distillation_loss(torch.tensor(student), torch.tensor(teacher), 2)
    assert close(loss, 4 * total / 2)
