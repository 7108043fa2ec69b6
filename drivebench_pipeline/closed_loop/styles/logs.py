"""One person's drive through one scenario, and that person's profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drivebench_pipeline.closed_loop.styles.layout import LogFiles
from drivebench_pipeline.closed_loop.telemetry import Telemetry, read_telemetry
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, read_json

_REMEDY = "Restore the file, or remove it."
_CONTROLS = ("steer", "throttle", "brake")
_LARGEST_CLOCK_RATIO = 2
_SHORTEST_PATH_M = 20


@dataclass(frozen=True)
class Controls:
    """One entry for each of the telemetry's ticks; NaN where that step has no record."""

    steer: Floats
    throttle: Floats
    brake: Floats


@dataclass(frozen=True)
class DriverLog:
    telemetry: Telemetry
    controls: Controls | None
    warnings: Sequence[str]


def read_log(files: LogFiles) -> DriverLog:
    """Broken telemetry is an `InputError`. The style metrics need no controls, so broken ones only warn."""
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
    """Controls are logged at every step and telemetry at every fifth, so positions do not correspond."""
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
            raise InputError(f"{path}, record {number}", f"gives step {step:g} other controls", _REMEDY)
    return Controls(*np.array([by_step.get(step, [np.nan] * 3) for step in steps]).reshape(-1, 3).T)


def read_profile(path: Path) -> dict[str, Any]:
    profile = read_json(path)
    if not isinstance(profile, dict):
        raise InputError(path, "is not a JSON object", _REMEDY)
    return profile


def stated_style(profile: dict[str, Any]) -> str | None:
    style = profile.get("driving_style")
    return (style.strip().lower() or None) if isinstance(style, str) else None


def _outruns_its_clock(telemetry: Telemetry) -> bool:
    path_m = np.linalg.norm(np.diff(telemetry.vectors("location")[:, :2], axis=0), axis=1).sum()
    by_speed_m = np.abs(telemetry.speed_mps[1:]) @ np.diff(telemetry.times_s)
    return bool(path_m > _SHORTEST_PATH_M and path_m > _LARGEST_CLOCK_RATIO * by_speed_m)
