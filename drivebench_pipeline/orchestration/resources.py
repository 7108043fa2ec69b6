"""The project as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from pydantic import Field

from drivebench_pipeline.config.schema import load_config
from drivebench_pipeline.orchestration.liveness import holding_run_lock
from drivebench_pipeline.project import Project, RunOptions

AUTOMATED_TAG = "drivebench/automated"


class ProjectResource(dg.ConfigurableResource[Project]):
    """The drivebench project: its configuration, prompts and lake.

    Each run opens it anew, so edits need no reload of the code location.
    """

    root: str = Field(description="The folder that holds `drivebench.yaml`.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Project]:
        assert context.instance and context.run
        root = Path(self.root)
        with (
            automated_project(root) if AUTOMATED_TAG in context.run.tags else Project(root) as project,
            holding_run_lock(context.instance, project, context.run),
        ):
            yield project


def automated_project(root: Path) -> Project:
    """The project as the sensor and the schedule see it: it spends only if its configuration says so."""
    return Project(root, RunOptions(may_request=load_config(root).automation.spend))
