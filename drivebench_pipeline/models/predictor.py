"""What the predictions stage needs from each sort of model: a baseline, an asked one, or stored outputs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.domain.records import AGENTS, RECORDS, Record
from drivebench_pipeline.domain.tables import SampleKey, by_sample
from drivebench_pipeline.domain.tasks import BenchmarkTask, Observation, observe
from drivebench_pipeline.engine.stage import Deferral, P, Result, Rows, Unit
from drivebench_pipeline.models.frames import Frames
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


class Answerer(ABC, Generic[P]):
    """One model on one block. The methods are those of `Stage`."""

    def __init__(self, project: Project, partition: Partition) -> None:
        self.project, self.partition = project, partition
        self.stage = PREDICTIONS.name
        """The stage that its requests are billed to."""

    @abstractmethod
    def settings(self) -> Mapping[str, object]: ...

    @abstractmethod
    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[P]]: ...

    @abstractmethod
    def compute(self, units: Sequence[Unit[P]]) -> Iterable[Result | Deferral]: ...


@dataclass(frozen=True, eq=False)
class Sight:
    """All that a model can be given of one sample."""

    frames: Frames
    observation: Observation


class Viewer(Answerer[P]):
    """A model whose input is made here, so that an audit can degrade it."""

    gets_agents = True
    """If not, its own units are spared reading them."""

    @abstractmethod
    def units_from(self, shown: Iterable[tuple[BenchmarkTask, Sight]]) -> Iterable[Unit[P]]:
        """One for each, in order. Two are made from the same exactly when the model gets the same."""

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[P]]:
        sights = self.sights({task.sample_key for task in tasks}, with_agents=self.gets_agents)
        return self.units_from((task, sights[task.sample_key]) for task in tasks)

    def sights(
        self, samples: Collection[SampleKey], also_opened: Collection[str] = (), *, with_agents: bool = True
    ) -> dict[SampleKey, Sight]:
        """`also_opened` are scenes whose frames are needed even if the run leaves them out."""
        lake = self.project.lake
        records = [record for record in lake.read(RECORDS, self.partition) if record.sample_key in samples]
        agents = by_sample(lake.read(AGENTS, self.partition) if with_agents else ())
        frames = self.frames(records, also_opened)
        return {r.sample_key: Sight(frames[r.sample_key], observe(r, agents[r.sample_key])) for r in records}

    def frames(self, records: Sequence[Record], also_opened: Collection[str]) -> Mapping[SampleKey, Frames]:
        return {record.sample_key: Frames() for record in records}


def prediction_rows(task: BenchmarkTask, **fields: object) -> Rows:
    values = task.key_fields() | fields | {"asked_fingerprint": task.asked_fingerprint}
    return {PREDICTIONS: [Prediction.model_validate(values)]}
