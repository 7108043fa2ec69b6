"""Whether better answers go with better trajectories."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import (
    ALPHA,
    NO_INTERVAL,
    Interval,
    intervals,
    scene_totals,
)
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.evaluation.summaries.accuracy import CountedAnswers
from drivebench_pipeline.evaluation.tables import Correlation

if TYPE_CHECKING:
    import pandas as pd

Method = Literal["pearson", "spearman"]
_METHODS: tuple[Method, ...] = ("pearson", "spearman")
_TASKS: tuple[Literal["bte", "cte"], ...] = ("bte", "cte")
_FEWEST_POINTS = 3
_SMALLEST_VARIANCE = 1e-12


def correlations(answered: Sequence[CountedAnswers]) -> Iterator[Correlation]:
    """Accuracy against ADE, across each model's samples and across models.

    Partial results and baselines would say nothing about models, so they are left out.
    """
    models = [
        answers
        for answers in answered
        if len(answers.rows) and not (answers.scores.partial or answers.scores.is_baseline)
    ]
    lacks_a_model = any(answers.scores.partial and not answers.scores.is_baseline for answers in answered)
    for task in _TASKS:
        scored = [(t, rows) for t in models if len(rows := _measured(t.scores.trajectories, task))]
        within = [(answers, *found) for answers, rows in scored for found in _across_samples(answers, rows)]
        bounds = intervals([(totals, _coefficient) for _, _, totals in within])
        for (answers, fields, _), (ci_low, ci_high) in zip(within, bounds, strict=True):
            yield Correlation(
                **fields,
                **_labels(answers),
                across="samples",
                model=answers.scores.model,
                partial=False,
                task=task,
                ci_low=ci_low,
                ci_high=ci_high,
            )
        points = [(float(answers.correct.mean()), fmean(rows["ade_m"].tolist())) for answers, rows in scored]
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


def _measured(trajectories: "pd.DataFrame", task: str) -> "pd.DataFrame":
    return trajectories[(trajectories["task"] == task) & (trajectories["status"] == "ok")]


def _labels(answers: CountedAnswers) -> Json:
    return {name: answers.scores.question_labels[name] for name in ("protocol", "benchmark_fingerprint")}


def _across_samples(answers: CountedAnswers, trajectories: "pd.DataFrame") -> Iterator[tuple[Json, Floats]]:
    """For each method, the fields but for the interval, and the totals that it is taken from."""
    accuracies = _sample_means(answers.rows, "correct")
    errors_m = _sample_means(trajectories, "ade_m")
    samples = [sample for sample in accuracies if sample in errors_m]
    scenes = np.array([answers.scores.scene_numbers.get(scene_id, -1) for scene_id, _ in samples], dtype=int)
    for method, moments in _moments([(accuracies[sample], errors_m[sample]) for sample in samples]):
        coefficient = float(_coefficient(moments.sum(axis=0)))
        yield {"method": method, "n": len(samples), "coefficient": coefficient}, scene_totals(scenes, moments)


def _sample_means(rows: "pd.DataFrame", name: str) -> dict[tuple[str, ...], float]:
    """A column's mean for each sample, from rows in key order. Unlike pandas, `fmean` sums exactly."""
    scenes, samples = rows["scene_id"].array, rows["sample_id"].array
    starts = np.flatnonzero(np.diff(scenes.codes, prepend=-1) | np.diff(samples.codes, prepend=-1))
    values = rows[name].tolist()
    means = [fmean(values[start:end]) for start, end in pairwise([*starts.tolist(), len(rows)])]
    return dict(zip(zip(scenes[starts], samples[starts], strict=True), means, strict=True))


def _moments(points: Sequence[tuple[float, float]]) -> Iterator[tuple[Method, Floats]]:
    """Each point's terms in a coefficient's sums. Nothing, where either quantity does not vary."""
    if len(points) < _FEWEST_POINTS or (pairs := np.array(points)).var(axis=0).min() <= _SMALLEST_VARIANCE:
        return
    for method in _METHODS:
        x, y = (_ranks(values) if method == "spearman" else values for values in pairs.T)
        x, y = (x - x.mean()) / x.std(), (y - y.mean()) / y.std()
        yield method, np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])


def _ranks(values: Floats) -> Floats:
    """Each value's rank. Ties share their mean rank."""
    ordered = np.sort(values)
    return np.asarray((np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")) / 2)


def _coefficient(sums: Floats) -> Floats:
    _, x, y, xx, yy, xy = np.moveaxis(sums / sums[..., :1], -1, 0)
    variances = (xx - x * x) * (yy - y * y)
    spread = np.sqrt(np.where(variances > _SMALLEST_VARIANCE, variances, np.nan))
    return np.asarray(np.clip((xy - x * y) / spread, -1, 1))


def _fisher_interval(coefficient: float, n_models: int, method: Method) -> Interval:
    """Fisher's interval, as models are too few to resample. Spearman's variance is Bonett and Wright's.

    A perfect correlation would get an interval of no width, so it gets none.
    """
    if n_models <= _FEWEST_POINTS or math.isclose(abs(coefficient), 1):
        return NO_INTERVAL
    variance = (1 + coefficient**2 / 2 if method == "spearman" else 1) / (n_models - 3)
    margin = NormalDist().inv_cdf(1 - ALPHA / 2) * math.sqrt(variance)
    return math.tanh(math.atanh(coefficient) - margin), math.tanh(math.atanh(coefficient) + margin)
