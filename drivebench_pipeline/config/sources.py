"""Entries under `sources:`."""

from typing import Annotated, Literal

from pydantic import Field

from drivebench_pipeline.config.section import Section


class NuscenesEntry(Section):
    kind: Literal["nuscenes"]
    path: str
    version: str | None = None
    split: str | None = None
    step: int = Field(default=8, ge=1)


class CausalDriveBenchEntry(Section):
    kind: Literal["causaldrivebench"]
    path: str
    images: str | dict[str, str] | None = None


SourceEntry = Annotated[NuscenesEntry | CausalDriveBenchEntry, Field(discriminator="kind")]
