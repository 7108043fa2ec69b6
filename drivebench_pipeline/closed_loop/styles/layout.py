"""Where drivers' logs and profiles lie: `<driver>/data/<Scenario>/metric/` and `user_profiles/`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.closed_loop.telemetry import TELEMETRY_NAME
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, listing
from drivebench_pipeline.files.spreadsheets import plain

_DATA, _PROFILES = "data", "user_profiles"
_LOG_NAMES = (TELEMETRY_NAME, "metrics.json")


@dataclass(frozen=True)
class LogFiles:
    """Either may be absent."""

    telemetry: Path
    controls: Path


@dataclass(frozen=True)
class DriverFiles:
    profile: Path | None
    logs: Mapping[str, LogFiles]
    """By scenario."""


def find_drivers(root: Path) -> dict[str, DriverFiles]:
    """Of the dataset's folder, or of one driver's. No file is opened."""
    folders = [folder for folder in _subfolders(root) if _has_data(folder)] or [root.resolve()]
    drivers = {folder.name: _files_of(folder) for folder in folders if _has_data(folder)}
    if not any(exists(log.telemetry) for driver in drivers.values() for log in driver.logs.values()):
        remedy = f"Give the folder that holds driver_01/{_DATA}/<Scenario>/metric/{TELEMETRY_NAME}."
        raise InputError(root, "holds no driver logs", remedy)
    return drivers


def is_driver_logs(path: Path) -> bool:
    try:
        return bool(find_drivers(path))
    except (InputError, OSError):
        return False


def driver_named(name: str, names: Collection[str]) -> str | None:
    """The one driver that a typed name stands for: `Driver 1`, `01` and `1.0` are all `driver_01`."""
    matches = [known for known in names if _plain_driver(known) == _plain_driver(name)]
    return name if name in names else matches[0] if len(matches) == 1 else None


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
