"""What a campaign consists of, and what is kept of each run. A recording holds exactly these."""

from typing import Annotated, NamedTuple

from pydantic import Field, JsonValue

from drivebench_pipeline.config.audits import MOST_FAULTS, Name, Repeats, Search, Strength
from drivebench_pipeline.config.section import Section
from drivebench_pipeline.domain.audits import RunOutcome
from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int

FORMAT = 1
_SEEDS = 2**31


class PlannedRoute(Section):
    scenario_type: str | None = None
    made_from: str = ""


class PlannedFault(Section):
    kind: str
    strength: Strength
    options: dict[str, JsonValue] = {}
    made_from: str = ""
    """A hash of its kind's code."""
    unit: str = ""
    search: Search | None = None
    """None if its threshold is not looked for."""

    @property
    def family(self) -> str:
        """Faults that differ only in strength share a threshold."""
        return " ".join([self.kind, *(f"{name}={value}" for name, value in sorted(self.options.items()))])


class Plan(Section):
    format: int = FORMAT
    policy: str
    simulator: str
    made_from: str = ""
    """A hash of the policy and the rules of driving."""
    baselines: Repeats
    trials: Repeats
    seed: int = 0
    absent_checks: list[str] = []
    """Those that the simulator does not have."""
    routes: dict[Name, PlannedRoute] = Field(min_length=1)
    faults: dict[Name, PlannedFault] = Field(min_length=1, max_length=MOST_FAULTS)

    def order(self, route_id: str, fault: PlannedFault | None, trial: int) -> "Order":
        """A run's id holds no fault's name and nothing of other runs, so edits elsewhere leave it valid."""
        what = fault and (fault.kind, fault.made_from, fault.options, float(fault.strength))
        run_id = fingerprint(
            self.made_from, self.seed, route_id, self.routes[route_id].made_from, what, trial
        )
        return Order(run_id[:20], route_id, fault, trial, stable_int(self.seed, route_id, trial) % _SEEDS)


class Order(NamedTuple):
    run_id: str
    route_id: str
    fault: PlannedFault | None
    trial: int
    seed: int
    """The same for a trial's clean and faulty runs, so that only the fault differs."""


class RunScores(Section):
    """The columns of `route_runs` that only a run's record can fill."""

    completion_percent: float
    penalty: float
    recomputed_score: float
    n_infractions: int = Field(ge=0, lt=2**63)
    n_collisions: int = Field(ge=0, lt=2**63)
    first_collision_score: float
    first_collision_is_upper_bound: bool
    zero_on_violation_score: float


class Driven(Section):
    """How a run went."""

    outcome: RunOutcome
    error: str | None = None
    status: str | None = None
    driving_score: float | None = None
    scores: RunScores | None = None
    n_changed_ticks: int = Field(default=0, ge=0, lt=2**63)
    checks: list[str] = []
    actor: str | None = None
    playback: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None


def unscored(why: str) -> Driven:
    return Driven(outcome="unscored", error=why)
