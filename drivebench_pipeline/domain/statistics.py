"""Intervals and tests that treat a scene, not a question, as the independent unit."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats

ALPHA = 0.05
FEWEST_SCENES = 10
RESAMPLES = 2000
_SEED = 0
_DECIMALS = 12  # Beyond this, sums differ between linear algebra libraries.

Integers = NDArray[np.int64]
Interval = tuple[float, float] | tuple[None, None]
NO_INTERVAL = None, None


def scene_totals(scenes: Integers, values: Floats) -> Floats:
    """Sum (items, k) values into (scenes, k), in the scenes' order. If any scene is unknown, which a negative
    number says, all the items form one cluster.
    """
    if not len(scenes) or scenes.min() < 0:
        return np.asarray(values.sum(axis=0, keepdims=True))
    present, cluster = np.unique(scenes, return_inverse=True)
    return np.stack([np.bincount(cluster, column, len(present)) for column in values.T], axis=-1)


def interval(totals: Floats, statistic: Callable[[Floats], Floats]) -> Interval:
    """The bootstrap interval of a statistic of (..., k) column sums."""
    if len(totals) < FEWEST_SCENES:
        return NO_INTERVAL
    with np.errstate(divide="ignore", invalid="ignore"):
        resampled = statistic(_draws(len(totals)) @ totals)
    resampled = resampled[np.isfinite(resampled)]
    if not len(resampled):
        return NO_INTERVAL
    tail = _tail(len(totals))
    low, high = np.round(np.quantile(resampled, [tail, 1 - tail]), _DECIMALS)
    return float(low), float(high)


def ratio(sums: Floats) -> Floats:
    """The first column over the second."""
    return np.asarray(sums[..., 0] / sums[..., 1])


@lru_cache(maxsize=2)
def _draws(n_scenes: int) -> Floats:
    """How often each resample holds each scene. The legacy generator's stream is frozen across versions."""
    drawn = np.random.RandomState(_SEED).randint(n_scenes, size=(RESAMPLES, n_scenes))
    drawn += np.arange(RESAMPLES)[:, None] * n_scenes
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _tail(n_scenes: int) -> float:
    """Plain percentiles are too narrow for few scenes; these are widened as Student's t is."""
    from scipy.special import stdtrit

    return NormalDist().cdf(math.sqrt(n_scenes / (n_scenes - 1)) * stdtrit(n_scenes - 1, ALPHA / 2))


def paired_p_value(totals: Floats) -> float | None:
    """Whether the mean difference is zero, from each scene's summed difference and count: a cluster-robust t
    test. A bootstrap could not resolve the small values that a correction over many pairs needs.
    """
    from scipy.special import stdtr

    n_scenes = len(totals)
    if n_scenes < FEWEST_SCENES:
        return None
    differences, counts = totals.T
    if not differences.sum():
        return 1.0
    residuals = differences - counts * differences.sum() / counts.sum()
    spread = math.sqrt(n_scenes / (n_scenes - 1) * (residuals**2).sum())
    p_value = 2 * stdtr(n_scenes - 1, -abs(differences.sum()) / spread) if spread else 0.0
    all_one_way = 2.0 ** (1 - np.count_nonzero(differences))  # No sign-flip test could give less.
    return float(max(p_value, all_one_way))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(value), 1.0) for value in adjusted]


def rank_among(cost: float, costs: Sequence[float]) -> int:
    """1 for the lowest cost; equal costs share a rank."""
    return 1 + sum(round(other, _DECIMALS) < round(cost, _DECIMALS) for other in costs)
