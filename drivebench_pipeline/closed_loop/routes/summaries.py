"""Sum up runs: means, abilities, lost points and comparisons between drivers.

Each run has a weight, so that a route counts once however often it was driven.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, get_args

import numpy as np

from drivebench_pipeline.closed_loop.routes.suites import ABILITIES, TRAFFIC_SIGNS
from drivebench_pipeline.closed_loop.routes.tables import (
    Infraction,
    RouteAbility,
    RouteBreakdown,
    RouteComparison,
    RouteLoss,
    RouteRun,
    SignsRule,
)
from drivebench_pipeline.closed_loop.styles.tables import DrivingStyle
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import (
    add_holm_correction,
    interval,
    paired_p_value,
    ratio,
    scene_totals,
)

Runs = Sequence[RouteRun]
_DECIMALS = 9  # Three thirds of a route are one route.
_METRICS = {"driving_score": "driving_score", "success_rate": "success"}
_TIE = 1e-9


def mean(runs: Sequence[RouteRun | DrivingStyle], column: str) -> float | None:
    """A column's weighted mean over the runs that have a value."""
    pairs = [(run.weight, value) for run in runs if (value := getattr(run, column)) is not None]
    return math.fsum(w * value for w, value in pairs) / math.fsum(w for w, _ in pairs) if pairs else None


def weight_of(runs: Iterable[RouteRun]) -> float:
    """How many routes these runs count as."""
    return round(math.fsum(run.weight for run in runs), _DECIMALS)


def routes_where(runs: Runs, holds: Callable[[RouteRun], object]) -> list[str]:
    """The ids of the routes with such a run, with numbers in their natural order."""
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
    for name, column in _METRICS.items():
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
    """A summary for each scenario type, style, target driver and policy.

    Styles and target drivers are two experiments, so neither is crossed with the other.
    """
    groups = defaultdict(list)
    dimensions = ["scenario_type", "style", "target_driver"]
    if len({run.policy for run in runs}) > 1:
        dimensions.append("policy")
    for run in runs:
        for dimension in dimensions:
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


def ability_rows(runs: Runs) -> Iterator[RouteAbility]:
    """The abilities that the suite tests. Traffic_Signs is a range while a junction threshold is unknown."""
    for ability, types in ABILITIES.items():
        if tested := [run for run in runs if run.scenario_type in types]:
            for rule in get_args(SignsRule) if ability == TRAFFIC_SIGNS else [None]:
                yield _ability(ability, rule, tested)


def _ability(ability: str, rule: SignsRule | None, runs: Runs) -> RouteAbility:
    n_routes = len({run.route_id for run in runs})
    n_present = weight_of(run for run in runs if run.is_present)
    n_success = weight_of(run for run in runs if run.success)
    surely = [run for run in runs if run.junction_passed]
    possibly = [run for run in runs if run.junction_passed is not False]

    def credit(passed: Runs) -> float:
        if rule == "0.0.3":
            return (n_success + weight_of(passed)) / 2
        return n_success + (weight_of(run for run in passed if not run.success) if rule else 0)

    low, high = credit(surely), credit(possibly)
    return RouteAbility(
        ability=ability,
        rule=rule,
        n_routes=n_routes,
        n_present=n_present,
        n_success=n_success,
        junction_passes_low=weight_of(surely) if rule else None,
        junction_passes_high=weight_of(possibly) if rule else None,
        score=low / n_present if n_present and low == high else None,
        score_low=low / n_present if n_present else None,
        score_high=high / n_present if n_present else None,
        over_suite_low=low / n_routes,
        over_suite_high=high / n_routes,
    )


def ability_columns(rows: Sequence[RouteAbility], rule: SignsRule) -> dict[str, object]:
    """The leaderboard's ability columns. Their mean is Bench2Drive's, so it needs all five."""
    by_name = {row.ability: row for row in rows if row.rule in (None, rule) and row.n_present}
    signs, has_all = by_name.get(TRAFFIC_SIGNS), len(by_name) == len(ABILITIES)
    columns: dict[str, object] = {name.lower(): None for name in ABILITIES}
    columns |= {name.lower(): row.score for name, row in by_name.items()} | {"traffic_signs_rule": rule}
    for end in ("low", "high"):
        scores = [getattr(row, f"score_{end}") for row in by_name.values()]
        columns[f"traffic_signs_{end}"] = getattr(signs, f"score_{end}", None)
        columns[f"ability_mean_{end}"] = sum(scores) / len(scores) if has_all else None
    return columns


def losses(runs: Runs, infractions: Sequence[Infraction]) -> list[RouteLoss]:
    """Where the points between the Driving Score and 100 went, by scenario type and cause."""
    events = defaultdict(list)
    for event in infractions:
        if event.factor < 1:
            events[event.run_key].append(event)
    lost, whole = defaultdict(list), weight_of(runs)
    for run in runs:
        for cause, points in _causes(run, events[run.run_key]):
            lost[run.scenario_type, cause].append(points * run.weight / whole)
    return [
        RouteLoss(scenario_type=kind, cause=cause, n_events=len(points), points_lost=math.fsum(points))
        for (kind, cause), points in lost.items()
    ]


def _causes(run: RouteRun, events: Sequence[Infraction]) -> Iterator[tuple[str, float]]:
    if not run.is_present:
        yield "missing", 100
        return
    if run.unfinished_because:
        yield f"unfinished: {run.unfinished_because}", 100 - run.completion_percent
    penalised = math.fsum(event.points_lost for event in events)
    unexplained = run.recomputed_score - run.driving_score
    if run.scores_disagree and unexplained:
        yield "stored score", unexplained
    # What is left of the difference is the messages' rounding, which belongs to the events.
    scale = 1 + unexplained / penalised if penalised and not run.scores_disagree else 1
    for event in events:
        yield event.kind, event.points_lost * scale


def comparisons(runs: Mapping[str, Runs], partial: set[str]) -> dict[str, list[RouteComparison]]:
    """Compare each of these sources, which drove one suite, with all the others, paired by route."""
    routes = {source: _by_route(found) for source, found in runs.items()}
    rows: dict[str, list[RouteComparison]] = {source: [] for source in runs}
    for metric, column in _METRICS.items():
        pairs = {(a, b): _compared(routes[a], routes[b], column) for a, b in combinations(sorted(runs), 2)}
        add_holm_correction(pairs.values())
        for (first, second), row in pairs.items():
            row |= {"metric": metric, "partial": bool({first, second} & partial)}
            rows[first].append(RouteComparison(**row, versus=second))
            rows[second].append(RouteComparison(**_reversed(row), versus=first))
    return rows


def _by_route(runs: Runs) -> list[Runs]:
    routes = defaultdict(list)
    for run in runs:
        routes[run.route_id].append(run)
    return [routes[route_id] for route_id in sorted(routes)]


def _compared(ours: list[Runs], theirs: list[Runs], column: str) -> dict[str, Any]:
    pairs = list(zip(ours, theirs, strict=True))
    gaps = np.array([(mean(a, column) or 0) - (mean(b, column) or 0) for a, b in pairs])
    gaps[abs(gaps) < _TIE] = 0
    shared = gaps[[all(run.is_present for run in (*a, *b)) for a, b in pairs]]
    types = [(a if a[0].is_present else b)[0].scenario_type for a, b in pairs]
    totals = type_totals(types, gaps.tolist(), [1] * len(gaps))
    ci_low, ci_high = interval(totals, ratio)
    return {
        "n_routes": len(gaps),
        "n_better": int((gaps > 0).sum()),
        "n_worse": int((gaps < 0).sum()),
        "difference": float(gaps.mean()),
        "ci_low": ci_low,
        "ci_high": ci_high,
        "p_value": paired_p_value(totals),
        "n_shared_routes": len(shared),
        "difference_over_shared": float(shared.mean()) if len(shared) else None,
    }


def _reversed(row: Mapping[str, Any]) -> dict[str, Any]:
    negated = {"ci_low": "ci_high", "ci_high": "ci_low"} | {
        n: n for n in ("difference", "difference_over_shared")
    }
    turned = {name: row[other] and -row[other] for name, other in negated.items()}
    return {**row, **turned, "n_better": row["n_worse"], "n_worse": row["n_better"]}
