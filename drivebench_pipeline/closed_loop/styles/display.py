"""Driving styles, alignment and ratings as printed tables and exported files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import result_sets_among
from drivebench_pipeline.closed_loop.routes import stages as routes
from drivebench_pipeline.closed_loop.routes.tables import ROUTE_BREAKDOWNS, ROUTE_LEADERBOARD, RouteBreakdown
from drivebench_pipeline.closed_loop.styles import stages as styles
from drivebench_pipeline.closed_loop.styles import tables
from drivebench_pipeline.closed_loop.styles.alignment import UNCLASSIFIED
from drivebench_pipeline.closed_loop.styles.logs import log_sources
from drivebench_pipeline.closed_loop.styles.tables import ALIGNMENT_SCORES, DRIVERS, StyleSummary
from drivebench_pipeline.domain.tables import R, Table
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import ABSENT, Cells, Printed, PrintedTable, number, span
from drivebench_pipeline.reporting.export import (
    TABLE_FORMATS,
    ExportRequest,
    FilesByFormat,
    TableFolder,
    table_files,
)
from drivebench_pipeline.storage.manifests import Partition

_ALWAYS_PRINTED = ("style_by_instruction", "alignment", "ratings")
_ELSE_ONE_OF = ("style_by_target", "driver_clusters", "style_by_policy", "style_by_driver")
_EXPORTED: tuple[Table[Any], ...] = (
    tables.STYLE_SUMMARIES,
    DRIVERS,
    tables.DRIVER_CLUSTERINGS,
    ALIGNMENT_SCORES,
    tables.RATING_SUMMARIES,
)
_ROUTES_SHOWN = 6
_METRICS_NOTE = (
    "Acceleration is averaged without its sign. Headway is the distance to a vehicle within 100 m ahead. A "
    "collision shortens a run, so travel time is also given for finished runs alone."
)
_ALIGNMENT_NOTE = (
    "The score is the share of runs that are nearest to their target driver's cluster. A run that cannot be "
    "classified counts as a miss. Chance is the score for driving like a random logged driver, and 'Best "
    "constant' is the highest score possible while ignoring the target. The algorithm is drivebench's own, "
    "so scores cannot be compared with Drive My Way's."
)
_CLUSTERS_NOTE = (
    "Stability is 1 if two halves of the scenarios give the same clusters, and about 0 by chance. 'Own logs' "
    "is the Alignment Score of the drivers themselves, on a held-out scenario."
)


class StyleResults:
    """The style tables of these sources, or of all, as the last run left them."""

    def __init__(self, project: Project, names: Sequence[str] = ()) -> None:
        self._project, self.sources = project, result_sets_among(project, names)

    def rows(self, table: Table[R]) -> list[tuple[str, R]]:
        """A table's rows, each with its source."""
        return [(s, row) for s in self.sources for row in self._project.lake.read(table, Partition(s))]

    def remarks(self) -> list[str]:
        """What a reader should know about the results."""
        consulted = {row.logs for _, row in self.rows(ALIGNMENT_SCORES)}
        sources = sorted({*self.sources, *(name for name in log_sources(self._project) if name in consulted)})
        remarks = []
        if stale := list(filter(self._is_stale, sources)):
            remarks.append(f"Partial: {', '.join(stale)} changed since the last run.")
        if synthetic := list(filter(self._is_synthetic, sources)):
            remarks.append(f"Synthetic drivers: {', '.join(synthetic)}.")
        if simulated := [source for source, row in self.rows(ROUTE_LEADERBOARD) if row.simulators]:
            remarks.append(f"Driven in another simulator than CARLA: {', '.join(simulated)}.")
        if None in consulted:
            remarks.append("Runs name target drivers. Add their logs as a source to get an Alignment Score.")
        return remarks

    def _is_synthetic(self, source: str) -> bool:
        return any(driver.synthetic for driver in self._project.lake.read(DRIVERS, Partition(source)))

    def _is_stale(self, source: str) -> bool:
        stages = routes.OF_ONE_SOURCE + styles.OF_ONE_SOURCE + styles.ACROSS_SOURCES
        return routes.is_stale(self._project, source, stages)


def style_tables(results: StyleResults, *, with_scores: bool = False) -> Iterator[tuple[str, PrintedTable]]:
    """The printed tables that have rows, by name. `with_scores` is for where no other table shows them."""
    styles = partial(_styles, results, with_scores)
    for name, title, cells, notes in (
        ("style_by_instruction", "Driving style by instruction", styles("style"), [_METRICS_NOTE]),
        ("style_by_target", "Driving style by target driver", styles("target_driver"), []),
        ("style_by_policy", "Driving style by policy", styles("policy"), []),
        ("style_by_driver", "The logged drivers", _drivers(results), []),
        ("driver_clusters", "Clusters of drivers", _clusterings(results), [_CLUSTERS_NOTE]),
        ("alignment", "Alignment Score", _alignment(results, by_target=False), [_ALIGNMENT_NOTE]),
        ("alignment_by_target", "Alignment Score by target driver", _alignment(results, by_target=True), []),
        ("unclassified", "Runs that could not be classified", _unclassified(results), []),
        ("ratings", "People's ratings of likeness, 1 to 10", _ratings(results), []),
    ):
        if cells:
            table = PrintedTable.of(title, cells, notes)
            yield name, table.without(table.empty_columns)


def printed_results(project: Project) -> Iterator[Printed]:
    """The most telling tables, and the remarks on them. The report holds every table."""
    results = StyleResults(project, project.options.sources)
    if found := dict(style_tables(results)):
        shown = [name for name in _ALWAYS_PRINTED if name in found]
        yield from (found[name] for name in shown or [name for name in _ELSE_ONE_OF if name in found][:1])
        yield from results.remarks()


def exported_results(project: Project, request: ExportRequest) -> FilesByFormat:
    """One folder of tables. They are no model's, so `--model` leaves them out."""
    if request.models or not request.wants(*TABLE_FORMATS):
        return {}
    results = StyleResults(project, request.sources)
    found, remarks = style_tables(results, with_scores=True), results.remarks()
    printed = {name: replace(table, notes=[*table.notes, *remarks]) for name, table in found}
    stored = {t.name: [{"source": s} | row.model_dump() for s, row in results.rows(t)] for t in _EXPORTED}
    return table_files([TableFolder("driving_styles", printed, stored, None)] if printed else [])


def _metrics(row: StyleSummary) -> dict[str, str]:
    return {
        "Measured": f"{row.n_measured} of {row.n_runs}",
        "Speed (m/s)": number(row.speed_mps),
        "Acceleration (m/s²)": number(row.acceleration_mps2),
        "Headway (m)": number(row.headway_m, decimals=1),
        "Lane changes": number(row.lane_changes),
        "Travel time (s)": number(row.travel_time_s, decimals=1),
        "If finished (s)": number(row.travel_time_finished_s, decimals=1),
    }


def _scores(row: RouteBreakdown) -> dict[str, str]:
    return {
        "Driving Score": number(row.driving_score),
        "Success (%)": number(row.success_rate, 100, decimals=1),
        "Efficiency": number(row.efficiency, decimals=1),
        "Comfort as upstream": number(row.comfort_upstream, 100, decimals=1),
    }


def _styles(results: StyleResults, with_scores: bool, dimension: str) -> list[Cells]:
    """The rows for one dimension. A policy that had instructions or targets has no mean of its own."""
    rows = results.rows(tables.STYLE_SUMMARIES)
    if dimension == "policy":
        conditioned = {source for source, row in rows if row.dimension != "policy"}
        rows = [(source, row) for source, row in rows if row.n_measured and source not in conditioned]
    breakdowns = results.rows(ROUTE_BREAKDOWNS) if with_scores else []
    scores = {(source, row.value): _scores(row) for source, row in breakdowns if row.dimension == dimension}
    return [
        {dimension.replace("_", " ").capitalize(): row.value, "Source": source}
        | scores.get((source, row.value), {})
        | _metrics(row)
        for source, row in rows
        if row.dimension == dimension
    ]


def _drivers(results: StyleResults) -> list[Cells]:
    summaries = {(source, row.value): row for source, row in results.rows(tables.STYLE_SUMMARIES)}
    return [
        {
            "Driver": row.driver,
            "Source": source,
            "Cluster": number(row.cluster, decimals=0),
            "Stated style": row.stated_style or ABSENT,
            "Own logs": number(row.held_out_alignment),
        }
        | _metrics(summaries[source, row.driver])
        for source, row in results.rows(tables.DRIVERS)
        if (source, row.driver) in summaries
    ]


def _clusterings(results: StyleResults) -> list[Cells]:
    return [
        {
            "Source": source,
            "Drivers": str(row.n_drivers),
            "Scenarios": str(row.n_scenarios),
            "Cluster sizes": ", ".join(map(str, row.cluster_sizes)),
            "Silhouette": number(row.silhouette),
            "Stability": number(row.stability),
            "Own logs": number(row.held_out_alignment),
            "Interval": span(row.held_out_ci_low, row.held_out_ci_high),
            "Chance": number(row.held_out_chance),
        }
        for source, row in results.rows(tables.DRIVER_CLUSTERINGS)
    ]


def _alignment(results: StyleResults, *, by_target: bool) -> list[Cells]:
    return [
        {
            "Target driver": row.target_driver or ABSENT,
            "Source": source,
            "Policy": row.policy if row.policy != source else ABSENT,
            "Style": row.style or ABSENT,
            "Logs": row.logs or ABSENT,
            "Alignment": number(row.alignment),
            "Interval": span(row.ci_low, row.ci_high),
            "Chance": number(row.chance),
            "Shuffled targets": number(row.shuffled),
            "Best constant": number(row.best_constant),
            "Runs": str(row.n_runs),
            "Unclassified": str(row.n_runs - row.n_classified),
            "Over classified": number(
                row.alignment_over_classified if row.n_classified < row.n_runs else None
            ),
            "Outlying": str(row.n_outlying),
        }
        for source, row in results.rows(tables.ALIGNMENT_SCORES)
        if bool(row.target_driver) == by_target and row.logs
    ]


def _unclassified(results: StyleResults) -> list[Cells]:
    groups = defaultdict(list)
    for source, run in results.rows(tables.ALIGNED_RUNS):
        if run.logs and not run.cluster:
            groups[source, run.target_driver or "", UNCLASSIFIED[run.outcome]].append(run.route_id)
    return [
        {
            "Source": source,
            "Target driver": target,
            "Reason": why,
            "Runs": str(len(ids)),
            "Routes": _listed(ids),
        }
        for (source, target, why), ids in sorted(groups.items())
    ]


def _ratings(results: StyleResults) -> list[Cells]:
    return [
        {
            "Target driver": row.target_driver,
            "Policy": row.policy or ABSENT,
            "Source": source,
            "Rating": number(row.rating, decimals=1),
            "Interval": span(row.ci_low, row.ci_high),
            "Ratings": str(row.n_ratings),
            "Raters": number(row.n_raters or None, decimals=0),
        }
        for source, row in results.rows(tables.RATING_SUMMARIES)
    ]


def _listed(routes: Sequence[str]) -> str:
    return first_few(sorted(set(routes), key=lambda route: (len(route), route)), _ROUTES_SHOWN)
