"""The sections `audits:` and `question_audit:`, and the fault catalogue. See docs/closed-loop/audits.md."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.domain.records import CameraName
from drivebench_pipeline.domain.tasks import QUESTION_FAULTS, QuestionFault

BUILT_IN = "builtin"
SIMULATION_HZ = 20
PLUG_IN_CAMERA_HZ = 2
START_TIMEOUT_S, REPLY_TIMEOUT_S = 600, 60

MOST_FAULTS = 64
_MOST_STRENGTHS = 10_000
_IN_SIMULATORS = ("simulator", "source", "routes", "scenarios", "options", "policy_hz", "camera_hz")

Name = Annotated[str, Field(min_length=1, max_length=200)]
Strength = Annotated[float, Field(ge=0, le=1e9)]
Repeats = Annotated[int, Field(ge=1, le=100)]

KEY = "question_audit"


def ticks_at(hz: float) -> int:
    """The simulation's ticks from one event to the next, or `ValueError`."""
    if not (0.1 <= hz <= SIMULATION_HZ and math.isclose(SIMULATION_HZ / hz, round(SIMULATION_HZ / hz))):
        raise ValueError(f"should divide the simulation's {SIMULATION_HZ} Hz evenly, as 10, 5, 4, 2 and 1 do")
    return round(SIMULATION_HZ / hz)


class RouteAudit(Section):
    """An entry of `audits:`, which degrades a driver to see which routes notice."""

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
                raise ValueError(f"`{min(keys)}` cannot be used with {other}")
        if self.command and not self.suite:
            raise ValueError("`command` needs a `suite`: route XML, a CSV file or a list of route ids")
        return self


class StrengthSearch(Section):
    """The grid of strengths on which the mildest noticed one is sought."""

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
    """A kind of fault in a catalogue: its code, its unit and the strengths to search."""

    code: str | None = None
    unit: str = ""
    search: StrengthSearch | None = None


class FaultEntry(Section):
    """One fault of a catalogue: a kind at a strength."""

    kind: str
    strength: Strength = 1
    options: dict[str, JsonValue] = {}


class Catalogue(Section):
    """A file of faults, which adds to the default ones or replaces them."""

    defaults: bool = True
    kinds: dict[Name, FaultKind] = {}
    faults: dict[Name, FaultEntry] = {}


class QuestionAudit(Section):
    """The section `question_audit:`. Without it, no faulted request is made."""

    models: list[str] | None = Field(default=None, min_length=1)
    sources: list[str] | None = Field(default=None, min_length=1)
    faults: list[QuestionFault] = Field(default=list(QUESTION_FAULTS), min_length=1)
    kept_cameras: list[CameraName] = Field(default=["cam_front"], min_length=1)
    held_out: str | None = None

    @property
    def ordered_faults(self) -> list[QuestionFault]:
        return [fault for fault in QUESTION_FAULTS if fault in self.faults]
