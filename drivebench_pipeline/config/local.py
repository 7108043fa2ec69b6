"""Entries for models that run on this machine, or have run already."""

import re
import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from drivebench_pipeline.config.entry import AskedEntry, BaseEntry
from drivebench_pipeline.config.section import Section
from drivebench_pipeline.domain.rows import Task

MAX_PROCESSES = 64
MAX_PIXELS = 8000**2


def _as_device(name: str) -> str:
    """A bare number is a CUDA device."""
    if not re.fullmatch(r"\d+|[a-z]+(:\d+)?", name.lower()):
        raise ValueError("should be a device such as cpu, cuda:0 or mps")
    return f"cuda:{name}" if name.isdecimal() else name.lower()


def _as_words(command: object) -> object:
    """A string is split at spaces and quotes as a shell would, but no shell ever sees it."""
    return shlex.split(command) if isinstance(command, str) else command


Device = Annotated[str, AfterValidator(_as_device)]


class Loading(Section):
    """How a `transformers` model is loaded and shown images, in training and in evaluation."""

    processor: dict[str, JsonValue] = {}
    min_pixels: int | None = Field(default=None, ge=1, le=MAX_PIXELS)
    max_pixels: int | None = Field(default=None, ge=1, le=MAX_PIXELS)
    trust_remote_code: bool = False

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        if (self.min_pixels or 1) > (self.max_pixels or MAX_PIXELS):
            raise ValueError("`min_pixels` should be at most `max_pixels`")
        return self


class TransformersEntry(AskedEntry, Loading):
    kind: Literal["transformers"]
    model: str = Field(min_length=1)
    adapter: str | None = Field(default=None, min_length=1)
    adaptation: str | None = None
    merged_alpha: float | None = None
    devices: list[Device] | None = Field(default=None, min_length=1)
    batch_size: int = Field(default=4, ge=1)
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    repetition_penalty: float | None = Field(default=None, gt=0)
    seed: int = 0

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_adaptation(cls, data: object) -> object:
        return (
            {"model": data["adaptation"]} | data
            if isinstance(data, dict) and data.get("adaptation")
            else data
        )

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.adaptation and (self.adapter or self.model != self.adaptation):
            raise ValueError("should have either `adaptation`, or `model` and `adapter`")
        if self.merged_alpha is not None and not self.adaptation:
            raise ValueError("should have an `adaptation` to take `merged_alpha` from")
        return self


class PlugInEntry(AskedEntry):
    """A model behind the user's own code, which runs in processes of its own."""

    files: list[str] = []
    unwatched: list[str] = []
    """Files that the options or the command name, and that are no part of the model."""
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
    column: str | None = None
    where: dict[str, str] = {}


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
