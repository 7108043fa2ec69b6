"""The files of one `driver_logs` source, listed and hashed at most once in a command."""

import os
from functools import cached_property
from pathlib import Path

from drivebench_pipeline.closed_loop.result_sets import result_sets
from drivebench_pipeline.closed_loop.source_files import SourceFiles
from drivebench_pipeline.closed_loop.styles.layout import DriverFiles, LogFiles, find_drivers
from drivebench_pipeline.closed_loop.telemetry import read_telemetry
from drivebench_pipeline.config.drivers import DriverLogsEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.tables import table_named
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.caching import kept_digest


def log_sources(project: Project) -> list[str]:
    return sorted(name for name, entry in result_sets(project).items() if isinstance(entry, DriverLogsEntry))


def logs_of(project: Project, source: str) -> "LogSource":
    return project.once(("driver logs", source), lambda: LogSource(project, source))


class LogSource(SourceFiles):
    def __init__(self, project: Project, source: str) -> None:
        entry = result_sets(project)[source]
        assert isinstance(entry, DriverLogsEntry)
        super().__init__(project, source, entry.path)
        self.entry = entry

    def within(self, message: object) -> str:
        """With paths from the source's folder, so that a stored problem stays true when the folder moves."""
        return str(message).replace(f"{self.root}{os.sep}", "")

    @cached_property
    def drivers(self) -> dict[str, DriverFiles]:
        return find_drivers(self._existing("path", self.entry.path))

    @cached_property
    def logs(self) -> dict[tuple[str, str], LogFiles]:
        return {(name, s): log for name, driver in self.drivers.items() for s, log in driver.logs.items()}

    @cached_property
    def log_digests(self) -> list[list[str | None]]:
        """In the order of `logs`."""
        pairs = [(log.telemetry, log.controls) for log in self.logs.values()]
        digests = self.digests("logs", [file for pair in pairs for file in pair])
        return [[digests[self.as_configured(file)] for file in pair] for pair in pairs]

    @cached_property
    def profile_digests(self) -> dict[str, str | None]:
        cache, profiles = self._project.cache_dir, {name: d.profile for name, d in self.drivers.items()}
        return {name: kept_digest(path, cache) if path else None for name, path in profiles.items()}

    @cached_property
    def ratings(self) -> Path | None:
        if self.entry.ratings:
            return self._existing("ratings", self.entry.ratings)
        return table_named(self.root, "ratings")

    def check_logs(self) -> None:
        """One readable log is enough: the others become problems."""
        errors = []
        for log in self.logs.values():
            try:
                read_telemetry(log.telemetry)
                return
            except InputError as error:
                errors.append(error)
        raise InputError(self.root, "holds no readable log", self.within(errors[0]))

    def check_clusters(self) -> None:
        if (self.entry.clusters or 0) > len(self.drivers):
            problem = f"asks for {self.entry.clusters} clusters of {len(self.drivers)} drivers"
            raise self._refusal("clusters", problem, "Lower it, or leave it out.")
