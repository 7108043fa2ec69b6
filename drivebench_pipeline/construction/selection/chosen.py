"""SCAFFOLD."""

from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


def chosen_in(project: Project, partition: Partition) -> set[tuple[str, str]] | None:
    """The selected samples of a block; None where all are kept. Taken on every command: keep it cheap."""
    return None
