"""What all raw logs share: the keys of their entries, and the rules that cut a drive into samples."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.domain.records import AgentClass, Record
from drivebench_pipeline.sources.base import SourceKind

Share = Annotated[float, Field(ge=0, le=1)]


class Filters(Section):
    """Which road users are agents."""

    radius_m: float = Field(default=30, gt=0)
    pedestrian_radius_m: float = Field(default=25, gt=0)
    min_visibility: Share = 0.4
    pedestrian_min_visibility: Share = 0.6
    min_lidar_points: int = Field(default=10, ge=0)


class LogEntry(SourceKind):
    """A kind of raw logs, with the keys that every such kind takes."""

    holds = "logs"

    split: str | None = None
    scenes: Annotated[list[str], Field(min_length=1)] | None = None
    first: int | None = Field(default=None, ge=1)
    step: int | None = Field(default=None, ge=1)
    samples_per_scene: int | None = Field(default=None, ge=1, le=100_000)
    filters: Filters = Field(default_factory=Filters)
    extends: str | None = None
    classes: dict[str, AgentClass] = {}

    @model_validator(mode="after")
    def _sampled_one_way(self) -> Self:
        if self.step and self.samples_per_scene:
            raise ValueError("`step` and `samples_per_scene` cannot be used together")
        return self


def log_path(record: Record, suffix: str) -> str | None:
    """The file or folder that is named after a record's log, among the paths that the record holds."""
    pattern = re.compile(rf".*/{re.escape(f'{record.log_id}{suffix}')}(?=/|$)")
    paths = [*record.raw_files, *(image.path for image in record.images)]
    return next((found[0] for path in paths if (found := pattern.match(path))), None)


def timestamp_us(record: Record) -> int | None:
    """The log's clock at T=0, in the microseconds that Motional's datasets use."""
    return None if record.timestamp_ns is None else record.timestamp_ns // 1000
