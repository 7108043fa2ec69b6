"""Predictions from a model that names an adaptation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from drivebench_pipeline.adaptation.stages import trained_logs, why_not_ready
from drivebench_pipeline.config.models import TransformersEntry
from drivebench_pipeline.domain.records import RECORDS
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.model_predictor import ModelPredictor, TaskRequest
from drivebench_pipeline.models.predictor import AwaitedPredictor, Showing
from drivebench_pipeline.project import service

_SEEN = "The model was trained on this log, so its scores here are no test. Give it other `sources`."
_TRAINED_ON = "training logs"
_why_not_ready = service(why_not_ready)


def adapted_predictor(inputs: Inputs, entry: TransformersEntry) -> AwaitedPredictor | ModelPredictor:
    """Return the predictor of an adapted model, or one that waits until `adapt` has made it."""
    if reason := _why_not_ready(inputs, entry):
        return AwaitedPredictor(inputs, reason)
    return _AdaptedPredictor(inputs, entry)


class _AdaptedPredictor(ModelPredictor):
    """Warns of every answer about a log that the adapter was trained on."""

    def __init__(self, inputs: Inputs, entry: TransformersEntry) -> None:
        super().__init__(inputs, entry)
        self._logs = set(trained_logs(inputs, entry))

    def settings(self) -> Mapping[str, object]:
        return {**super().settings(), _TRAINED_ON: self._logs}

    def units_from(self, shown: Iterable[Showing]) -> Iterable[Unit[TaskRequest]]:
        records = self.inputs.rows(RECORDS)
        seen = {record.scene_id: record.recording for record in records if record.recording in self._logs}
        for unit in super().units_from(shown):
            log = seen.get(unit.payload.task.scene_id)
            yield replace(unit, made_from={**unit.made_from, _TRAINED_ON: log})

    def compute(self, units: Sequence[Unit[TaskRequest]]) -> Iterable[Result | Deferral]:
        logs = {unit.key: unit.made_from[_TRAINED_ON] for unit in units}
        for result in super().compute(units):
            if isinstance(result, Result) and (log := logs[result.key]):
                warning = Problem(item=str(log), severity="warning", message=_SEEN)
                result = replace(result, problems=[*result.problems, warning])
            yield result
