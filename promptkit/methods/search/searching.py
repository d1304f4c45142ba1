"""What the commands that rank PVPs share: their checks, the ranked list and the winner's score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from promptkit import files, process_group
from promptkit.feedback import warn
from promptkit.methods.search.options import SearchInputs
from promptkit.methods.search.ranking import Ranked, Ranker
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job
from promptkit.models.backends import ask, open_model
from promptkit.models.capabilities import Tunable
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.pvp import PVP
from promptkit.prompts.sources import PVPS_FILE
from promptkit.prompts.storage import LABELS_BEHIND, as_template, pvp_to_dict
from promptkit.prompts.yaml_files import dump_yaml
from promptkit.runs.results import Result
from promptkit.training.predictor import save_predictor
from promptkit.training.prompting import PromptPredictor


def listing(
    job: Job,
    pvps: Sequence[PVP],
    sources: Sequence[str],
    ranking: Sequence[Ranked],
    rows: Sequence[Example],
    behind: str,
) -> list[dict[str, Any]]:
    """The candidates, best first. They are also written to the file that `--pvps` reads.

    `behind` holds the fingerprints of all the labelled rows that shaped the ranking.
    """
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
    text = dump_yaml({LABELS_BEHIND: behind, "pvps": portable})
    process_group.current().lead(lambda: files.write_text(job.pvps_path, text))
    return candidates


@dataclass(frozen=True)
class Searching:
    inputs: SearchInputs
    model: Any

    @classmethod
    def open(cls, inputs: SearchInputs, options: Model, command: str) -> "Searching":
        model = open_model(options, Tunable, command)
        for pvp in inputs.contestants:
            ask(model, pvp).check(inputs.setup.rows)
        return cls(inputs, model)

    def ranker(self, job: Job) -> Ranker:
        if not job.trials.started:
            self.model.require_head()
        draw = self.inputs.setup.draw(job.seed, dev=self.inputs.dev)
        return Ranker(
            self.model, self.inputs.setup.task, draw.labelled, job.trials, job.seed, draw.dev
        )

    def result(
        self,
        job: Job,
        ranker: Ranker,
        pvps: Sequence[PVP],
        sources: Sequence[str],
        ranking: Sequence[Ranked],
    ) -> Result:
        """The test metrics are those of the winner on the frozen model."""

        spent = [*ranker.rows, *(ranker.dev if ranking[0].ranked_by == "dev set" else ())]
        used, behind = (
            self.inputs.setup.labels_used(spent),
            self.inputs.setup.written_labels_behind(spent),
        )
        candidates = listing(job, pvps, sources, ranking, ranker.rows, behind)
        prompted = ask(self.model, pvps[ranking[0].candidate])
        winner = PromptPredictor(ranker.task, prompted, ranker.rows)
        save_predictor(winner, job.model_folder, labels_used=used, **{LABELS_BEHIND: behind})
        advice = "It is not tuned: pass this run to train with --pvps."
        collapse.check(ranker.task, job.trials, ranker.rows, winner.log_probs, advice)
        return Result(
            used,
            chosen=candidates[0],
            candidates=candidates,
            details={"pvps_file": str(job.pvps_path)},
            **self.inputs.setup.tested(
                job.trials, self.inputs.setup.draw(job.seed).test, winner.log_probs
            ),
        )
