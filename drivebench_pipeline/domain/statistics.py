"""Intervals and tests that treat a scene, not a question, as the independent unit."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats

ALPHA = 0.05
FEWEST_SCENES = 10
RESAMPLES = 2000
_HALF_SAMPLES = 1000
_SEED = 0
_PARTS = 20  # Of the resamples, so that wide intermediates stay small.
_LARGEST_EXACT_SINGLE = 2**24
_DECIMALS = 12  # Beyond this, sums differ between linear algebra libraries.

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Interval = tuple[float, float] | tuple[None, None]
Statistic = Callable[[Floats], Floats]
Estimate = tuple[Floats, Statistic]
Estimated = tuple[dict[str, Any], dict[str, Estimate]]
"""A row's fields without its intervals, and what those are taken from, by the prefix of their columns."""
NO_INTERVAL = None, None


def scene_clusters(scenes: Integers) -> tuple[int, Integers]:
    """How many scenes the items come from, and each item's place among them. If any scene is unknown, which
    a negative number says, all the items form one cluster.
    """
    if not len(scenes) or scenes.min() < 0:
        return 1, np.zeros(len(scenes), dtype=np.int64)
    counted = np.cumsum(np.bincount(scenes) > 0)
    return int(counted[-1]), counted[scenes] - 1


def scene_totals(scenes: Integers, values: Floats) -> Floats:
    """Sum (items, k) values into (clusters, k), in the scenes' order."""
    n_clusters, cluster = scene_clusters(scenes)
    return np.stack([np.bincount(cluster, column, n_clusters) for column in values.T], axis=-1, dtype=float)


def interval(totals: Floats, statistic: Statistic) -> Interval:
    """The bootstrap interval of a statistic of (..., k) column sums."""
    return intervals([(totals, statistic)])[0]


def intervals(estimates: Sequence[Estimate]) -> list[Interval]:
    """Each one's `interval`. Those of equally many scenes are resampled in one product, which is quicker."""
    found: list[Interval] = [NO_INTERVAL] * len(estimates)
    for n_scenes in {len(totals) for totals, _ in estimates if len(totals) >= FEWEST_SCENES}:
        alike = {place: totals for place, (totals, _) in enumerate(estimates) if len(totals) == n_scenes}
        ends = np.cumsum([totals.shape[1] for totals in alike.values()])
        sums = np.asfortranarray(_resampled_sums(np.hstack(list(alike.values()))))  # Read by the column.
        with np.errstate(divide="ignore", invalid="ignore"):
            own_sums = zip(alike, np.hsplit(sums, ends[:-1]), strict=True)
            resampled = np.stack([estimates[place][1](own) for place, own in own_sums])
        for place, bounds in zip(alike, _percentiles(resampled, _tail(n_scenes)), strict=True):
            found[place] = bounds
    return found


def with_intervals(rows: Sequence[Estimated]) -> list[dict[str, Any]]:
    """The rows' fields, with `<prefix>_low` and `<prefix>_high` for each of their estimates."""
    found = iter(intervals([estimate for _, estimates in rows for estimate in estimates.values()]))
    for fields, estimates in rows:
        for prefix in estimates:
            fields[f"{prefix}_low"], fields[f"{prefix}_high"] = next(found)
    return [fields for fields, _ in rows]


def half_sample_interval(scenes: Integers, figure: Callable[[Mask], float | None]) -> Interval:
    """The interval of any figure of some items, from working it out again on random halves of their scenes.

    A half varies as much as a bootstrap resample does, and holds no scene twice: a figure that groups by
    scene would take two copies for one.
    """
    n_scenes, cluster = scene_clusters(scenes)
    if n_scenes < FEWEST_SCENES:
        return NO_INTERVAL
    generator, figures = np.random.RandomState(_SEED), np.full((1, _HALF_SAMPLES), np.nan)
    for number in range(_HALF_SAMPLES):
        is_drawn = generator.permutation(n_scenes) < n_scenes // 2
        try:
            with np.errstate(divide="ignore", invalid="ignore"):
                figures[0, number] = figure(is_drawn[cluster])
        except ZeroDivisionError:
            continue  # The figure is undefined on this half.
    return _percentiles(figures, _tail(n_scenes))[0]


def ratio(sums: Floats) -> Floats:
    """The first column over the second."""
    return np.asarray(sums[..., 0] / sums[..., 1])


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


def add_holm_correction(comparisons: Iterable[dict[str, Any]]) -> None:
    """Give each row `p_holm`, its `p_value` corrected for all the rows that have one, and `significant`."""
    rows = list(comparisons)
    for row in rows:
        row |= {"p_holm": None, "significant": None}
    tested = sorted((row for row in rows if row["p_value"] is not None), key=lambda row: row["p_value"])
    p_holm = 0.0
    for n_smaller, row in enumerate(tested):
        p_holm = min(max(p_holm, row["p_value"] * (len(tested) - n_smaller)), 1.0)
        row |= {"p_holm": p_holm, "significant": p_holm < ALPHA}


def rank_among(cost: float, costs: Sequence[float]) -> int:
    """1 for the lowest cost; equal costs share a rank."""
    return 1 + sum(round(other, _DECIMALS) < round(cost, _DECIMALS) for other in costs)


def _resampled_sums(totals: Floats) -> Floats:
    """Each resample's column sums. Single precision is quicker, and exact for counts that it can hold."""
    if np.abs(totals).max() * len(totals) <= _LARGEST_EXACT_SINGLE and (totals == np.rint(totals)).all():
        totals = totals.astype(np.float32)
    parts = np.split(_draws(len(totals)), _PARTS)
    return np.concatenate([part.astype(totals.dtype) @ totals for part in parts], dtype=float)


def _percentiles(resampled: Floats, tail: float) -> list[Interval]:
    """Each row's interval, without the resamples in which its statistic is undefined."""
    if not (is_defined := np.isfinite(resampled)).all():
        rows = (row[defined] for row, defined in zip(resampled, is_defined, strict=True))
        return [_percentiles(row[None], tail)[0] if len(row) else NO_INTERVAL for row in rows]
    lows, highs = np.round(np.quantile(resampled, [tail, 1 - tail], axis=1), _DECIMALS).tolist()
    return list(zip(lows, highs, strict=True))


@lru_cache(maxsize=1)
def _draws(n_scenes: int) -> NDArray[np.uint8]:
    """How often each resample holds each scene. The legacy generator's stream is frozen across versions."""
    generator, draws = np.random.RandomState(_SEED), np.empty((RESAMPLES, n_scenes), dtype=np.uint8)
    for part in np.split(draws, _PARTS):
        drawn = generator.randint(n_scenes, size=part.shape) + np.arange(len(part))[:, None] * n_scenes
        part[:] = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(part.shape)
    return draws


def _tail(n_scenes: int) -> float:
    """The share of resamples beyond each end, made smaller for few scenes as Student's t widens."""
    from scipy.special import stdtrit

    return NormalDist().cdf(math.sqrt(n_scenes / (n_scenes - 1)) * stdtrit(n_scenes - 1, ALPHA / 2))
