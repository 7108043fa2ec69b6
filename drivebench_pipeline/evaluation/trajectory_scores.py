"""The stage that scores and grades observed and counterfactual trajectories."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drivebench_pipeline.domain.geometry import distances_to_path
from drivebench_pipeline.domain.predictions import PREDICTIONS
from drivebench_pipeline.domain.questions import Waypoint
from drivebench_pipeline.domain.records import HISTORY_TIMES_S, RECORDS, State
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT, BTE_QUESTION_ID
from drivebench_pipeline.domain.tasks import BTE_HORIZON_S
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit
from drivebench_pipeline.evaluation.benchmark import benchmark_of
from drivebench_pipeline.evaluation.parsing.waypoints import TIME_TOLERANCE_S
from drivebench_pipeline.evaluation.protocols import (
    ScoringProtocol,
    StrictProtocol,
    as_array,
    observed_path,
    positions_at,
    status_of,
)
from drivebench_pipeline.evaluation.scoring import (
    SCORING_TABLES,
    Answered,
    protocol_for,
    rules_of,
    scored_fields,
    scoring_settings,
    with_replies,
)
from drivebench_pipeline.evaluation.tables import (
    ADE_CAP_M,
    READINGS,
    TRAJECTORY_SCORES,
    Reading,
    TrajectoryScore,
)
from drivebench_pipeline.models.selection import PER_MODEL, tasks_to_list

HORIZONS_S = (1, 2, 3)
# CausalDriveBench's limits for grades and flags, which describe a trajectory and never decide a rank.
_OBSERVED_GRADES_M = {"EXCELLENT": 0.5, "GOOD": 1.0, "FAIR": 2.0}
_SAME_PATH_M = 0.30
_GOOD_COUNTERFACTUAL_M = 1.5
_FULL_MATCH_M = 0.75
_BAND_MARGIN_M = 1.0
_LEAST_SHIFT_M = 0.6
"""A true path that stays this near the log shows no direction."""


@dataclass(frozen=True)
class RelatedAnswers:
    """What a counterfactual trajectory's flags compare it with."""

    observed: Answered | None = None
    question: Answered | None = None
    history: Sequence[State] = ()
    reading: Reading | None = None
    """What `answer_reader` took from the reply to `question`."""


_Scored = tuple[Answered, RelatedAnswers]


class TrajectoryScoresStage(Stage[_Scored]):
    """Scores each model's trajectories against the logged and the counterfactual ones."""

    name = "trajectory_scores"
    version = 3
    partitioning = PER_MODEL
    reads = (*SCORING_TABLES, READINGS)
    writes = (TRAJECTORY_SCORES,)
    unit_columns = ANSWER_KEY
    by_sample = True
    narrowable = False

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return scoring_settings(inputs)

    def units(self, inputs: Inputs) -> Iterable[Unit[_Scored]]:
        rules = rules_of(protocol_for(inputs, inputs.model, inputs.source))
        answered = {
            pair[0].answer_key: pair for pair in with_replies(tasks_to_list(inputs), inputs.rows(PREDICTIONS))
        }
        histories = {record.sample_key: record.history for record in inputs.rows(RECORDS)}
        if all(task.task == "qa" for task, _ in answered.values()):
            return
        reading_of = benchmark_of(inputs, inputs.source).readings(inputs)
        for key, (task, prediction) in answered.items():
            if task.task == "qa":
                continue
            context = RelatedAnswers()
            if task.task == "cte":
                alone = answered.get((*task.question_key, "qa", BASE_VARIANT, task.repeat))
                context = RelatedAnswers(
                    answered.get((*task.sample_key, BTE_QUESTION_ID, "bte", BASE_VARIANT, task.repeat)),
                    alone,
                    histories.get(task.sample_key, []),
                    reading_of(*alone) if alone else None,
                )
            made_from = {"truth": task, "prediction": prediction, "related answers": context, **rules}
            yield Unit(key, made_from, ((task, prediction), context))

    def compute_one(self, inputs: Inputs, unit: Unit[_Scored]) -> Result:
        row = score_trajectory(protocol_for(inputs, inputs.model, inputs.source), *unit.payload)
        return Result(unit.key, {TRAJECTORY_SCORES: [row]})


def score_trajectory(
    protocol: ScoringProtocol, answered: Answered, context: RelatedAnswers
) -> TrajectoryScore:
    """Measure one trajectory, and grade it as CausalDriveBench does."""
    task, prediction = answered
    points, answer = protocol.trajectory(prediction, task)
    errors = _errors(protocol, points, task.truth)
    ade_m: float | None = errors.get("ade_m")
    divergence_m = qa_answer = grade = None
    flags: list[str] = []
    if task.question:
        qa_answer = context.reading.answer if context.reading else _qa_answer(protocol, context.question)
        if ade_m is not None:
            factual = (
                protocol.trajectory(context.observed[1], context.observed[0])[0] if context.observed else []
            )
            divergence_m = protocol.divergence_m(task, points, factual, context.history)
        is_no_twin = bool(task.question.marks) and task.question.correct_answer == "No"
        flags = counterfactual_flags(ade_m, divergence_m, answer, qa_answer, should_differ=not is_no_twin)
    if ade_m is not None:
        grade = counterfactual_grade(flags) if task.question else observed_grade(ade_m)
    return TrajectoryScore(
        **scored_fields(protocol, answered),
        **errors,
        **(_band_scores(StrictProtocol(protocol.preset), answered, context) if task.band else {}),
        status=status_of(prediction, was_read=ade_m is not None),
        rung=task.rung,
        category=task.question.category if task.question else None,
        penalised_ade_m=ADE_CAP_M if ade_m is None else _penalised_ade_m(protocol, answered, ade_m),
        frame=task.frame or "T=0",
        horizon_s=max(task.times_s),
        waypoints=points,
        predicted=answer,
        correct=answer in task.question.accepted_answers if task.question else None,
        qa_predicted=qa_answer,
        divergence_m=divergence_m,
        grade=grade,
        flags=flags,
    )


def observed_grade(ade_m: float) -> str:
    """Grade an observed trajectory by its error."""
    return next((grade for grade, limit_m in _OBSERVED_GRADES_M.items() if ade_m < limit_m), "POOR")


def counterfactual_flags(
    ade_m: float | None,
    divergence_m: float | None,
    answer: str | None,
    qa_answer: str | None,
    *,
    should_differ: bool = True,
) -> list[str]:
    """Flag a counterfactual trajectory.

    The answer is compared with the model's own to the question alone, not with the truth. Keeping to
    the observed path is flagged only where the true one `should_differ` from it.
    """
    both_answered = answer is not None and qa_answer is not None
    flags = ["ANSWER_MISMATCH"] if both_answered and answer != qa_answer else []
    if ade_m is None or divergence_m is None:
        return flags
    if should_differ and divergence_m < _SAME_PATH_M:
        return [*flags, "TRAJECTORY_SAME_AS_BTE"]
    if ade_m < _GOOD_COUNTERFACTUAL_M:
        flags.append("GOOD_COUNTERFACTUAL")
    if ade_m < _FULL_MATCH_M and both_answered and answer == qa_answer:
        flags.append("FULL_MATCH")
    return flags


def counterfactual_grade(flags: list[str]) -> str:
    """Grade a counterfactual trajectory by its flags."""
    if "FULL_MATCH" in flags:
        return "EXCELLENT"
    if "ANSWER_MISMATCH" in flags or "TRAJECTORY_SAME_AS_BTE" in flags:
        return "FLAGGED"
    return "GOOD" if "GOOD_COUNTERFACTUAL" in flags else "INCONCLUSIVE"


def _band_scores(protocol: StrictProtocol, answered: Answered, context: RelatedAnswers) -> dict[str, Any]:
    """Work out `in_band` and `right_way`. A missing or unread path fails, so withholding one never pays.

    `right_way` looks at the moment when the true path differs most from the log. The model's path must then
    differ from its own observed-scene path by `_SAME_PATH_M` in the same direction. If the true path stays
    within `_LEAST_SHIFT_M` of the log, the model's two paths must stay within `_BAND_MARGIN_M` of each other.
    """
    task, prediction = answered
    points = as_array(protocol.trajectory(prediction, task)[0])[:, 1:]
    times_s, truth = np.array(task.times_s), as_array(task.truth)[:, 1:]
    slowest, fastest, logged = np.array(
        [[(point.x_m, point.y_m) for point in (at.slowest, at.fastest, at.logged)] for at in task.band]
    ).swapaxes(0, 1)
    is_read, bands = len(points) == len(truth), np.stack([slowest, truth, fastest], axis=1)
    in_band = is_read and all(
        distances_to_path(point[None], band)[0] <= _BAND_MARGIN_M
        for point, band in zip(points, bands, strict=True)
    )

    # The observed-scene path is the shorter, so only its times can be compared.
    shared = times_s <= BTE_HORIZON_S - (HISTORY_TIMES_S[0] if task.frame == "T=-1.5" else 0)
    sizes_m = np.hypot(*(truth - logged).T)
    should_move, most = sizes_m.max() >= _LEAST_SHIFT_M, sizes_m[shared].argmax()
    if should_move and sizes_m[most] < _LEAST_SHIFT_M:
        return {"in_band": in_band}
    factual = protocol.trajectory(context.observed[1], context.observed[0])[0] if context.observed else []
    own = observed_path(task, factual, context.history) if factual else None
    if not is_read or own is None:
        return {"in_band": in_band, "right_way": False}
    shifts_m = points[shared] - positions_at(own, times_s[shared])
    if should_move:
        right_way = shifts_m[most] @ (truth - logged)[most] / sizes_m[most] >= _SAME_PATH_M
    else:
        right_way = np.hypot(*shifts_m.T).max() < _BAND_MARGIN_M
    return {"in_band": in_band, "right_way": bool(right_way)}


def _errors(
    protocol: ScoringProtocol, points: Sequence[Waypoint], truth: Sequence[Waypoint]
) -> dict[str, Any]:
    """A horizon without a measured point has no error, rather than that of a shorter one."""
    if not points:
        return {}
    times_s, errors_m = protocol.errors(points, truth)
    if not len(times_s):
        return {}
    measured = {"ade_m": errors_m.mean(), "fde_m": errors_m[-1]}
    for horizon_s in HORIZONS_S:
        if (at_horizon := abs(times_s - horizon_s) <= TIME_TOLERANCE_S).any():
            measured[f"error_at_{horizon_s}s_m"] = errors_m[at_horizon].mean()
            measured[f"error_up_to_{horizon_s}s_m"] = errors_m[at_horizon | (times_s < horizon_s)].mean()
    return {name: protocol.rounded(float(value)) for name, value in measured.items()}


def _penalised_ade_m(protocol: ScoringProtocol, answered: Answered, ade_m: float) -> float:
    """A failure costs as much as the worst trajectory can, so withholding one never pays. That holds under
    either protocol, since it is always the strict reading that is capped.
    """
    if not isinstance(protocol, StrictProtocol):
        return score_trajectory(StrictProtocol(protocol.preset), answered, RelatedAnswers()).penalised_ade_m
    return min(ade_m, ADE_CAP_M)


def _qa_answer(protocol: ScoringProtocol, answered: Answered | None) -> str | None:
    if answered is None or answered[0].question is None:
        return None
    counted = protocol.answers(answered[1], answered[0].question)
    return (counted[-1] or None) if counted else None
