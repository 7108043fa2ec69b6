"""Find and read people's logs and profiles: `<driver>/data/<Scenario>/metric/` and `user_profiles/`."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from drivebench_pipeline.closed_loop.result_sets import SourceFiles, result_sets
from drivebench_pipeline.closed_loop.styles import DriverLogsEntry
from drivebench_pipeline.closed_loop.telemetry import TELEMETRY_NAME, Telemetry, read_telemetry
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, listing, read_json
from drivebench_pipeline.files.tables import plain, table_named
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.storage.cache import kept_digest

_DATA, _PROFILES = "data", "user_profiles"
_LOG_NAMES = (TELEMETRY_NAME, "metrics.json")
_REMEDY = "Restore the file, or remove it."
_CONTROLS = ("steer", "throttle", "brake")
_LARGEST_CLOCK_RATIO = 2
_SHORTEST_PATH_M = 20


@dataclass(frozen=True)
class LogFiles:
    """The two files of one log. Either may be absent."""

    telemetry: Path
    controls: Path


@dataclass(frozen=True)
class DriverFiles:
    """One driver's profile and logs."""

    profile: Path | None
    logs: Mapping[str, LogFiles]
    """By scenario."""


def find_drivers(root: Path) -> dict[str, DriverFiles]:
    """Find the drivers in the dataset's folder, or in one driver's. No file is opened."""
    folders = [folder for folder in _subfolders(root) if _has_data(folder)] or [root.resolve()]
    drivers = {folder.name: _files_of(folder) for folder in folders if _has_data(folder)}
    if not any(exists(log.telemetry) for driver in drivers.values() for log in driver.logs.values()):
        remedy = f"Give the folder that holds driver_01/{_DATA}/<Scenario>/metric/{TELEMETRY_NAME}."
        raise InputError(root, "holds no driver logs", remedy)
    return drivers


def is_driver_logs(path: Path) -> bool:
    """Whether a folder holds any driver's log."""
    try:
        return bool(find_drivers(path))
    except (InputError, OSError):
        return False


def driver_named(name: str, names: Collection[str]) -> str | None:
    """The one driver that a typed name stands for: `Driver 1`, `01` and `1.0` are all `driver_01`."""
    matches = [known for known in names if _plain_driver(known) == _plain_driver(name)]
    if name in names:
        return name
    return matches[0] if len(matches) == 1 else None


@dataclass(frozen=True)
class Controls:
    """One entry for each of the telemetry's ticks; NaN where that step has no record."""

    steer: Floats
    throttle: Floats
    brake: Floats


@dataclass(frozen=True)
class DriverLog:
    """One person's drive through one scenario."""

    telemetry: Telemetry
    controls: Controls | None
    warnings: Sequence[str]


def read_log(files: LogFiles) -> DriverLog:
    """Read a log. Broken telemetry is an `InputError`; broken controls only warn, as no metric needs them."""
    telemetry, controls = read_telemetry(files.telemetry), None
    if not len(telemetry):
        raise InputError(files.telemetry, "holds no tick", _REMEDY)
    warnings = []
    if _outruns_its_clock(telemetry):
        warnings.append(
            "The car moves much farther than its speed allows. Ticks must count 20 Hz steps "
            '("0", "5", "10" at 4 Hz), or the travel time is wrong.'
        )
    try:
        controls = read_controls(files.controls, telemetry.steps) if exists(files.controls) else None
    except InputError as error:
        warnings.append(str(error))
    return DriverLog(telemetry, controls, warnings)


def read_controls(path: Path, steps: Floats) -> Controls:
    """Read the controls at these steps. They are logged at every step, and telemetry at every fifth."""
    content = read_json(path)
    records = content.get("records") if isinstance(content, dict) else None
    if not isinstance(records, list):
        raise InputError(path, "has no list under 'records'", _REMEDY)
    by_step: dict[float, list[float]] = {}
    for number, record in enumerate(records, start=1):
        try:
            step, *values = (float(record["control"][name]) for name in ("step", *_CONTROLS))
        except (LookupError, TypeError, ValueError, OverflowError):
            problem = f"has no 'control' with numbers for step, {', '.join(_CONTROLS)}"
            raise InputError(f"{path}, record {number}", problem, _REMEDY) from None
        if not all(abs(value) <= 1 for value in values):
            raise InputError(f"{path}, record {number}", "has a control outside -1 to 1", _REMEDY)
        if by_step.setdefault(step, values) != values:
            raise InputError(
                f"{path}, record {number}", f"repeats step {step:g} with different controls", _REMEDY
            )
    return Controls(*np.array([by_step.get(step, [np.nan] * 3) for step in steps]).reshape(-1, 3).T)


def read_profile(path: Path) -> dict[str, Any]:
    """Read a driver's profile, or raise `InputError`."""
    profile = read_json(path)
    if not isinstance(profile, dict):
        raise InputError(path, "is not a JSON object", _REMEDY)
    return profile


def stated_style(profile: dict[str, Any]) -> str | None:
    """The style that a profile claims, in lower case."""
    style = profile.get("driving_style")
    return (style.strip().lower() or None) if isinstance(style, str) else None


def log_sources(project: Context) -> list[str]:
    """List the `driver_logs` sources."""
    return sorted(name for name, entry in result_sets(project).items() if isinstance(entry, DriverLogsEntry))


class DriverLogFiles(SourceFiles):
    """The files of one `driver_logs` source, listed and hashed at most once in a command."""

    def __init__(self, project: Project, source: str) -> None:
        entry = result_sets(project)[source]
        assert isinstance(entry, DriverLogsEntry)
        super().__init__(project, source, entry.path)
        self.entry = entry

    def within(self, message: object) -> str:
        """Word a message with paths from the source's folder, so that it stays true when that moves."""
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
        """Raise `InputError` unless some log can be read. The others become problems."""
        errors = []
        for log in self.logs.values():
            try:
                read_telemetry(log.telemetry)
                return
            except InputError as error:
                errors.append(error)
        raise InputError(self.root, "holds no readable log", self.within(errors[0]))

    def check_clusters(self) -> None:
        """Raise `InputError` if the entry asks for more clusters than there are drivers."""
        if (self.entry.clusters or 0) > len(self.drivers):
            problem = f"asks for {self.entry.clusters} clusters of {len(self.drivers)} drivers"
            raise self._refusal("clusters", problem, "Lower it, or leave it out.")


@service
def logs_of(project: Project, source: str) -> DriverLogFiles:
    """Return the files of a `driver_logs` source."""
    return DriverLogFiles(project, source)


def _plain_driver(name: str) -> str:
    numbered = re.fullmatch(r"(?:driver)?[\s_#-]*0*(\d+?)(?:[.,]0+)?", name.strip().casefold())
    return f"#{numbered[1]}" if numbered else plain(name)


def _has_data(folder: Path) -> bool:
    return exists(folder / _DATA)


def _files_of(folder: Path) -> DriverFiles:
    profile = folder.parent / _PROFILES / f"{folder.name}.json"
    logs = {
        scenario.name: LogFiles(*(scenario / "metric" / name for name in _LOG_NAMES))
        for scenario in _subfolders(folder / _DATA)
    }
    return DriverFiles(profile if exists(profile) else None, logs)


def _subfolders(folder: Path) -> list[Path]:
    return [folder / name for name, is_folder in listing(folder).items() if is_folder]


def _outruns_its_clock(telemetry: Telemetry) -> bool:
    path_m = np.linalg.norm(np.diff(telemetry.vectors("location")[:, :2], axis=0), axis=1).sum()
    by_speed_m = np.abs(telemetry.speed_mps[1:]) @ np.diff(telemetry.times_s)
    return bool(path_m > _SHORTEST_PATH_M and path_m > _LARGEST_CLOCK_RATIO * by_speed_m)
