"""`metric_info.json`, the motion of one run, as arrays.

The card of the Personalized Driving Dataset is wrong about `speed_kmh` and the order of the ego's angles, so
neither is used. Directions come from `forward_vector`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json

TELEMETRY_NAME = "metric_info.json"
TICK_S = 0.05
"""Keys count the simulator's 20 Hz steps, also where only every fifth is kept."""
_USUAL_LENGTH_M = 4.9
_REMEDY = "Restore the file, or remove it."
_LARGEST = 1e12


@dataclass(frozen=True)
class Telemetry:
    """A run's motion, with an entry for each logged tick in order.

    Vectors are (n, 3), in the world's frame.
    """

    steps: Floats
    ticks: Sequence[Mapping[str, Any]]
    """As logged, for the fields that are lists of other actors."""
    acceleration_mps2: Floats
    angular_velocity_dps: Floats
    forward: Floats
    right: Floats

    def __len__(self) -> int:
        return len(self.steps)

    def numbers(self, *keys: str | int) -> Floats:
        """A field of every tick, such as `("lane_info", "lane_id")`. NaN where it is absent or no number."""
        return np.array([_number_at(tick, keys) for tick in self.ticks], dtype=float)

    def vectors(self, name: str) -> Floats:
        """A field of three numbers for every tick, as (n, 3)."""
        return np.column_stack([self.numbers(name, axis) for axis in range(3)])

    @property
    def times_s(self) -> Floats:
        return self.steps * TICK_S

    @property
    def step_s(self) -> float:
        """The usual time between entries: 0.05 at 20 Hz, 0.25 at 4 Hz."""
        return float(np.median(np.diff(self.steps))) * TICK_S if len(self) > 1 else TICK_S

    @property
    def longitudinal_mps2(self) -> Floats:
        return np.asarray((self.acceleration_mps2 * self.forward)[:, :2].sum(axis=1))

    @property
    def lateral_mps2(self) -> Floats:
        return np.asarray((self.acceleration_mps2 * self.right)[:, :2].sum(axis=1))

    @property
    def speed_mps(self) -> Floats:
        """As logged, or else from the locations. NaN where neither tells."""
        speed = self.numbers("speed")
        if np.isnan(speed).any() and len(self) > 1:
            velocity = np.gradient(self.vectors("location")[:, :2], self.times_s, axis=0)
            return np.where(np.isnan(speed), np.linalg.norm(velocity, axis=1), speed)
        return speed

    @property
    def headway_m(self) -> Floats:
        """Between the origins of the ego and the vehicle ahead. NaN for the -1 that means none."""
        distance = self.numbers("distance_to_front_vehicle")
        return np.where(distance < 0, np.nan, distance)

    @property
    def gap_m(self) -> Floats:
        """`headway_m` between bumpers, for a leader of the ego's length."""
        length_m = np.nan_to_num(2 * self.numbers("bounding_box_extent", 0), nan=_USUAL_LENGTH_M)
        return np.asarray(self.headway_m - length_m)

    @property
    def speed_limit_mps(self) -> Floats:
        """The logger writes km/h, whatever the dataset's card says."""
        return self.numbers("speed_limit") / 3.6


def read_telemetry(path: Path) -> Telemetry:
    """Read a `metric_info.json`. Every tick needs Comfort's four vectors; other fields are optional."""
    logged = read_json(path)
    if not isinstance(logged, dict):
        raise InputError(path, "does not map ticks to their values", _REMEDY)
    for key in logged:
        if not (key.strip().isdecimal() and len(key) < 12):
            raise InputError(path, f"has the key {key[:40]!r}, which is not a tick number", _REMEDY)
    by_step = {int(key): tick for key, tick in logged.items()}
    steps = sorted(by_step)  # A file that was saved with sorted keys has "10" before "2".

    def vectors(name: str) -> Floats:
        values = np.array([[_number_at(by_step[step], (name, axis)) for axis in range(3)] for step in steps])
        if np.isnan(values).any():
            step = steps[int(np.isnan(values).any(axis=1).argmax())]
            raise InputError(f"{path}, tick {step}", f"does not have three numbers under {name!r}", _REMEDY)
        return values.reshape(-1, 3)

    names = "acceleration", "angular_velocity", "forward_vector", "right_vector"
    return Telemetry(np.array(steps, dtype=float), [by_step[step] for step in steps], *map(vectors, names))


def _number_at(value: Any, keys: Sequence[str | int]) -> float:
    try:
        for key in keys:
            value = None if isinstance(value, str) else value[key]
        number = float(value)
    except (LookupError, TypeError, ValueError, OverflowError):
        return math.nan
    return number if abs(number) < _LARGEST else math.nan
