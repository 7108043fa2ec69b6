"""What the scoring stages share: the benchmark sets the tasks, and replies are looked up for them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from drivebench_pipeline.audits.questions.tables import FAULT_DELIVERIES
from drivebench_pipeline.benchmarks.causal.upstream import UpstreamProtocol
from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT, Table
from drivebench_pipeline.domain.tasks import BenchmarkTask, under_fault
from drivebench_pipeline.engine.stage import P
from drivebench_pipeline.evaluation.parsing import answers
from drivebench_pipeline.evaluation.parsing.model_reader import reader_for
from drivebench_pipeline.evaluation.protocols import ScoringProtocol, StrictProtocol
from drivebench_pipeline.evaluation.tables import READINGS, Reading, Status, reading_fingerprint
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.selection import TASK_TABLES, ModelStage, task_settings, tasks_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

Answered = tuple[BenchmarkTask, Prediction | None]
PROTOCOLS: dict[str, type[ScoringProtocol]] = {"strict": StrictProtocol, "upstream": UpstreamProtocol}


class ScoringStage(ModelStage[P]):
    reads: ClassVar[tuple[Table[Any], ...]] = (*TASK_TABLES, PREDICTIONS, FAULT_DELIVERIES)
    unit_columns = ANSWER_KEY
    narrowable = False

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return {
            **task_settings(project, partition),
            **rules_of(protocol_for(project, partition.model)),
            "reader": reader_for(project, partition.model, partition.source) is not None,
        }


def protocol_for(project: Project, model: str) -> ScoringProtocol:
    kind = PROTOCOLS[project.config.scoring.protocol]
    return project.once(
        ("protocol", model), lambda: kind(preset_of(project, project.config.all_models[model]))
    )


def rules_of(protocol: ScoringProtocol) -> dict[str, object]:
    return {"protocol": protocol.name, "preset": protocol.preset, "reading rules": answers.VERSION}


def answered_tasks(project: Project, partition: Partition) -> list[Answered]:
    return with_replies(project, partition, tasks_of(project, partition))


def answered_questions(project: Project, partition: Partition) -> list[Answered]:
    """Every question task, and each again under the faults that an audit delivered for it."""
    tasks = [task for task in tasks_of(project, partition) if task.task == "qa"]
    delivered = {row.answer_key for row in project.lake.read(FAULT_DELIVERIES, partition) if row.delivered}
    faults = sorted({variant for *_, variant, _ in delivered})
    faulted = (under_fault(task, fault) for task in tasks if task.variant == BASE_VARIANT for fault in faults)
    return with_replies(project, partition, [*tasks, *(t for t in faulted if t.answer_key in delivered)])


def with_replies(project: Project, partition: Partition, tasks: Iterable[BenchmarkTask]) -> list[Answered]:
    """Every task with its prediction. A reply to another wording of the task is none."""
    replies = {
        (row.answer_key, row.asked_fingerprint): row for row in project.lake.read(PREDICTIONS, partition)
    }
    return [(task, replies.get((task.answer_key, task.asked_fingerprint))) for task in tasks]


def model_readings(project: Project, partition: Partition) -> Callable[[Prediction | None], Reading | None]:
    """From a prediction to what `answer_reader` took from that very response, if it was asked."""
    has_reader = reader_for(project, partition.model, partition.source) is not None
    rows = project.lake.read(READINGS, partition) if has_reader else []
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
