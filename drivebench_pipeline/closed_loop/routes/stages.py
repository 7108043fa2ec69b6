"""From result files to runs, from runs to a source's scores, and from those to comparisons."""

from collections.abc import Iterable, Mapping
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import ResultSetStage
from drivebench_pipeline.closed_loop.routes.inputs import inputs_of, telemetry_digests
from drivebench_pipeline.closed_loop.routes.lost_drivers import check_drivers_remain
from drivebench_pipeline.closed_loop.routes.result_files import ResultFile
from drivebench_pipeline.closed_loop.routes.runs import ScoredRoute
from drivebench_pipeline.closed_loop.routes.schedule import Slot, slots_by_route
from drivebench_pipeline.closed_loop.routes.summary_stages import RouteComparisonsStage, RouteLeaderboardStage
from drivebench_pipeline.domain.routes import RouteFile
from drivebench_pipeline.engine.stage import Result, Stage, Unit
from drivebench_pipeline.engine.staleness import unfinished_models, why_stale
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.routes import INFRACTIONS, ROUTE_FILES, ROUTE_RUNS


class RouteFilesStage(ResultSetStage[ResultFile]):
    name = "route_files"
    version = 2
    kinds = ("bench2drive",)
    writes = (ROUTE_FILES,)
    unit_columns = ("path",)

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return {"result files": inputs_of(project, partition.source).result_digests}

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[ResultFile]]:
        inputs = inputs_of(project, partition.source)
        return [Unit((inputs.name_of(file.path),), {"content": file.digest}, file) for file in inputs.files]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[ResultFile]) -> Result:
        file = unit.payload
        row = RouteFile(
            path=unit.item,
            kind=file.kind,
            entry_status=file.entry_status,
            n_records=len(file.records),
            n_invalid=len(file.invalid),
        )
        return Result(unit.key, {ROUTE_FILES: [row]}, [unit.problem(*problem) for problem in file.problems])


class RouteRunsStage(ResultSetStage[list[Slot]]):
    name = "route_runs"
    version = 3
    kinds = ("bench2drive",)
    reads = (ROUTE_FILES,)
    writes = (ROUTE_RUNS, INFRACTIONS)
    unit_columns = ("route_id",)

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        inputs = inputs_of(project, partition.source)
        return {
            "settings": inputs.entry,
            "result files": inputs.result_digests,
            "telemetry": telemetry_digests(project, partition.source),
            "suite or thresholds": inputs.reference_digests,
        }

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[list[Slot]]]:
        inputs = inputs_of(project, partition.source)
        entry, suite, digests = inputs.entry, inputs.suite, telemetry_digests(project, partition.source)
        rules = [inputs.protocol, entry.duplicates, entry.safety_weights, entry.safe_time_to_collision_s]
        for route_id, slots in slots_by_route(inputs).items():
            files = [slot.telemetry and inputs.as_configured(slot.telemetry) for slot in slots]
            made_from = {
                "records": [slot.signature for slot in slots],
                "telemetry": [
                    [file and (file, digests[file]) for file in files],
                    inputs.expects_telemetry and None in files,
                ],
                "suite": [suite.name, route_id in suite.routes, suite.routes.get(route_id)],
                "junction threshold": inputs.thresholds.get(route_id),
                "settings": rules,
            }
            yield Unit((route_id,), made_from, slots)

    def compute_one(self, project: Project, partition: Partition, unit: Unit[list[Slot]]) -> Result:
        inputs = inputs_of(project, partition.source)
        if unit.item not in inputs.suite.routes:
            message = f"The route is not in the suite {inputs.suite.name}, and is left out. Check `suite`."
            return Result(unit.key, problems=[unit.problem("warning", message)])
        scored = ScoredRoute(inputs, unit.item, unit.payload)
        return Result(unit.key, {ROUTE_RUNS: scored.runs, INFRACTIONS: scored.infractions}, scored.problems)


_RUNS = RouteRunsStage()
OF_ONE_SOURCE: tuple[Stage[Any], ...] = (RouteFilesStage(), _RUNS, RouteLeaderboardStage())
ACROSS_SOURCES: tuple[Stage[Any], ...] = (RouteComparisonsStage(),)


def check_sources(project: Project) -> None:
    """Raise `InputError` for an unusable source, before any row is touched."""
    for source in _RUNS.sources(project):
        for partition in _RUNS.partitions(project, source):
            if why_stale(project, _RUNS, partition):
                list(_RUNS.units(project, partition))
    check_drivers_remain(project)


def is_stale(project: Project, source: str, stages: Iterable[Stage[Any]] = OF_ONE_SOURCE) -> bool:
    """Whether its files have changed since it was scored. Those that are out of reach count as unchanged."""
    try:
        return bool(unfinished_models(project, stages, source))
    except InputError:
        return False
