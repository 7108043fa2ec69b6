"""People's 1 to 10 ratings of likeness. They are only ever imported."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from drivebench_pipeline.closed_loop.routes.summaries import type_totals
from drivebench_pipeline.closed_loop.styles.layout import driver_named
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.domain.statistics import interval, ratio
from drivebench_pipeline.domain.styles import Rating, RatingSummary
from drivebench_pipeline.files import folded
from drivebench_pipeline.files.spreadsheets import number
from drivebench_pipeline.files.tables import is_total, read_table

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


def read_ratings(path: Path, drivers: Collection[str]) -> tuple[list[Rating], list[Problem]]:
    """A row without a usable rating is listed and left out, never rounded into range."""
    ratings, problems = [], []
    seen: set[tuple[str | None, ...]] = set()
    spellings: dict[tuple[str, str], str] = {}

    def first_spelling(column: str, name: str | None) -> str | None:
        return name and spellings.setdefault((column, " ".join(folded(name).split())), name)

    for count, (place, cells) in enumerate(read_table(path, _COLUMNS, ("driver", "rating")), start=1):
        item, text = place.replace(str(path), path.name), cells.get("rating", "")
        if text.casefold() in _NOT_RATED or any(is_total(cells.get(c, "")) for c in _WHO):
            message = "The row holds no rating of its own, and is left out."
            problems.append(Problem(item=item, severity="warning", message=message))
            continue
        match = _RATING.fullmatch(text)
        value = number(match[1]) if match else 0
        if not LOWEST <= value <= HIGHEST or "driver" not in cells:
            fault = f"{text[:40]!r} is no rating from 1 to 10" if "driver" in cells else "No driver is named"
            message = f"{fault}, so the row is left out. Correct or remove it."
            problems.append(Problem(item=item, severity="error", message=message))
            continue
        if not (driver := driver_named(cells["driver"], drivers)):
            message = f"The driver {cells['driver'][:40]!r} has no logs. The rating counts under that name."
            problems.append(Problem(item=item, severity="warning", message=message))
        rater, policy, route = (
            first_spelling(column, cells.get(column)) for column in ("rater", "policy", "route")
        )
        driver = driver or cells["driver"]
        if rater and route and (rater, policy, route, driver) in seen:
            message = "This rater has rated this drive before. Both count; remove one if it is a copy."
            problems.append(Problem(item=item, severity="warning", message=message))
        seen.add((rater, policy, route, driver))
        ratings.append(
            Rating(number=count, rater=rater, policy=policy, target_driver=driver, route=route, rating=value)
        )
    return ratings, problems


def rating_summaries(ratings: Iterable[Rating]) -> Iterator[RatingSummary]:
    """One rater's marks are not independent, so intervals resample raters."""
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
