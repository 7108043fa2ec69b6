"""The stage that gets every model's response to every task."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from drivebench_pipeline.adaptation.tables import ADAPTERS, MERGED_CHECKPOINTS
from drivebench_pipeline.config.models import (
    BaselineEntry,
    BundleEntry,
    OutputsEntry,
    StoredEntry,
    TransformersEntry,
)
from drivebench_pipeline.config.sources import benchmark_classes
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.records import AGENTS, MAP_AREAS, MAP_LINES
from drivebench_pipeline.domain.tables import ANSWER_KEY
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Stage, Unit
from drivebench_pipeline.models.baselines.predictor import BaselinePredictor
from drivebench_pipeline.models.outputs.bundles import BundlePredictor
from drivebench_pipeline.models.outputs.predictor import OutputsPredictor
from drivebench_pipeline.models.predictor import Predictor
from drivebench_pipeline.models.prompting import PROMPT_NAMES
from drivebench_pipeline.models.selection import PER_MODEL, TASK_TABLES, task_settings, tasks_to_list


class PredictionsStage(Stage[Any]):
    """Gets every model's response to every task, from the predictor for its sort of entry."""

    name = "predictions"
    version = 1
    partitioning = PER_MODEL
    reads = (*TASK_TABLES, AGENTS, MAP_AREAS, MAP_LINES)
    consults = (MERGED_CHECKPOINTS, ADAPTERS)
    reads_files = ("sources",)
    stamps = ("images",)
    writes = (PREDICTIONS,)
    unit_columns = ANSWER_KEY
    sends_requests = True

    def __init__(self) -> None:
        self.prompts = (*PROMPT_NAMES, *dict.fromkeys(n for b in benchmark_classes() for n in b.prompts))

    def may_send(self, inputs: Inputs) -> bool:
        return not isinstance(inputs.config.all_models[inputs.model], BaselineEntry | StoredEntry)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {**task_settings(inputs), **predictor_for(inputs).settings()}

    def units(self, inputs: Inputs) -> Iterable[Unit[Any]]:
        return predictor_for(inputs).units(tasks_to_list(inputs))

    def lists_by_sample(self, inputs: Inputs) -> bool:
        return predictor_for(inputs).lists_by_sample()

    def compute(self, inputs: Inputs, units: Sequence[Unit[Any]]) -> Iterable[Result | Deferral]:
        return predictor_for(inputs).compute(units)


def predictor_for(inputs: Inputs) -> Predictor[Any]:
    """The predictor of a partition's model. Those that are slow to import are imported when needed."""
    entry = inputs.config.all_models[inputs.model]
    if isinstance(entry, BaselineEntry):
        return BaselinePredictor(inputs, entry.model)
    if isinstance(entry, OutputsEntry):
        return OutputsPredictor(inputs, entry)
    if isinstance(entry, BundleEntry):
        return BundlePredictor(inputs, entry)
    from drivebench_pipeline.models.model_predictor import ModelPredictor, adapted_predictor

    if isinstance(entry, TransformersEntry) and entry.adaptation:
        return adapted_predictor(inputs, entry)
    return ModelPredictor(inputs, entry)
