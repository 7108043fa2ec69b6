"""Entries under `sources:`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from drivebench_pipeline.config.colt import ColtEntry
from drivebench_pipeline.config.section import Section
from drivebench_pipeline.domain.records import AgentClass

Share = Annotated[float, Field(ge=0, le=1)]


class Filters(Section):
    """Which road users are agents."""

    radius_m: float = Field(default=30, gt=0)
    pedestrian_radius_m: float = Field(default=25, gt=0)
    min_visibility: Share = 0.4
    pedestrian_min_visibility: Share = 0.6
    min_lidar_points: int = Field(default=10, ge=0)


class LogEntry(Section):
    """What every source of raw logs takes."""

    path: str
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
            raise ValueError("`step` and `samples_per_scene` exclude each other")
        return self


class NuscenesEntry(LogEntry):
    kind: Literal["nuscenes"]
    version: str | None = None


class Argoverse2Entry(LogEntry):
    kind: Literal["argoverse2"]


class OpenSceneEntry(LogEntry):
    kind: Literal["openscene"]
    images: str | None = None
    maps: str | None = None


class CausalDriveBenchEntry(Section):
    kind: Literal["causaldrivebench"]
    path: str
    images: str | dict[str, str] | None = None


SourceEntry = Annotated[
    NuscenesEntry | Argoverse2Entry | OpenSceneEntry | CausalDriveBenchEntry | ColtEntry,
    Field(discriminator="kind"),
]
