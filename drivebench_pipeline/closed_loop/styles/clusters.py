"""Group drivers by their logs, and measure how far the groups can be trusted."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.closed_loop.routes.summaries import type_totals
from drivebench_pipeline.closed_loop.styles.tables import DriverClustering, DrivingStyle
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.statistics import ALPHA, NO_INTERVAL, Integers, Interval, interval, ratio
from drivebench_pipeline.files.tables import plain

FEATURES = {
    "speed_mps": 0.2,
    "cruising_speed_mps": 0.2,
    "speeding_up_mps2": 0.1,
    "braking_mps2": 0.1,
    "headway_m": 1.0,
    "time_headway_s": 0.1,
    "lane_changes_outside_junctions": 0.5,
}
"""Each with the least spread that it is divided by, so that a trifle never looks like a difference.

Travel time is left out, because it repeats speed and a collision cuts it short.
"""
SHORTEST_LOG_S = 1
LARGEST_Z = 3
MOST_CLUSTERS = 6
_FEWEST_DRIVERS_TO_GROUP = 4
_MOST_REFINEMENTS = 50
_DECIMALS = 9
SPLITS = 30
_SEED = 0


def features_of(drive: DrivingStyle) -> Floats:
    """The metrics of a drive that clustering uses, NaN where unknown."""
    return np.array([getattr(drive, name) for name in FEATURES], dtype=float)


def is_long_enough(drive: DrivingStyle) -> bool:
    """Whether a drive says enough to be clustered."""
    return drive.logged_s >= SHORTEST_LOG_S and drive.speed_mps is not None


class Population:
    """The logs as (driver, scenario, feature), standardised over the drivers within each scenario."""

    def __init__(self, logs: Iterable[DrivingStyle]) -> None:
        by_scenario: dict[str, dict[str, DrivingStyle]] = {}
        for log in filter(is_long_enough, logs):
            by_scenario.setdefault(plain(log.route_id), {})[log.policy] = log
        shared = [(name, drives) for name, drives in sorted(by_scenario.items()) if len(drives) > 1]
        self.scenarios = [name for name, _ in shared]
        self.drivers = sorted({driver for _, drives in shared for driver in drives})
        self.shortest_m = [min(log.distance_m or 0 for log in drives.values()) for _, drives in shared]
        raw = np.full((len(self.drivers), len(shared), len(FEATURES)), np.nan)
        for scenario, (_, drives) in enumerate(shared):
            for driver, log in drives.items():
                raw[self.drivers.index(driver), scenario] = features_of(log)
        self._mean = np.where(np.isfinite(raw).sum(axis=0) > 1, _known_mean(raw, 0), np.nan)
        self._spread = np.maximum(np.sqrt(_known_mean((raw - self._mean) ** 2, 0)), list(FEATURES.values()))
        self.z = self.standardised(raw, slice(None))
        self.drove: NDArray[np.bool_] = np.isfinite(self.z[..., 0])

    def standardised(self, features: Floats, scenario: int | slice) -> Floats:
        """Turn features into standard deviations from a scenario's mean, within limits."""
        z: Floats = (features - self._mean[scenario]) / self._spread[scenario]
        return z.clip(-LARGEST_Z, LARGEST_Z)

    def scenario_of(self, run: DrivingStyle) -> int | None:
        """Find a run's scenario. One named after the very route comes before one named after its type."""
        names = (name for name in map(plain, (run.route_id, run.scenario_type)) if name in self.scenarios)
        return next(map(self.scenarios.index, names), None)

    def habits(self, scenarios: Sequence[int] | Integers | slice = slice(None)) -> Floats:
        """Each driver's mean over these scenarios. A feature that was never seen counts as average."""
        return np.nan_to_num(_known_mean(self.z[:, scenarios], 1)).round(_DECIMALS)


def centres_of(habits: Floats, labels: Integers) -> Floats:
    """The mean habits of each cluster."""
    return np.array([habits[labels == label].mean(axis=0) for label in range(labels.max() + 1)])


def distances(z: Floats, centres: Floats) -> Floats:
    """From (..., feature) to each centre: the root mean square over the features that the drive has."""
    return np.asarray(np.sqrt(_known_mean(np.square(z[..., None, :] - centres), -1)).round(_DECIMALS))


def cluster(habits: Floats, n_clusters: int) -> Integers:
    """Label drivers from 0, slowest first, with fewer clusters if fewer drivers differ.

    Ward's method needs no seed, and k-means steps then put each driver with its nearest centre, which is how
    runs are classified.
    """
    from scipy.cluster.hierarchy import cut_tree, linkage

    n_clusters = min(n_clusters, len(np.unique(habits, axis=0)))
    if n_clusters < 2:
        return np.zeros(len(habits), dtype=np.int64)
    labels = cut_tree(linkage(habits, "ward"), n_clusters).ravel()
    for _ in range(_MOST_REFINEMENTS):
        nearest = distances(habits, centres_of(habits, labels)).argmin(axis=1)
        if (nearest == labels).all() or len(set(nearest)) < n_clusters:
            break
        labels = nearest
    return np.asarray(np.argsort(np.argsort(centres_of(habits, labels)[:, 0], kind="stable"))[labels])


def silhouette(habits: Floats, labels: Integers) -> float | None:
    """How far apart the clusters lie, where that is defined."""
    from sklearn.metrics import silhouette_score

    is_defined = 1 < len(set(labels)) < len(labels)
    return round(float(silhouette_score(habits, labels)), _DECIMALS) if is_defined else None


def best_count(habits: Floats) -> int:
    """The number of clusters with the best silhouette. Up to three drivers are each one of their own."""
    if len(habits) < _FEWEST_DRIVERS_TO_GROUP:
        return len(habits)
    counts = range(2, min(MOST_CLUSTERS, len(habits) - 1) + 1)
    return max(counts, key=lambda count: silhouette(habits, cluster(habits, count)) or 0)


def share_interval(scenarios: Sequence[str], hits: Sequence[float], weights: Sequence[float]) -> Interval:
    """A share's interval, resampled by scenario.

    It is at least as wide as Wilson's, since resampling gives 12 of 12 no width at all.
    """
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
    """Classify each log by clusters that are made without its scenario.

    Returns, for each (driver, scenario), whether the log lands with its driver, and the share of drivers in
    that driver's cluster. NaN where it cannot be tried.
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
    """How well the clusters of two halves of the scenarios agree.

    The halves share no log. Resamples would, and would agree even on noise.
    """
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
    """Sum up how far the clusters can be trusted."""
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


def _known_mean(values: Floats, axis: int) -> Floats:
    """The mean without the NaNs; NaN if there is nothing else."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis) / np.isfinite(values).sum(axis))
