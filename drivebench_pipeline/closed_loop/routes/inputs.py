"""Everything that one source's scores are made from, each read at most once in a command."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from drivebench_pipeline.closed_loop.result_sets import SourceFiles, listing, result_sets
from drivebench_pipeline.closed_loop.routes import Bench2DriveEntry
from drivebench_pipeline.closed_loop.routes.first_collision import protocol_of
from drivebench_pipeline.closed_loop.routes.folders import Listing, own_suite
from drivebench_pipeline.closed_loop.routes.result_files import (
    ChosenRecord,
    ResultFile,
    RunKey,
    choose_records,
    read_result_file,
    run_key,
)
from drivebench_pipeline.closed_loop.routes.suites import (
    SUITE_NAMES,
    Suite,
    likeliest_suite,
    packaged_suites,
    read_suite,
    read_thresholds,
)
from drivebench_pipeline.closed_loop.routes.tables import RouteProtocol
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Context, Project, service

_SUITE_REMEDY = "Set `suite` to 220, to 0.0.4, or to the route XML or table that was driven."


class RouteInputs(SourceFiles):
    """A source's result files, telemetry, suite and thresholds, each read when it is first needed."""

    def __init__(self, project: Project, source: str) -> None:
        entry = result_sets(project)[source]
        assert isinstance(entry, Bench2DriveEntry)
        super().__init__(project, source, entry.path)
        self.entry = entry

    def _listing(self, key: str, configured: str) -> Listing:
        self._existing(key, configured)
        return listing(self._project, configured)

    def name_of(self, file: Path) -> str:
        """Name a result file, from the source's folder."""
        return file.name if file == self.root else file.relative_to(self.root).as_posix()

    @cached_property
    def result_digests(self) -> dict[str, str | None]:
        return self.digests("results", self._listing("path", self.entry.path).results)

    @cached_property
    def reference_digests(self) -> dict[str, str | None]:
        return self.digests("references", list(filter(None, (self._suite_file, self._thresholds_file))))

    @cached_property
    def telemetry(self) -> Mapping[str, list[Path]]:
        key = "telemetry" if self.entry.telemetry else "path"
        return self._listing(key, self.entry.telemetry or self.entry.path).telemetry

    def telemetry_of(self, chosen: ChosenRecord) -> Path | None:
        """Find a run's telemetry: of several folders of its name, the nearest to its result file."""
        name = (chosen.record.save_name or "").replace("\\", "/").rstrip("/").rpartition("/")[2]
        files, above = self.telemetry.get(name, ()), set(chosen.file.parents)
        return max(files, key=lambda file: len(above.intersection(file.parents)), default=None)

    @cached_property
    def expects_telemetry(self) -> bool:
        """Whether runs should have telemetry. Many results come without any, which is no fault."""
        return bool(self.entry.telemetry) or any(map(self.telemetry_of, self.chosen.values()))

    @cached_property
    def files(self) -> list[ResultFile]:
        paths = self._listing("path", self.entry.path).results
        files = [file for path in paths if (file := read_result_file(path))]
        if not files:
            remedy = "Give a result file, or a folder with JSON files that hold `_checkpoint.records`."
            raise self._refusal("path", f"{self.root} holds no Bench2Drive results", remedy)
        broken = [file for file in files if file.problems]
        if broken and not any(file.records for file in files):
            reason = broken[0].problems[0][1]
            raise InputError(
                broken[0].path, "cannot be used, and the source has no other readable record", reason
            )
        return files

    @cached_property
    def chosen(self) -> dict[RunKey, ChosenRecord]:
        """Each run's record. A second may be a rerun or another driver's, so it needs `duplicates`."""
        chosen = choose_records(self.files, self.source, self.entry)
        twice = [run for run in chosen.values() if run.rivals]
        if twice and not self.entry.duplicates:
            files = " and ".join(dict.fromkeys(map(self.name_of, (twice[0].file, twice[0].rivals[0]))))
            problem = f"results differ for {len(twice)} of {len(chosen)} runs, first in {files}"
            remedy = (
                "Give each driver's files a source of their own. "
                "Set `duplicates` to latest, earliest, worst or average if they are one driver's reruns."
            )
            raise self._refusal("path", problem, remedy)
        return chosen

    @cached_property
    def invalid(self) -> set[RunKey]:
        """The runs whose only records cannot be read."""
        labels = (labels for file in self.files for labels in file.invalid if labels)
        return {run_key(found, self.source, self.entry) for found in labels} - self.chosen.keys()

    @cached_property
    def protocol(self) -> RouteProtocol:
        records = (chosen.record for key, chosen in self.chosen.items() if not key.fault)
        return self.entry.protocol or protocol_of(list(records))

    @cached_property
    def _suite_file(self) -> Path | None:
        if self.entry.suite is None:
            return own_suite(self.root)
        if self.entry.suite in SUITE_NAMES:
            return None
        return self._existing("suite", self.entry.suite, _SUITE_REMEDY)

    @cached_property
    def suite(self) -> Suite:
        driven = {key.route_id for key in self.chosen}
        if self._suite_file:
            suite = read_suite(self._suite_file)
        elif self.entry.suite:
            suite = packaged_suites()[SUITE_NAMES[self.entry.suite]]
        else:
            suite = likeliest_suite(driven)
        if driven and driven.isdisjoint(suite.routes):
            problem = f"none of the routes in the results, such as {min(driven)}, is in the suite"
            raise self._refusal("suite", f"{problem} {suite.name}", _SUITE_REMEDY)
        return suite

    @cached_property
    def _thresholds_file(self) -> Path | None:
        configured = self.entry.junction_thresholds
        return self._existing("junction_thresholds", configured) if configured else None

    @cached_property
    def thresholds(self) -> dict[str, float]:
        thresholds = read_thresholds(self._thresholds_file) if self._thresholds_file else {}
        if thresholds and thresholds.keys().isdisjoint(self.suite.routes):
            problem = f"names no route of the suite {self.suite.name}"
            raise InputError(self._thresholds_file, problem, "Check that it is the right file.")
        return thresholds


@service
def inputs_of(project: Project, source: str) -> RouteInputs:
    """Return the files and settings of a `bench2drive` source."""
    return RouteInputs(project, source)


def telemetry_digests(project: Context, source: str) -> Mapping[str, str | None]:
    """Hash every telemetry file of a source, for a stage's settings."""
    inputs = inputs_of(project, source)
    return inputs.digests("telemetry", [file for files in inputs.telemetry.values() for file in files])
