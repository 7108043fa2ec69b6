"""Abduction and prediction: correct each demand so that every driver retraces the log, then change the scene.

One residual added to the driver as a whole would invent effects: where the model brakes for a body and the
person did not, removing the body would leave a residual that speeds the ego up. So each demand has its own,
which leaves with its body.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.simulation.conflicts import Conflict
from drivebench_pipeline.simulation.driver import (
    MAX_ACCEL_MPS2,
    MAX_BRAKING_MPS2,
    Drivers,
    alarm_demands,
    at_step,
    cruise_demand,
    roll,
    yield_demands,
)
from drivebench_pipeline.simulation.ego import EgoLog

_OWNED_MPS2, _OWNED_SHARE = 0.6, 0.6
"""A body that the driver is yielding to also accounts for this much more braking than the model gives it."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """Axes: step, body (not in `cruise`), 1 for the scenes to come, driver."""

    drivers: Drivers
    ego: EgoLog
    cruise: Floats
    yielding: Floats
    alarm: Floats

    @classmethod
    def abduce(
        cls, drivers: Drivers, ego: EgoLog, conflicts: Conflict, unseen: NDArray[np.bool_]
    ) -> "Residuals":
        """`unseen` marks the drivers who put all that they did down to something not in the log."""
        along, speed, logged, dt_s = (
            values[: len(ego.dt_s), None, None, None]
            for values in (ego.along_m, ego.speed_mps, ego.accel_mps2, ego.dt_s)
        )
        before_last = Conflict(*(field[:-1, ..., None] for field in conflicts))
        cruise = cruise_demand(drivers, ego.path, along, speed)
        yielding = yield_demands(drivers, before_last, along, speed, cruise)
        alarm = alarm_demands(before_last, along, speed)

        # Nothing demanded more braking than the log shows, except that a standing ego shows none.
        least = np.where(speed + logged * dt_s > 1e-9, logged, -np.inf)
        eased_cruise, eased_yielding = np.maximum(cruise, least), np.maximum(yielding, least)
        lowest = eased_yielding.min(axis=1, keepdims=True)
        missing = np.maximum(np.minimum(eased_cruise, lowest) - logged, 0)
        binding = yielding < cruise
        allowance = (_OWNED_MPS2 + _OWNED_SHARE * np.maximum(-lowest, 0)) * binding.any(axis=1, keepdims=True)
        unowned = np.maximum(missing - allowance, 0)
        cruise_residual = np.where(unseen, logged, eased_cruise - unowned) - cruise
        yielding_residual = eased_yielding - missing * binding - yielding
        return cls(drivers, ego, cruise_residual[:, 0], yielding_residual, np.maximum(least - alarm, 0))

    def predict(self, conflicts: Conflict, start: int) -> tuple[Floats, Floats]:
        """Positions and speeds by step, scene and driver, from conflicts by step, body, scene and driver."""
        logged = self.ego.accel_mps2

        def accel(step: int, along_m: Floats, speed_mps: Floats) -> Floats:
            conflict = at_step(conflicts, step)
            cruise = cruise_demand(self.drivers, self.ego.path, along_m, speed_mps)
            yielding = yield_demands(self.drivers, conflict, along_m, speed_mps, cruise) + self.yielding[step]
            alarm = alarm_demands(conflict, along_m, speed_mps) + self.alarm[step]
            lowest = np.minimum(cruise + self.cruise[step], np.minimum(yielding, alarm).min(axis=0))
            least, most = min(-MAX_BRAKING_MPS2, logged[step]), max(MAX_ACCEL_MPS2, logged[step])
            if step == start:
                # Speeds are means over a step, so braking that begins now shows by half. A driver brakes at
                # once, but takes a step to make use of new room.
                least, most = (least + logged[step]) / 2, logged[step]
            return np.asarray(np.clip(lowest, least, most))

        return roll(self.ego, start, accel)
