"""A campaign's plan, the runs that it calls for, and what is kept of each."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, JsonValue

from drivebench_pipeline.audits.tables import AuditRun, AuditThreshold, Purpose, RunOutcome
from drivebench_pipeline.audits.verdicts import Trial, baseline_of
from drivebench_pipeline.closed_loop.routes import first_collision, rules
from drivebench_pipeline.closed_loop.routes.result_files import RouteRecord
from drivebench_pipeline.config.audits import MOST_FAULTS, Name, Repeats, Strength, StrengthSearch
from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int

FORMAT = 1
_SEEDS = 2**31
UNFINISHED = "route_completion"
"""Fails when a run ends early and no other check says why."""
_HIT = re.compile(r"type=([^\s,]+)(?: and id=(\d+))?")


class PlannedRoute(Section):
    """A route of a campaign, with a hash of its definition."""

    scenario_type: str | None = None
    made_from: str = ""


class PlannedFault(Section):
    """A fault of a campaign: a kind at one strength."""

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


class CampaignPlan(Section):
    """What a campaign consists of. Its recording stores exactly these fields."""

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

    def run(self, route_id: str, fault: PlannedFault | None, trial: int) -> "PlannedRun":
        """Plan one run. Its id holds no fault's name and nothing of other runs, so edits leave it valid."""
        what = fault and (fault.kind, fault.made_from, fault.options, float(fault.strength))
        route, seed = self.routes[route_id].made_from, stable_int(self.seed, route_id, trial) % _SEEDS
        run_id = fingerprint(self.made_from, self.seed, route_id, route, what, trial)[:20]
        return PlannedRun(run_id, route_id, fault, trial, seed)


class PlannedRun(NamedTuple):
    """One run that a campaign calls for. It is clean if it has no fault."""

    run_id: str
    route_id: str
    fault: PlannedFault | None
    trial: int
    seed: int
    """The same for a trial's clean and faulty runs, so that only the fault differs."""


class _RunScores(Section):
    """The columns of `route_runs` that only a run's record can fill."""

    completion_percent: float
    penalty: float
    recomputed_score: float
    n_infractions: int = Field(ge=0, lt=2**63)
    n_collisions: int = Field(ge=0, lt=2**63)
    first_collision_score: float
    first_collision_is_upper_bound: bool
    zero_on_violation_score: float


class DrivenRun(Section):
    """How a run went, as its recording stores it."""

    outcome: RunOutcome
    error: str | None = None
    status: str | None = None
    driving_score: float | None = None
    scores: _RunScores | None = None
    n_changed_ticks: int = Field(default=0, ge=0, lt=2**63)
    checks: list[str] = []
    actor: str | None = None
    playback: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None


def unscored(why: str) -> DrivenRun:
    """Make the result of a run that neither passed nor failed."""
    return DrivenRun(outcome="unscored", error=why)


def check_name(kind: str) -> str:
    """Name the check for a kind of infraction: `collisions_vehicle` is `collision_vehicle`."""
    return re.sub(r"(?<=^collision)s|(?<=timeout)s$|(?<=infraction)s$", "", kind)


CHECKS = (*(check_name(kind) for kind in rules.KINDS if kind != rules.SPEED_CHECKS), UNFINISHED)


def driven_of(
    record: RouteRecord,
    n_changed_ticks: int,
    events: rules.Infractions | None = None,
    error: str | None = None,
) -> DrivenRun:
    """Turn a result record into a pass, or into named failed checks.

    `events` are its infractions in order of time, where that is known.
    """
    if rules.is_crash(record.status):
        why = error or f"Its status is {record.status!r}."
        return DrivenRun(outcome="unscored", error=why, status=record.status, n_changed_ticks=n_changed_ticks)
    events = events or record.infractions
    passed = rules.is_success(record.status, events)
    checks = sorted(check_name(kind) for kind in events if events[kind] and kind != rules.SPEED_CHECKS)
    hits = (_HIT.search(text) for kind in events if kind in rules.COLLISIONS for text in events[kind])
    hit = next(filter(None, hits), None)
    return DrivenRun(
        outcome="passed" if passed else "failed",
        status=record.status,
        driving_score=record.scores.score_composed,
        scores=_scores(record),
        n_changed_ticks=n_changed_ticks,
        checks=checks if checks or passed else [UNFINISHED],
        actor=" ".join(filter(None, hit.groups())) if hit else None,
    )


class Bracket(NamedTuple):
    """The strengths between which a route begins to notice a fault."""

    outcome: Literal["found", "never", "always", "not_delivered", "undecided"]
    noticed_at: float | None
    unnoticed_at: float | None
    n_strengths: int


def bracket(
    search: StrengthSearch, catalogued: Sequence[float], n_trials: int, run: Callable[[float, int], Trial]
) -> Bracket:
    """Find by bisection the strength at which a route first notices a fault.

    It starts from the catalogue's strengths, which cost nothing more. Harsher is taken to be worse.
    """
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


class Campaign:
    """Goes through the runs that a plan calls for. Driving and replaying differ only in `supply`."""

    def __init__(self, plan: CampaignPlan, supply: Callable[[PlannedRun], DrivenRun]) -> None:
        self._plan, self._supply = plan, supply
        self._supplied: dict[str, DrivenRun] = {}
        self.runs: list[AuditRun] = []
        self.thresholds: list[AuditThreshold] = []

    def conduct(self, route_id: str) -> None:
        """Run a route clean and then with each fault. If it fails clean it can catch nothing, and stops."""
        plan = self._plan
        clean = [self._run(plan.run(route_id, None, n), "clean", None) for n in range(plan.baselines)]
        if baseline_of(clean) != "passes":
            return
        families = defaultdict(list)
        for name, fault in plan.faults.items():
            families[fault.family].append(fault)
            for trial in range(plan.trials):
                self._run(plan.run(route_id, fault, trial), "trial", name)
        for faults in families.values():
            self._search(route_id, faults)

    def _search(self, route_id: str, faults: list[PlannedFault]) -> None:
        first = faults[0]

        def probe(strength: float, trial: int) -> Trial:
            fault = first.model_copy(update={"strength": strength})
            return self._run(self._plan.run(route_id, fault, trial), "search", first.family)

        if first.search:
            found = bracket(first.search, [fault.strength for fault in faults], self._plan.trials, probe)
            labels: dict[str, Any] = {"route_id": route_id, "fault_kind": first.family, "unit": first.unit}
            self.thresholds.append(AuditThreshold(**labels, **found._asdict()))

    def _run(self, planned: PlannedRun, purpose: Purpose, name: str | None) -> Trial:
        is_new = planned.run_id not in self._supplied
        if is_new:
            self._supplied[planned.run_id] = self._supply(planned)
        driven = self._supplied[planned.run_id]
        if is_new or purpose != "search":
            self.runs.append(
                AuditRun(
                    run_id=planned.run_id,
                    route_id=planned.route_id,
                    scenario_type=self._plan.routes[planned.route_id].scenario_type,
                    purpose=purpose,
                    fault=name,
                    fault_kind=planned.fault.family if planned.fault else None,
                    strength=planned.fault.strength if planned.fault else None,
                    trial=planned.trial,
                    **driven.model_dump(exclude={"scores"}),
                )
            )
        return trial_of(driven)


def trial_of(run: DrivenRun | AuditRun) -> Trial:
    """Reduce a run to what the verdict engine needs."""
    passed = None if run.outcome == "unscored" else run.outcome == "passed"
    return Trial(passed, run.n_changed_ticks > 0, run.checks, run.actor)


def _scores(record: RouteRecord) -> _RunScores:
    at_impact, is_bound = first_collision.score_at_impact(record, record.protocol or "standard")
    return _RunScores(
        completion_percent=record.scores.score_route,
        penalty=record.scores.score_penalty,
        recomputed_score=record.scores.score_route * rules.penalty(record.infractions),
        n_infractions=rules.count_events(record.infractions),
        n_collisions=first_collision.n_collisions(record),
        first_collision_score=at_impact,
        first_collision_is_upper_bound=is_bound,
        zero_on_violation_score=first_collision.score_without_violation(record),
    )
