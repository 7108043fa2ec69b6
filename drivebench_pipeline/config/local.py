"""Entries for models that run on this machine, or have run already."""

from typing import Literal

from drivebench_pipeline.config.entry import AskedEntry, BaseEntry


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


BASELINES = {
    "random": BaselineEntry.model_construct(kind="baseline", model="random", tasks=["qa"]),
    "most_frequent": BaselineEntry.model_construct(kind="baseline", model="most_frequent", tasks=["qa"]),
    "constant_velocity": BaselineEntry.model_construct(
        kind="baseline", model="constant_velocity", tasks=["bte", "cte"]
    ),
    "rule_based": BaselineEntry.model_construct(kind="baseline", model="rule_based"),
}
