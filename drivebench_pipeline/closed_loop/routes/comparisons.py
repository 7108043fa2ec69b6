"""Drivers against each other, paired by route."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from drivebench_pipeline.closed_loop.routes.summaries import Runs, mean, type_totals
from drivebench_pipeline.domain.route_summaries import RouteComparison
from drivebench_pipeline.domain.statistics import ALPHA, holm, interval, paired_p_value, ratio

_METRICS = {"driving_score": "driving_score", "success_rate": "success"}
_TIE = 1e-9


def comparisons(runs: Mapping[str, Runs], partial: set[str]) -> dict[str, list[RouteComparison]]:
    """For each of these sources, which drove one suite, its rows against all the others."""
    routes = {source: _by_route(found) for source, found in runs.items()}
    rows: dict[str, list[RouteComparison]] = {source: [] for source in runs}
    for metric, column in _METRICS.items():
        pairs = {(a, b): _compared(routes[a], routes[b], column) for a, b in combinations(sorted(runs), 2)}
        tested = [row for row in pairs.values() if row["p_value"] is not None]
        for row, p_holm in zip(tested, holm([row["p_value"] for row in tested]), strict=True):
            row |= {"p_holm": p_holm, "significant": p_holm < ALPHA}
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
        "p_holm": None,
        "significant": None,
        "n_shared_routes": len(shared),
        "difference_over_shared": float(shared.mean()) if len(shared) else None,
    }


def _reversed(row: Mapping[str, Any]) -> dict[str, Any]:
    negated = {"ci_low": "ci_high", "ci_high": "ci_low"} | {
        n: n for n in ("difference", "difference_over_shared")
    }
    turned = {name: row[other] and -row[other] for name, other in negated.items()}
    return {**row, **turned, "n_better": row["n_worse"], "n_worse": row["n_better"]}
