"""The files of one `driver_logs` source, listed and hashed at most once in a command."""

import os
from functools import cached_property
from pathlib import Path

from drivebench_pipeline.closed_loop.result_sets import result_sets
from drivebench_pipeline.closed_loop.styles.layout import DriverFiles, LogFiles, find_drivers
from drivebench_pipeline.closed_loop.telemetry import read_telemetry
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.drivers import DriverLogsEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.caching import kept, kept_digest

RATINGS_NAME = "ratings.csv"


def log_sources(project: Project) -> list[str]:
    return sorted(name for name, entry in result_sets(project).items() if isinstance(entry, DriverLogsEntry))


def logs_of(project: Project, source: str) -> "LogSource":
    return project.once(("driver logs", source), lambda: LogSource(project, source))


class LogSource:
    def __init__(self, project: Project, source: str) -> None:
        entry = result_sets(project)[source]
        assert isinstance(entry, DriverLogsEntry)
        self.source, self.entry, self._project = source, entry, project
        self.root = project.path(entry.path)

    def _refusal(self, key: str, problem: str, remedy: str) -> InputError:
        place = parse_document(self._project.config_path).place(["sources", self.source, key])
        return InputError(place, problem, remedy)

    def _existing(self, key: str, configured: str) -> Path:
        if stamp(path := self._project.path(configured)) is None:
            remedy = "Check the path. A relative one starts at the project's folder."
            raise self._refusal(key, f"{os.path.normpath(path)} does not exist", remedy)
        return path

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
        """In the order of `logs`. The files are opened again only when their metadata has changed."""
        cache, pairs = self._project.cache_dir, [(log.telemetry, log.controls) for log in self.logs.values()]
        return kept(
            cache,
            ("driver_logs", self.source),
            [(str(file), stamp(file)) for pair in pairs for file in pair],
            lambda: [[kept_digest(file, cache) for file in pair] for pair in pairs],
        )

    @cached_property
    def profile_digests(self) -> dict[str, str | None]:
        cache, profiles = self._project.cache_dir, {name: d.profile for name, d in self.drivers.items()}
        return {name: kept_digest(path, cache) if path else None for name, path in profiles.items()}

    @cached_property
    def ratings(self) -> Path | None:
        if self.entry.ratings:
            return self._existing("ratings", self.entry.ratings)
        return own if (own := self.root / RATINGS_NAME).exists() else None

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
