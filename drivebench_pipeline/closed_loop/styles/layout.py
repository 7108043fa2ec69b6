"""Where drivers' logs and profiles lie: `<driver>/data/<Scenario>/metric/` and `user_profiles/`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.closed_loop.telemetry import TELEMETRY_NAME
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter

_DATA, _PROFILES = "data", "user_profiles"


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
    folders = [folder for folder in _subfolders(root) if (folder / _DATA).is_dir()] or [root.resolve()]
    drivers = {folder.name: _files_of(folder) for folder in folders if (folder / _DATA).is_dir()}
    if not any(log.telemetry.exists() for driver in drivers.values() for log in driver.logs.values()):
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


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _plain_driver(name: str) -> str:
    numbered = re.fullmatch(r"(?:driver)?[\s_#-]*0*(\d+?)(?:[.,]0+)?", name.strip().casefold())
    return f"#{numbered[1]}" if numbered else plain(name)


def _files_of(folder: Path) -> DriverFiles:
    profile = folder.parent / _PROFILES / f"{folder.name}.json"
    logs = {
        scenario.name: LogFiles(scenario / "metric" / TELEMETRY_NAME, scenario / "metric" / "metrics.json")
        for scenario in _subfolders(folder / _DATA)
    }
    return DriverFiles(profile if profile.exists() else None, logs)


def _subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_clutter(path) and path.is_dir())
    except OSError as error:
        remedy = "Check the path and its permissions."
        raise InputError(folder, f"cannot be listed ({error.strerror})", remedy) from None
