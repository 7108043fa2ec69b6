"""An audit's runs as rows of `route_runs`, where they weigh nothing."""

from drivebench_pipeline.audits.routes.plans import Plan
from drivebench_pipeline.audits.routes.recordings import Recording
from drivebench_pipeline.closed_loop.routes import rules
from drivebench_pipeline.closed_loop.routes.runs import UNKNOWN_TYPE
from drivebench_pipeline.domain.audits import AuditRun
from drivebench_pipeline.domain.routes import Outcome, RouteRun

SUITE = "audit"


def route_run(plan: Plan, recording: Recording, run: AuditRun) -> RouteRun:
    driven = recording.runs.get(run.run_id)
    return RouteRun(
        **run.model_dump(include={"route_id", "fault", "strength", "trial", "status"}),
        **(dict(driven.scores) if driven and driven.scores else {}),
        policy=plan.policy,
        scenario_type=run.scenario_type or UNKNOWN_TYPE,
        suite=SUITE,
        simulator=plan.simulator,
        protocol="standard",
        outcome=_outcome(run) if driven else "missing",
        weight=0,
        success=run.outcome == "passed",
        driving_score=run.driving_score or 0,
        junction_passed=None,
    )


def _outcome(run: AuditRun) -> Outcome:
    if run.outcome == "failed":
        return "completed" if run.status in rules.FINISHED else "failed"
    return "success" if run.outcome == "passed" else "crashed"
