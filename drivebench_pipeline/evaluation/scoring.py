"""What the scoring stages share: the benchmark sets the tasks, and replies are looked up for them."""

from collections.abc import Callable, Iterable
from typing import Any

from drivebench_pipeline.audits.questions.tables import FAULT_DELIVERIES
from drivebench_pipeline.benchmarks.causal.upstream import UpstreamProtocol
from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.domain.tables import BASE_VARIANT
from drivebench_pipeline.domain.tasks import BenchmarkTask, under_fault
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.evaluation.parsing import answers
from drivebench_pipeline.evaluation.parsing.model_reader import reader_for
from drivebench_pipeline.evaluation.protocols import ScoringProtocol, StrictProtocol
from drivebench_pipeline.evaluation.tables import READINGS, Reading, Status, reading_fingerprint
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.selection import TASK_TABLES, task_settings, tasks_of
from drivebench_pipeline.project import Project, ProjectReader, service
from drivebench_pipeline.storage.manifests import Partition

Answered = tuple[BenchmarkTask, Prediction | None]
PROTOCOLS: dict[str, type[ScoringProtocol]] = {"strict": StrictProtocol, "upstream": UpstreamProtocol}


SCORING_TABLES = (*TASK_TABLES, PREDICTIONS, FAULT_DELIVERIES)


def scoring_settings(inputs: Inputs) -> dict[str, object]:
    """What every stage that reads or scores answers depends on, besides `SCORING_TABLES`."""
    return {
        **task_settings(inputs),
        **rules_of(protocol_for(inputs, inputs.model)),
        "reader": reader_for(inputs, inputs.model, inputs.source) is not None,
    }


@service
def protocol_for(project: Project, model: str) -> ScoringProtocol:
    kind = PROTOCOLS[project.config.scoring.protocol]
    return kind(preset_of(project, project.config.all_models[model]))


def rules_of(protocol: ScoringProtocol) -> dict[str, object]:
    return {"protocol": protocol.name, "preset": protocol.preset, "reading rules": answers.VERSION}


def answered_tasks(project: ProjectReader, partition: Partition) -> list[Answered]:
    return with_replies(project, partition, tasks_of(project, partition))


def answered_questions(inputs: Inputs) -> list[Answered]:
    """Every question task, and each again under the faults that an audit delivered for it."""
    tasks = [task for task in tasks_of(inputs, inputs.partition) if task.task == "qa"]
    delivered = {row.answer_key for row in inputs.rows(FAULT_DELIVERIES) if row.delivered}
    faults = sorted({variant for *_, variant, _ in delivered})
    faulted = (under_fault(task, fault) for task in tasks if task.variant == BASE_VARIANT for fault in faults)
    return with_replies(
        inputs, inputs.partition, [*tasks, *(t for t in faulted if t.answer_key in delivered)]
    )


def with_replies(
    project: ProjectReader, partition: Partition, tasks: Iterable[BenchmarkTask]
) -> list[Answered]:
    """Every task with its prediction. A reply to another wording of the task is none."""
    replies = {(row.answer_key, row.asked_fingerprint): row for row in project.read(PREDICTIONS, partition)}
    return [(task, replies.get((task.answer_key, task.asked_fingerprint))) for task in tasks]


def model_readings(inputs: Inputs) -> Callable[[Prediction | None], Reading | None]:
    """From a prediction to what `answer_reader` took from that very response, if it was asked."""
    has_reader = reader_for(inputs, inputs.model, inputs.source) is not None
    rows = inputs.rows(READINGS) if has_reader else []
    by_response = {(row.answer_key, row.response_fingerprint): row for row in rows}

    def reading_of(prediction: Prediction | None) -> Reading | None:
        if not (by_response and prediction):
            return None
        return by_response.get((prediction.answer_key, reading_fingerprint(prediction)))

    return reading_of


def scored_fields(protocol: ScoringProtocol, answered: Answered, *, was_read: bool) -> dict[str, Any]:
    """The columns that scores of both kinds have."""
    task, prediction = answered
    status: Status = "missing"
    if was_read:
        status = "ok"
    elif prediction:
        status = "unparsed" if prediction.status == "ok" else prediction.status
    return task.key_fields() | {
        "status": status,
        "ending": prediction and prediction.ending,
        "protocol": protocol.name,
        "preset": protocol.preset and protocol.preset.name,
        "benchmark_fingerprint": task.benchmark_fingerprint,
    }
