"""Run a phase's stale work in this process, as Dagster runs that the UI shows like any other."""

import dagster as dg

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.engine.refresh import Outcome
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.assets import all_assets, outcomes
from drivebench_pipeline.orchestration.jobs import PHASE_JOBS, asset_keys
from drivebench_pipeline.orchestration.partitions import PARTITION_TAG, run_tags, sync_partitions
from drivebench_pipeline.pipeline.scope import Work
from drivebench_pipeline.project import Project

_LAKE_TAG = ".dagster/drivebench_lake"  # The UI hides tags with this prefix.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Runner:
    def __init__(self, project: Project, instance: dg.DagsterInstance) -> None:
        self._project, self._instance = project, instance
        self._tags = {_LAKE_TAG: fingerprint(project.store.where(""))}
        self._definitions = dg.Definitions(
            assets=all_assets(),
            jobs=list(PHASE_JOBS.values()),
            resources={"project": dg.ResourceDefinition.hardcoded_resource(project)},
        )

    def _close_abandoned_runs(self) -> None:
        """A run that a command started, and that is still open while we write alone, was killed.

        One re-executed from the UI may carry our tag and be waiting for the lock, but it has an origin.
        """
        open_runs = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], tags=self._tags)
        for run in self._instance.get_runs(open_runs):
            if run.remote_job_origin is None:
                self._instance.report_run_failed(run, "The process that ran it ended before it finished.")

    def run(self, work: Work) -> dict[str, Outcome]:
        """What each stage did. The caller holds the lake's writer lock."""
        sync_partitions(self._instance, self._project)
        self._close_abandoned_runs()
        outcomes(self._project).clear()
        job = self._definitions.resolve_job_def(work.phase.name)
        for tags in run_tags(self._instance, work.phase.grain, work.partitions):
            try:
                job.execute_in_process(
                    run_config=_QUIET,
                    instance=self._instance,
                    asset_selection=asset_keys(work.stages),
                    partition_key=tags.get(PARTITION_TAG),
                    tags=tags | self._tags,
                )
            except dg.DagsterExecutionInterruptedError:
                raise KeyboardInterrupt from None
            except dg.Failure as failure:
                if isinstance(failure.__cause__, InputError):
                    raise failure.__cause__ from None
                raise
        return dict(outcomes(self._project))
