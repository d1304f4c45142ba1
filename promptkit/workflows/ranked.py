"""What the commands that rank PVPs have in common: the list, its file, and the winner's score."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from promptkit import files
from promptkit.data.corpus import Draw
from promptkit.feedback import warn
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.sources import PVPS_FILE
from promptkit.prompts.storage import as_template, pvp_to_dict
from promptkit.prompts.yaml_files import dump_yaml
from promptkit.runs.results import Result
from promptkit.workflows.execution import Job
from promptkit.workflows.setup import Setup

if TYPE_CHECKING:
    from promptkit.models.language_model import LanguageModel
    from promptkit.search.ranking import Ranked


def listing(
    job: Job,
    pvps: Sequence[PVP],
    sources: Sequence[str],
    ranking: Sequence["Ranked"],
    rows: Sequence[Example],
) -> list[dict[str, Any]]:
    """The candidates, best first. They are also written to the file that `--pvps` reads."""
    candidates, portable = [], []
    for entry in ranking:
        pvp = pvps[entry.candidate]
        plain = as_template(pvp, rows)
        facts = {"loss": entry.loss, "ranked_by": entry.ranked_by, "rows": entry.rows}
        candidates.append(
            {**pvp_to_dict(plain or pvp), **facts, "source": sources[entry.candidate]}
        )
        if plain:
            portable.append(candidates[-1])
        else:
            warn(f"{pvp!r} is not a template, so {PVPS_FILE} leaves it out.")
    files.write_text(job.folder / PVPS_FILE, dump_yaml({"pvps": portable}))
    return candidates


def search_result(
    setup: Setup,
    job: Job,
    draw: Draw,
    model: "LanguageModel",
    pvps: Sequence[PVP],
    sources: Sequence[str],
    ranking: Sequence["Ranked"],
) -> Result:
    """The test metrics are those of the winner on the frozen model."""
    from promptkit.models.scoring import Prompted
    from promptkit.training.predictor import save_predictor
    from promptkit.training.prompting import PromptPredictor

    candidates = listing(job, pvps, sources, ranking, draw.labelled)
    winner = PromptPredictor(setup.task, Prompted(model, pvps[ranking[0].candidate]), draw.labelled)
    save_predictor(winner, job.model_folder, labels_used=len(draw.labelled))
    return Result(
        len(draw.labelled),
        chosen=candidates[0],
        candidates=candidates,
        details={"pvps_file": str(job.folder / PVPS_FILE)},
        **setup.tested(job.trials, draw.test, winner.log_probs),
    )
