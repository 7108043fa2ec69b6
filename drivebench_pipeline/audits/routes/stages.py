"""The stages that turn a recording into tables. Nothing here drives, or needs a simulator."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from drivebench_pipeline.audits.routes.campaigns import (
    CHECKS,
    Campaign,
    CampaignPlan,
    DrivenRun,
    PlannedRun,
    trial_of,
    unscored,
)
from drivebench_pipeline.audits.routes.recordings import RUNS_NAME, Recording, folder_of
from drivebench_pipeline.audits.tables import (
    AUDIT_CAMPAIGNS,
    AUDIT_RECORDINGS,
    AUDIT_RUNS,
    AUDIT_THRESHOLDS,
    AuditCampaign,
    AuditRun,
)
from drivebench_pipeline.audits.verdicts import Evidence
from drivebench_pipeline.closed_loop.routes import rules
from drivebench_pipeline.closed_loop.routes.runs import UNKNOWN_TYPE
from drivebench_pipeline.closed_loop.routes.tables import ROUTE_RUNS, RouteOutcome, RouteRun
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.domain.text import counted
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Rows, Stage, Unit, per_name
from drivebench_pipeline.files import stamp
from drivebench_pipeline.project import Context, ProjectReader
from drivebench_pipeline.storage.manifests import Partition

SUITE = "audit"


def names_in_scope(project: Context) -> list[str]:
    """List this run's route audits. One that is narrowed to anything else leaves them alone."""
    options = project.options
    return [name for name in project.config.audits if not options.narrowed or name in options.audits]


def recording_of(project: Context, name: str) -> Recording:
    """Open an audit's recording, which need not exist yet."""
    return Recording(project.path(folder_of(project, name)))


def _has_begun(project: Context, name: str) -> bool:
    """An audit whose `recording:` is missing counts as begun, so that it is an error."""
    return bool(project.config.audits[name].recording) or recording_of(project, name).plan_path.exists()


class AuditRunsStage(Stage[Recording]):
    """Replays a recording into the tables of runs and thresholds."""

    name = "audit_runs"
    version = 2
    partitioning = per_name("route_audit", names_in_scope, _has_begun)
    consults = (AUDIT_RECORDINGS,)
    writes = (AUDIT_RUNS, AUDIT_THRESHOLDS, AUDIT_CAMPAIGNS)
    adds_to = (ROUTE_RUNS,)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        recording = recording_of(inputs, inputs.source)
        return {"recording": [stamp(recording.plan_path), stamp(recording.runs_path)]}

    def units(self, inputs: Inputs) -> Iterable[Unit[Recording]]:
        recording = recording_of(inputs, inputs.source)
        return [Unit((), {"recording": recording.digest()}, recording)]

    def compute_one(self, inputs: Inputs, unit: Unit[Recording]) -> Result:
        recording, absent = unit.payload, set()

        def supply(planned: PlannedRun) -> DrivenRun:
            if planned.run_id not in recording.runs:
                absent.add(planned.run_id)
            return recording.runs.get(planned.run_id) or unscored("It is not in the recording.")

        campaign = Campaign(plan := recording.plan(), supply)
        for route_id in plan.routes:
            campaign.conduct(route_id)
        fired = {check for run in campaign.runs for check in run.checks}
        row = AuditCampaign(
            policy=plan.policy,
            simulator=plan.simulator,
            n_baselines=plan.baselines,
            n_trials=plan.trials,
            faults=list(plan.faults),
            n_runs=len({run.run_id for run in campaign.runs}),
            n_unscored=len({run.run_id for run in campaign.runs if run.outcome == "unscored"}),
            n_absent=len(absent),
            silent_checks=[check for check in CHECKS if check not in {*fired, *plan.absent_checks}],
            absent_checks=plan.absent_checks,
        )
        problems = []
        if absent:
            lacks = counted(len(absent), "run")
            message = (
                f"The recording lacks {lacks}, counted here as unscored. Run `drivebench audit` to drive "
                "what is missing."
            )
            problems.append(Problem(item=RUNS_NAME, severity="error", message=message))
        if lines := recording.damaged_lines:
            message = (
                f"{counted(len(lines), 'line')} could not be read, starting at line {lines[0]}. The rest of "
                "the file is used."
            )
            problems.append(Problem(item=RUNS_NAME, severity="warning", message=message))
        rows: Rows = {
            AUDIT_RUNS: campaign.runs,
            AUDIT_THRESHOLDS: campaign.thresholds,
            AUDIT_CAMPAIGNS: [row],
            ROUTE_RUNS: [_route_run(plan, recording, run) for run in campaign.runs],
        }
        return Result((), rows, problems)


class RouteAuditor:
    """Hands the verdict engine the runs of route audits."""

    reads = (AUDIT_RUNS, AUDIT_CAMPAIGNS)

    def names(self, project: Context) -> list[str]:
        return names_in_scope(project)

    def settings(self, project: Context, name: str) -> Mapping[str, object]:
        return {}

    def evidence(self, project: ProjectReader, name: str) -> Iterable[Evidence]:
        clean, faulty = defaultdict(list), defaultdict(list)
        for run in project.read(AUDIT_RUNS, Partition(name)):
            if run.fault is None:
                clean[run.route_id].append(trial_of(run))
            elif run.purpose == "trial":
                faulty[run.route_id, run.fault].append(trial_of(run))
        for campaign in project.read(AUDIT_CAMPAIGNS, Partition(name)):
            yield Evidence("routes", campaign.policy, campaign.faults, clean, faulty)


def _route_run(plan: CampaignPlan, recording: Recording, run: AuditRun) -> RouteRun:
    """Make an audit's run a row of `route_runs`, where it weighs nothing."""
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


def _outcome(run: AuditRun) -> RouteOutcome:
    if run.outcome == "failed":
        return "completed" if run.status in rules.FINISHED else "failed"
    return "success" if run.outcome == "passed" else "crashed"
