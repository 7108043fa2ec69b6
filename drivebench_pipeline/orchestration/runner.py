"""Run a phase's stale work in this process, as Dagster runs that the UI shows like any other."""

from contextlib import ExitStack, suppress

import dagster as dg

from drivebench_pipeline.engine.refresh import RefreshCounts
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.assets import PHASE_JOBS, ItemsFailed, all_assets, asset_keys, outcomes
from drivebench_pipeline.orchestration.instance import open_instance, replace_damaged_history
from drivebench_pipeline.orchestration.liveness import close_killed_commands, lake_tags
from drivebench_pipeline.orchestration.partitions import PARTITION_TAG, run_tags, sync_partitions
from drivebench_pipeline.pipeline.scope import Work
from drivebench_pipeline.project import Project

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Runner:
    """Runs work on a given Dagster instance, or else on the project's, which it opens when first needed."""

    def __init__(self, project: Project, instance: dg.DagsterInstance | None = None) -> None:
        self._project, self._instance, self._is_given = project, instance, instance is not None
        self._opened = project.resources.enter_context(ExitStack())
        self._tags = lake_tags(project)
        self._definitions = dg.Definitions(
            assets=all_assets(),
            jobs=list(PHASE_JOBS.values()),
            resources={"project": dg.ResourceDefinition.hardcoded_resource(project)},
        )

    def run(self, work: Work) -> dict[str, RefreshCounts]:
        """Do the work, and return what each stage did. The caller holds the lake's writer lock.

        If the project's own history proves damaged, it is set aside and the work is tried once more.
        """
        try:
            return self._attempt(work)
        except Exception as error:
            if self._is_given:
                raise
            self._instance = None
            with suppress(Exception):  # A damaged database may not even close.
                self._opened.close()
            self._project.on_notice(replace_damaged_history(self._project.root, error))
        return self._attempt(work)

    def _attempt(self, work: Work) -> dict[str, RefreshCounts]:
        if self._instance is None:
            self._instance = self._opened.enter_context(open_instance(self._project.root))
        instance = self._instance
        sync_partitions(instance, self._project)
        close_killed_commands(instance, self._project)
        outcomes(self._project).clear()
        job = self._definitions.resolve_job_def(work.phase.name)
        for tags in run_tags(instance, work.phase.grain, work.partitions):
            try:
                job.execute_in_process(
                    run_config=_QUIET,
                    instance=instance,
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
