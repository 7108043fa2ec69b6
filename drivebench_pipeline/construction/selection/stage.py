"""SCAFFOLD."""

from collections.abc import Iterable, Sequence
from typing import Any

from drivebench_pipeline.engine.stage import SourceStage, Stage, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.selection import SELECTION
from drivebench_pipeline.storage.tables.verification import REVIEWED_GRAPHS


class SelectionStage(SourceStage[None]):
    name = "selection"
    version = 1
    reads = (REVIEWED_GRAPHS,)
    writes = (SELECTION,)
    unit_columns = ()

    def __init__(self, upstream: Sequence[Stage[Any]]) -> None:
        self._upstream = upstream

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[None]]:
        return []
