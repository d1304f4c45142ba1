"""`promptkit ccs`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptkit.data.corpus import Data, Draw
from promptkit.data.splits import sample
from promptkit.data.targets import label_ids
from promptkit.errors import InputError, require_at_least, require_choice
from promptkit.feedback import note, warn
from promptkit.models.options import DEFAULT_PROBE_MODEL, Model
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.options import Effort, Run
from promptkit.runs.results import Result
from promptkit.selection import criteria
from promptkit.workflows.answering import Answering
from promptkit.workflows.execution import Job, execute, reporting
from promptkit.workflows.setup import Setup, prepare

if TYPE_CHECKING:
    from promptkit.probing.discovery import Discovery, Pick

_FOLDS = 8
_FEWEST_TEST_ROWS = 30


@dataclass(frozen=True)
class Probing:
    pairs: int | None = None
    """Unlabelled rows to fit on. By default, the effort's."""
    criterion: str = "cv"

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, ("cv", "mdl"))
        require_at_least(4, pairs=self.pairs)


@dataclass(frozen=True)
class _Rows:
    pairs: list[Example]
    held_out: list[Example]
    test: list[Example]
    revealed: list[Example]
    """The pairs and held-out rows with their labels, for the supervised control alone."""


@reporting
def ccs(
    data: Data | None = None,
    prompts: PromptsLike = None,
    model: str | Path | Model | None = None,
    *,
    probing: Probing | None = None,
    output: str | Path | None = None,
    run: Run | None = None,
) -> Result:
    """Fit probes on unlabelled rows, choose one with the few labels, and score it with controls."""
    run, probing, prompts = run or Run(), probing or Probing(), Prompts.of(prompts)
    setup, effort = prepare(data, prompts), run.amounts
    if setup.task.range:
        raise InputError("CCS needs classes to contrast, and this task is a regression.")
    if any(pvp.generated_label for pvp in setup.pvps):
        raise InputError("CCS states every label, and a PVP that generates its answer cannot.")
    if prompts.top is None and len(setup.pvps) > effort.ccs_templates:
        note(f"Using the first {effort.ccs_templates} of {len(setup.pvps)} PVPs; see --top.")
        setup = replace(setup, pvps=setup.pvps[: effort.ccs_templates])
    with_labels = bool(setup.corpus.draw(run.seeds[0]).labelled)
    if with_labels:
        setup.require_labels(run.seeds[0])
    split = next(name for name in ("test", "train", "unlabeled") if name in setup.corpus.tables)
    answering = Answering(setup, split, output)
    answers_wanted = output is not None or not with_labels or split != "test"

    from promptkit.models.language_model import LanguageModel
    from promptkit.models.scoring import Prompted
    from promptkit.probing.discovery import Discovery
    from promptkit.training.predictor import save_predictor

    options = Model.of(model, DEFAULT_PROBE_MODEL)
    language_model = LanguageModel(options)
    prompted = [Prompted(language_model, pvp) for pvp in setup.pvps]
    for one in prompted:
        one.check(setup.rows)

    def work(job: Job) -> Result:
        draw = setup.draw(job.seed)
        rows = _divide(setup, draw, probing.pairs, effort, job.seed)
        labels, schedule = [row.label for row in draw.labelled], None
        if with_labels:
            classes = len(setup.task.labels)
            schedule = criteria.schedule(probing.criterion, labels, _FOLDS, classes)
        elif not job.trials.started:
            language_model.require_head()
        discovery = Discovery(
            setup.task, prompted, rows.pairs, rows.held_out, schedule, job.trials, job.seed
        )
        pick = discovery.pick_ccs()
        probe = discovery.probe(pick)
        save_predictor(probe, job.model_folder, labels_used=len(labels))
        result = Result(len(labels), chosen=_chosen(discovery, pick, probing.criterion))
        result = _assessed(result, setup, discovery, pick, rows)
        if answers_wanted or not rows.test:
            return replace(result, **answering.score(job, probe.log_probs, measure=False))
        return result

    return answering.written(execute("ccs", setup, {"model": options}, asdict(probing), run, work))


def _divide(setup: Setup, draw: Draw, pairs: int | None, effort: Effort, seed: int) -> _Rows:
    wanted = pairs or effort.pairs
    # A file that is labelled throughout leaves no pool, and its texts serve without their labels.
    pool = draw.hidden + (
        draw.labelled if len(draw.hidden) < min(wanted, len(draw.labelled)) else []
    )
    fitted = pool[:wanted]
    if len(fitted) < wanted:
        warn(f"There are {len(fitted)} rows to make pairs of, not {wanted}.")
    test = [row for row in draw.test if row.label is not None]
    unseen = [row for row in draw.hidden[wanted:] if row.label is not None]
    if "test" not in setup.corpus.tables and len(unseen) >= _FEWEST_TEST_ROWS:
        warn(
            "With no test file, the scores are on labelled rows that were neither drawn nor paired."
        )
        test = sample(unseen, setup.corpus.options.max_test, seed, "test")
    cap = effort.ccs_test_rows
    if setup.corpus.options.max_test is None and cap and len(test) > cap:
        warn(f"The scores are on {cap} of the {len(test)} test rows. Raise that with --max-test.")
        test = sample(test, cap, seed, "test")
    blind = [row.unlabelled() for row in fitted]
    if draw.labelled:
        return _Rows(blind, draw.labelled, test, fitted + draw.labelled)
    cut = len(blind) - len(blind) // 4
    return _Rows(blind[:cut], blind[cut:], test, fitted)


def _chosen(discovery: "Discovery", pick: "Pick", criterion: str) -> dict[str, Any]:
    pvp = pvp_to_dict(discovery.prompts[pick.template].pvp)
    labelled = discovery.schedule is not None
    return {
        "templates": [pvp["template"]],
        "label_words": pvp["label_words"],
        "layer": pick.layer,
        "sign": pick.sign,
        "chosen_by": criterion if labelled else "held-out loss",
        "sign_from": "labels" if labelled else "zero-shot agreement",
        "loss": float(pick.losses[pick.template, pick.layer]),
    }


def _assessed(
    result: Result, setup: Setup, discovery: "Discovery", pick: "Pick", rows: _Rows
) -> Result:
    from promptkit.probing.controls import Assessment

    details = {"pairs": len(rows.pairs), **_evidence(discovery, pick)}
    if not rows.test:
        return replace(result, details=details)
    assessment = Assessment(discovery, rows.test)
    controls, ceiling_labels = assessment.controls(pick, rows.revealed)
    details["control_labels_used"] = {"supervised": ceiling_labels}
    scored = setup.scored(rows.test, assessment.log_probs(pick))
    return replace(result, controls=controls, details=details, **scored)


def _evidence(discovery: "Discovery", pick: "Pick") -> dict[str, Any]:
    from promptkit.probing.ccs import constant_loss
    from promptkit.probing.choice import SIGNIFICANCE

    loss = float(discovery.ccs_losses(discovery.directions)[pick.template, pick.layer])
    constant = constant_loss(len(discovery.task.labels))
    flat = [layer for layer, useful in enumerate(discovery.informative.T) if not useful.all()]
    evidence = {"held_out_loss": loss, "constant_loss": constant, "uninformative_layers": flat}
    if discovery.schedule is None:
        if loss >= constant:
            warn(
                f"Nothing was found: the best held-out loss is {loss:.3f}, and a probe that "
                f"ignores its input gets {constant:.3f}."
            )
        return evidence
    chooser = discovery.chooser([found.weights for found in discovery.directions])
    p_value = chooser.p_value(label_ids(discovery.held_out, discovery.task), discovery.seed)
    if p_value > SIGNIFICANCE:
        warn(
            f"Nothing was found: shuffled labels fit some probe as well {p_value:.0%} of the time, "
            "so the chosen one may be chance."
        )
    return {**evidence, "p_value": p_value}
