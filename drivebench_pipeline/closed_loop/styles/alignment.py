"""The Alignment Score: the share of runs that are nearest to their target driver's cluster."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from drivebench_pipeline.closed_loop.styles.clusters import (
    Population,
    centres_of,
    distances,
    features_of,
    is_long_enough,
)
from drivebench_pipeline.closed_loop.styles.layout import driver_named
from drivebench_pipeline.closed_loop.styles.validation import farthest_log, share_interval
from drivebench_pipeline.domain.routes import RunRow
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.domain.statistics import NO_INTERVAL
from drivebench_pipeline.domain.styles import (
    AlignedRun,
    AlignmentOutcome,
    AlignmentScore,
    Driver,
    DrivingStyle,
)

SHORTEST_SHARE = 0.1
"""Of the shortest log's distance. A car that hardly moves would else pass for a careful driver."""
MOST_OUTLYING = 0.15
UNCLASSIFIED: dict[AlignmentOutcome, str] = {
    "missing": "no record",
    "no_telemetry": "no usable telemetry",
    "too_short": "too short a drive",
    "unknown_driver": "a target driver without logs",
    "unknown_scenario": "a scenario that fewer than two logged drivers drove",
    "no_cluster": "a target driver without a cluster",
}


class Reference:
    """One source of logs, as runs are compared with it."""

    def __init__(self, name: str | None, drivers: Sequence[Driver], logs: Iterable[DrivingStyle]) -> None:
        self.name = name
        self._clusters = {row.driver: row.cluster for row in drivers}
        self._population = Population(logs)
        numbers = [self._clusters.get(driver) for driver in self._population.drivers]
        self._labels = np.array([number - 1 for number in numbers if number], dtype=np.int64)
        self._is_usable = bool(numbers) and all(numbers)
        if self._is_usable:
            self._centres = centres_of(self._population.habits(), self._labels)
            self._farthest = farthest_log(self._population, self._labels)

    def driver_of(self, run: RunRow) -> str | None:
        return driver_named(run.target_driver or "", self._clusters)

    def share_of(self, cluster: int | None) -> float:
        return float(np.mean(self._labels + 1 == cluster))

    def classify(self, run: DrivingStyle) -> AlignedRun:
        driver, scenario = self.driver_of(run), self._population.scenario_of(run)
        target = self._clusters[driver] if driver else None
        known = run.model_dump(include={*RunRow.model_fields, "weight"})
        known |= {"logs": self.name, "driver": driver, "target_cluster": target}
        if run.status == "missing":
            return AlignedRun(**known, outcome="missing")
        if not driver:
            return AlignedRun(**known, outcome="unknown_driver")
        if not (target and self._is_usable):
            return AlignedRun(**known, outcome="no_cluster")
        if scenario is None:
            return AlignedRun(**known, outcome="unknown_scenario")
        if run.status != "measured":
            return AlignedRun(**known, outcome=run.status)
        least_m = SHORTEST_SHARE * self._population.shortest_m[scenario]
        if not is_long_enough(run) or (run.distance_m or 0) < least_m:
            return AlignedRun(**known, outcome="too_short")
        apart = distances(self._population.standardised(features_of(run), scenario), self._centres)
        nearest = int(apart.argmin()) + 1
        return AlignedRun(
            **known,
            outcome="aligned" if nearest == target else "other_cluster",
            cluster=nearest,
            distance=float(apart.min()),
            outlying=bool(apart.min() > self._farthest),
        )

    def scores(self, runs: Iterable[AlignedRun]) -> Iterator[AlignmentScore]:
        groups = defaultdict(list)
        for run in runs:
            for target in (None, run.driver or run.target_driver):
                groups[run.policy, run.style, target].append(run)
        return (self._score(group, target) for (_, _, target), group in groups.items())

    def _score(self, runs: Sequence[AlignedRun], target: str | None) -> AlignmentScore:
        classified = [run for run in runs if run.cluster]
        aligned = [run for run in runs if run.outcome == "aligned"]
        total, counted = _weight(runs), _weight(classified)
        asked = {
            cluster: _weight(run for run in classified if run.target_cluster == cluster)
            for cluster in sorted({run.target_cluster or 0 for run in classified})
        }
        hits = [float(run.outcome == "aligned") for run in runs]
        scenarios, weights = [run.scenario_type for run in runs], [run.weight for run in runs]
        low, high = share_interval(scenarios, hits, weights) if classified else NO_INTERVAL
        by_chance = math.fsum(weight * self.share_of(cluster) for cluster, weight in asked.items())
        by_shuffle = math.fsum(run.weight * asked.get(run.cluster or 0, 0) for run in classified)
        return AlignmentScore(
            logs=self.name,
            policy=runs[0].policy,
            style=runs[0].style,
            target_driver=target,
            n_runs=len(runs),
            n_classified=len(classified),
            n_aligned=len(aligned),
            n_outlying=sum(run.outlying for run in runs),
            alignment=_weight(aligned) / total if classified else None,
            ci_low=low,
            ci_high=high,
            alignment_over_classified=_weight(aligned) / counted if classified else None,
            chance=by_chance / total if classified else None,
            shuffled=by_shuffle / counted / total if len(asked) > 1 else None,
            best_constant=max(asked.values()) / total if len(asked) > 1 else None,
        )


def unclassified(runs: Sequence[AlignedRun]) -> Iterator[Problem]:
    counts = Counter((r.logs, r.target_driver, r.outcome) for r in runs if r.logs and not r.cluster)
    for (logs, target, outcome), count in counts.items():
        message = f"Runs counted as misses for {UNCLASSIFIED[outcome]}: {count:,}. See `aligned_runs`."
        message += " If they were not meant to be driven, set `suite`." * (outcome == "missing")
        yield Problem(item=f"{logs}/{target}", severity="warning", message=message)


def mostly_outlying(scores: Iterable[AlignmentScore]) -> Iterator[Problem]:
    for score in scores:
        if score.target_driver is None and score.n_outlying > MOST_OUTLYING * score.n_classified:
            message = (
                f"{score.n_outlying:,} of {score.n_classified:,} runs are unlike any log, so their clusters "
                "say little. Check that they drove the same routes as the logged drivers."
            )
            item = "/".join(filter(None, (score.logs, score.policy, score.style)))
            yield Problem(item=item, severity="warning", message=message)


def _weight(runs: Iterable[AlignedRun]) -> float:
    return math.fsum(run.weight for run in runs)
