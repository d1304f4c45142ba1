"""What `--data` may name: a file, a folder of splits, or a hub data set."""

from pathlib import Path

from promptkit.data import hub
from promptkit.data.files.tables import SUFFIXES, Layout, Table, read_table
from promptkit.errors import InputError, listed
from promptkit.prompts.task import Task

_SPLIT_NAMES = {
    "train": ("train",),
    "dev": ("dev", "val", "validation", "dev_matched"),
    "test": ("test", "test_matched"),
    "unlabeled": ("unlabeled", "unlabelled"),
}


def read_source(source: str | Path, layout: Layout, task: Task | None) -> dict[str, Table]:
    """Tables by split. A lone file comes back under the name `file`."""
    if str(source).startswith(hub.PREFIX):
        return hub.read_hub(str(source), task, layout.expected)
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. For a hub data set, write hf:NAME.")
    if not path.is_dir():
        return {"file": read_table(path, layout)}
    tables = {}
    mismatched = bool(task and (task.test_split or "").endswith("mismatched"))
    for split, files in split_files(path, mismatched).items():
        if len(files) > 1:
            raise InputError(
                f"{path} has several {split} files ({listed(file.name for file in files)}). "
                "Keep one, or name the files with --data and --test."
            )
        if files:
            tables[split] = read_table(files[0], layout)
    if mismatched and not tables.keys() & {"dev", "test"}:
        raise InputError(f"{path} has no dev_mismatched file. Name GLUE's MNLI folder.")
    if not tables:
        raise InputError(f"{path} holds no train.* or test.* file in {listed(SUFFIXES)}.")
    return tables


def split_files(folder: Path, mismatched: bool = False) -> dict[str, list[Path]]:
    """With `mismatched`, the dev and test files are those of MNLI's other genres."""
    others = {split: (f"{split}_mismatched",) for split in ("dev", "test") if mismatched}
    files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES]
    return {
        split: [file for file in files if file.stem.lower() in names]
        for split, names in (_SPLIT_NAMES | others).items()
    }
