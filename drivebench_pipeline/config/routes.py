"""A source of closed-loop results in Bench2Drive's format."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.config.section import Section
from drivebench_pipeline.domain.routes import RouteProtocol, SignsRule

DuplicateRule = Literal["latest", "earliest", "worst", "average"]


class Bench2DriveEntry(Section):
    kind: Literal["bench2drive"]
    path: str
    suite: str | None = None
    telemetry: str | None = None
    duplicates: DuplicateRule | None = None
    junction_thresholds: str | None = None
    traffic_signs_rule: SignsRule | None = None
    protocol: RouteProtocol | None = None
    safety_weights: Literal["logged", "time_to_collision"] | None = None
    safe_time_to_collision_s: float = Field(default=3, gt=0)
    policy: str | None = None
    style: str | None = None
    target_driver: str | None = None
