"""What the predictions stage needs from each sort of model: a baseline, an asked one, or stored outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic

from drivebench_pipeline.domain.answers import Prediction
from drivebench_pipeline.domain.observations import Observation, observe
from drivebench_pipeline.domain.rows import by_sample
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.stage import Deferral, P, Result, Rows, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.answers import PREDICTIONS
from drivebench_pipeline.storage.tables.logs import AGENTS, RECORDS


class Answerer(ABC, Generic[P]):
    """One model on one block. The methods are those of `Stage`."""

    def __init__(self, project: Project, partition: Partition) -> None:
        self.project, self.partition = project, partition

    @abstractmethod
    def settings(self) -> Mapping[str, object]: ...

    @abstractmethod
    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[P]]: ...

    @abstractmethod
    def compute(self, units: Sequence[Unit[P]]) -> Iterable[Result | Deferral]: ...

    def observations(self) -> dict[tuple[str, str], Observation]:
        lake = self.project.lake
        agents = by_sample(lake.read(AGENTS, self.partition))
        return {r.sample_key: observe(r, agents[r.sample_key]) for r in lake.read(RECORDS, self.partition)}


def prediction_rows(task: BenchmarkTask, **fields: object) -> Rows:
    values = task.key_fields() | fields | {"asked_fingerprint": task.asked_fingerprint}
    return {PREDICTIONS: [Prediction.model_validate(values)]}
