"""What the scoring stages share: the benchmark sets the tasks, and replies are looked up for them."""

from collections.abc import Iterable
from typing import Any

from drivebench_pipeline.config.models import BaselineEntry
from drivebench_pipeline.domain.predictions import FAULT_DELIVERIES, PREDICTIONS, Prediction
from drivebench_pipeline.domain.tables import BASE_VARIANT
from drivebench_pipeline.domain.tasks import BenchmarkTask, under_fault
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.evaluation.benchmark import benchmark_of
from drivebench_pipeline.evaluation.parsing import answers
from drivebench_pipeline.evaluation.parsing.model_reader import Reader
from drivebench_pipeline.evaluation.protocols import ScoringProtocol
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.selection import TASK_TABLES, task_settings, tasks_of, tasks_to_list
from drivebench_pipeline.project import Context, Project, ProjectReader, service
from drivebench_pipeline.storage.manifests import Partition

Answered = tuple[BenchmarkTask, Prediction | None]
SCORING_TABLES = (*TASK_TABLES, PREDICTIONS, FAULT_DELIVERIES)


def scoring_settings(inputs: Inputs) -> dict[str, object]:
    """What every stage that reads or scores answers depends on, besides `SCORING_TABLES`."""
    return {
        **task_settings(inputs),
        **rules_of(protocol_for(inputs, inputs.model, inputs.source)),
        "reader": reader_for(inputs, inputs.model, inputs.source) is not None,
    }


@service
def protocol_for(project: Project, model: str, source: str) -> ScoringProtocol:
    """The protocol that a model is scored by on a source."""
    protocols = benchmark_of(project, source).protocols
    kind = protocols.get(project.config.scoring.protocol, protocols["strict"])
    return kind(preset_of(project, project.config.all_models[model]))


def reader_for(project: Context, model: str, source: str) -> Reader | None:
    """The model that reads this model's responses on a source, if any. A baseline's answers are plain."""
    if isinstance(project.config.all_models[model], BaselineEntry):
        return None
    return benchmark_of(project, source).reader(project, source)


def rules_of(protocol: ScoringProtocol) -> dict[str, object]:
    """What a score depends on besides its task and response."""
    return {"protocol": protocol.name, "preset": protocol.preset, "reading rules": answers.VERSION}


def answered_tasks(project: ProjectReader, partition: Partition) -> list[Answered]:
    """Every task of a model in a block, with its prediction."""
    return with_replies(tasks_of(project, partition), project.read(PREDICTIONS, partition))


def answered_questions(inputs: Inputs) -> list[Answered]:
    """Every question task, and each again under the faults that an audit delivered for it."""
    tasks = [task for task in tasks_to_list(inputs) if task.task == "qa"]
    delivered = {row.answer_key for row in inputs.rows(FAULT_DELIVERIES) if row.delivered}
    faults = sorted({variant for *_, variant, _ in delivered})
    faulted = (under_fault(task, fault) for task in tasks if task.variant == BASE_VARIANT for fault in faults)
    return with_replies(
        [*tasks, *(t for t in faulted if t.answer_key in delivered)], inputs.rows(PREDICTIONS)
    )


def with_replies(tasks: Iterable[BenchmarkTask], predictions: Iterable[Prediction]) -> list[Answered]:
    """Every task with its prediction. A reply to another wording of the task is none."""
    replies = {(row.answer_key, row.asked_fingerprint): row for row in predictions}
    return [(task, replies.get((task.answer_key, task.asked_fingerprint))) for task in tasks]


def scored_fields(protocol: ScoringProtocol, answered: Answered) -> dict[str, Any]:
    """The columns that scores of both kinds have, apart from `status`."""
    task, prediction = answered
    return task.key_fields() | {
        "ending": prediction and prediction.ending,
        "protocol": protocol.name,
        "preset": protocol.preset and protocol.preset.name,
        "benchmark_fingerprint": task.benchmark_fingerprint,
    }
