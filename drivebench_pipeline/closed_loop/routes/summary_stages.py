"""The stages that sum up runs. They read only tables, never a source's files."""

from collections.abc import Mapping
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import WholeSourceStage, result_sets
from drivebench_pipeline.closed_loop.routes.ability_scores import ability_columns, ability_rows
from drivebench_pipeline.closed_loop.routes.comparisons import comparisons
from drivebench_pipeline.closed_loop.routes.inputs import inputs_of
from drivebench_pipeline.closed_loop.routes.losses import losses
from drivebench_pipeline.closed_loop.routes.suites import RELEASE_4
from drivebench_pipeline.closed_loop.routes.summaries import Runs, breakdowns, mean, routes_where, summary
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.route_summaries import RouteStanding
from drivebench_pipeline.engine.stage import Result, Rows, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.routes import (
    INFRACTIONS,
    ROUTE_ABILITIES,
    ROUTE_BREAKDOWNS,
    ROUTE_COMPARISONS,
    ROUTE_FILES,
    ROUTE_LEADERBOARD,
    ROUTE_LOSSES,
    ROUTE_RUNS,
)


def counted_runs(project: Project, source: str) -> Runs:
    return [run for run in project.lake.read(ROUTE_RUNS, Partition(source)) if run.fault is None]


def standings(project: Project) -> dict[str, RouteStanding]:
    """Of the sources that are configured and scored."""
    rows = {name: project.lake.read(ROUTE_LEADERBOARD, Partition(name)) for name in result_sets(project)}
    return {name: found[0] for name, found in rows.items() if found}


class RouteLeaderboardStage(WholeSourceStage):
    name = "route_leaderboard"
    version = 1
    kinds = ("bench2drive",)
    reads = (ROUTE_FILES, ROUTE_RUNS, INFRACTIONS)
    writes = (ROUTE_LEADERBOARD, ROUTE_ABILITIES, ROUTE_BREAKDOWNS, ROUTE_LOSSES)

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return {"Traffic_Signs rule": inputs_of(project, partition.source).entry.traffic_signs_rule}

    def compute_one(self, project: Project, partition: Partition, unit: Unit[None]) -> Result:
        runs = counted_runs(project, partition.source)
        if not runs:
            return Result(unit.key)
        abilities, values = list(ability_rows(runs)), summary(runs) | _particulars(runs)
        own_rule = inputs_of(project, partition.source).entry.traffic_signs_rule
        values |= ability_columns(abilities, own_rule or ("0.0.4" if runs[0].suite == RELEASE_4 else "0.0.3"))
        files = project.lake.read(ROUTE_FILES, partition)
        damaged = any(file.kind == "unreadable" or file.n_invalid for file in files)
        rows: Rows = {
            ROUTE_LEADERBOARD: [RouteStanding(**values, partial=damaged and values["n_missing"] > 0)],
            ROUTE_ABILITIES: abilities,
            ROUTE_BREAKDOWNS: breakdowns(runs),
            ROUTE_LOSSES: losses(runs, project.lake.read(INFRACTIONS, partition)),
        }
        return Result(unit.key, rows)


def _particulars(runs: Runs) -> dict[str, Any]:
    is_first_collision = all(run.protocol == "first_collision" for run in runs)
    return {
        "suite": runs[0].suite,
        "suite_fingerprint": fingerprint({(run.route_id, run.scenario_type) for run in runs})[:16],
        "protocol": "first_collision" if is_first_collision else "standard",
        "simulators": sorted({run.simulator for run in runs if run.simulator}),
        "n_runs": sum(run.is_present for run in runs),
        "driving_score_recomputed": mean(runs, "recomputed_score"),
        "missing_routes": routes_where(runs, lambda run: not run.is_present),
        "crashed_routes": routes_where(runs, lambda run: run.outcome == "crashed"),
        "duplicate_routes": routes_where(runs, lambda run: run.n_duplicates),
        "disagreeing_routes": routes_where(runs, lambda run: run.scores_disagree),
    }


class RouteComparisonsStage(WholeSourceStage):
    name = "route_comparisons"
    version = 1
    kinds = ("bench2drive",)
    consults = (ROUTE_RUNS, ROUTE_LEADERBOARD)
    writes = (ROUTE_COMPARISONS,)

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        sources = result_sets(project)
        return {
            table.name: [file.key for held, file in project.lake.files(table) if held.source in sources]
            for table in self.consults
        }

    def compute_one(self, project: Project, partition: Partition, unit: Unit[None]) -> Result:
        rows = standings(project)
        if partition.source not in rows:
            return Result(unit.key)
        field = rows[partition.source].field
        rivals = {name: row for name, row in rows.items() if row.field == field}
        compared = project.once(
            (self.name, field, fingerprint(unit.made_from)),
            lambda: comparisons(
                {name: counted_runs(project, name) for name in rivals},
                {name for name, row in rivals.items() if row.partial},
            ),
        )
        return Result(unit.key, {ROUTE_COMPARISONS: compared[partition.source]})
