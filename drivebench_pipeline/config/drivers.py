"""A source of people's driving logs, in the layout of the Personalized Driving Dataset."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.config.section import Section


class DriverLogsEntry(Section):
    kind: Literal["driver_logs"]
    path: str
    clusters: int | None = Field(default=None, ge=2)
    ratings: str | None = None
