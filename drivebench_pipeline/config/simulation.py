"""The rates and timeouts that `simulate` and route audits share."""

import math

BUILT_IN = "builtin"
SIMULATION_HZ = 20
PLUG_IN_CAMERA_HZ = 2
START_TIMEOUT_S, REPLY_TIMEOUT_S = 600, 60


def ticks_at(hz: float) -> int:
    """The simulation's ticks from one event to the next, or `ValueError`."""
    if not (0.1 <= hz <= SIMULATION_HZ and math.isclose(SIMULATION_HZ / hz, round(SIMULATION_HZ / hz))):
        raise ValueError(f"should divide the simulation's {SIMULATION_HZ} Hz, as 10, 5, 4, 2 and 1 do")
    return round(SIMULATION_HZ / hz)
