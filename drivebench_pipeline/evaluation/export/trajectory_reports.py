"""Upstream's trajectory reports, with the failures that it leaves out counted beside its means."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.domain.scores import TrajectoryScore
from drivebench_pipeline.evaluation.export.lines import eval_type, waypoint_objects
from drivebench_pipeline.evaluation.export.samples import Item, SampleResults
from drivebench_pipeline.evaluation.protocols.upstream import TIME_SLACK_S
from drivebench_pipeline.models.outputs.rows import CTE_PREFIX


def sample_report(sample: SampleResults) -> Json:
    results = [_result(item, item.trajectory_score) for item in sample.trajectories if item.trajectory_score]
    observed = next((result for result in results if result["eval_type"] == "BTE"), None)
    counterfactual = [result for result in results if result is not observed]
    return {
        "level": "sample",
        "scene_id": sample.scene_id,
        "sample_id": sample.sample_id,
        "bte": observed,
        "cte": counterfactual,
        "n_cte": len(counterfactual),
        "summary": {
            "bte_ade": observed and observed["ade"],
            "bte_grade": observed and observed["analysis"]["grade"],
            "cte_mean_ade": _ade_stats(counterfactual)["mean"],
            "cte_grades": _grades(counterfactual),
            "all_flags": sorted(set(_flags(counterfactual))),
        },
    }


def aggregate(reports: Sequence[Json]) -> Json:
    observed = [report["bte"] for report in reports if report["bte"]]
    counterfactual = [result for report in reports for result in report["cte"]]
    by_type = defaultdict(list)
    for result in counterfactual:
        by_type[result["eval_type"]].append(result)
    return {
        "n_samples": len(reports),
        "bte_ade_stats": _ade_stats(observed),
        "bte_grade_counts": _counts(_grades(observed)),
        "cte_ade_stats": {name: _ade_stats(by_type[name]) for name in sorted(by_type)},
        "cte_grade_counts": _counts(_grades(counterfactual)),
        "cte_flag_counts": _counts(_flags(counterfactual)),
        "bte_status_counts": _counts(result["status"] for result in observed),
        "cte_status_counts": _counts(result["status"] for result in counterfactual),
    }


def _result(item: Item, score: TrajectoryScore) -> Json:
    first_s, last_s = min(item.task.times_s), max(item.task.times_s)
    result = {
        "question_id": item.question_id,
        "eval_type": eval_type(item),
        "status": score.status,
        "frame": score.frame,
        "parse_success": bool(score.waypoints),
        "ade": score.ade_m,
        "fde": score.fde_m,
        "n_waypoints_gt": len(item.task.truth),
        "n_waypoints_pred": len(score.waypoints),
        "n_eval_points": sum(
            first_s - TIME_SLACK_S <= p.t_s <= last_s + TIME_SLACK_S for p in score.waypoints
        ),
        "gt_t_range": [first_s, last_s],
        "analysis": {"grade": score.grade, "flags": score.flags, "divergence_m": score.divergence_m},
        "ground_truth_waypoints": waypoint_objects(item.task.truth),
        "predicted_waypoints": waypoint_objects(score.waypoints),
    }
    if score.task == "bte":
        return result
    return result | {
        "parent_question_id": item.question_id.removeprefix(CTE_PREFIX),
        "vqa_answer_cte": score.predicted,
        "vqa_answer_original": score.qa_predicted,
        "vqa_answer_correct": score.correct,
    }


def _ade_stats(results: Sequence[Json]) -> Json:
    errors_m = [result["ade"] for result in results if result["ade"] is not None]
    if not errors_m:
        return {"n": 0, "mean": None, "min": None, "max": None}
    stats = {"mean": fmean(errors_m), "min": min(errors_m), "max": max(errors_m)}
    return {"n": len(errors_m)} | {name: round(value, 4) for name, value in stats.items()}


def _grades(results: Iterable[Json]) -> list[str]:
    return [result["analysis"]["grade"] for result in results if result["analysis"]["grade"]]


def _flags(results: Iterable[Json]) -> list[str]:
    return [flag for result in results for flag in result["analysis"]["flags"]]


def _counts(values: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(values).items()))
