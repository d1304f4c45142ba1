"""Running `ccs`: choose a probe for each seed, save it, and set it beside its controls."""

from dataclasses import replace
from typing import Any

from promptkit.feedback import collect_warnings, warn
from promptkit.files import cache_folder
from promptkit.methods.ccs import controls, pairing, signs
from promptkit.methods.ccs.baselines import chance_p_value
from promptkit.methods.ccs.choice import SIGNIFICANCE
from promptkit.methods.ccs.contrast_sets import TEST, ContrastSets
from promptkit.methods.ccs.discovery import Discovery, Pick
from promptkit.methods.ccs.options import ProbeEffort, Probing
from promptkit.methods.ccs.probe import Probe
from promptkit.methods.ccs.probes.ccs import constant_loss
from promptkit.methods.ccs.reader import Reader, open_judge
from promptkit.methods.shared.execution import Job, execute
from promptkit.methods.shared.split_scoring import Answering
from promptkit.models.backends import open_model
from promptkit.models.capabilities import GivesStates
from promptkit.models.options import Model
from promptkit.models.weights import states
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Run
from promptkit.runs.results import Result
from promptkit.training import loading
from promptkit.training.predictor import save_predictor


def find_probe(
    answering: Answering, model: Model, probing: Probing, effort: ProbeEffort, run: Run
) -> Result:
    """The result has `predictions` if they are to be written, or if there is no score to give."""
    setup, cache = answering.setup, cache_folder(probing.cache)
    with_labels = pairing.has_labels(setup, run.seeds[0])
    reader = Reader(open_model(model, GivesStates, "ccs"), probing.tap, probing.layers, cache)
    states.check(reader.model, probing.tap)
    reader.check(setup)
    judge, nli = open_judge(model, probing)
    always_answers = answering.output is not None or not with_labels

    def work(job: Job) -> Result:
        rows, seen = pairing.divide(setup, probing, effort, job.seed)
        sets = ContrastSets(setup.task, reader, setup.pvps, rows, probing, job.seed)
        signs.check(probing.sign_rule(with_labels), sets)
        used = pairing.labels_spent(setup, rows, probing, with_labels)
        discovery = Discovery(sets.sided(), with_labels, job.trials)
        pick = discovery.pick(discovery.fitted)
        signs.warn_if_doubtful(discovery.sign_rule, pick.probe)
        probe = discovery.probe(pick)
        save_predictor(probe, job.model_folder, used)
        details = {"pairs": len(rows["pairs"]), **_evidence(discovery, pick)}
        result = Result(used.count, chosen=_chosen(discovery, pick), details=details)
        if rows[TEST]:
            found, ceiling_labels = controls.controls(discovery, pick, judge)
            details["control_labels_used"] = {"supervised": ceiling_labels}
            details |= _against_chance(discovery, pick)
            details["layers"] = list(controls.by_layer(discovery, pick))
            scored = setup.scored(rows[TEST], controls.log_probs(pick.probe))
            result = replace(replace(result, **scored), controls=found, n_seen=seen)
        if always_answers or not rows[TEST]:
            return replace(result, **answering.score(job, probe.log_probs, measure=False))
        return result

    def recall(job: Job) -> dict[str, Any]:
        with collect_warnings():  # The record has them already.
            if not always_answers and pairing.divide(setup, probing, effort, job.seed)[0][TEST]:
                return {}
        saved = loading.scorer(job.model_folder, setup.pvps, {"probe": Probe.load})
        return answering.score(job, saved, measure=False)

    models = {"model": model, **nli}
    return execute("ccs", setup, models, pairing.settings(probing), run, work, effort, recall)


def _chosen(discovery: Discovery, pick: Pick) -> dict[str, Any]:
    sets, reader = discovery.sets, discovery.sets.reader
    pvp = pvp_to_dict(sets.pvps[pick.probe.templates][0])
    return {
        "method": sets.probing.method,
        "templates": [pvp["template"]],
        "label_words": pvp["label_words"],
        **({"side": reader.tap.side} if reader.model.config.is_encoder_decoder else {}),
        "layer": reader.layers[pick.probe.layer],
        "sign": pick.sign,
        "chosen_by": sets.probing.criterion if discovery.with_labels else "held-out loss",
        "sign_from": signs.SOURCES[discovery.sign_rule],
        "loss": pick.loss,
    }


def _against_chance(discovery: Discovery, pick: Pick) -> dict[str, Any]:
    """The few labels can be fitted by luck, so test rows have the last word on a finding."""
    gold, seed = discovery.sets.gold(TEST), discovery.sets.seed
    p_value = chance_p_value(pick.probe.scores(TEST), gold, seed, discovery.sign_rule)
    if p_value <= SIGNIFICANCE:
        return {"test_p_value": p_value}
    warn(f"Nothing was found that beats chance on the {len(gold)} test rows (p = {p_value:.2f}).")
    return {"test_p_value": p_value, "found": False}


def _evidence(discovery: Discovery, pick: Pick) -> dict[str, Any]:
    sets, probe = discovery.sets, pick.probe
    loss = float(discovery.held_out_losses(discovery.fitted)[probe.template, probe.layer])
    constant = constant_loss(sets.choices)
    layers = zip(sets.reader.layers, discovery.informative.T, strict=True)
    flat = [layer for layer, useful in layers if not useful.all()]
    evidence = {"held_out_loss": loss, "constant_loss": constant, "uninformative_layers": flat}
    if not discovery.with_labels:
        if loss >= constant:
            warn(
                f"Nothing was found: the best held-out loss is {loss:.3f}, and a probe that "
                f"ignores its input gets {constant:.3f}."
            )
        return {**evidence, "found": loss < constant}
    p_value = discovery.p_value()
    if p_value > SIGNIFICANCE:
        warn(
            f"Nothing was found: shuffled labels fit some probe as well {p_value:.0%} of the time, "
            "so the chosen one may be chance."
        )
    return {**evidence, "p_value": p_value, "found": p_value <= SIGNIFICANCE}
