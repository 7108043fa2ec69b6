"""Signals, stop signs and unannotated obstacles, each as a line across the ego's path.

Positions are metres along the path from the ego's origin at T=0.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.records import Sample, Signal
from drivebench_pipeline.simulation.bodies import AHEAD_M, Body, Conflict
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_WIDTH_M, NOW, STEPS, EgoLog

_HALTED_MPS = 1.0
"""A rolling stop counts."""
_USUAL_GAP_M = 2.0
_MISJUDGED_M = 10.0
"""A line is placed by eye, so an ego that halts this far beyond it is taken to have halted at it."""
_QUEUE_M = 5.0
_HEEDED_MPS = 1.5
_HARDEST_STOP_MPS2 = 5.0
_HALF_LANE_M, _SAME_ROAD_M, _FURTHEST_M = 1.75, 12.0, 100.0
_OVERSHOOT_M = 6.0
"""An ego that halts on red with its usual gap ending this far beyond the stop point has halted at it."""
_SAME_LINE_M = 3.0
_FACING = 0.7
_PLACES = {"stop_line": "stop line", "intersection": "junction", "crossing": "crossing"}
_AT_A_PLACE_M = np.arange(-3.0, 10.0, 0.5)
"""From the front of a halted ego, where a place may lie."""
_CROSS_LANE_M = 20.0


@dataclass(frozen=True)
class SignalAhead:
    """A logged signal on the ego's road, placed against its path."""

    signal: Signal
    at_m: float
    left_m: float
    governs: bool
    """Whether it is the signal of the ego's own lane and turn."""
    line: Body
    """Present while it holds the ego's lane."""
    is_run: bool
    """Whether the ego crosses it on red or amber."""


def signals_ahead(sample: Sample, ego: EgoLog, taken_m: Iterable[float] = ()) -> dict[str, SignalAhead]:
    """By label, the signals that face the ego and have a state at T=0. `taken_m` are the lines that an author
    placed, each of which stands for any logged signal near it.
    """
    placed, taken_m = [], list(taken_m)
    for signal in sample.record.signals:
        (along_m,), (left_m,) = ego.path.locate(np.array([[signal.x_m, signal.y_m]]))
        at_m = round(float(along_m - ego.along_m[NOW]), 2)
        faces = signal.yaw_rad is None or np.cos(signal.yaw_rad - ego.path.heading(along_m)) > _FACING
        is_taken = any(abs(at_m - other_m) < _MISJUDGED_M for other_m in taken_m)
        if faces and not is_taken and abs(left_m) < _SAME_ROAD_M and -_OVERSHOOT_M < at_m < _FURTHEST_M:
            placed.append((signal, at_m, round(float(left_m), 2)))
    found: dict[str, SignalAhead] = {}
    for signal, at_m, left_m in placed:
        governs = abs(left_m) < _HALF_LANE_M
        rivals = [s for s, at, left in placed if abs(left) < _HALF_LANE_M and abs(at - at_m) < _SAME_LINE_M]
        if signal.state != "unknown" and (not governs or signal is _governing(rivals, ego)):
            ahead = _signal_ahead(signal, at_m, left_m, governs, ego)
            found |= {signal.label: ahead} if ahead.at_m > AHEAD_M else {}
    return found


def place_of_halt(sample: Sample, ego: EgoLog, at_m: float, *, only_entries: bool) -> str | None:
    """What the map has where the ego halts, given the line that the halt implies. Where a map outlines no
    junctions, a lane that crosses the path marks one.

    `only_entries` leaves out a lone crossing and the inside of a junction, where one halts for road users.
    """
    front_m = ego.along_m[NOW] + at_m - _USUAL_GAP_M
    if areas := [area for area in sample.areas if area.layer in _PLACES]:
        import shapely

        outlines = np.array([shapely.Polygon([(p.x_m, p.y_m) for p in area.outline]) for area in areas])
        inside = shapely.contains_xy(outlines[:, None], *ego.path.point(front_m + _AT_A_PLACE_M).T)
        layers = {area.layer for area, hits in zip(areas, inside, strict=True) if hits.any()}
        if only_entries:
            layers -= {"crossing"} | {
                area.layer for area, hits in zip(areas, inside, strict=True) if hits[0]
            } - {"stop_line"}
        if place := next((name for layer, name in _PLACES.items() if layer in layers), None):
            return place
    if any(area.layer == "intersection" for area in areas):
        return None
    for line in (line for line in sample.lines if line.layer == "centreline"):
        along_m, left_m = ego.path.locate(np.array([(p.x_m, p.y_m) for p in line.points]))
        crosses = (left_m[:-1] * left_m[1:] < 0) & (np.abs(np.diff(left_m)) > np.abs(np.diff(along_m)))
        ahead_m = (along_m[:-1] + along_m[1:]) / 2 - front_m
        if (crosses & (ahead_m > 0) & (ahead_m < _CROSS_LANE_M)).any():
            return _PLACES["intersection"]
    return None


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


def _governing(signals: list[Signal], ego: EgoLog) -> Signal | None:
    """Of the signals at one stop point, that of the way which the ego takes. None if the log cannot tell."""
    if len({signal.state for signal in signals}) == 1 and not any(signal.leads_to for signal in signals):
        return signals[0]
    ways = [(signal, signal.leads_to) for signal in signals if signal.leads_to]
    along_m, left_m = ego.path.locate(np.array([(to.x_m, to.y_m) for _, to in ways]).reshape(-1, 2))
    if len(ways) == len(signals) and along_m[taken := int(np.abs(left_m).argmin())] < ego.path.driven_m:
        return ways[taken][0] if abs(left_m[taken]) < 3 * _HALF_LANE_M else None
    return signals[0] if len({signal.state for signal in signals}) == 1 else None


def _signal_ahead(signal: Signal, at_m: float, left_m: float, governs: bool, ego: EgoLog) -> SignalAhead:
    """Its line holds on red and amber, but only for as long as an ego that runs it heeds it."""
    bars = np.isin([*signal.history, signal.state, *signal.future], ("red", "amber")) & governs
    halt_m, halts_on_red = _halt_line_m(ego), bars[(ego.speed_mps < _HALTED_MPS).argmax()]
    if halt_m is not None and halts_on_red and 0 < halt_m - at_m < _OVERSHOOT_M:
        at_m = halt_m
    is_past = ego.along_m + EGO_FRONT_M > ego.along_m[NOW] + at_m
    is_run = bool(is_past.any() and bars[is_past.argmax()])
    if is_run:
        bars &= ~np.isnan(logged_line(signal.label, at_m, ego).poses[:, 0])
    return SignalAhead(signal, at_m, left_m, governs, _line(signal.label, at_m, ego, bars & ~is_past), is_run)


def _halt_line_m(ego: EgoLog) -> float | None:
    """The line that the ego's first halt implies, or None if it does not halt in the log."""
    halted = ego.speed_mps[: ego.logged.stop] < _HALTED_MPS
    if not halted.any():
        return None
    first = int(halted.argmax())
    last = first + int(np.append(halted[first:], False).argmin()) - 1
    return round(float(ego.along_m[last] - ego.along_m[NOW]) + EGO_FRONT_M + _USUAL_GAP_M, 2)


def _line(
    name: str, at_m: float, ego: EgoLog, holds: slice | NDArray[np.bool_], changed_at: int | None = None
) -> Body:
    if not math.isfinite(at_m):
        raise ValueError(f"the stop line {name} has no finite position")
    along_m, poses = ego.along_m[NOW] + at_m, np.full((STEPS, 3), np.nan)
    poses[holds] = *ego.path.point(along_m), ego.path.heading(along_m)
    return Body(name, False, "obstacle", 0.0, EGO_WIDTH_M, poses, ego, changed_at, is_stop_line=True)
