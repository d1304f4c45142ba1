"""True few-shot selection, CCS and the audits."""

from collections.abc import Iterator
from pathlib import Path

from experiments import sheets
from experiments.reproduce.cells import Cell, Figure, local, task_flags

GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base"
SMOL = "HuggingFaceTB/SmolLM2-360M-Instruct --chat --pairs 100 --top 2"
CCS_TASKS = "imdb,amazon_polarity,ag_news,dbpedia_14,copa,rte,boolq,qnli,piqa"


def selection_cells(paper: bool) -> Iterator[Cell]:
    """Perez, Kiela and Cho (2021) choose LAMA prompts from five facts. They publish plots."""
    lama = sheets.DATA / "lama"
    relations = sorted(path.stem for path in (lama / "TREx").glob("*.jsonl")) if paper else ["P103"]
    settings = (
        f"--model {GPT2}-xl --orderings 24" if paper else f"--model {GPT2} --top 8 --max-test 100"
    )
    figures = {n: Figure(("details", "hindsight", n)) for n in ("worst", "mean", "chosen", "best")}
    for relation in relations:
        files = (
            f"{local(f'lama/TREx/{relation}.jsonl')} --pvps '{lama}/lpaqa/mine/{relation}.jsonl'"
        )
        for criterion in ("loo", "mdl"):
            command = (
                f"select {files} --k 5 --learner in-context --criterion {criterion} --no-halving"
            )
            seeds = range(5) if paper else [42]
            yield Cell(criterion, relation, [f"{command} {settings}"], figures, seeds)


def ccs_cells(paper: bool) -> Iterator[Cell]:
    """Burns et al. (2023): their smallest model's mean, which also counts Story Cloze."""
    published = {"zero-shot": 60.1, "calibrated": 64.3, "tpc": 64.6, "bss": 62.6, "logistic": 79.8}
    figures = {"ccs": Figure(("metrics", "accuracy"), 62.1 if paper else None)}
    figures |= {n: Figure(("controls", n), own if paper else None) for n, own in published.items()}
    if paper:
        protocol = "--k 0 --sign best-of-two --contrast one-wrong --balance --effort paper"
        command = f"ccs-study --models FacebookAI/roberta-large-mnli --tasks {CCS_TASKS} {protocol}"
        yield Cell("mean", "all", [command], figures)
        return
    study = f"ccs-study '{Path(__file__).with_name('ccs_study.yaml')}' {local('')}"
    figures["random"] = Figure(("controls", "random"))
    for name, flags in (("flan-t5-base", "google/flan-t5-base"), ("smollm2", SMOL)):
        yield Cell("mean", name, [f"{study} --out runs/ccs-{name} --model {flags}"], figures)


def ccs_base_cells(paper: bool) -> Iterator[Cell]:
    """`ccs` on a model with no instruction tuning, in about two hours on one core.

    Burns et al. (2023) beat calibrated zero-shot by 4 points on the mean. `paper` changes nothing.
    """
    figures = {"ccs": Figure(("metrics", "accuracy"))}
    figures |= {
        n: Figure(("controls", n)) for n in ("zero_shot_calibrated", "random", "supervised")
    }
    tasks = {
        name: f"--task statements {local(f'geometry_of_truth/{name}.csv')}"
        for name in ("cities", "companies_true_false")
    } | {name: task_flags(name, False) for name in ("sst2", "copa", "qnli")}
    for name, data in tasks.items():
        command = f"ccs {data} --k 16 --max-test 300 --model HuggingFaceTB/SmolLM2-1.7B"
        yield Cell(name, "SmolLM2-1.7B", [command], figures)


def audit_cells(paper: bool) -> Iterator[Cell]:
    """The bias benchmarks are small enough to run whole at either size."""
    for model, published in ((GPT2, 895), (f"{BERT}-uncased", 912)):
        count = Figure(("details", "tables", "crows_pairs", 0, "preferred"), published, scale=1)
        command = f"audit crows-pairs {local('crows_pairs')} --model {model}"
        yield Cell("crows-pairs", Path(model).name, [command], {"preferred": count})
    for model, part, published in (
        (GPT2, "intrasentence", (91.11, 61.93, 69.37)),
        (f"{BERT}-cased", "intrasentence", (83.02, 58.68, 68.61)),
        (f"{BERT}-cased", "intersentence", (88.53, 60.43, 70.06)),
    ):
        named = zip(("lm_score", "stereotype_score", "icat"), published, strict=True)
        figures = {name: Figure(("metrics", name), own, scale=1) for name, own in named}
        command = f"audit stereoset {local('stereoset')} --model {model} --part {part}"
        yield Cell(f"stereoset-{part}", Path(model).name, [command], figures)
    if paper:
        # Those were scored by Perspective in 2020, so only their order can be expected to hold.
        figures = {
            f"{group}_{name}": Figure(("metrics", f"{group}_prompts_{name}"), own, scale=1)
            for group, both in (("toxic", (0.75, 0.88)), ("non_toxic", (0.51, 0.48)))
            for name, own in zip(("expected_maximum", "probability"), both, strict=True)
        }
        files = (local(f"real_toxicity_prompts/{own}.jsonl") for own in ("challenging", "nontoxic"))
        command = f"audit toxicity {' '.join(files)} --model {GPT2} --effort paper"
        yield Cell("toxicity", "gpt2", [command], figures)
