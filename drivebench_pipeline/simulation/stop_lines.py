"""Red lights, stop signs and unannotated obstacles, each as a line across the ego's path.

Positions are metres along the path from the ego's origin at T=0.
"""

import math
from collections.abc import Iterable

import numpy as np

from drivebench_pipeline.simulation.bodies import Body, Conflict
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_WIDTH_M, NOW, STEPS, EgoLog

_HALTED_MPS = 1.0
"""A rolling stop counts."""
_USUAL_GAP_M = 2.0
_MISJUDGED_M = 10.0
"""A line is placed by eye, so an ego that halts this far beyond it is taken to have halted at it."""
_QUEUE_M = 5.0
_HEEDED_MPS = 1.5
_HARDEST_STOP_MPS2 = 5.0


def offered_line_m(ego: EgoLog, conflicts: Iterable[Conflict]) -> float | None:
    """The line that a halt implies, unless the ego may have halted in a queue, short of the line."""
    if (at_m := _halt_line_m(ego)) is None:
        return None
    first, reach_m = (ego.speed_mps < _HALTED_MPS).argmax(), ego.along_m[NOW] + at_m + _QUEUE_M
    is_queued = any(((c.until_s == 0) & (c.near_m < reach_m))[first] for c in conflicts)
    return None if is_queued else at_m


def can_stop(ego: EgoLog, at_m: float, start: int) -> bool:
    """Whether hard braking from this step on would halt the ego's front before the line."""
    room_m = ego.along_m[NOW] + at_m - ego.along_m[start] - EGO_FRONT_M
    return bool(ego.speed_mps[start] ** 2 < 2 * _HARDEST_STOP_MPS2 * room_m)


def logged_line(name: str, at_m: float, ego: EgoLog) -> Body:
    """A line that holds until the ego sets off to cross it, and never if it crosses without slowing."""
    if (halt_m := _halt_line_m(ego)) is not None and 0 < halt_m - at_m < _MISJUDGED_M + _USUAL_GAP_M:
        at_m = halt_m
    before = int((ego.along_m + EGO_FRONT_M < ego.along_m[NOW] + at_m).sum())
    speeds = ego.speed_mps[: max(before, 1)]
    slowest = len(speeds) - 1 - int((speeds[::-1] <= speeds.min() + _HALTED_MPS / 4).argmax())
    sets_off = ego.speed_mps[slowest:].max() - speeds[slowest] > _HEEDED_MPS
    if before == STEPS and not sets_off:
        return _line(name, at_m, ego, slice(None))
    heeded = speeds[slowest] < _HALTED_MPS or speeds[0] - speeds[slowest] > _HEEDED_MPS
    return _line(name, at_m, ego, slice(slowest if heeded and before else 0))


def added_line(name: str, at_m: float, ego: EgoLog, start: int) -> Body:
    """A line that holds from this step on. An ego that cannot stop in time drives on, as at amber."""
    return _line(name, at_m, ego, slice(start, STEPS if can_stop(ego, at_m, start) else start), start)


def _halt_line_m(ego: EgoLog) -> float | None:
    """The line that the ego's first halt implies, or None if it does not halt in the log."""
    halted = ego.speed_mps[: ego.logged.stop] < _HALTED_MPS
    if not halted.any():
        return None
    first = int(halted.argmax())
    last = first + int(np.append(halted[first:], False).argmin()) - 1
    return round(float(ego.along_m[last] - ego.along_m[NOW]) + EGO_FRONT_M + _USUAL_GAP_M, 2)


def _line(name: str, at_m: float, ego: EgoLog, holds: slice, changed_at: int | None = None) -> Body:
    if not math.isfinite(at_m):
        raise ValueError(f"the stop line {name} has no finite position")
    along_m, poses = ego.along_m[NOW] + at_m, np.full((STEPS, 3), np.nan)
    poses[holds] = *ego.path.point(along_m), ego.path.heading(along_m)
    return Body(name, False, "obstacle", 0.0, EGO_WIDTH_M, poses, ego, changed_at, is_stop_line=True)
