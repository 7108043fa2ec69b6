"""What the ego did in the three seconds after a sample, in words."""

import math
from itertools import pairwise

from drivebench_pipeline.domain.records import STEP_S, Record, State

HORIZON_S = 3.0
STANDING_MPS, CREEPING_MPS = 0.3, 1.5
LEAST_CHANGE_MPS, LEAST_CHANGE_SHARE = 1.0, 0.1
TURN_RAD, STRAIGHT_RAD = math.radians(30), math.radians(8)
NUDGE_M, LANE_CHANGE_M = 0.6, 2.2


def logged_action(record: Record) -> tuple[str, str] | None:
    """The longitudinal and the lateral action; None if the log does not tell."""
    future = [state for state in record.future if state.t_s <= HORIZON_S]
    if record.ego_speed_mps is None or len(future) < HORIZON_S / STEP_S or future[-1].yaw_rad is None:
        return None
    return _longitudinal(record.ego_speed_mps, future), _lateral(future[-1], future[-1].yaw_rad)


def _longitudinal(start_mps: float, future: list[State]) -> str:
    speeds = [
        math.hypot(after.x_m - before.x_m, after.y_m - before.y_m) / (time_s(after) - time_s(before))
        for before, after in pairwise([State(t_s=0, x_m=0, y_m=0), *future])
    ]
    if speeds[-1] < STANDING_MPS:
        return "stop"
    if max(start_mps, *speeds) < CREEPING_MPS:
        return "creep"
    least_mps = max(LEAST_CHANGE_MPS, LEAST_CHANGE_SHARE * start_mps)
    first_change = next((speed for speed in speeds if abs(speed - start_mps) >= least_mps), start_mps)
    return (
        "slow down" if first_change < start_mps else "speed up" if first_change > start_mps else "keep speed"
    )


def time_s(state: State) -> float:
    return state.logged_t_s or state.t_s


def _lateral(end: State, yaw_rad: float) -> str:
    """A bend is no action: only the offset beyond an arc to the same heading counts as a shift."""
    if abs(yaw_rad) >= TURN_RAD:
        return f"turn {_side(yaw_rad)}"
    beyond_arc_m = end.y_m - end.x_m * math.tan(yaw_rad / 2)
    if abs(yaw_rad) > STRAIGHT_RAD or beyond_arc_m * end.y_m <= 0:
        return "keep lane"
    if min(abs(beyond_arc_m), abs(end.y_m)) < NUDGE_M:
        return "keep lane"
    return f"{'change lanes' if abs(end.y_m) >= LANE_CHANGE_M else 'nudge'} {_side(end.y_m)}"


def _side(leftward: float) -> str:
    return "left" if leftward > 0 else "right"
