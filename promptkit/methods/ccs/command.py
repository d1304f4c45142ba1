"""`promptkit ccs`."""

from pathlib import Path

from promptkit.errors import InputError
from promptkit.methods.ccs import pairing
from promptkit.methods.ccs.options import SUPERVISED, ProbeEffort, Probing
from promptkit.methods.shared.execution import reporting
from promptkit.methods.shared.setup import DataLike
from promptkit.methods.shared.split_scoring import SplitScoring
from promptkit.models.options import DEFAULT_PROBE_MODEL, Model
from promptkit.prompts.options import Prompts, PromptsLike
from promptkit.runs.options import Run
from promptkit.runs.results import Result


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
    choose one of them and its sign. With no labels, agreement with zero-shot answers does.

    Args:
        data: A `Data`, or the path of a file or folder. By default, the demo task.
        prompts: A `Prompts`, a `PVP` or a list of them. By default, the task's PVPs.
        model: A `Model` or its name. By default google/flan-t5-base. Its dtype is auto unless
            one is given.
        probing: Which states to read and how to probe them, as a `Probing`.
        output: Write the rows with their predictions to this file.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The `chosen` probe, its `metrics`, and the `controls` on the same test rows. With
        `output`, or with no labels or no test rows, also each row's `predictions`.

    Example:
        >>> result = ccs(Data(task="demo", k=4), probing=Probing(pairs=16), run=Run(effort="quick"))
        >>> result.labels_used, "supervised" in result.controls
        (8, True)
    """
    run, probing = run or Run(), probing or Probing()
    effort, seed = ProbeEffort.at(run.effort), run.seeds[0]
    probing = probing.at(effort)
    setup = pairing.prepare_contrasts(data, Prompts.of(prompts), probing, effort, seed)
    if probing.method in SUPERVISED and len(setup.corpus.draw(seed).labelled) < 4:
        raise InputError(f"--method {probing.method} learns from labels. Give --k 2 or more.")
    split = next(name for name in ("test", "train", "unlabeled") if name in setup.corpus.tables)
    probed = Model.of(model, DEFAULT_PROBE_MODEL).fastest()
    reads = [*setup.reads, probed.name, *filter(None, [probing.nli])]
    split_scoring = SplitScoring(setup, split, output, reads)

    from promptkit.methods.ccs.running import find_probe

    return split_scoring.written(find_probe(split_scoring, probed, probing, effort, run))
