"""The stage that drives whatever a campaign's recording still lacks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from drivebench_pipeline.audits.routes.campaigns import Campaign
from drivebench_pipeline.audits.routes.catalogue import Faults, faults_of
from drivebench_pipeline.audits.routes.commands import ExternalCommand
from drivebench_pipeline.audits.routes.plans import Driven, Order, Plan
from drivebench_pipeline.audits.routes.recordings import Recording, folder_of
from drivebench_pipeline.audits.routes.simulators import BuiltInSimulator
from drivebench_pipeline.audits.routes.stages import names_in_scope, recording_of
from drivebench_pipeline.domain.audits import AuditRecording
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.engine.stage import Result, SourceStage, Unit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.audits import AUDIT_RECORDINGS

MOST_UNSCORED_AT_THE_START = 10


@dataclass(frozen=True)
class Setup:
    plan: Plan
    faults: Faults
    runner: BuiltInSimulator | ExternalCommand


def setup_of(project: Project, name: str) -> Setup:
    """Raises `InputError` for whatever is unusable, and drives nothing."""

    def make() -> Setup:
        audit = project.config.audits[name]
        faults = faults_of(project, audit)
        try:
            runner = ExternalCommand(project, audit) if audit.command else BuiltInSimulator(project, audit)
        except InputError as error:
            if not error.where.startswith("--"):  # Those name a flag of `simulate`.
                raise
            raise InputError(f"the audit {name!r}", error.problem, error.remedy) from None
        plan = Plan(
            policy=runner.policy,
            simulator=runner.simulator,
            made_from=runner.made_from,
            baselines=audit.baselines,
            trials=audit.trials,
            seed=audit.seed,
            absent_checks=list(runner.absent_checks),
            routes=runner.routes,
            faults=faults.planned,
        )
        return Setup(plan, faults, runner)

    return project.once(("audit setup", name), make)


class DrivingStage(SourceStage[Setup]):
    name = "audit_recordings"
    version = 1
    grain = "route_audit"
    writes = (AUDIT_RECORDINGS,)
    unit_columns = ()

    def sources(self, project: Project) -> list[str]:
        return names_in_scope(project)

    def partitions(self, project: Project, source: str) -> list[Partition]:
        return [] if project.config.audits[source].recording else [Partition(source)]

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        setup = setup_of(project, partition.source)
        return {"campaign": setup.plan, "routes left out": setup.runner.problems}

    def has_its_files(self, project: Project, partition: Partition) -> bool:
        digest = recording_of(project, partition.source).digest()
        return all(row.digest == digest for row in project.lake.read(AUDIT_RECORDINGS, partition))

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Setup]]:
        return [Unit((), self.settings(project, partition), setup_of(project, partition.source))]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Setup]) -> Result:
        setup, folder = unit.payload, folder_of(project, partition.source)
        recording, plan = Recording(project.path(folder)), setup.plan
        recording.start(plan)
        driven_now: list[Driven] = []

        def supply(order: Order) -> Driven:
            known = recording.runs.get(order.run_id)
            if known and not (known.outcome == "unscored" and project.options.retry_failed):
                return known
            driven_now.append(recording.add(order, *drive(order, _injection(setup.faults, order))))
            _check_progress(partition.source, recording, driven_now)
            return driven_now[-1]

        campaign = Campaign(plan, supply)
        with setup.runner.driving(recording) as drive:
            for done, route_id in enumerate(plan.routes):
                project.on_progress(f"auditing {partition}", done, len(plan.routes))
                campaign.conduct(route_id)
        problems = [
            Problem(
                item=f"{run.route_id}/{run.fault or 'clean'}/{run.trial}",
                severity="error",
                message=f"Unscored; --retry-failed drives it again. {run.error}",
            )
            for run in campaign.runs
            if run.outcome == "unscored"
        ]
        row = AuditRecording(folder=folder, digest=recording.digest())
        return Result((), {AUDIT_RECORDINGS: [row]}, [*setup.runner.problems, *problems])


def _injection(faults: Faults, order: Order) -> dict[str, Any]:
    if (fault := order.fault) is None:
        return {}
    kind = faults.code[fault.kind]
    return {"kind": kind, "strength": fault.strength, "seed": order.seed, "options": fault.options}


def _check_progress(name: str, recording: Recording, driven: list[Driven]) -> None:
    """A setup that has never worked should not hang its way through a whole suite."""
    if len(driven) == MOST_UNSCORED_AT_THE_START and all(run.error for run in recording.runs.values()):
        problem = f"{len(driven)} runs in a row were unscored, and none has worked. {driven[-1].error}"
        raise InputError(f"the audit {name!r}", problem, "Mend that, then use --retry-failed.")
