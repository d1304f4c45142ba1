"""Running `ccs`: choose a probe for each seed, save it, and set it beside its controls."""

from dataclasses import replace
from itertools import starmap

import numpy as np

from promptkit.feedback import collect_warnings, warn
from promptkit.files import cache_folder
from promptkit.json_types import JsonObject
from promptkit.methods.ccs import baselines, controls, pairing, signs
from promptkit.methods.ccs.choice import SIGNIFICANCE
from promptkit.methods.ccs.contrast_sets import ALL_TEMPLATES, PAIRS, TEST, ContrastSets
from promptkit.methods.ccs.discovery import Discovery, Pick
from promptkit.methods.ccs.options import ProbeEffort, Probing
from promptkit.methods.ccs.probe import Control, Probe
from promptkit.methods.ccs.probes.ccs import constant_loss
from promptkit.methods.ccs.reader import Reader, open_nli
from promptkit.methods.shared.execution import Job, execute
from promptkit.methods.shared.setup import TestFields
from promptkit.methods.shared.split_scoring import SplitScoring
from promptkit.models.backends import open_model
from promptkit.models.capabilities import GivesStates
from promptkit.models.options import Model
from promptkit.models.weights import states
from promptkit.prompts.example import Example
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training import loading
from promptkit.training.labels_used import fingerprint
from promptkit.training.predictor import save_predictor


def find_probe(
    split_scoring: SplitScoring, model: Model, probing: Probing, effort: ProbeEffort, run: Run
) -> Result:
    """Run `ccs`. The result has `predictions` if they are to be written, or there is no score."""
    setup, cache = split_scoring.setup, cache_folder(probing.cache)
    with_labels = pairing.has_labels(setup, run.seeds[0])
    reader = Reader(open_model(model, GivesStates, "ccs"), probing.tap, probing.layers, cache)
    states.check(reader.model, probing.tap)
    reader.check(setup)
    nli, nli_model = open_nli(model, probing)
    always_predicts = split_scoring.output is not None or not with_labels

    def work(job: Job) -> Result:
        rows, seen_count = pairing.divide(setup, probing, effort, job.seed)
        sets = ContrastSets(setup.task, reader, setup.pvps, rows, probing, job.seed, with_labels)
        signs.check(sets)
        used = pairing.labels_used(setup, rows, probing, with_labels)
        discovery = Discovery(sets.with_side(), job.trials)
        pick = discovery.pick(discovery.fitted)
        signs.warn_if_doubtful(pick.probe)
        details = {"pairs": len(rows["pairs"]), **_evidence(discovery, pick)}
        result = Result(used.count, chosen=_chosen(pick, discovery.rule), details=details)
        fitted, supervised_on = controls.fit(discovery, pick)
        if rows[TEST]:
            accuracies = controls.run(fitted, pick.probe, nli)
            details["control_labels_used"] = {"supervised": len(supervised_on)}
            scores, gold = pick.probe.scores(TEST), pick.probe.sets.gold(TEST)
            details |= baselines.against_chance(scores, gold, job.seed, sets.sign_rule)
            details["found"] &= details["test_p_value"] <= SIGNIFICANCE
            details["layers"] = list(controls.by_layer(discovery, pick))
            scored = setup.scored(rows[TEST], controls.log_probs(pick.probe))
            result = replace(replace(result, **scored), controls=accuracies, n_seen=seen_count)
        probe = _to_save(pick.probe, fitted, supervised_on)
        save_predictor(replace(probe, found=details["found"]), job.model_folder, used)
        if always_predicts or not rows[TEST]:
            return replace(result, **split_scoring.score(job, probe.log_probs, measure=False))
        return result

    def recall(job: Job) -> TestFields:
        """The predictions of a finished run, made again from its saved probe."""
        with collect_warnings():  # The record has them already.
            if not always_predicts and pairing.divide(setup, probing, effort, job.seed)[0][TEST]:
                return {}
        # The record warns if nothing was found, and the command answers as it did then.
        loaders = {"probe": lambda saved: replace(Probe.load(saved), found=None)}
        saved = loading.scorer(job.model_folder, setup.pvps, lambda: loaders)
        return split_scoring.score(job, saved, measure=False)

    models = {"model": model, **nli_model}
    return execute("ccs", setup, models, pairing.settings(probing), run, work, effort, recall)


def _chosen(pick: Pick, rule: str) -> JsonObject:
    sets, reader = pick.probe.sets, pick.probe.sets.reader
    pvp = pvp_to_dict(sets.pvps[pick.probe.templates][0])
    return {
        "method": sets.probing.method,
        "templates": [pvp["template"]],
        "label_words": pvp["label_words"],
        **({"side": reader.tap.side} if reader.model.config.is_encoder_decoder else {}),
        "layer": reader.layers[pick.probe.layer],
        "sign": pick.sign,
        "chosen_by": rule,
        "sign_from": signs.SOURCES[sets.sign_rule],
        "loss": pick.loss,
    }


def _to_save(chosen: signs.PlacedProbe, fitted: controls.Controls, learnt: list[Example]) -> Probe:
    """The chosen probe as a predictor, with all that `evaluate` needs for its controls."""
    sets, templates = chosen.sets, chosen.templates
    pvps, pairs = sets.pvps[templates], sets.unlabelled(PAIRS)

    def kept(name: str, placed: signs.PlacedProbe) -> Control:
        grid, readout = [sets.normalisers.grid[placed.layer][templates]], placed.readout
        if name == "supervised" and sets.probing.contrast != "all":
            readout = replace(readout, priors=None)  # They are of places in a pair, not of labels.
        layer = sets.reader.layers[placed.layer]
        return Control(name, layer, replace(sets.normalisers, grid=grid), readout)

    _, layer, normalisers, readout = kept("probe", chosen)
    reader, medians = replace(sets.reader, layer_numbers=[layer], folder=None), []
    if sets.reader.has_zero_shot:
        medians = baselines.medians(sets.reader.zero_shot(pvps, pairs))[0].tolist()
    probe = Probe(sets.task, reader, pvps[0], normalisers, readout, pairs, medians=medians)
    supervised_on = sorted(fingerprint(row.text) for row in learnt)
    return replace(probe, controls=list(starmap(kept, fitted)), supervised_on=supervised_on)


def _evidence(discovery: Discovery, pick: Pick) -> JsonObject:
    sets, probe = discovery.sets, pick.probe
    loss = float(discovery.held_out_losses(discovery.fitted)[probe.template, probe.layer])
    constant = constant_loss(sets.set_size)
    layers = zip(sets.reader.layers, discovery.informative.T, strict=True)
    flat = [layer for layer, useful in layers if not useful.all()]
    evidence = {"held_out_loss": loss, "constant_loss": constant, "uninformative_layers": flat}
    if sets.with_labels:
        evidence["p_value"] = p_value = discovery.p_value()
        found = p_value <= SIGNIFICANCE
        reason = (
            f"shuffled labels fit some probe as well {p_value:.0%} of the time, "
            "so the chosen one may be chance"
        )
    elif sets.sign_rule == "zero-shot" and len(sets.pvps) > 1:
        evidence["agreement_p_value"] = p_value = _agreement_p_value(probe)
        found = p_value <= SIGNIFICANCE
        reason = (
            "the probe agrees with the model's answers to the other templates no more than "
            f"chance would (p = {p_value:.2f})"
        )
    else:
        found = loss < constant
        reason = (
            f"the probe's held-out loss is {loss:.3f}, and one that ignores its input gets "
            f"{constant:.3f}"
        )
    if not found:
        warn(f"Nothing was found: {reason}.")
    return {**evidence, "found": found}


def _agreement_p_value(probe: signs.PlacedProbe) -> float:
    """Test a probe against the other templates' zero-shot answers, as truth outlasts rewording."""
    sets = probe.sets
    others = np.delete(sets.zero_shot(PAIRS, ALL_TEMPLATES), probe.templates, axis=1)
    answers = np.nansum(others, axis=1).argmax(axis=-1)
    return baselines.chance_p_value(probe.scores(PAIRS), answers, sets.seed, sets.sign_rule)
