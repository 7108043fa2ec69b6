"""How far clusters of drivers can be trusted, told from the logs themselves."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from drivebench_pipeline.closed_loop.routes.summaries import type_totals
from drivebench_pipeline.closed_loop.styles.clusters import (
    Population,
    centres_of,
    cluster,
    distances,
    silhouette,
)
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import ALPHA, NO_INTERVAL, Integers, Interval, interval, ratio
from drivebench_pipeline.domain.styles import DriverClustering

SPLITS = 30
_SEED = 0


def share_interval(scenarios: Sequence[str], hits: Sequence[float], weights: Sequence[float]) -> Interval:
    """Resampled by scenario, and at least as wide as Wilson's: resampling gives 12 of 12 no width at all."""
    if not len(hits):
        return NO_INTERVAL
    low, high = interval(type_totals(scenarios, hits, weights), ratio)
    if low is None or high is None:
        return NO_INTERVAL
    share, spread = float(np.average(hits, weights=weights)), NormalDist().inv_cdf(ALPHA / 2) ** 2 / len(hits)
    centre, reach = share + spread / 2, math.sqrt(spread * (share * (1 - share) + spread / 4))
    ends = (round((centre + sign * reach) / (1 + spread), 12) for sign in (-1, 1))
    return min(low, next(ends)), max(high, next(ends))


def held_out(population: Population, n_clusters: int) -> tuple[Floats, Floats]:
    """For each (driver, scenario): whether the log lands with its driver in clusters that are made without
    that scenario, and the share of drivers in that driver's cluster. NaN where it cannot be tried.
    """
    hits, chances = np.full((2, *population.drove.shape), np.nan)
    everything = np.arange(len(population.scenarios))
    for scenario in everything:
        others = everything[everything != scenario]
        known = np.flatnonzero(population.drove[:, others].any(axis=1))
        habits = population.habits(others)[known]
        if len(known) < 2 or not (labels := cluster(habits, n_clusters)).any():
            continue
        tried = population.drove[known, scenario]
        nearest = distances(population.z[known[tried], scenario], centres_of(habits, labels)).argmin(axis=1)
        hits[known[tried], scenario] = nearest == labels[tried]
        chances[known[tried], scenario] = (np.bincount(labels) / len(labels))[labels[tried]]
    return hits, chances


def farthest_log(population: Population, labels: Integers) -> float:
    """The largest distance of a log from its nearest centre, with the centres made from other scenarios.

    A log pulls the centres towards itself and a run does not, so with few logs ordinary runs would stick out.
    """
    everything, farthest = np.arange(len(population.scenarios)), 0.0
    for scenario in everything:
        others = everything[everything != scenario]
        is_known = population.drove[:, others].any(axis=1, keepdims=True)
        centres = centres_of(np.where(is_known, population.habits(others), population.habits()), labels)
        logged = population.z[population.drove[:, scenario], scenario]
        farthest = max(farthest, distances(logged, centres).min(axis=1).max())
    return farthest


def stability(population: Population, n_clusters: int) -> float | None:
    """The halves share no log. Resamples would, and would agree even on noise."""
    from sklearn.metrics import adjusted_rand_score

    random, agreements = np.random.RandomState(_SEED), []
    for _ in range(SPLITS):
        halves = np.array_split(random.permutation(len(population.scenarios)), 2)
        in_both = np.all([population.drove[:, half].any(axis=1) for half in halves], axis=0)
        if in_both.sum() > n_clusters:
            first, second = (cluster(population.habits(half)[in_both], n_clusters) for half in halves)
            agreements.append(adjusted_rand_score(first, second) if first.any() else 0)
    return round(float(np.mean(agreements)), 9) if agreements else None


def clustering_row(
    population: Population, labels: Integers, hits: Floats, chances: Floats
) -> DriverClustering:
    tried, n_clusters = np.isfinite(hits), int(labels.max()) + 1
    scenarios = [population.scenarios[at] for at in np.nonzero(tried)[1]]
    low, high = share_interval(scenarios, list(hits[tried]), [1] * len(scenarios))
    return DriverClustering(
        n_drivers=len(labels),
        n_scenarios=len(population.scenarios),
        n_clusters=n_clusters,
        cluster_sizes=np.bincount(labels).tolist(),
        silhouette=silhouette(population.habits(), labels),
        stability=stability(population, n_clusters),
        n_held_out=len(scenarios),
        held_out_alignment=float(hits[tried].mean()) if scenarios else None,
        held_out_ci_low=low,
        held_out_ci_high=high,
        held_out_chance=float(chances[tried].mean()) if scenarios else None,
    )
