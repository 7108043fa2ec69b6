"""The project as a Dagster resource."""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg

from drivebench_pipeline.config.schema import load_config
from drivebench_pipeline.orchestration.liveness import showing_life
from drivebench_pipeline.project import Project, RunOptions

AUTOMATED_TAG = "drivebench/automated"


def automated_project(root: Path) -> Project:
    """The project as the sensor and the schedule see it: it spends only if its configuration says so."""
    return Project(root, RunOptions(may_request=load_config(root).automation.spend))


def project_resource(root: Path) -> dg.ResourceDefinition:
    """Opens the project anew for each run, so edits need no reload of the code location."""

    @dg.resource(description="The drivebench project: its configuration, prompts and lake.")
    def project(context: dg.InitResourceContext) -> Iterator[Project]:
        assert context.instance and context.run
        with (
            automated_project(root) if AUTOMATED_TAG in context.run.tags else Project(root) as opened,
            showing_life(context.instance, opened, context.run),
        ):
            yield opened

    return project
