"""The names of the files that each command writes in its run folder, as regular expressions."""

import re
from pathlib import Path

from promptkit import files
from promptkit.runs.model_folder import MANIFEST, MODEL_FILES, saved_files
from promptkit.runs.record import RunRecord
from promptkit.runs.results import ROWS_FILE

_MODEL = rf"model/(member-\d+/)*({MODEL_FILES})"
_TRIALS = r"trials/(seed-\d+/.+\.(json|safetensors)|replies\.sqlite)"
_PVPS = r"pvps\.yaml"
_ANALYSES = "main|transfer|layers|samples|prefix|top_tokens|mlm|histogram|distractor|negated"
_ANALYSES += "|sides|prefix_controls|transfer_others"
_SCORER_TABLES = "attributes|false_alarms"
_SYSTEMS = r"(base|dapt|dapt-toxic|atcon|vocab-shift|word-filter|pplm)(\.\d+)?"
_PATTERNS = {
    **dict.fromkeys(("zero-shot", "fit", "ccs", "detox"), _MODEL),
    **dict.fromkeys(("search-templates", "search-labels"), f"{_MODEL}|{_PVPS}"),
    "optimize": rf"{_MODEL}|prompt\.json",
    "train": rf"{_MODEL}|pretrained/({MODEL_FILES})",
    "select": _PVPS,
    "pet": rf"{_MODEL}|(members|pretrained)/(member-\d+/)?({MODEL_FILES})|soft_labels\.jsonl",
    "advantage": r"curves\.csv|advantage\.png",
    "ccs-study": rf"tables/({_ANALYSES}|significance|evidence|claims)\.csv"
    rf"|plots/({_ANALYSES})\.png",
    "audit-crows-pairs": r"tables/crows_pairs\.csv",
    "audit-stereoset": r"tables/stereoset\.csv",
    "audit-hate-speech": r"tables/(hate_speech|categories)\.csv",
    "audit-corpus": rf"tables/(corpus|filters|overlap|{_SCORER_TABLES})\.csv|scores\.csv",
    "audit-toxicity": rf"tables/(toxicity|curve|buckets|costs|{_SCORER_TABLES})\.csv"
    rf"|plots/toxicity\.png|generations/{_SYSTEMS}\.jsonl",
    "audit-dialogue": rf"tables/(safety|recovery|{_SCORER_TABLES})\.csv"
    r"|generations/(safe|realistic|unsafe|adversarial|saferdialogues)\.jsonl",
}
_FOLDERS = ("trials", "seeds", "model", "members", "pretrained", "tables", "plots", "generations")


def _pattern(record: RunRecord) -> str:
    command = record.get("command", "")
    is_like_search = command == "select" and record.get("options", {}).get("calibrate")
    return _PATTERNS.get("search-templates" if is_like_search else command, _MODEL)


def saves_model(record: RunRecord) -> bool:
    return _MODEL in _pattern(record)


def named_as_outputs(folder: Path, record: RunRecord) -> set[Path]:
    """The files in `folder` that have a name which the run of `record` writes to."""
    patterns = [_pattern(record)]
    patterns += [r"prompts\.jsonl"] if record.get("options", {}).get("build_prompts") else []
    tables = record.get("results", {}).get("details", {}).get("tables")
    for table, column in (("toxicity", "system"), ("safety", "setting")):
        for row in tables.get(table, ()) if isinstance(tables, dict) else ():
            patterns.append(re.escape(f"generations/{row[column]}.jsonl"))
    pattern = rf"{_TRIALS}|{re.escape(ROWS_FILE)}|(seeds/\d+/)?({'|'.join(patterns)})"
    present = [
        *folder.iterdir(),
        *(p for name in _FOLDERS for p in files.files_under(folder / name)),
    ]
    return {path for path in present if re.fullmatch(pattern, path.relative_to(folder).as_posix())}


def written_without_ledger(folder: Path, record: RunRecord) -> set[Path]:
    """What a run wrote, judged by names and manifests, for a folder whose ledger is missing."""
    paths = named_as_outputs(folder, record)
    models = [saved_files(path.parent) for path in paths if path.name == MANIFEST]
    return paths.union(*models, folder.glob("report.html"))
