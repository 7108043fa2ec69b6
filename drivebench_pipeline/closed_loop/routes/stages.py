"""SCAFFOLD."""

from typing import Any

from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.project import Project

OF_ONE_SOURCE: tuple[Stage[Any], ...] = ()
ACROSS_SOURCES: tuple[Stage[Any], ...] = ()


def check_sources(project: Project) -> None:
    """Raise `InputError` for an unusable source, before any row is touched."""
