"""`audits:`, and the catalogue of faults. docs/audits.md explains the keys."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from drivebench_pipeline.config.section import Section
from drivebench_pipeline.config.simulation import BUILT_IN, SIMULATION_HZ, ticks_at

MOST_FAULTS = 64
_MOST_STRENGTHS = 10_000
_IN_SIMULATORS = ("simulator", "source", "routes", "scenarios", "options", "policy_hz", "camera_hz")

Name = Annotated[str, Field(min_length=1, max_length=200)]
Strength = Annotated[float, Field(ge=0, le=1e9)]
Repeats = Annotated[int, Field(ge=1, le=100)]


class RouteAudit(Section):
    policy: Name = BUILT_IN
    options: dict[str, JsonValue] = {}
    files: list[str] = []
    simulator: Literal["replay", "highway"] = "replay"
    source: str | None = None
    routes: int | None = Field(default=None, ge=1, le=10_000)
    scenarios: list[str] = []
    policy_hz: float = Field(default=SIMULATION_HZ, gt=0)
    camera_hz: float | None = None
    command: list[str] | None = Field(default=None, min_length=1)
    suite: str | list[Name] | None = None
    faults: str | None = None
    baselines: Repeats = 3
    trials: Repeats = 5
    seed: int = Field(default=0, ge=0, le=10**6)
    search: bool = False
    timeout_s: float | None = Field(default=None, gt=0, le=10**6)
    recording: str | None = None

    @field_validator("policy_hz", "camera_hz")
    @classmethod
    def _divides_the_simulation(cls, hz: float | None) -> float | None:
        if hz:
            ticks_at(hz)
        return hz

    @model_validator(mode="after")
    def _has_no_idle_key(self) -> Self:
        given = self.model_fields_set
        clashes = (
            ("`recording`", self.recording and given - {"recording"}),
            ("`command`", self.command and given & set(_IN_SIMULATORS)),
            ("the built-in simulators", not self.command and given & {"suite"}),
            ("`source`", self.source and given & {"scenarios"}),
            ("`simulator: highway`", self.simulator == "highway" and given & {"source"}),
            (
                "the built-in driver",
                self.policy == BUILT_IN and not self.command and given & {"options", "files"},
            ),
        )
        for other, keys in clashes:
            if keys:
                raise ValueError(f"`{min(keys)}` does not go with {other}")
        if self.command and not self.suite:
            raise ValueError("`command` needs a `suite`: route XML, a CSV file or a list of route ids")
        return self


class Search(Section):
    mildest: Strength
    harshest: Strength
    step: float = Field(ge=1e-6)

    @model_validator(mode="after")
    def _is_a_grid(self) -> Self:
        if not 1 <= round(abs(self.harshest - self.mildest) / self.step, 6) <= _MOST_STRENGTHS:
            raise ValueError(f"should span 1 to {_MOST_STRENGTHS:,} steps")
        return self

    @property
    def direction(self) -> int:
        return 1 if self.harshest > self.mildest else -1

    @property
    def strengths(self) -> list[float]:
        """From the mildest to the harshest."""
        count = math.ceil(round(abs(self.harshest - self.mildest) / self.step, 6))
        return [
            *(round(self.mildest + self.direction * n * self.step, 9) for n in range(count)),
            self.harshest,
        ]


class FaultKind(Section):
    code: str | None = None
    unit: str = ""
    search: Search | None = None


class FaultEntry(Section):
    kind: str
    strength: Strength = 1
    options: dict[str, JsonValue] = {}


class Catalogue(Section):
    defaults: bool = True
    kinds: dict[Name, FaultKind] = {}
    faults: dict[Name, FaultEntry] = {}
