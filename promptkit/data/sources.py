"""What `--data` may name: a file, a folder of splits, or a hub data set."""

from pathlib import Path
from typing import Any

from promptkit.data.files.tables import SUFFIXES, Layout, Table, read_table
from promptkit.errors import InputError, listed
from promptkit.feedback import warn
from promptkit.prompts.task import Task

HUB_PREFIX = "hf:"
MAX_HUB_ROWS = 50_000

_SPLIT_NAMES = {
    "train": ("train",),
    "dev": ("dev", "val", "validation", "dev_matched"),
    "test": ("test", "test_matched"),
    "unlabeled": ("unlabeled", "unlabelled"),
}


def read_source(source: str | Path, layout: Layout, task: Task | None) -> dict[str, Table]:
    """Tables by split. A lone file comes back under the name `file`."""
    if str(source).startswith(HUB_PREFIX):
        return _read_hub(str(source), task)
    path = Path(source)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. For a hub data set, write hf:NAME.")
    if not path.is_dir():
        return {"file": read_table(path, layout)}
    tables = {}
    for split, found in split_files(path).items():
        if len(found) > 1:
            raise InputError(
                f"{path} has several {split} files ({listed(file.name for file in found)}). "
                "Keep one, or name the files with --data and --test."
            )
        if found:
            tables[split] = read_table(found[0], layout)
    if not tables:
        raise InputError(f"{path} holds no train.* or test.* file in {listed(SUFFIXES)}.")
    return tables


def split_files(folder: Path) -> dict[str, list[Path]]:
    files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES]
    return {
        split: [file for file in files if file.stem.lower() in names]
        for split, names in _SPLIT_NAMES.items()
    }


def _read_hub(source: str, task: Task | None) -> dict[str, Table]:
    import datasets

    name, _, config = source.removeprefix(HUB_PREFIX).partition(":")
    try:
        splits = datasets.load_dataset(name, config or None)
    except Exception as error:  # Network, hub and Arrow errors share no base class.
        raise InputError(
            f"The data set {source} could not be loaded: {str(error).splitlines()[0]} "
            "Check the name and the connection, or give a file or folder with --data."
        ) from error
    chosen = {"train": "train", "test": task.test_split if task and task.test_split else "test"}
    if chosen["test"] not in splits or _hides_labels(splits[chosen["test"]]):
        chosen["test"] = next((n for n in ("validation", "test") if n in splits), "test")
    tables = {
        role: _hub_table(f"{source} ({split})", splits[split], use_names=task is None)
        for role, split in chosen.items()
        if split in splits
    }
    if not tables:
        raise InputError(f"{source} has no train or test split; it has {listed(splits)}.")
    return tables


def _hides_labels(split: Any) -> bool:
    return "label" in split.column_names and split.unique("label") == [-1]


def _hub_table(source: str, split: Any, use_names: bool) -> Table:
    numbers = list(range(len(split)))
    if len(split) > MAX_HUB_ROWS:
        import random

        numbers = sorted(random.Random(0).sample(numbers, MAX_HUB_ROWS))
        warn(f"{source} has {len(split):,} rows; a fixed sample of {MAX_HUB_ROWS:,} was read.")
    rows = split.select(numbers).to_list()
    if use_names:
        for column, feature in split.features.items():
            for row in rows if hasattr(feature, "names") else []:
                known = row[column] is not None and row[column] >= 0
                row[column] = feature.names[row[column]] if known else None
    return Table.from_records(source, [(n + 1, row) for n, row in zip(numbers, rows, strict=True)])
