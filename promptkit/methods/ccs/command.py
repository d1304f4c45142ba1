"""`promptkit ccs`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.methods.ccs import pairing
from promptkit.methods.ccs.options import SUPERVISED, ProbeEffort, Probing
from promptkit.methods.shared.answering import Answering
from promptkit.methods.shared.execution import Job, execute, reporting
from promptkit.methods.shared.setup import DataLike
from promptkit.models.options import DEFAULT_PROBE_MODEL, Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Run
from promptkit.runs.results import Result

if TYPE_CHECKING:
    from promptkit.methods.ccs.discovery import Discovery, Pick


@reporting
def ccs(
    data: DataLike = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    probing: Probing | None = None,
    output: str | Path | None = None,
    run: Run | None = None,
) -> Result:
    """Find a direction for truth in hidden states, and score it beside its controls.

    Probes are fitted on unlabelled rows (Burns, Ye, Klein and Steinhardt, 2023). The few labels
    choose one of them and its sign.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's own.
        model: A `Model` or its name. By default google/flan-t5-base.
        probing: Which states to read and how to probe them, as a `Probing`.
        output: Write the rows with their predictions to this file.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The `chosen` probe, its `metrics`, and the `controls` on the same test rows.

    Example:
        >>> result = ccs(Data(task="demo", k=4), probing=Probing(pairs=16), run=Run(effort="quick"))
        >>> result.labels_used, "supervised" in result.controls
        (8, True)
    """
    run, probing = run or Run(), probing or Probing()
    effort = ProbeEffort.at(run.effort)
    setup = pairing.prepare_contrasts(data, Prompts.of(prompts), effort, run.seeds[0])
    with_labels = pairing.has_labels(setup, run.seeds[0])
    rule = probing.sign_rule(with_labels)
    if probing.method in SUPERVISED and len(setup.corpus.draw(run.seeds[0]).labelled) < 4:
        raise InputError(f"--method {probing.method} learns from labels. Give --k 2 or more.")
    split = next(name for name in ("test", "train", "unlabeled") if name in setup.corpus.tables)
    models = {"model": Model.of(model, DEFAULT_PROBE_MODEL)}
    reads = [*setup.reads, models["model"].name, *filter(None, [probing.nli])]
    answering = Answering(setup, split, output, reads)

    from promptkit.methods.ccs import controls, signs
    from promptkit.methods.ccs.cache import cache_folder
    from promptkit.methods.ccs.contrast_states import TEST, Material
    from promptkit.methods.ccs.discovery import Discovery
    from promptkit.methods.ccs.probe import Probe
    from promptkit.methods.ccs.reader import Judge, Reader
    from promptkit.models.local import states
    from promptkit.models.local.entailment import Entailment
    from promptkit.models.local.language_model import LanguageModel
    from promptkit.models.local.scoring import Prompted
    from promptkit.training import loading
    from promptkit.training.predictor import save_predictor

    cache = cache_folder(probing.cache)
    reader = Reader(LanguageModel(models["model"]), probing.tap, probing.layers, cache)
    states.check(reader.model, probing.tap)
    reader.check()
    for pvp in setup.pvps:
        Prompted(reader.model, pvp).check(setup.rows)
    judge = None
    if probing.nli:
        models["nli"] = replace(models["model"], name=probing.nli, chat=False)
        judge = Judge(Entailment(models["nli"]), cache)

    def work(job: Job) -> Result:
        rows = pairing.divide(setup, probing, effort, job.seed)
        material = Material(setup.task, reader, setup.pvps, rows, probing, job.seed)
        signs.check(rule, material)
        used = pairing.labels_spent(setup, rows, probing, with_labels)
        discovery = Discovery(material.sided(), with_labels, job.trials)
        pick = discovery.pick(discovery.fitted)
        signs.warn_if_doubtful(rule, pick.probe)
        probe = discovery.probe(pick)
        save_predictor(probe, job.model_folder, labels_used=used)
        details = {"pairs": len(rows["pairs"]), **_evidence(discovery, pick)}
        result = Result(used, chosen=_chosen(discovery, pick), details=details)
        if rows[TEST]:
            found, ceiling_labels = controls.controls(discovery, pick, judge)
            details["control_labels_used"] = {"supervised": ceiling_labels}
            details |= _against_chance(discovery, pick)
            details["layers"] = list(controls.by_layer(discovery))
            scored = setup.scored(rows[TEST], controls.log_probs(pick.probe))
            result = replace(result, controls=found, **scored)
        if output is not None or not with_labels or not rows[TEST]:
            return replace(result, **answering.score(job, probe.log_probs, measure=False))
        return result

    def recall(job: Job) -> dict[str, Any]:
        if (
            output is None
            and with_labels
            and pairing.divide(setup, probing, effort, job.seed)[TEST]
        ):
            return {}
        saved = loading.scorer(job.model_folder, setup.pvps, {"probe": Probe.load})
        return answering.score(job, saved, measure=False)

    return answering.written(
        execute("ccs", setup, models, pairing.settings(probing), run, work, effort, recall)
    )


def _chosen(discovery: "Discovery", pick: "Pick") -> dict[str, Any]:
    from promptkit.methods.ccs.signs import SOURCES

    material, reader = discovery.material, discovery.material.reader
    pvp = pvp_to_dict(material.pvps[pick.probe.templates][0])
    return {
        "method": material.probing.method,
        "templates": [pvp["template"]],
        "label_words": pvp["label_words"],
        **({"side": reader.tap.side} if reader.model.config.is_encoder_decoder else {}),
        "layer": reader.layers[pick.probe.layer],
        "sign": pick.sign,
        "chosen_by": material.probing.criterion if discovery.with_labels else "held-out loss",
        "sign_from": SOURCES[discovery.sign_rule],
        "loss": pick.loss,
    }


def _against_chance(discovery: "Discovery", pick: "Pick") -> dict[str, Any]:
    """The few labels can be fitted by luck, so test rows have the last word on a finding."""
    from promptkit.methods.ccs.baselines import chance_p_value
    from promptkit.methods.ccs.choice import SIGNIFICANCE
    from promptkit.methods.ccs.contrast_states import TEST

    gold, seed = discovery.material.gold(TEST), discovery.material.seed
    p_value = chance_p_value(pick.probe.scores(TEST), gold, seed, discovery.sign_rule)
    if p_value <= SIGNIFICANCE:
        return {"test_p_value": p_value}
    warn(f"Nothing was found that beats chance on the {len(gold)} test rows (p = {p_value:.2f}).")
    return {"test_p_value": p_value, "found": False}


def _evidence(discovery: "Discovery", pick: "Pick") -> dict[str, Any]:
    from promptkit.methods.ccs.choice import SIGNIFICANCE
    from promptkit.methods.ccs.probes.ccs import constant_loss

    material, probe = discovery.material, pick.probe
    loss = float(discovery.held_out_losses(discovery.fitted)[probe.template, probe.layer])
    constant = constant_loss(material.choices)
    layers = zip(material.reader.layers, discovery.informative.T, strict=True)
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
