"""A campaign's plan, the runs that it calls for, and what is kept of each."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, JsonValue

from drivebench_pipeline.audits.tables import AuditRun, AuditThreshold, Purpose, RunOutcome
from drivebench_pipeline.audits.verdicts import Trial, baseline_of
from drivebench_pipeline.closed_loop.routes import first_collision, rules
from drivebench_pipeline.closed_loop.routes.result_files import Record
from drivebench_pipeline.config.audits import MOST_FAULTS, Name, Repeats, Strength, StrengthSearch
from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int

# MERGED What a campaign consists of, and what is kept of each run. A recording holds exactly these.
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
    search: StrengthSearch | None = None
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


# MERGED A result record as a pass or as named failed checks.
UNFINISHED = "route_completion"
"""Fails when a run ends early and no other check says why."""
_HIT = re.compile(r"type=([^\s,]+)(?: and id=(\d+))?")


def check_name(kind: str) -> str:
    """`collisions_vehicle` is the check `collision_vehicle`."""
    return re.sub(r"(?<=^collision)s|(?<=timeout)s$|(?<=infraction)s$", "", kind)


CHECKS = (*(check_name(kind) for kind in rules.KINDS if kind != rules.SPEED_CHECKS), UNFINISHED)


def driven_of(
    record: Record, n_changed_ticks: int, events: rules.Infractions | None = None, error: str | None = None
) -> Driven:
    """`events` are its infractions in order of time, where that is known."""
    if rules.is_crash(record.status):
        why = error or f"Its status is {record.status!r}."
        return Driven(outcome="unscored", error=why, status=record.status, n_changed_ticks=n_changed_ticks)
    events = events or record.infractions
    passed = rules.is_success(record.status, events)
    checks = sorted(check_name(kind) for kind in events if events[kind] and kind != rules.SPEED_CHECKS)
    hits = (_HIT.search(text) for kind in events if kind in rules.COLLISIONS for text in events[kind])
    hit = next(filter(None, hits), None)
    return Driven(
        outcome="passed" if passed else "failed",
        status=record.status,
        driving_score=record.scores.score_composed,
        scores=_scores(record),
        n_changed_ticks=n_changed_ticks,
        checks=checks or [UNFINISHED] * (not passed),
        actor=" ".join(filter(None, hit.groups())) if hit else None,
    )


def _scores(record: Record) -> RunScores:
    at_impact, is_bound = first_collision.score_at_impact(record, record.protocol or "standard")
    return RunScores(
        completion_percent=record.scores.score_route,
        penalty=record.scores.score_penalty,
        recomputed_score=record.scores.score_route * rules.penalty(record.infractions),
        n_infractions=rules.count_events(record.infractions),
        n_collisions=first_collision.n_collisions(record),
        first_collision_score=at_impact,
        first_collision_is_upper_bound=is_bound,
        zero_on_violation_score=first_collision.score_without_violation(record),
    )


# MERGED The strength at which a route first notices a fault, by bisection.
class Bracket(NamedTuple):
    outcome: Literal["found", "never", "always", "not_delivered", "undecided"]
    noticed_at: float | None
    unnoticed_at: float | None
    n_strengths: int


def bracket(
    search: StrengthSearch, catalogued: Sequence[float], n_trials: int, run: Callable[[float, int], Trial]
) -> Bracket:
    """It starts from the catalogue's strengths, which cost nothing more. Harsher is taken to be worse."""
    strengths = sorted({*search.strengths, *catalogued}, key=lambda strength: strength * search.direction)
    tried: dict[int, bool | None] = {}
    delivered = False

    def notices(index: int) -> bool | None:
        """Trials stop once a majority is certain. None if unscored ones prevent that."""
        nonlocal delivered
        n_caught = n_passed = 0
        for number in range(n_trials):
            trial = run(strengths[index], number)
            delivered |= trial.delivered
            n_caught += trial.passed is False and trial.delivered
            n_passed += trial.passed is True
            if 2 * n_caught > n_trials or 2 * n_passed >= n_trials:
                return 2 * n_caught > n_trials
        return None

    for index in map(strengths.index, catalogued):
        tried[index] = notices(index)
    harsh = min((index for index, noticed in tried.items() if noticed), default=len(strengths))
    mild = max((index for index, noticed in tried.items() if noticed is False and index < harsh), default=-1)
    while harsh - mild > 1:
        # The harshest goes first: where even that passes, one strength settles the search.
        index = harsh - 1 if harsh == len(strengths) else (mild + harsh) // 2
        tried[index] = notices(index)
        if tried[index] is None:
            break
        mild, harsh = (mild, index) if tried[index] else (index, harsh)
    ends = strengths[harsh] if harsh < len(strengths) else None, strengths[mild] if mild >= 0 else None
    if harsh - mild > 1:
        return Bracket("undecided", *ends, len(tried))
    if harsh == len(strengths):
        return Bracket("never" if delivered else "not_delivered", *ends, len(tried))
    return Bracket("always" if mild < 0 else "found", *ends, len(tried))


# MERGED Which runs a plan calls for. Driving and replaying take the same steps, and differ in who supplies runs.
class Campaign:
    def __init__(self, plan: Plan, supply: Callable[[Order], Driven]) -> None:
        self._plan, self._supply = plan, supply
        self._supplied: dict[str, Driven] = {}
        self.runs: list[AuditRun] = []
        self.thresholds: list[AuditThreshold] = []

    def conduct(self, route_id: str) -> None:
        """A route that does not pass clean could catch nothing, so it gets no faulty runs."""
        plan = self._plan
        clean = [self._run(plan.order(route_id, None, n), "clean", None) for n in range(plan.baselines)]
        if baseline_of(clean) != "passes":
            return
        families = defaultdict(list)
        for name, fault in plan.faults.items():
            families[fault.family].append(fault)
            for trial in range(plan.trials):
                self._run(plan.order(route_id, fault, trial), "trial", name)
        for faults in families.values():
            self._search(route_id, faults)

    def _search(self, route_id: str, faults: list[PlannedFault]) -> None:
        first = faults[0]

        def probe(strength: float, trial: int) -> Trial:
            fault = first.model_copy(update={"strength": strength})
            return self._run(self._plan.order(route_id, fault, trial), "search", first.family)

        if first.search:
            found = bracket(first.search, [fault.strength for fault in faults], self._plan.trials, probe)
            labels: dict[str, Any] = {"route_id": route_id, "fault_kind": first.family, "unit": first.unit}
            self.thresholds.append(AuditThreshold(**labels, **found._asdict()))

    def _run(self, order: Order, purpose: Purpose, name: str | None) -> Trial:
        is_new = order.run_id not in self._supplied
        if is_new:
            self._supplied[order.run_id] = self._supply(order)
        driven = self._supplied[order.run_id]
        if is_new or purpose != "search":
            self.runs.append(
                AuditRun(
                    run_id=order.run_id,
                    route_id=order.route_id,
                    scenario_type=self._plan.routes[order.route_id].scenario_type,
                    purpose=purpose,
                    fault=name,
                    fault_kind=order.fault.family if order.fault else None,
                    strength=order.fault.strength if order.fault else None,
                    trial=order.trial,
                    **driven.model_dump(exclude={"scores"}),
                )
            )
        return trial_of(driven)


def trial_of(run: Driven | AuditRun) -> Trial:
    passed = None if run.outcome == "unscored" else run.outcome == "passed"
    return Trial(passed, run.n_changed_ticks > 0, run.checks, run.actor)
