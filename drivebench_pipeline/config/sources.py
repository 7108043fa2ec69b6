"""The entries under `sources:`."""

import os
import re
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from drivebench_pipeline.closed_loop.routes.tables import RouteProtocol, SignsRule
from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.config.models import OpenAIEntry
from drivebench_pipeline.domain.records import AgentClass
from drivebench_pipeline.errors import InputError

# MERGED CoLT-Drive's entry under `sources:`, and the model that reads decisions.
READER = "decision_reader"
PUBLISHED_JUDGE = "gpt-4o"
DEFAULT_JUDGE = "gpt-6.1-sol"
"""OpenAI shuts the published one down on 2027-01-14."""
_OPENAI = "https://api.openai.com/v1"
_FIXED_TEMPERATURE = re.compile(r"(^|/)(o\d\b|gpt-[5-9])|claude-[a-z]+-(4[.-][7-9]\b|[5-9])", re.IGNORECASE)


class ColtEntry(Section):
    kind: Literal["colt"]
    path: str
    prompt: Literal["structured", "complex", "base"] = "structured"
    """`complex` is upstream's name for `structured`."""
    prompt_file: str | None = None
    system_file: str | None = None


def judge_from_environment() -> OpenAIEntry:
    """The judge that upstream's variables name. `OPENAI_API_KEY` stands in for its key only at OpenAI."""
    endpoint, key, model, openai_key = (
        os.environ.get(name, "").strip()
        for name in ("JUDGE_API_ENDPOINT", "JUDGE_API_KEY", "JUDGE_MODEL", "OPENAI_API_KEY")
    )
    model = model or DEFAULT_JUDGE
    try:
        return OpenAIEntry(
            kind="openai",
            model=model,
            base_url=endpoint or _OPENAI,
            api_key_env="JUDGE_API_KEY" if key or not (endpoint or openai_key) else None,
            temperature=None if _FIXED_TEMPERATURE.search(model) else 0,
            structured_output=False,
        )
    except ValidationError:
        remedy = f"Give one such as {_OPENAI}/chat/completions, or a model entry under `{READER}:`."
        raise InputError("JUDGE_API_ENDPOINT", "is no URL without password and query", remedy) from None


# MERGED A source of people's driving logs, in the layout of the Personalized Driving Dataset.
class DriverLogsEntry(Section):
    kind: Literal["driver_logs"]
    path: str
    clusters: int | None = Field(default=None, ge=2)
    ratings: str | None = None


# MERGED A source of closed-loop results in Bench2Drive's format.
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


# MERGED Entries under `sources:`.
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
