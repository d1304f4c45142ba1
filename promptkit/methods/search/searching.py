"""What the commands that rank PVPs share: their checks, the ranked list and the winner's score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from promptkit import files, process_group
from promptkit.feedback import warn
from promptkit.methods.search.options import SearchEffort
from promptkit.methods.shared import collapse
from promptkit.methods.shared.execution import Job
from promptkit.methods.shared.setup import DataLike, Setup, read_inputs, with_prompts
from promptkit.models.options import Model
from promptkit.prompts.example import Example
from promptkit.prompts.options import Prompts, PromptsLike, has_words
from promptkit.prompts.pvp import PVP
from promptkit.prompts.sources import PVPS_FILE
from promptkit.prompts.stock import words_from_names
from promptkit.prompts.storage import LABELS_BEHIND, as_template, pvp_to_dict
from promptkit.prompts.template import escape
from promptkit.prompts.yaml_files import dump_yaml
from promptkit.runs.options import Run
from promptkit.runs.results import Result

if TYPE_CHECKING:
    from promptkit.methods.search.ranking import Ranked, Ranker
    from promptkit.models.local.language_model import LanguageModel


def listing(
    job: Job,
    pvps: Sequence[PVP],
    sources: Sequence[str],
    ranking: Sequence["Ranked"],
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
    setup: Setup
    model: "LanguageModel"
    contestants: Sequence[PVP]
    """The PVPs that compete with what is found. None, if the labels have no words at all."""
    has_words: bool
    """Whether the user or the task gave words, as opposed to their coming from labels' names."""
    dev: bool

    @classmethod
    def prepare(
        cls, data: DataLike, prompts: PromptsLike, model: Model, run: Run, *, first: bool = False
    ) -> "Searching":
        prompts, dev = Prompts.of(prompts), SearchEffort.at(run.effort).published
        setup, given = read_inputs(data, prompts, dev_labels=dev)
        task = setup.task
        worded = bool(prompts.verbalizers() or task.pvps or any(map(has_words, given)))
        nameless = not worded and words_from_names(task.labels) is None
        if nameless:
            # Only the template is read, so any distinct words will hold the place.
            prompts = replace(prompts, label_words={name: escape(name) for name in task.labels})
        setup = with_prompts(setup, prompts, given, first=first)
        setup.require_labels(run.seeds[0], dev=dev)
        most = max(SearchEffort.at(run.effort).screening_rows, len(task.labels))
        if (labelled := len(setup.draw(run.seeds[0], dev=dev).labelled)) > most:
            warn(f"At this effort, candidates are screened on {most} of {labelled} labelled rows.")

        from promptkit.models.local.language_model import LanguageModel
        from promptkit.models.local.scoring import Prompted

        scorer, contestants = LanguageModel(model), [] if nameless else setup.pvps
        for pvp in contestants:
            Prompted(scorer, pvp).check(setup.rows)
        return cls(setup, scorer, contestants, worded, dev)

    def ranker(self, job: Job) -> "Ranker":
        from promptkit.methods.search.ranking import Ranker

        if not job.trials.started:
            self.model.require_head()
        draw = self.setup.draw(job.seed, dev=self.dev)
        return Ranker(self.model, self.setup.task, draw.labelled, job.trials, job.seed, draw.dev)

    def result(
        self,
        job: Job,
        ranker: "Ranker",
        pvps: Sequence[PVP],
        sources: Sequence[str],
        ranking: Sequence["Ranked"],
    ) -> Result:
        """The test metrics are those of the winner on the frozen model."""
        from promptkit.models.local.scoring import Prompted
        from promptkit.training.predictor import save_predictor
        from promptkit.training.prompting import PromptPredictor

        spent = [*ranker.rows, *(ranker.dev if ranking[0].ranked_by == "dev set" else ())]
        used, behind = self.setup.labels_used(spent), self.setup.written_labels_behind(spent)
        candidates = listing(job, pvps, sources, ranking, ranker.rows, behind)
        prompted = Prompted(self.model, pvps[ranking[0].candidate])
        winner = PromptPredictor(ranker.task, prompted, ranker.rows)
        save_predictor(winner, job.model_folder, labels_used=used, **{LABELS_BEHIND: behind})
        advice = "It is not tuned: pass this run to train with --pvps."
        collapse.check(ranker.task, job.trials, ranker.rows, winner.log_probs, advice)
        return Result(
            used,
            chosen=candidates[0],
            candidates=candidates,
            details={"pvps_file": str(job.pvps_path)},
            **self.setup.tested(job.trials, self.setup.draw(job.seed).test, winner.log_probs),
        )
