"""Predictions from a model that names an adaptation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from drivebench_pipeline.adaptation.stages import trained_logs, why_not_ready
from drivebench_pipeline.config.models import TransformersEntry
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.model_predictor import AskedAnswerer, Asking
from drivebench_pipeline.models.predictor import Answerer, Sight
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

_SEEN = "The model was trained on this log, so its scores here are no test. Give it other `sources`."
_TRAINED_ON = "training logs"


def adapted_answerer(
    project: Project, partition: Partition, entry: TransformersEntry
) -> "AwaitedAnswerer | AdaptedAnswerer":
    if reason := project.once(("not ready", partition.model), lambda: why_not_ready(project, entry)):
        return AwaitedAnswerer(project, partition, reason)
    return AdaptedAnswerer(project, partition, entry)


class AwaitedAnswerer(Answerer[None]):
    """Its checkpoint is missing or stale. Its answers are left undone, and other models go on."""

    def __init__(self, project: Project, partition: Partition, reason: str) -> None:
        super().__init__(project, partition)
        self._reason = reason

    def settings(self) -> Mapping[str, object]:
        return {"model": None}

    def units(self, tasks: Sequence[BenchmarkTask]) -> Iterable[Unit[None]]:
        return (Unit(task.answer_key, self.settings(), None) for task in tasks)

    def compute(self, units: Sequence[Unit[None]]) -> Iterable[Result | Deferral]:
        return (Deferral(unit.key, self._reason) for unit in units)


class AdaptedAnswerer(AskedAnswerer):
    """Warns of every answer about a log that the adapter was trained on."""

    def __init__(self, project: Project, partition: Partition, entry: TransformersEntry) -> None:
        super().__init__(project, partition, entry)
        self._logs = set(trained_logs(project, entry))

    def settings(self) -> Mapping[str, object]:
        return {**super().settings(), _TRAINED_ON: self._logs}

    def units_from(self, shown: Iterable[tuple[BenchmarkTask, Sight]]) -> Iterable[Unit[Asking]]:
        records = self.project.lake.read(RECORDS, self.partition)
        seen = {record.scene_id: record.recording for record in records if record.recording in self._logs}
        for unit in super().units_from(shown):
            yield replace(
                unit, made_from={**unit.made_from, _TRAINED_ON: seen.get(unit.payload.task.scene_id)}
            )

    def compute(self, units: Sequence[Unit[Asking]]) -> Iterable[Result | Deferral]:
        logs = {unit.key: unit.made_from[_TRAINED_ON] for unit in units}
        for result in super().compute(units):
            if isinstance(result, Result) and (log := logs[result.key]):
                warning = Problem(item=str(log), severity="warning", message=_SEEN)
                result = replace(result, problems=[*result.problems, warning])
            yield result
