"""How much a policy drives like its target driver: the Alignment Score, and people's ratings."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from drivebench_pipeline.closed_loop.routes.summaries import type_totals
from drivebench_pipeline.closed_loop.routes.tables import RunRow
from drivebench_pipeline.closed_loop.styles.clusters import (
    Population,
    centres_of,
    distances,
    farthest_log,
    features_of,
    is_long_enough,
    share_interval,
)
from drivebench_pipeline.closed_loop.styles.logs import driver_named
from drivebench_pipeline.closed_loop.styles.tables import (
    AlignedRun,
    AlignmentOutcome,
    AlignmentScore,
    Driver,
    DrivingStyle,
    LikenessRating,
    RatingSummary,
)
from drivebench_pipeline.domain.statistics import NO_INTERVAL, interval, ratio
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.files import folded
from drivebench_pipeline.files.tables import is_total, number, read_table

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
LOWEST, HIGHEST = 1, 10
_COLUMNS = {
    "driver": ("target driver", "driver id", "target"),
    "rating": ("rating 1-10", "score", "score 1-10", "similarity", "likeness", "grade"),
    "rater": ("rater id", "evaluator", "participant", "participant id", "annotator", "reviewer"),
    "policy": ("source", "model", "method"),
    "route": ("route id", "scenario", "scenario type"),
}
_RATING = re.compile(r"'?\+?(\d{1,2}(?:[.,]\d+)?(?:e[+-]?\d\d?)?)(?:\s*(?:/|out of|of)\s*10)?", re.IGNORECASE)
_WHO = ("rater", "driver")
_NOT_RATED = {"", "-", "–", "n/a", "na", "#n/a", "nan", "null", "none"}


class ReferenceLogs:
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
        """Return a run's target as the logs spell the name, if they know it."""
        return driver_named(run.target_driver or "", self._clusters)

    def _share_of(self, cluster: int | None) -> float:
        return float(np.mean(self._labels + 1 == cluster))

    def classify(self, run: DrivingStyle) -> AlignedRun:
        """Find the cluster that a run is nearest to, or why it has none."""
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
        """Give each policy and style its Alignment Score, for each target and for all together."""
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
        by_chance = math.fsum(weight * self._share_of(cluster) for cluster, weight in asked.items())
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
    """Warn of the runs that count as misses because they could not be classified."""
    counts = Counter((r.logs, r.target_driver, r.outcome) for r in runs if r.logs and not r.cluster)
    for (logs, target, outcome), count in counts.items():
        message = f"Runs counted as misses for {UNCLASSIFIED[outcome]}: {count:,}. See `aligned_runs`."
        if outcome == "missing":
            message += " If they were not meant to be driven, set `suite`."
        yield Problem(item=f"{logs}/{target}", severity="warning", message=message)


def mostly_outlying(scores: Iterable[AlignmentScore]) -> Iterator[Problem]:
    """Warn of the scores that rest on many runs unlike any log."""
    for score in scores:
        if score.target_driver is None and score.n_outlying > MOST_OUTLYING * score.n_classified:
            message = (
                f"{score.n_outlying:,} of {score.n_classified:,} runs are unlike any log, so their clusters "
                "say little. Check that they drove the same routes as the logged drivers."
            )
            item = "/".join(filter(None, (score.logs, score.policy, score.style)))
            yield Problem(item=item, severity="warning", message=message)


def read_ratings(path: Path, drivers: Collection[str]) -> tuple[list[LikenessRating], list[Problem]]:
    """Import people's ratings from 1 to 10. An unusable one is listed and left out, never rounded."""
    ratings, problems = [], []
    seen: set[tuple[str | None, ...]] = set()
    spellings: dict[tuple[str, str], str] = {}

    def first_spelling(column: str, name: str | None) -> str | None:
        return name and spellings.setdefault((column, " ".join(folded(name).split())), name)

    def report(place: str, message: str, severity: Literal["warning", "error"] = "warning") -> None:
        problems.append(Problem(item=place.replace(str(path), path.name), severity=severity, message=message))

    for count, (place, cells) in enumerate(read_table(path, _COLUMNS, ("driver", "rating")), start=1):
        text = cells.get("rating", "")
        if text.casefold() in _NOT_RATED or any(is_total(cells.get(c, "")) for c in _WHO):
            report(place, "The row holds no rating of its own, and is left out.")
            continue
        match = _RATING.fullmatch(text)
        value = number(match[1]) if match else 0
        if not LOWEST <= value <= HIGHEST or "driver" not in cells:
            fault = (
                f"{text[:40]!r} is not a rating from 1 to 10" if "driver" in cells else "No driver is named"
            )
            report(place, f"{fault}, so the row is left out. Correct or remove it.", "error")
            continue
        if not (driver := driver_named(cells["driver"], drivers)):
            driver = cells["driver"]
            report(place, f"The driver {driver[:40]!r} has no logs. The rating counts under that name.")
        rater, policy, route = (first_spelling(c, cells.get(c)) for c in ("rater", "policy", "route"))
        if rater and route and (rater, policy, route, driver) in seen:
            report(place, "This rater has rated this drive before. Both count; remove one if it is a copy.")
        seen.add((rater, policy, route, driver))
        ratings.append(
            LikenessRating(
                number=count, rater=rater, policy=policy, target_driver=driver, route=route, rating=value
            )
        )
    return ratings, problems


def rating_summaries(ratings: Iterable[LikenessRating]) -> Iterator[RatingSummary]:
    """Average the ratings. One rater's are not independent, so intervals resample raters."""
    groups = defaultdict(list)
    for rating in ratings:
        groups[rating.policy, rating.target_driver].append(rating)
    for (policy, driver), group in groups.items():
        totals = type_totals([r.rater or "" for r in group], [r.rating for r in group], [1] * len(group))
        low, high = interval(totals, ratio)
        yield RatingSummary(
            policy=policy,
            target_driver=driver,
            n_ratings=len(group),
            n_raters=len({rating.rater for rating in group if rating.rater}),
            rating=float(ratio(totals.sum(axis=0))),
            ci_low=low,
            ci_high=high,
        )


def _weight(runs: Iterable[AlignedRun]) -> float:
    return math.fsum(run.weight for run in runs)
