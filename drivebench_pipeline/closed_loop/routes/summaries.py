"""Means over runs. Each run has its weight, so a route counts once however often it was driven."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.route_summaries import RouteBreakdown
from drivebench_pipeline.domain.routes import RouteRun
from drivebench_pipeline.domain.statistics import interval, ratio, scene_totals
from drivebench_pipeline.domain.styles import DrivingStyle

Runs = Sequence[RouteRun]
_DECIMALS = 9  # Three thirds of a route are one route.


def mean(runs: Sequence[RouteRun | DrivingStyle], column: str) -> float | None:
    """Over the runs that have a value."""
    pairs = [(run.weight, value) for run in runs if (value := getattr(run, column)) is not None]
    return math.fsum(w * value for w, value in pairs) / math.fsum(w for w, _ in pairs) if pairs else None


def weight_of(runs: Iterable[RouteRun]) -> float:
    return round(math.fsum(run.weight for run in runs), _DECIMALS)


def routes_where(runs: Runs, holds: Callable[[RouteRun], object]) -> list[str]:
    """Their ids, with numbers in their natural order."""
    return sorted(
        {run.route_id for run in runs if holds(run)}, key=lambda route_id: (len(route_id), route_id)
    )


def type_totals(types: Sequence[str], values: Sequence[float], weights: Sequence[float]) -> Floats:
    """Each scenario type's weighted sum and weight. Its routes are variations, not independent draws."""
    clusters = np.unique(np.array(types), return_inverse=True)[1]
    return scene_totals(clusters, np.column_stack([np.multiply(values, weights), weights]))


def summary(runs: Runs) -> dict[str, Any]:
    """The fields of a `RouteSummary`."""
    present = [run for run in runs if run.is_present]
    n_routes = len({run.route_id for run in runs})
    values: dict[str, Any] = {
        "n_routes": n_routes,
        "n_missing": len(routes_where(runs, lambda run: not run.is_present)),
        "n_crashed": len(routes_where(runs, lambda run: run.outcome == "crashed")),
        "n_success": round(n_routes * (mean(runs, "success") or 0), _DECIMALS),
        "n_efficiency_routes": len(routes_where(runs, lambda run: run.efficiency is not None)),
        "n_comfort_routes": len(routes_where(runs, lambda run: run.comfort_upstream is not None)),
    }
    types, weights = [run.scenario_type for run in runs], [run.weight for run in runs]
    for name, column in (("driving_score", "driving_score"), ("success_rate", "success")):
        totals = type_totals(types, [getattr(run, column) for run in runs], weights)
        values[name], values[f"{name}_over_present"] = mean(runs, column), mean(present, column)
        values[f"{name}_ci_low"], values[f"{name}_ci_high"] = interval(totals, ratio)
    for column in (
        "completion_percent",
        "efficiency",
        "comfort_upstream",
        "comfort_corrected",
        "comfort_moving",
    ):
        values[column] = mean(runs, column)
    for reading in ("first_collision", "zero_on_violation"):
        values[f"{reading}_score"] = mean(runs, f"{reading}_score")
        values[f"{reading}_is_upper_bound"] = any(getattr(run, f"{reading}_is_upper_bound") for run in runs)
    measured = [run for run in runs if run.efficiency_capped is not None]
    capped = mean(measured, "efficiency_capped")
    values["efficiency_capped"] = capped and capped * weight_of(measured) / weight_of(runs)
    return values


def breakdowns(runs: Runs) -> list[RouteBreakdown]:
    """Styles and target drivers are two experiments, so neither is crossed with the other."""
    groups = defaultdict(list)
    several_policies = len({run.policy for run in runs}) > 1
    for run in runs:
        for dimension in ("scenario_type", "style", "target_driver", *["policy"] * several_policies):
            if (value := getattr(run, dimension)) is not None:
                groups[dimension, value].append(run)
    return [
        RouteBreakdown.model_validate(
            summary(group)
            | {
                "dimension": dimension,
                "value": value,
                "points_lost": math.fsum(r.weight * (100 - r.driving_score) for r in group) / weight_of(runs),
            }
        )
        for (dimension, value), group in groups.items()
    ]
