"""Whether better answers go with better trajectories."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import NormalDist, fmean
from typing import Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    NO_INTERVAL,
    Interval,
    intervals,
    scene_totals,
)
from drivebench_pipeline.evaluation.summaries.accuracy import Tally
from drivebench_pipeline.evaluation.summaries.columns import Columns, Record
from drivebench_pipeline.evaluation.tables import Correlation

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
    lacks_a_model = any(tally.results.partial and not tally.results.is_baseline for tally in tallies)
    for task in _TASKS:
        scored = [(t, rows) for t in models if (rows := _measured(t.results.trajectories, task))]
        within = [(tally, *found) for tally, rows in scored for found in _across_samples(tally, rows)]
        bounds = intervals([(totals, _coefficient) for _, _, totals in within])
        for (tally, fields, _), (ci_low, ci_high) in zip(within, bounds, strict=True):
            yield Correlation(
                **fields,
                **_labels(tally),
                across="samples",
                model=tally.results.model,
                partial=False,
                task=task,
                ci_low=ci_low,
                ci_high=ci_high,
            )
        points = [(float(tally.correct.mean()), fmean(rows["ade_m"])) for tally, rows in scored]
        for method, moments in _moments(points):
            coefficient = float(_coefficient(moments.sum(axis=0)))
            ci_low, ci_high = _fisher_interval(coefficient, len(points), method)
            yield Correlation(
                **_labels(scored[0][0]),
                across="models",
                model=None,
                partial=lacks_a_model,
                task=task,
                method=method,
                n=len(points),
                coefficient=coefficient,
                ci_low=ci_low,
                ci_high=ci_high,
            )


def _measured(trajectories: Columns, task: str) -> Columns:
    return trajectories.take(trajectories.among("task", task) & trajectories.among("status", "ok"))


def _labels(tally: Tally) -> Record:
    return {name: tally.results.question_labels[name] for name in ("protocol", "benchmark_fingerprint")}


def _across_samples(tally: Tally, trajectories: Columns) -> Iterator[tuple[Record, Floats]]:
    """For each method, the fields but for the interval, and the totals that it is taken from."""
    accuracies = _sample_means(tally.rows, tally.correct)
    errors_m = _sample_means(trajectories, trajectories.numbers("ade_m"))
    samples = [sample for sample in accuracies if sample in errors_m]
    scenes = np.array([tally.results.scene_numbers.get(scene_id, -1) for scene_id, _ in samples], dtype=int)
    for method, moments in _moments([(accuracies[sample], errors_m[sample]) for sample in samples]):
        coefficient = float(_coefficient(moments.sum(axis=0)))
        yield {"method": method, "n": len(samples), "coefficient": coefficient}, scene_totals(scenes, moments)


def _sample_means(rows: Columns, values: Floats) -> dict[tuple[str, ...], float]:
    """In key order, as the rows are, so that a sample's stand together."""
    samples, sample_of = rows.grouped("scene_id", "sample_id")
    bounds = np.flatnonzero(np.diff(sample_of, prepend=-1, append=-1)).tolist()
    listed, places = values.tolist(), sample_of.tolist()
    return {samples[places[start]]: fmean(listed[start:end]) for start, end in pairwise(bounds)}


def _moments(points: Sequence[tuple[float, float]]) -> Iterator[tuple[Method, Floats]]:
    """Each point's terms in a coefficient's sums. Nothing, where either quantity does not vary."""
    if len(points) < _FEWEST_POINTS or (pairs := np.array(points)).var(axis=0).min() <= _SMALLEST_VARIANCE:
        return
    for method in _METHODS:
        x, y = (_ranks(values) if method == "spearman" else values for values in pairs.T)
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
