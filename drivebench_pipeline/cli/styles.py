"""SCAFFOLD."""

from drivebench_pipeline.project import Project


def print_styles(project: Project) -> None:
    """What `run` prints of them."""
