"""Entries for models that run on this machine, or have run already."""

import re
import shlex
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from drivebench_pipeline.config.entry import AskedEntry, BaseEntry
from drivebench_pipeline.domain.rows import Task

MAX_PROCESSES = 64


def _as_device(name: str) -> str:
    """A bare number is a CUDA device."""
    if not re.fullmatch(r"\d+|[a-z]+(:\d+)?", name.lower()):
        raise ValueError("should be a device such as cpu, cuda:0 or mps")
    return f"cuda:{name}" if name.isdecimal() else name.lower()


def _as_words(command: object) -> object:
    """A string is split at spaces and quotes as a shell would, but no shell ever sees it."""
    return shlex.split(command) if isinstance(command, str) else command


Device = Annotated[str, AfterValidator(_as_device)]


class TransformersEntry(AskedEntry):
    kind: Literal["transformers"]
    model: str = Field(min_length=1)
    devices: list[Device] | None = Field(default=None, min_length=1)
    batch_size: int = Field(default=4, ge=1)
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    processor: dict[str, JsonValue] = {}
    seed: int = 0
    trust_remote_code: bool = False


class PlugInEntry(AskedEntry):
    """A model behind the user's own code, which runs in processes of its own."""

    files: list[str] = []
    concurrency: int = Field(default=1, ge=1, le=MAX_PROCESSES)
    start_timeout_s: float = Field(default=600, gt=0)


class PythonEntry(PlugInEntry):
    kind: Literal["python"]
    model: str = Field(min_length=1)
    options: dict[str, JsonValue] = {}


class CommandEntry(PlugInEntry):
    kind: Literal["command"]
    command: Annotated[list[str], BeforeValidator(_as_words)] = Field(min_length=1)


class OutputsEntry(BaseEntry):
    kind: Literal["outputs"]
    path: str
    preset: str | None = None


class BaselineEntry(BaseEntry):
    kind: Literal["baseline"]
    model: Literal["random", "most_frequent", "constant_velocity", "rule_based"]

    @property
    def supported_tasks(self) -> list[Task]:
        return [task for task in self.tasks if task in _BASELINE_TASKS[self.model]]


_BASELINE_TASKS = {
    "random": ["qa"],
    "most_frequent": ["qa"],
    "constant_velocity": ["bte", "cte"],
    "rule_based": ["qa", "bte", "cte"],
}
BASELINES = {
    name: BaselineEntry.model_construct(kind="baseline", model=name, tasks=tasks)
    for name, tasks in _BASELINE_TASKS.items()
}
