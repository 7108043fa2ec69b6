"""Whether better answers go with better trajectories."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import NormalDist, fmean
from typing import Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    NO_INTERVAL,
    Interval,
    interval,
    scene_totals,
)
from drivebench_pipeline.domain.summaries import Correlation
from drivebench_pipeline.evaluation.summaries.accuracy import Tally
from drivebench_pipeline.evaluation.summaries.results import Record

Method = Literal["pearson", "spearman"]
_METHODS: tuple[Method, ...] = ("pearson", "spearman")
_TASKS: tuple[Literal["bte", "cte"], ...] = ("bte", "cte")
_FEWEST_POINTS = 3
_SMALLEST_VARIANCE = 1e-12


def correlations(tallies: Sequence[Tally]) -> Iterator[Correlation]:
    """Partial results and baselines would say nothing about models, so they are left out."""
    models = [
        tally for tally in tallies if tally.rows and not (tally.results.partial or tally.results.is_baseline)
    ]
    for task in _TASKS:
        scored = [
            (tally, rows)
            for tally in models
            if (rows := [r for r in tally.results.trajectories if r["task"] == task and r["status"] == "ok"])
        ]
        for tally, rows in scored:
            for found in _across_samples(tally, rows):
                yield Correlation(
                    **found, **_labels(tally), across="samples", model=tally.results.model, task=task
                )
        points = [
            (float(tally.correct.mean()), fmean(row["ade_m"] for row in rows)) for tally, rows in scored
        ]
        for method, moments in _moments(points):
            coefficient = float(_coefficient(moments.sum(axis=0)))
            ci_low, ci_high = _fisher_interval(coefficient, len(points), method)
            yield Correlation(
                **_labels(scored[0][0]),
                across="models",
                model=None,
                task=task,
                method=method,
                n=len(points),
                coefficient=coefficient,
                ci_low=ci_low,
                ci_high=ci_high,
            )


def _labels(tally: Tally) -> Record:
    return {name: tally.results.question_labels[name] for name in ("protocol", "benchmark_fingerprint")}


def _across_samples(tally: Tally, trajectories: Sequence[Record]) -> Iterator[Record]:
    accuracies = _sample_means(tally.rows, tally.correct.tolist())
    errors_m = _sample_means(trajectories, (row["ade_m"] for row in trajectories))
    samples = sorted(accuracies.keys() & errors_m.keys())
    scenes = tally.results.scenes([{"scene_id": scene_id} for scene_id, _ in samples])
    for method, moments in _moments([(accuracies[sample], errors_m[sample]) for sample in samples]):
        ci_low, ci_high = interval(scene_totals(scenes, moments), _coefficient)
        coefficient = float(_coefficient(moments.sum(axis=0)))
        yield {
            "method": method,
            "n": len(samples),
            "coefficient": coefficient,
            "ci_low": ci_low,
            "ci_high": ci_high,
        }


def _sample_means(rows: Sequence[Record], values: Iterable[float]) -> dict[tuple[str, str], float]:
    grouped = defaultdict(list)
    for row, value in zip(rows, values, strict=True):
        grouped[row["scene_id"], row["sample_id"]].append(value)
    return {sample: fmean(found) for sample, found in grouped.items()}


def _moments(points: Sequence[tuple[float, float]]) -> Iterator[tuple[Method, Floats]]:
    """Each point's terms in a coefficient's sums. Nothing, where either quantity does not vary."""
    if len(points) < _FEWEST_POINTS or np.var(points, axis=0).min() <= _SMALLEST_VARIANCE:
        return
    for method in _METHODS:
        x, y = (_ranks(values) if method == "spearman" else values for values in np.array(points).T)
        x, y = (x - x.mean()) / x.std(), (y - y.mean()) / y.std()
        yield method, np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])


def _ranks(values: Floats) -> Floats:
    """Ties share their mean rank."""
    ordered = np.sort(values)
    return np.asarray((np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")) / 2)


def _coefficient(sums: Floats) -> Floats:
    _, x, y, xx, yy, xy = np.moveaxis(sums / sums[..., :1], -1, 0)
    variances = (xx - x * x) * (yy - y * y)
    spread = np.sqrt(np.where(variances > _SMALLEST_VARIANCE, variances, np.nan))
    return np.asarray(np.clip((xy - x * y) / spread, -1, 1))


def _fisher_interval(coefficient: float, n_models: int, method: Method) -> Interval:
    """Models are too few to resample. Spearman's variance is Bonett and Wright's. A perfect correlation would
    get an interval of no width, so it gets none.
    """
    if n_models <= _FEWEST_POINTS or math.isclose(abs(coefficient), 1):
        return NO_INTERVAL
    variance = (1 + coefficient**2 / 2 if method == "spearman" else 1) / (n_models - 3)
    margin = NormalDist().inv_cdf(1 - ALPHA / 2) * math.sqrt(variance)
    return math.tanh(math.atanh(coefficient) - margin), math.tanh(math.atanh(coefficient) + margin)
