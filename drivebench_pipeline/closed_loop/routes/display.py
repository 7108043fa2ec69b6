"""Route scores as printed tables, with sources grouped by what they drove."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from drivebench_pipeline.closed_loop.result_sets import result_sets_among
from drivebench_pipeline.closed_loop.routes.stages import RouteComparisonsStage, is_stale, standings
from drivebench_pipeline.closed_loop.routes.tables import (
    ROUTE_BREAKDOWNS,
    ROUTE_COMPARISONS,
    ROUTE_LOSSES,
    RouteComparison,
    RouteStanding,
    RouteSummary,
)
from drivebench_pipeline.domain.statistics import rank_among
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import ABSENT, PrintedTable, number, p_value, span
from drivebench_pipeline.storage.manifests import Partition


# MERGED Sources grouped by what they drove, and ranked within each group.
@dataclass(frozen=True)
class RouteRanking:
    """Sources whose scores compare, best first."""

    rows: Mapping[str, RouteStanding]

    name: str
    """For files."""

    @property
    def partial(self) -> set[str]:
        return {source for source, row in self.rows.items() if row.partial}

    @property
    def title(self) -> str:
        row = next(iter(self.rows.values()))
        ending = ", the first collision ends a route" * (row.protocol == "first_collision")
        return f"{row.suite} ({row.n_routes:,} routes{ending})"

    @property
    def caveats(self) -> list[str]:
        simulators = ", ".join(sorted({name for row in self.rows.values() for name in row.simulators}))
        partial = ", ".join(sorted(self.partial))
        return [
            *[f"Driven in {simulators}, so not comparable with CARLA's scores."] * bool(simulators),
            *[f"Partial and unranked: {partial}."] * bool(partial),
        ]

    def comparisons(self, project: Project, source: str) -> list[RouteComparison]:
        """None if a run of only some sources has left them behind."""
        if why_stale(project, RouteComparisonsStage(), Partition(source)):
            return []
        return [
            row.model_copy(update={"partial": row.partial or bool({source, row.versus} & self.partial)})
            for row in project.lake.read(ROUTE_COMPARISONS, Partition(source))
        ]

    def rank(self, source: str) -> int | None:
        costs = {name: -row.driving_score for name, row in self.rows.items() if not row.partial}
        return rank_among(costs[source], list(costs.values())) if source in costs else None


def route_rankings(project: Project, names: Sequence[str] = ()) -> list[RouteRanking]:
    """Of these sources, or of all. A result that has gone stale since the last run is partial too."""
    sources = result_sets_among(project, names)
    rows = {name: row for name, row in standings(project).items() if name in sources}
    rows |= {
        name: rows[name].model_copy(update={"partial": True}) for name in rows if is_stale(project, name)
    }
    grouped: dict[object, dict[str, RouteStanding]] = defaultdict(dict)
    for name in sorted(rows, key=lambda name: (rows[name].partial, -rows[name].driving_score, name)):
        grouped[rows[name].field][name] = rows[name]
    firsts = [next(iter(group.values())) for group in grouped.values()]
    names = [row.suite + "_first_collision" * (row.protocol == "first_collision") for row in firsts]
    found = [
        RouteRanking(group, name + f"_{row.suite_fingerprint[:6]}" * (names.count(name) > 1))
        for group, row, name in zip(grouped.values(), firsts, names, strict=True)
    ]
    return sorted(found, key=lambda field: field.name)


# MERGED The scores laid out for reading, in the terminal and in exports. Each figure says which reading it is.
Cells = Mapping[str, str]
_CAUSES_SHOWN = 3
_NOTES = {
    "route_leaderboard": "Missing routes count as zero; 'over present' leaves them out. Intervals are 95 % "
    "and resample scenario types; there are none below ten types.",
    "route_abilities": "Over present routes, as upstream. Junction thresholds make a range exact.",
    "route_motion": "Capped efficiency gives nothing for speeding or unfinished distance. Corrected comfort "
    "has its units put right. Comfort needs telemetry.",
    "route_first_collision": "'At most' marks an upper bound.",
    "route_comparisons": "Paired by route and clustered by scenario type; p is Holm-corrected.",
}


def route_tables(project: Project, field: RouteRanking) -> Iterator[tuple[str, PrintedTable]]:
    rows = field.rows.items()
    for name, title, cells in (
        ("route_leaderboard", "Driving", [_scores(field, source) for source in field.rows]),
        ("route_abilities", "Abilities (%)", [_abilities(s, row) for s, row in rows if _tests_any(row)]),
        ("route_motion", "Efficiency and comfort (%)", [{"Source": s} | _motion(row) for s, row in rows]),
        ("route_first_collision", "First-collision scores", [{"Source": s} | _readings(r) for s, r in rows]),
        ("route_styles", "By style instruction", _groups(project, field, "style")),
        ("route_target_drivers", "By target driver", _groups(project, field, "target_driver")),
        ("route_policies", "By policy", _groups(project, field, "policy")),
        (
            "route_losses",
            "Largest losses of points",
            [row for source in field.rows for row in _losses(project, source)],
        ),
        ("route_comparisons", "Differences in Driving Score", _differences(project, field)),
    ):
        if cells:
            notes = [*filter(None, [_NOTES.get(name)]), *field.caveats]
            yield (
                name,
                PrintedTable(
                    f"{title} on {field.title}", list(cells[0]), [list(c.values()) for c in cells], notes
                ),
            )


def _scores(field: RouteRanking, source: str) -> Cells:
    row = field.rows[source]
    return {
        "Rank": str(field.rank(source) or "partial"),
        "Source": source,
        "Driving Score": number(row.driving_score),
        "Interval": span(row.driving_score_ci_low, row.driving_score_ci_high, decimals=1),
        "Over present": number(row.driving_score_over_present),
        "Success (%)": f"{number(row.success_rate, 100)} ({round(row.n_success, 2):g})",
        "Missing": str(row.n_missing),
        "Crashed": str(row.n_crashed),
    }


def _tests_any(row: RouteStanding) -> bool:
    scores = row.overtaking, row.merging, row.emergency_brake, row.give_way, row.traffic_signs_low
    return any(score is not None for score in scores)


def _abilities(source: str, row: RouteStanding) -> Cells:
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
    at_impact, zeroed = number(row.first_collision_score), number(row.zero_on_violation_score)
    return {
        "Completion at impact × penalty": "at most " * row.first_collision_is_upper_bound + at_impact,
        "Zero on any violation": "at most " * row.zero_on_violation_is_upper_bound + zeroed,
    }


def _groups(project: Project, field: RouteRanking, dimension: str) -> list[Cells]:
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
        for source in field.rows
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


def _differences(project: Project, field: RouteRanking) -> list[Cells]:
    order = list(field.rows)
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
        for row in field.comparisons(project, source)
        if row.metric == "driving_score" and row.versus in order[place:]
    ]
