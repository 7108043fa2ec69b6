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
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.predictions import FAULT_DELIVERIES, PREDICTIONS, FaultDelivery
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT
from drivebench_pipeline.domain.tasks import BenchmarkTask, QuestionFault, under_fault
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Deferral, Result, Stage, Unit, per_model
from drivebench_pipeline.evaluation.benchmark import benchmark_of
from drivebench_pipeline.models.predictions import PredictionsStage, predictor_for
from drivebench_pipeline.models.predictor import AwaitedPredictor, Predictor, ShownSample
from drivebench_pipeline.models.selection import models_for, task_settings, tasks_of
from drivebench_pipeline.project import Context

_KEPT = "frames are missing or broken, so the stored answers are kept. Restore the files."
_UNSCORED = "The answer would be free text, which no judge grades."


@dataclass(frozen=True)
class FaultedRequest:
    """One question under one fault."""

    delivery: FaultDelivery
    asking: Unit[Any] | None = None
    """The predictor's own unit, if the fault is delivered."""


def _audited_in_order(project: Context, source: str) -> list[str]:
    audited = audited_models(project, source)
    return [model for model in models_for(project, source) if model in audited] if audited else []


class FaultedPredictionsStage(Stage[FaultedRequest]):
    """Asks the questions under each fault.

    It comes after every clean answer, so that a short budget goes to the leaderboard first.
    """

    name = "faulted_predictions"
    version = 1
    partitioning = per_model(_audited_in_order)
    reads = (*PredictionsStage.reads, VERIFIED_GRAPHS)
    consults = (PREDICTIONS,)
    prompts = PredictionsStage().prompts
    reads_files = ("sources",)
    stamps = PredictionsStage.stamps
    writes = (FAULT_DELIVERIES,)
    adds_to = (PREDICTIONS,)
    unit_columns = ANSWER_KEY
    sends_requests = True
    is_aside = True

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        audit = audit_of(inputs)
        faults = {"faults": [audit.ordered_faults, set(audit.kept_cameras), MASK_VERSION]}
        if unscored := benchmark_of(inputs, inputs.source).unscored_formats(inputs):
            faults["unscored formats"] = [*unscored]
        return {**task_settings(inputs), **predictor_for(inputs).settings(), **faults}

    def units(self, inputs: Inputs) -> Iterable[Unit[FaultedRequest]]:
        predictor, faults = predictor_for(inputs), audit_of(inputs).ordered_faults
        tasks = [t for t in tasks_of(inputs, inputs.partition) if (t.task, t.variant) == ("qa", BASE_VARIANT)]
        if not isinstance(predictor, AwaitedPredictor):
            unscored = benchmark_of(inputs, inputs.source).unscored_formats(inputs)
            return map(_unit, _requests(predictor, tasks, faults, unscored))
        faulted = [under_fault(task, fault) for task in tasks for fault in faults]  # It awaits its weights.
        waiting = zip(faulted, predictor.units(faulted), strict=True)
        return (_unit(FaultedRequest(_delivery(task, Degraded(""), None), unit)) for task, unit in waiting)

    def compute(self, inputs: Inputs, units: Sequence[Unit[FaultedRequest]]) -> Iterable[Result | Deferral]:
        stored = {row.answer_key for row in inputs.rows(PREDICTIONS) if row.status == "ok"}
        deliveries = {unit.key: {FAULT_DELIVERIES: [unit.payload.delivery]} for unit in units}
        for unit in units:
            if unit.payload.delivery.reason == UNUSABLE_FRAMES and unit.key in stored:
                yield Deferral(unit.key, _KEPT)
            elif unit.payload.asking is None:
                yield Result(unit.key, deliveries[unit.key])
        asked = [unit.payload.asking for unit in units if unit.payload.asking]
        for done in predictor_for(inputs).compute(asked):
            if isinstance(done, Result):
                done = replace(done, rows={**done.rows, **deliveries[done.key]})
            yield done


def _unit(request: FaultedRequest) -> Unit[FaultedRequest]:
    made_from = {**(request.asking.made_from if request.asking else {}), "fault": request.delivery}
    return Unit(request.delivery.answer_key, made_from, request)


def _requests(
    predictor: Predictor[Any],
    tasks: Sequence[BenchmarkTask],
    faults: Sequence[QuestionFault],
    unscored: Sequence[str],
) -> Iterator[FaultedRequest]:
    """Yield the requests by sample and then fault, so that those which start alike stand together."""
    questions = {task.answer_key: task.question for task in tasks if task.question}
    degrader = Degrader(predictor, list(questions.values()))
    unfaulted = ((task, degrader.samples[task.sample_key]) for task in tasks)
    clean = {unit.key: unit for unit in predictor.units_from(unfaulted)}
    cases = [
        (task, fault, under_fault(task, fault), degrader.degraded(questions[task.answer_key], fault))
        for fault in faults
        for task in tasks
    ]
    cases.sort(key=lambda case: case[0].sample_key)
    shown = ((task, found.shown) for *_, task, found in cases if isinstance(found.shown, ShownSample))
    units = {unit.key: unit for unit in predictor.units_from(shown)}
    for task, fault, faulted, found in cases:
        if isinstance(found.shown, str):
            yield FaultedRequest(_delivery(faulted, found, found.shown))
        elif units[faulted.answer_key].made_from == clean[task.answer_key].made_from:
            yield FaultedRequest(_delivery(faulted, found, UNCHANGED[fault]))
        elif questions[task.answer_key].answer_format in unscored:
            yield FaultedRequest(_delivery(faulted, found, _UNSCORED))
        else:
            yield FaultedRequest(_delivery(faulted, found, None), units[faulted.answer_key])


def _delivery(task: BenchmarkTask, found: Degraded, why_not: str | None) -> FaultDelivery:
    donor = found.donor and "/".join(found.donor)
    fault = {"reason": why_not, "masked": found.masked, "is_named": found.is_named, "donor": donor}
    return FaultDelivery.model_validate({**task.key_fields(), "delivered": why_not is None, **fault})
