"""Sources grouped by what they drove, and ranked within each group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from drivebench_pipeline.closed_loop.result_sets import result_sets_among
from drivebench_pipeline.closed_loop.routes.stages import is_stale
from drivebench_pipeline.closed_loop.routes.summary_stages import RouteComparisonsStage, standings
from drivebench_pipeline.domain.route_summaries import RouteComparison, RouteStanding
from drivebench_pipeline.domain.statistics import rank_among
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.routes import ROUTE_COMPARISONS


@dataclass(frozen=True)
class Field:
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


def fields(project: Project, names: Sequence[str] = ()) -> list[Field]:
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
        Field(group, name + f"_{row.suite_fingerprint[:6]}" * (names.count(name) > 1))
        for group, row, name in zip(grouped.values(), firsts, names, strict=True)
    ]
    return sorted(found, key=lambda field: field.name)
