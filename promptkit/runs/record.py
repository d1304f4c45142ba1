"""The shape of a run folder's run.json."""

from typing import TypedDict

from promptkit.json_types import JsonObject


class Cost(TypedDict):
    seconds: float
    cpu_seconds: float


class Hardware(TypedDict):
    cpu: str
    threads: int
    gpu: str | None


class ModelRecord(TypedDict, total=False):
    """The options of a `Model` that shape its answers, and which weights it had."""

    name: str
    dtype: str
    device_map: str | None
    max_length: int | None
    chat: bool
    endpoint: str | None
    system: str | None
    revision: str
    local: bool  # Whether `name` is a folder.


class RunRecord(TypedDict, total=False):
    """What was asked for, how it ran, and what came of it. Each command sets only some keys."""

    format_version: int
    # The run's identity: all that its result depends on.
    command: str
    task: JsonObject
    tasks: JsonObject
    data: JsonObject
    pvps: list[JsonObject]
    labels_behind: str | None
    scorer: JsonObject | None
    models: dict[str, ModelRecord]  # By role, such as model or student.
    options: JsonObject
    amounts: JsonObject  # The fields of the method's `Effort`.
    # How it ran.
    defaults: list[str]  # The dotted names of the options that the user did not set.
    sources: dict[str, str]  # Where each split or other part of the data came from.
    inputs: list[str]  # Every file and folder that it read.
    credit: str
    versions: dict[str, str]
    processes: int
    hardware: Hardware
    precision: dict[str, list[str]]
    cost: Cost
    # Set when it finishes.
    labels_used: int
    has_gaps: bool  # Whether some answers are missing, which a rerun asks for again.
    results: JsonObject  # `Result.to_dict()`, without the predictions.
