"""Route scores as printed tables and exported files, with sources grouped by what they drove."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import result_sets_among
from drivebench_pipeline.closed_loop.routes.stages import RouteComparisonsStage, is_stale, route_scores
from drivebench_pipeline.closed_loop.routes.tables import (
    ROUTE_ABILITIES,
    ROUTE_BREAKDOWNS,
    ROUTE_COMPARISONS,
    ROUTE_LEADERBOARD,
    ROUTE_LOSSES,
    RouteComparison,
    RouteScores,
    RouteSummary,
)
from drivebench_pipeline.domain.statistics import rank_among
from drivebench_pipeline.domain.tables import Json, Row, Table
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import ABSENT, Cells, Printed, PrintedTable, number, p_value, span
from drivebench_pipeline.reporting.export import (
    TABLE_FORMATS,
    ExportRequest,
    FilesByFormat,
    TableFolder,
    table_files,
)
from drivebench_pipeline.storage.manifests import Partition

_ROUTES_SHOWN = 12
_EXPORTED_AS_STORED: tuple[Table[Any], ...] = (ROUTE_ABILITIES, ROUTE_BREAKDOWNS, ROUTE_LOSSES)
_CAUSES_SHOWN = 3
_NOTES = {
    "route_leaderboard": (
        "Missing routes count as zero, except in 'Over present', which leaves them out. The 95 % intervals "
        "resample scenario types, and need ten of them."
    ),
    "route_abilities": (
        "As in Bench2Drive, missing routes are left out. A score is shown as a range until you give "
        "junction thresholds."
    ),
    "route_motion": (
        "Capped efficiency gives no credit for speeding or for distance not driven. Corrected comfort fixes "
        "the units in Bench2Drive's formula. Comfort needs telemetry."
    ),
    "route_first_collision": "'At most' marks an upper bound.",
    "route_comparisons": (
        "Drivers are compared route by route, with routes clustered by scenario type. p is corrected for "
        "multiple comparisons (Holm)."
    ),
}


@dataclass(frozen=True)
class RouteRanking:
    """Sources whose scores compare, best first."""

    rows: Mapping[str, RouteScores]
    name: str
    """Of its folder in an export."""

    @property
    def partial(self) -> set[str]:
        return {source for source, row in self.rows.items() if row.partial}

    @property
    def title(self) -> str:
        row = next(iter(self.rows.values()))
        ending = ", the first collision ends a route" if row.protocol == "first_collision" else ""
        return f"{row.suite} ({row.n_routes:,} routes{ending})"

    @property
    def caveats(self) -> list[str]:
        simulators = ", ".join(sorted({name for row in self.rows.values() for name in row.simulators}))
        caveats = [f"Driven in {simulators}, so not comparable with CARLA's scores."] if simulators else []
        if self.partial:
            caveats.append(f"Partial and unranked: {', '.join(sorted(self.partial))}.")
        return caveats

    def comparisons(self, project: Project, source: str) -> list[RouteComparison]:
        """A source's comparisons with the others; none if a run of only some sources left them behind."""
        if why_stale(project, RouteComparisonsStage(), Partition(source)):
            return []
        return [
            row.model_copy(update={"partial": row.partial or bool({source, row.versus} & self.partial)})
            for row in project.lake.read(ROUTE_COMPARISONS, Partition(source))
        ]

    def rank(self, source: str) -> int | None:
        """A source's rank by Driving Score; None while it is partial."""
        costs = {name: -row.driving_score for name, row in self.rows.items() if not row.partial}
        return rank_among(costs[source], list(costs.values())) if source in costs else None


def route_rankings(project: Project, names: Sequence[str] = ()) -> list[RouteRanking]:
    """These sources, or all, grouped by what they drove. One that has gone stale since its run is partial."""
    sources = result_sets_among(project, names)
    rows = {name: row for name, row in route_scores(project).items() if name in sources}
    rows |= {
        name: rows[name].model_copy(update={"partial": True}) for name in rows if is_stale(project, name)
    }
    grouped: dict[object, dict[str, RouteScores]] = defaultdict(dict)
    for name in sorted(rows, key=lambda name: (rows[name].partial, -rows[name].driving_score, name)):
        grouped[rows[name].field][name] = rows[name]
    firsts = [next(iter(group.values())) for group in grouped.values()]
    names = [
        f"{row.suite}_first_collision" if row.protocol == "first_collision" else row.suite for row in firsts
    ]
    found = [
        RouteRanking(group, f"{name}_{row.suite_fingerprint[:6]}" if names.count(name) > 1 else name)
        for group, row, name in zip(grouped.values(), firsts, names, strict=True)
    ]
    return sorted(found, key=lambda ranking: ranking.name)


def route_tables(project: Project, ranking: RouteRanking) -> Iterator[tuple[str, PrintedTable]]:
    """A ranking's printed tables that have rows, by name. Each figure says which reading it is."""
    rows = ranking.rows.items()
    for name, title, cells in (
        ("route_leaderboard", "Driving", [_scores(ranking, source) for source in ranking.rows]),
        ("route_abilities", "Abilities (%)", [_abilities(s, row) for s, row in rows if _tests_any(row)]),
        ("route_motion", "Efficiency and comfort (%)", [{"Source": s} | _motion(row) for s, row in rows]),
        ("route_first_collision", "First-collision scores", [{"Source": s} | _readings(r) for s, r in rows]),
        ("route_styles", "By style instruction", _groups(project, ranking, "style")),
        ("route_target_drivers", "By target driver", _groups(project, ranking, "target_driver")),
        ("route_policies", "By policy", _groups(project, ranking, "policy")),
        (
            "route_losses",
            "Largest losses of points",
            [row for source in ranking.rows for row in _losses(project, source)],
        ),
        ("route_comparisons", "Differences in Driving Score", _differences(project, ranking)),
    ):
        if cells:
            notes = [*filter(None, [_NOTES.get(name)]), *ranking.caveats]
            table = PrintedTable.of(f"{title} on {ranking.title}", cells, notes)
            partial = [place for place, row in enumerate(cells) if row.get("Source") in ranking.partial]
            yield (
                name,
                table.with_best(
                    partial, ["Driving Score", "Success (%)"] if name == "route_leaderboard" else []
                ),
            )


def printed_results(project: Project) -> Iterator[Printed]:
    """The main tables of each ranking, and the routes that need a look. The report holds every table."""
    rankings = route_rankings(project, project.options.sources)
    for ranking in rankings:
        shown = {"route_abilities", "route_motion"}
        if any(row.protocol == "first_collision" for row in ranking.rows.values()):
            shown.add("route_first_collision")
        for name, table in route_tables(project, ranking):
            if name == "route_leaderboard":
                yield table
                yield from _doubtful_routes(ranking)
            elif name in shown:
                yield replace(table, notes=[_NOTES[name]])
    if rankings:
        yield (
            "`drivebench report` also shows where points were lost, paired comparisons, and scores by style "
            "or driver."
        )


def exported_results(project: Project, request: ExportRequest) -> FilesByFormat:
    """A folder of tables for each suite and protocol. They are no model's, so `--model` leaves them out."""
    if request.models or not request.wants(*TABLE_FORMATS):
        return {}
    rankings = route_rankings(project, request.sources)
    for source in sorted(source for ranking in rankings for source in ranking.partial):
        request.warn(
            f"the results of {source} are labelled partial. `drivebench run` finishes them or says why not."
        )
    return table_files(
        [TableFolder(r.name, dict(route_tables(project, r)), _stored_rows(project, r), " ") for r in rankings]
    )


def _stored_rows(project: Project, ranking: RouteRanking) -> dict[str, list[Json]]:
    tables: dict[str, list[Json]] = defaultdict(list)
    for source, standing in ranking.rows.items():
        own: dict[str, Sequence[Row]] = {
            ROUTE_LEADERBOARD.name: [standing],
            ROUTE_COMPARISONS.name: ranking.comparisons(project, source),
        }
        for table in _EXPORTED_AS_STORED:
            own[table.name] = project.lake.read(table, Partition(source))
        for name, rows in own.items():
            tables[name] += [{"source": source} | row.model_dump() for row in rows]
    return tables


def _doubtful_routes(ranking: RouteRanking) -> Iterator[str]:
    for source, row in ranking.rows.items():
        lists = {
            "missing": row.missing_routes,
            "crashed": row.crashed_routes,
            "duplicate": row.duplicate_routes,
            "stored scores disagree": row.disagreeing_routes,
        }
        yield from (
            f"{source}, {what}: {first_few(ids, _ROUTES_SHOWN)}" for what, ids in lists.items() if ids
        )


def _scores(ranking: RouteRanking, source: str) -> Cells:
    row = ranking.rows[source]
    return {
        "Rank": str(ranking.rank(source) or "partial"),
        "Source": source,
        "Driving Score": number(row.driving_score),
        "Interval": span(row.driving_score_ci_low, row.driving_score_ci_high, decimals=1),
        "Over present": number(row.driving_score_over_present),
        "Success (%)": f"{number(row.success_rate, 100)} ({round(row.n_success, 2):g})",
        "Missing": str(row.n_missing),
        "Crashed": str(row.n_crashed),
    }


def _tests_any(row: RouteScores) -> bool:
    scores = row.overtaking, row.merging, row.emergency_brake, row.give_way, row.traffic_signs_low
    return any(score is not None for score in scores)


def _abilities(source: str, row: RouteScores) -> Cells:
    return {
        "Source": source,
        "Overtaking": number(row.overtaking, 100),
        "Merging": number(row.merging, 100),
        "Emergency brake": number(row.emergency_brake, 100),
        "Give way": number(row.give_way, 100),
        "Traffic signs": span(row.traffic_signs_low, row.traffic_signs_high, 100),
        "Rule": row.traffic_signs_rule,
        "Mean": span(row.ability_mean_low, row.ability_mean_high, 100),
    }


def _motion(row: RouteSummary) -> dict[str, str]:
    return {
        "Efficiency (routes)": f"{number(row.efficiency)} ({row.n_efficiency_routes})",
        "Capped": number(row.efficiency_capped),
        "Comfort as upstream (routes)": f"{number(row.comfort_upstream, 100)} ({row.n_comfort_routes})",
        "Corrected": number(row.comfort_corrected, 100),
        "Corrected, moving": number(row.comfort_moving, 100),
    }


def _readings(row: RouteSummary) -> dict[str, str]:
    def cell(score: float | None, is_upper_bound: bool) -> str:
        return f"at most {number(score)}" if is_upper_bound else number(score)

    return {
        "Completion at impact × penalty": cell(row.first_collision_score, row.first_collision_is_upper_bound),
        "Zero on any violation": cell(row.zero_on_violation_score, row.zero_on_violation_is_upper_bound),
    }


def _groups(project: Project, ranking: RouteRanking, dimension: str) -> list[Cells]:
    return [
        {
            "Source": source,
            dimension.replace("_", " ").capitalize(): row.value,
            "Driving Score": number(row.driving_score),
            "Success (%)": number(row.success_rate, 100),
            "Missing": str(row.n_missing),
            "Efficiency": number(row.efficiency),
            "Comfort as upstream": number(row.comfort_upstream, 100),
            "Corrected": number(row.comfort_corrected, 100),
        }
        | _readings(row)
        for source in ranking.rows
        for row in project.lake.read(ROUTE_BREAKDOWNS, Partition(source))
        if row.dimension == dimension
    ]


def _losses(project: Project, source: str) -> list[Cells]:
    by_cause: dict[str, float] = defaultdict(float)
    by_type: dict[str, float] = defaultdict(float)
    for row in project.lake.read(ROUTE_LOSSES, Partition(source)):
        by_cause[row.cause] += row.points_lost
        by_type[row.scenario_type] += row.points_lost

    causes, types = (Counter(points).most_common(_CAUSES_SHOWN) for points in (by_cause, by_type))
    return [
        {
            "Source": source,
            "By cause": cause,
            "Points": number(by_cause.get(cause)),
            "By scenario type": kind,
            "Points there": number(by_type.get(kind)),
        }
        for (cause, _), (kind, _) in zip_longest(causes, types, fillvalue=(ABSENT, 0))
    ]


def _differences(project: Project, ranking: RouteRanking) -> list[Cells]:
    order = list(ranking.rows)
    return [
        {
            "Source": source,
            "Versus": row.versus,
            "Difference": f"{row.difference:+.2f}",
            "Interval": span(row.ci_low, row.ci_high, decimals=1),
            "Better": str(row.n_better),
            "Worse": str(row.n_worse),
            "p": p_value(row.p_holm),
        }
        for place, source in enumerate(order)
        for row in ranking.comparisons(project, source)
        if row.metric == "driving_score" and row.versus in order[place:]
    ]
