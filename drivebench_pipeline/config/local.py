"""Entries for models that run on this machine, or have run already."""

from typing import Literal

from drivebench_pipeline.config.entry import AskedEntry, BaseEntry
from drivebench_pipeline.domain.rows import Task


class TransformersEntry(AskedEntry):
    kind: Literal["transformers"]
    model: str


class PythonEntry(AskedEntry):
    kind: Literal["python"]


class CommandEntry(AskedEntry):
    kind: Literal["command"]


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
