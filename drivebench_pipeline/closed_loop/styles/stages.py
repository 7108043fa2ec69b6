"""From style metrics to clusters of drivers, and from those to each policy's Alignment Score."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from drivebench_pipeline.closed_loop.result_sets import per_result_set
from drivebench_pipeline.closed_loop.styles.alignment import (
    ReferenceLogs,
    mostly_outlying,
    rating_summaries,
    read_ratings,
    unclassified,
)
from drivebench_pipeline.closed_loop.styles.clusters import (
    Population,
    best_count,
    cluster,
    clustering_row,
    held_out,
    is_long_enough,
)
from drivebench_pipeline.closed_loop.styles.logs import (
    DriverLogFiles,
    log_sources,
    logs_of,
    read_profile,
    stated_style,
)
from drivebench_pipeline.closed_loop.styles.metrics import DrivingStylesStage, StyleSummariesStage
from drivebench_pipeline.closed_loop.styles.tables import (
    ALIGNED_RUNS,
    ALIGNMENT_SCORES,
    DRIVER_CLUSTERINGS,
    DRIVERS,
    DRIVING_STYLES,
    RATING_SUMMARIES,
    RATINGS,
    AlignedRun,
    AlignmentScore,
    Driver,
    DrivingStyle,
)
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project, ProjectReader
from drivebench_pipeline.storage.cache import kept_digest
from drivebench_pipeline.storage.manifests import Partition


class DriversStage(Stage[None]):
    """Clusters the drivers of a source of logs."""

    name = "drivers"
    version = 1
    partitioning = per_result_set("driver_logs")
    reads = (DRIVING_STYLES,)
    reads_files = ("sources",)
    writes = (DRIVERS, DRIVER_CLUSTERINGS)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        source = logs_of(inputs, inputs.source)
        return {"profiles": source.profile_digests, "clusters": source.entry.clusters}

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        source, logs = logs_of(inputs, inputs.source), inputs.rows(DRIVING_STYLES)
        population, problems = Population(logs), list(_too_short(logs))
        habits = population.habits()
        labels = cluster(habits, source.entry.clusters or best_count(habits))
        found: dict[str, dict[str, Any]] = {}
        clusterings = []
        if labels.any():
            hits, chances = held_out(population, int(labels.max()) + 1)
            clusterings.append(clustering_row(population, labels, hits, chances))
            for driver, label, own in zip(population.drivers, labels, hits, strict=True):
                share = float(np.nanmean(own)) if np.isfinite(own).any() else None
                found[driver] = {"cluster": int(label) + 1, "held_out_alignment": share}
        else:
            message = "There are no clusters: no two drivers differ on a scenario that both drove."
            problems.append(Problem(item=inputs.source, severity="warning", message=message))
        n_logs = dict(zip(population.drivers, population.drove.sum(axis=1).tolist(), strict=True))
        drivers = []
        for name in source.drivers:
            columns = found.get(name, {}) | _stated(source, name, problems)
            drivers.append(Driver(driver=name, n_logs=n_logs.get(name, 0), **columns))
        return Result(unit.key, {DRIVERS: drivers, DRIVER_CLUSTERINGS: clusterings}, problems)


class RatingsStage(Stage[None]):
    """Imports the ratings that come with a source of logs."""

    name = "ratings"
    version = 1
    partitioning = per_result_set("driver_logs")
    reads_files = ("sources",)
    writes = (RATINGS, RATING_SUMMARIES)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        source = logs_of(inputs, inputs.source)
        file = source.ratings and [source.ratings.name, kept_digest(source.ratings, inputs.cache_dir)]
        return {"ratings": file, "drivers": file and list(source.drivers)}

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        source = logs_of(inputs, inputs.source)
        ratings, problems = read_ratings(source.ratings, source.drivers) if source.ratings else ([], [])
        summaries = list(rating_summaries(ratings))
        return Result(unit.key, {RATINGS: ratings, RATING_SUMMARIES: summaries}, problems)


class AlignmentStage(Stage[None]):
    """Scores how well a source's runs match their target drivers."""

    name = "alignment_scores"
    version = 2
    partitioning = per_result_set("bench2drive")
    reads = (DRIVING_STYLES,)
    consults = (DRIVERS,)
    writes = (ALIGNED_RUNS, ALIGNMENT_SCORES)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        files = (inputs.file_keys((DRIVING_STYLES, DRIVERS), Partition(name)) for name in log_sources(inputs))
        return {"driver logs": [key for keys in files for key in keys]}

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        drives = inputs.rows(DRIVING_STYLES)
        runs = [run for run in drives if run.target_driver and run.fault is None]
        rows: list[AlignedRun] = []
        scores: list[AlignmentScore] = []
        for reference in _references(inputs, runs) if runs else ():
            rows += (classified := [reference.classify(run) for run in runs])
            scores += reference.scores(classified)
        problems = [*unclassified(rows), *mostly_outlying(scores)]
        return Result(unit.key, {ALIGNED_RUNS: rows, ALIGNMENT_SCORES: scores}, problems)


_STYLES, _DRIVERS, _RATINGS = DrivingStylesStage(), DriversStage(), RatingsStage()
OF_ONE_SOURCE: tuple[Stage[Any], ...] = (_STYLES, StyleSummariesStage(), _DRIVERS, _RATINGS)
ACROSS_SOURCES: tuple[Stage[Any], ...] = (AlignmentStage(),)


def check_sources(project: Project) -> None:
    """Raise `InputError` for an unusable source, before any row is touched."""
    for name in _RATINGS.partitioning.sources(project):
        for partition in _RATINGS.partitions(project, name):
            source = logs_of(project, name)
            source.check_clusters()
            if why_stale(project, _DRIVERS, partition) + why_stale(project, _STYLES, partition):
                source.check_logs()
            if source.ratings and why_stale(project, _RATINGS, partition):
                read_ratings(source.ratings, source.drivers)


def _too_short(logs: Sequence[DrivingStyle]) -> Iterator[Problem]:
    for log in logs:
        if log.status == "measured" and not is_long_enough(log):
            message = "The log is under a second long or has no speed, so clustering leaves it out."
            yield Problem(item=f"{log.driver}/{log.route_id}", severity="warning", message=message)


def _stated(source: DriverLogFiles, driver: str, problems: list[Problem]) -> dict[str, Any]:
    """Read a profile's style and whether it is synthetic. The rest, such as age and health, is not kept."""
    path = source.drivers[driver].profile
    try:
        profile = read_profile(path) if path else {}
    except InputError as error:
        problems.append(Problem(item=driver, severity="error", message=source.within(error)))
        profile = {}
    return {"stated_style": stated_style(profile), "synthetic": profile.get("synthetic") is True}


def _references(project: ProjectReader, runs: Sequence[DrivingStyle]) -> list[ReferenceLogs]:
    """The sources of logs that know one of the targets. Failing that, the runs are still listed."""
    read = project.read
    found = [
        ReferenceLogs(name, read(DRIVERS, Partition(name)), read(DRIVING_STYLES, Partition(name)))
        for name in log_sources(project)
        if project.files(DRIVERS, Partition(name))
    ]
    knowing = [reference for reference in found if any(map(reference.driver_of, runs))]
    return knowing or found[:1] or [ReferenceLogs(None, [], [])]
