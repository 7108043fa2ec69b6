"""The stage that asks each audited model its questions again, under each fault."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from drivebench_pipeline.audits.questions.faults import (
    MASK_VERSION,
    UNCHANGED,
    UNUSABLE_FRAMES,
    Degraded,
    Degrader,
)
from drivebench_pipeline.audits.questions.scope import audit_of, audited_models
from drivebench_pipeline.audits.questions.tables import FAULT_DELIVERIES, FaultDelivery
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.question_faults import QuestionFault
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT
from drivebench_pipeline.domain.tasks import BenchmarkTask, under_fault
from drivebench_pipeline.engine.stage import Deferral, Result, Unit
from drivebench_pipeline.models.predictions import PredictionsStage, answerer_for
from drivebench_pipeline.models.predictor import Answerer, Sight, Viewer
from drivebench_pipeline.models.selection import ModelStage, task_settings, tasks_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

_KEPT = "frames are missing or broken, so the stored answers are kept. Restore the files."


@dataclass(frozen=True)
class Job:
    delivery: FaultDelivery
    asking: Unit[Any] | None = None
    """The answerer's own unit, if the fault is delivered."""


class FaultedPredictionsStage(ModelStage[Job]):
    """A stage of its own, after every clean answer, so that a short budget goes to the leaderboard first."""

    name = "faulted_predictions"
    version = 1
    reads = (*PredictionsStage.reads, VERIFIED_GRAPHS)
    consults = (PREDICTIONS,)
    writes = (FAULT_DELIVERIES,)
    adds_to = (PREDICTIONS,)
    unit_columns = ANSWER_KEY
    sends_requests = True
    is_aside = True

    def partitions(self, project: Project, source: str) -> list[Partition]:
        models = audited_models(project, source)
        return [p for p in super().partitions(project, source) if p.model in models] if models else []

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        audit = audit_of(project)
        faults = {"faults": [audit.ordered_faults, set(audit.kept_cameras), MASK_VERSION]}
        return {
            **task_settings(project, partition),
            **self._answerer(project, partition).settings(),
            **faults,
        }

    def _answerer(self, project: Project, partition: Partition) -> Answerer[Any]:
        answerer = answerer_for(project, partition)
        answerer.stage = self.name
        return answerer

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Job]]:
        answerer, faults = self._answerer(project, partition), audit_of(project).ordered_faults
        tasks = [t for t in tasks_of(project, partition) if (t.task, t.variant) == ("qa", BASE_VARIANT)]
        if isinstance(answerer, Viewer):
            return map(_unit, _jobs(answerer, tasks, faults))
        faulted = [under_fault(task, fault) for task in tasks for fault in faults]  # It awaits its weights.
        waiting = zip(faulted, answerer.units(faulted), strict=True)
        return (_unit(Job(_delivery(task, Degraded(""), None), unit)) for task, unit in waiting)

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[Job]]
    ) -> Iterable[Result | Deferral]:
        stored = {row.answer_key for row in project.lake.read(PREDICTIONS, partition) if row.status == "ok"}
        deliveries = {unit.key: {FAULT_DELIVERIES: [unit.payload.delivery]} for unit in units}
        for unit in units:
            if unit.payload.delivery.reason == UNUSABLE_FRAMES and unit.key in stored:
                yield Deferral(unit.key, _KEPT)
            elif unit.payload.asking is None:
                yield Result(unit.key, deliveries[unit.key])
        asked = [unit.payload.asking for unit in units if unit.payload.asking]
        for done in self._answerer(project, partition).compute(asked):
            yield (
                replace(done, rows={**done.rows, **deliveries[done.key]})
                if isinstance(done, Result)
                else done
            )


def _unit(job: Job) -> Unit[Job]:
    made_from = {**(job.asking.made_from if job.asking else {}), "fault": job.delivery}
    return Unit(job.delivery.answer_key, made_from, job)


def _jobs(
    viewer: Viewer[Any], tasks: Sequence[BenchmarkTask], faults: Sequence[QuestionFault]
) -> Iterator[Job]:
    """By sample and then fault, so that requests which start alike stand together."""
    questions = {task.answer_key: task.question for task in tasks if task.question}
    degrader = Degrader(viewer, list(questions.values()))
    clean = {u.key: u for u in viewer.units_from((task, degrader.sights[task.sample_key]) for task in tasks)}
    cases = [
        (task, fault, under_fault(task, fault), degrader.degraded(questions[task.answer_key], fault))
        for fault in faults
        for task in tasks
    ]
    cases.sort(key=lambda case: case[0].sample_key)
    shown = ((task, found.sight) for *_, task, found in cases if isinstance(found.sight, Sight))
    units = {unit.key: unit for unit in viewer.units_from(shown)}
    for task, fault, faulted, found in cases:
        if isinstance(found.sight, str):
            yield Job(_delivery(faulted, found, found.sight))
        elif units[faulted.answer_key].made_from == clean[task.answer_key].made_from:
            yield Job(_delivery(faulted, found, UNCHANGED[fault]))
        else:
            yield Job(_delivery(faulted, found, None), units[faulted.answer_key])


def _delivery(task: BenchmarkTask, found: Degraded, why_not: str | None) -> FaultDelivery:
    return FaultDelivery.model_validate(
        task.key_fields()
        | {
            "delivered": why_not is None,
            "reason": why_not,
            "masked": found.masked,
            "is_named": found.is_named,
            "donor": found.donor and "/".join(found.donor),
        }
    )
