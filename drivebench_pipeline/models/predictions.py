"""The stage that gets every model's response to every task."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from drivebench_pipeline.adaptation.tables import ADAPTERS, MERGED_CHECKPOINTS
from drivebench_pipeline.config.models import BaselineEntry, OutputsEntry, TransformersEntry
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.records import AGENTS, MAP_AREAS, MAP_LINES
from drivebench_pipeline.domain.tables import ANSWER_KEY
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.baselines.predictor import BaselineAnswerer
from drivebench_pipeline.models.outputs.predictor import OutputsAnswerer
from drivebench_pipeline.models.predictor import Answerer
from drivebench_pipeline.models.selection import TASK_TABLES, ModelStage, task_settings, tasks_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


class PredictionsStage(ModelStage[Any]):
    name = "predictions"
    version = 1
    reads = (*TASK_TABLES, AGENTS, MAP_AREAS, MAP_LINES)
    consults = (MERGED_CHECKPOINTS, ADAPTERS)
    writes = (PREDICTIONS,)
    unit_columns = ANSWER_KEY
    sends_requests = True

    def may_send(self, project: Project, partition: Partition) -> bool:
        return not isinstance(project.config.all_models[partition.model], BaselineEntry | OutputsEntry)

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return {**task_settings(project, partition), **answerer_for(project, partition).settings()}

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Any]]:
        return answerer_for(project, partition).units(tasks_of(project, partition))

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[Any]]
    ) -> Iterable[Result | Deferral]:
        return answerer_for(project, partition).compute(units)


def answerer_for(project: Project, partition: Partition) -> Answerer[Any]:
    entry = project.config.all_models[partition.model]
    if isinstance(entry, BaselineEntry):
        return BaselineAnswerer(project, partition, entry.model)
    if isinstance(entry, OutputsEntry):
        return OutputsAnswerer(project, partition, entry)
    if isinstance(entry, TransformersEntry) and entry.adaptation:
        from drivebench_pipeline.models.local.adapted import adapted_answerer

        return adapted_answerer(project, partition, entry)
    from drivebench_pipeline.models.model_predictor import AskedAnswerer

    return AskedAnswerer(project, partition, entry)
