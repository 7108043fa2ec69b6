"""The stages from result files to runs, and from runs to a source's scores and comparisons."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import (
    listing,
    per_result_set,
    result_sets,
    result_sets_among,
)
from drivebench_pipeline.closed_loop.routes import Bench2DriveEntry
from drivebench_pipeline.closed_loop.routes.inputs import inputs_of, telemetry_digests
from drivebench_pipeline.closed_loop.routes.result_files import ResultFile
from drivebench_pipeline.closed_loop.routes.runs import ExpectedRun, ScoredRoute, expected_runs
from drivebench_pipeline.closed_loop.routes.suites import RELEASE_4
from drivebench_pipeline.closed_loop.routes.summaries import (
    Runs,
    ability_columns,
    ability_rows,
    breakdowns,
    comparisons,
    losses,
    mean,
    routes_where,
    summary,
)
from drivebench_pipeline.closed_loop.routes.tables import (
    INFRACTIONS,
    ROUTE_ABILITIES,
    ROUTE_BREAKDOWNS,
    ROUTE_COMPARISONS,
    ROUTE_FILES,
    ROUTE_LEADERBOARD,
    ROUTE_LOSSES,
    ROUTE_RUNS,
    RouteFile,
    RouteScores,
)
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import Row
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Rows, Stage, Unit
from drivebench_pipeline.engine.staleness import unfinished_models, why_stale
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.names import as_source_suffix
from drivebench_pipeline.project import Project, ProjectReader, service
from drivebench_pipeline.storage.cache import Latest
from drivebench_pipeline.storage.lake import EVERYTHING
from drivebench_pipeline.storage.manifests import Partition

_REMEDY = (
    "Restore the results, or move the folder away. To decide for yourself, give each driver a source, "
    "or set `duplicates` if they are reruns."
)


class RouteFilesStage(Stage[ResultFile]):
    """Lists a source's result files, with what is wrong in each."""

    name = "route_files"
    version = 2
    partitioning = per_result_set("bench2drive")
    reads_files = ("sources",)
    writes = (ROUTE_FILES,)
    unit_columns = ("path",)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {"result files": inputs_of(inputs, inputs.source).result_digests}

    def units(self, inputs: Inputs) -> Iterable[Unit[ResultFile]]:
        source = inputs_of(inputs, inputs.source)
        return [Unit((source.name_of(file.path),), {"content": file.digest}, file) for file in source.files]

    def compute_one(self, inputs: Inputs, unit: Unit[ResultFile]) -> Result:
        file = unit.payload
        row = RouteFile(
            path=unit.item,
            kind=file.kind,
            entry_status=file.entry_status,
            n_records=len(file.records),
            n_invalid=len(file.invalid),
        )
        return Result(unit.key, {ROUTE_FILES: [row]}, [unit.problem(*problem) for problem in file.problems])


class RouteRunsStage(Stage[list[ExpectedRun]]):
    """Scores the runs of each route."""

    name = "route_runs"
    version = 3
    partitioning = per_result_set("bench2drive")
    reads = (ROUTE_FILES,)
    reads_files = ("sources",)
    writes = (ROUTE_RUNS, INFRACTIONS)
    unit_columns = ("route_id",)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        source = inputs_of(inputs, inputs.source)
        return {
            "settings": source.entry,
            "result files": source.result_digests,
            "telemetry": telemetry_digests(inputs, inputs.source),
            "suite or thresholds": source.reference_digests,
        }

    def units(self, inputs: Inputs) -> Iterable[Unit[list[ExpectedRun]]]:
        source = inputs_of(inputs, inputs.source)
        entry, suite, digests = source.entry, source.suite, telemetry_digests(inputs, inputs.source)
        rules = [source.protocol, entry.duplicates, entry.safety_weights, entry.safe_time_to_collision_s]
        for route_id, runs in expected_runs(source).items():
            files = [run.telemetry and source.as_configured(run.telemetry) for run in runs]
            made_from = {
                "records": [run.signature for run in runs],
                "telemetry": [
                    [file and (file, digests[file]) for file in files],
                    source.expects_telemetry and None in files,
                ],
                "suite": [suite.name, route_id in suite.routes, suite.routes.get(route_id)],
                "junction threshold": source.thresholds.get(route_id),
                "settings": rules,
            }
            yield Unit((route_id,), made_from, runs)

    def compute_one(self, inputs: Inputs, unit: Unit[list[ExpectedRun]]) -> Result:
        source = inputs_of(inputs, inputs.source)
        if unit.item not in source.suite.routes:
            message = f"The route is not in the suite {source.suite.name}, and is left out. Check `suite`."
            return Result(unit.key, problems=[unit.problem("warning", message)])
        scored = ScoredRoute(source, unit.item, unit.payload)
        return Result(unit.key, {ROUTE_RUNS: scored.runs, INFRACTIONS: scored.infractions}, scored.problems)


class RouteLeaderboardStage(Stage[None]):
    """Sums up a source's runs. It reads only tables, never the source's files."""

    name = "route_leaderboard"
    version = 1
    partitioning = per_result_set("bench2drive")
    reads = (ROUTE_FILES, ROUTE_RUNS, INFRACTIONS)
    writes = (ROUTE_LEADERBOARD, ROUTE_ABILITIES, ROUTE_BREAKDOWNS, ROUTE_LOSSES)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {"Traffic_Signs rule": inputs_of(inputs, inputs.source).entry.traffic_signs_rule}

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        runs = _counted_runs(inputs, inputs.source)
        if not runs:
            return Result(unit.key)
        abilities, values = list(ability_rows(runs)), summary(runs) | _particulars(runs)
        own_rule = inputs_of(inputs, inputs.source).entry.traffic_signs_rule
        values |= ability_columns(abilities, own_rule or ("0.0.4" if runs[0].suite == RELEASE_4 else "0.0.3"))
        files = inputs.rows(ROUTE_FILES)
        damaged = any(file.kind == "unreadable" or file.n_invalid for file in files)
        rows: Rows = {
            ROUTE_LEADERBOARD: [RouteScores(**values, partial=damaged and values["n_missing"] > 0)],
            ROUTE_ABILITIES: abilities,
            ROUTE_BREAKDOWNS: breakdowns(runs),
            ROUTE_LOSSES: losses(runs, inputs.rows(INFRACTIONS)),
        }
        return Result(unit.key, rows)


class RouteComparisonsStage(Stage[None]):
    """Compares a source, route by route, with the others that drove its suite."""

    name = "route_comparisons"
    version = 1
    partitioning = per_result_set("bench2drive")
    consults = (ROUTE_RUNS, ROUTE_LEADERBOARD)
    writes = (ROUTE_COMPARISONS,)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        sources = result_sets(inputs)
        return {
            table.name: [file.key for held, file in inputs.files(table, EVERYTHING) if held.source in sources]
            for table in self.consults
        }

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        rows = route_scores(inputs)
        if inputs.source not in rows:
            return Result(unit.key)
        field = rows[inputs.source].field
        rivals = {name: row for name, row in rows.items() if row.field == field}
        compared = _comparisons_in(inputs, field).get(
            fingerprint(unit.made_from),
            lambda: comparisons(
                {name: _counted_runs(inputs, name) for name in rivals},
                {name for name, row in rivals.items() if row.partial},
            ),
        )
        return Result(unit.key, {ROUTE_COMPARISONS: compared[inputs.source]})


_RUNS = RouteRunsStage()
OF_ONE_SOURCE: tuple[Stage[Any], ...] = (RouteFilesStage(), _RUNS, RouteLeaderboardStage())
ACROSS_SOURCES: tuple[Stage[Any], ...] = (RouteComparisonsStage(),)


def check_sources(project: Project) -> None:
    """Raise `InputError` for an unusable source, before any row is touched."""
    for source in _RUNS.partitioning.sources(project):
        for partition in _RUNS.partitions(project, source):
            if why_stale(project, _RUNS, partition):
                list(_RUNS.units(_RUNS.inputs(project, partition)))
    _check_drivers_remain(project)


def is_stale(project: Project, source: str, stages: Iterable[Stage[Any]] = OF_ONE_SOURCE) -> bool:
    """Whether its files have changed since it was scored. Those that are out of reach count as unchanged."""
    try:
        return bool(unfinished_models(project, stages, source))
    except InputError:
        return False


def route_scores(project: ProjectReader) -> dict[str, RouteScores]:
    """Read the leaderboard row of each source that is configured and scored."""
    rows = {name: project.read(ROUTE_LEADERBOARD, Partition(name)) for name in result_sets(project)}
    return {name: found[0] for name, found in rows.items() if found}


def _check_drivers_remain(project: Project) -> None:
    """Refuse a subfolder that was scored as a driver and is still there, but would now be none.

    Losing its results must not cost its rows, nor let it pass for another driver's reruns.
    """
    lost = {partition.source for partition, _ in project.lake.files(ROUTE_FILES)} - set(result_sets(project))
    for name, entry in project.config.result_sets.items():
        own = {source for source in lost if source.startswith(f"{name}_")}
        names = result_sets_among(project, [name])
        is_run = not set(names).isdisjoint(result_sets_among(project, project.options.sources))
        if not (own and is_run and isinstance(entry, Bench2DriveEntry)) or entry.duplicates:
            continue
        parts = [project.path(result_sets(project)[part].path) for part in names]
        former = [
            folder
            for folder in _subfolders(project, entry)
            if any(source.endswith(f"_{as_source_suffix(folder.name)}") for source in own)
            and not any(part.is_relative_to(folder) for part in parts)
        ]
        if dropped := [folder for folder in former if not any(map(folder.is_relative_to, parts))]:
            raise InputError(
                dropped[0], "held a driver's results in an earlier run, but now holds no results", _REMEDY
            )
        for part in parts:
            if len(merged := [folder.name for folder in former if folder.is_relative_to(part)]) > 1:
                problem = (
                    f"{', '.join(merged)} were scored as separate drivers in an earlier run, but can no "
                    "longer be told apart"
                )
                raise InputError(part, problem, _REMEDY)


def _subfolders(project: Project, entry: Bench2DriveEntry) -> list[Path]:
    """Those on the way to a result file, and their neighbours. A link to an absent disk is one too."""
    root = project.path(entry.path)
    files = listing(project, entry.path).results
    above = {folder for file in files for folder in file.parents if folder.is_relative_to(root)}
    return sorted(path for folder in above for path in folder.iterdir() if not path.is_file())


def _counted_runs(project: ProjectReader, source: str) -> Runs:
    return [run for run in project.read(ROUTE_RUNS, Partition(source)) if run.fault is None]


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


@service
def _comparisons_in(project: Project, field: Hashable) -> Latest[Mapping[str, Sequence[Row]]]:
    """A field's sources are compared once, for all their partitions."""
    return Latest()
