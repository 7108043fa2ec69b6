"""What each sort of model gives the predictions stage: a baseline, one that is asked, or stored outputs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.domain.records import AGENTS, RECORDS, Record
from drivebench_pipeline.domain.tables import SampleKey, by_sample
from drivebench_pipeline.domain.tasks import BenchmarkTask, Observation, observe
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, P, Result, Rows, Unit
from drivebench_pipeline.models.frames import Frames


@dataclass(frozen=True, eq=False)
class ShownSample:
    """All that a model can be given of one sample."""

    frames: Frames
    observation: Observation


Showing = tuple[BenchmarkTask, ShownSample]


class Predictor(ABC, Generic[P]):
    """Gets one model's predictions on one block, for whichever stage's inputs it is given."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs

    @abstractmethod
    def settings(self) -> Mapping[str, object]:
        """What all its predictions depend on."""

    @abstractmethod
    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[P]]:
        """The units that answer these tasks."""

    @abstractmethod
    def compute(self, units: Sequence[Unit[P]]) -> Iterable[Result | Deferral]:
        """Answer the stale units."""

    def lists_by_sample(self) -> bool:
        """Whether one sample's predictions are the same, whatever tasks the others have."""
        return True

    def units_from(self, shown: Iterable[Showing]) -> Iterable[Unit[P]]:
        """As `units`, with each task's sample given, so that an audit can degrade it. One for each, in order.

        Two are made from the same exactly when the model gets the same. By default it looks at no sample.
        """
        return self.units([task for task, _ in shown])

    def showing(self, tasks: Sequence[BenchmarkTask], *, with_agents: bool = True) -> Iterable[Showing]:
        """Each task with its sample as it is."""
        samples = self.samples({task.sample_key for task in tasks}, with_agents=with_agents)
        return ((task, samples[task.sample_key]) for task in tasks)

    def samples(
        self, keys: Collection[SampleKey], also_opened: Collection[str] = (), *, with_agents: bool = True
    ) -> dict[SampleKey, ShownSample]:
        """These samples as the model gets them. Scenes `also_opened` get frames even if out of scope."""
        records = [record for record in self.inputs.rows(RECORDS) if record.sample_key in keys]
        agents = by_sample(self.inputs.rows(AGENTS) if with_agents else ())
        frames = self.frames(records, also_opened)
        return {
            r.sample_key: ShownSample(frames[r.sample_key], observe(r, agents[r.sample_key])) for r in records
        }

    def frames(self, records: Sequence[Record], also_opened: Collection[str]) -> Mapping[SampleKey, Frames]:
        """Each sample's pictures. By default there are none."""
        return {record.sample_key: Frames() for record in records}


class AwaitedPredictor(Predictor[None]):
    """Stands in for a model whose checkpoint is missing or stale. Its answers are left undone."""

    def __init__(self, inputs: Inputs, reason: str) -> None:
        super().__init__(inputs)
        self._reason = reason

    def settings(self) -> Mapping[str, object]:
        return {"model": None}

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[None]]:
        return (Unit(task.answer_key, self.settings(), None) for task in tasks)

    def compute(self, units: Sequence[Unit[None]]) -> Iterable[Result | Deferral]:
        return (Deferral(unit.key, self._reason) for unit in units)


def prediction_rows(task: BenchmarkTask, **fields: object) -> Rows:
    """A task's one row of `predictions`, with these further columns."""
    values = task.key_fields() | fields | {"asked_fingerprint": task.asked_fingerprint}
    return {PREDICTIONS: [Prediction.model_validate(values)]}
