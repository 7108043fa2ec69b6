"""Run a phase's stale work in this process, as Dagster runs that the UI shows like any other."""

import dagster as dg

from drivebench_pipeline.engine.refresh import Outcome
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.assets import PHASE_JOBS, ItemsFailed, all_assets, asset_keys, outcomes
from drivebench_pipeline.orchestration.liveness import close_killed_commands, lake_tags
from drivebench_pipeline.orchestration.partitions import PARTITION_TAG, run_tags, sync_partitions
from drivebench_pipeline.pipeline.scope import Work
from drivebench_pipeline.project import Project

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Runner:
    def __init__(self, project: Project, instance: dg.DagsterInstance) -> None:
        self._project, self._instance = project, instance
        self._tags = lake_tags(project)
        self._definitions = dg.Definitions(
            assets=all_assets(),
            jobs=list(PHASE_JOBS.values()),
            resources={"project": dg.ResourceDefinition.hardcoded_resource(project)},
        )

    def run(self, work: Work) -> dict[str, Outcome]:
        """What each stage did. The caller holds the lake's writer lock."""
        sync_partitions(self._instance, self._project)
        close_killed_commands(self._instance, self._project)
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
            except ItemsFailed:  # The caller reports them, once the later phases have run.
                continue
            except dg.Failure as failure:
                if isinstance(failure.__cause__, InputError):
                    raise failure.__cause__ from None
                raise
        return dict(outcomes(self._project))
