"""Sideways motion: what the ego moved aside for, its path without that, and its path round a newcomer.

A detour is a shift to the left of the logged path. It leaves the ego's speed to the driver.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import Point, Sample
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_LENGTH_M, EgoLog

_LEAST_SWERVE_M = 0.6
_STRIDE_M, _BEYOND_M, _SHORTEST_M = 1.0, 30.0, 10.0
_SAME_LINE_M = 0.45
"""From one stride to the next, a line that is followed comes no nearer or further than this."""
_STEEPEST = 0.45
"""A line that meets the path at a steeper slope belongs to another road."""
_HALF_LANE_M, _HALF_ROAD_M = 2.0, 12.0
_TOO_TIGHT_M = 0.5
_CORNER_PER_M = 0.05
"""Drivers cut any corner that is tighter than this, whatever stands there."""
_MOVE_OVER_S = 2.5
_PASSING_M, _PASSING_A_PERSON_M = 0.7, 1.0
_FAR_M = 1000.0


@dataclass(frozen=True, eq=False)
class Detour:
    """A shift to the left of the ego's path, by distance along it. It is held beyond both ends."""

    along_m: Floats
    left_m: Floats

    def at(self, along_m: ArrayLike) -> Floats:
        """The shift at these places."""
        return np.asarray(np.interp(np.asarray(along_m), self.along_m, self.left_m))

    def slope(self, along_m: ArrayLike) -> Floats:
        """How fast the shift grows at these places."""
        along = np.asarray(along_m)
        return np.asarray((self.at(along + _STRIDE_M) - self.at(along - _STRIDE_M)) / (2 * _STRIDE_M))


NO_DETOUR = Detour(np.zeros(1), np.zeros(1))


class Swerve(Detour):
    """How far the logged path lies to the left of the line that the ego would have kept in its lane."""

    @property
    def is_seen_to_begin(self) -> bool:
        """Whether the log shows the ego moving out. If not, it may only be changing lanes late."""
        out_m = np.abs(self.left_m)
        return bool((out_m - np.minimum.accumulate(out_m)).max() >= _SAME_LINE_M)

    def is_for(self, body: Body) -> bool:
        """Whether the ego passes it while out of line, and would have come too close in line."""
        if body.is_stop_line:
            return False
        ego, aside_m = body.ego, self.at(np.nan_to_num(body.along_m))
        is_level = np.abs(body.along_m - ego.along_m) < body.half_along_m + EGO_FRONT_M
        is_passed = is_level | (body.is_static & (body.along_m > ego.along_m))
        is_passed &= (body.along_m > self.along_m[0]) & (
            body.along_m - body.half_along_m < self.along_m[-1] + EGO_FRONT_M
        )
        is_avoided = (aside_m * body.left_m < 0) & (np.abs(aside_m) >= _LEAST_SWERVE_M)
        is_tight = (body.clearance_m > -_TOO_TIGHT_M) & (body.clearance_m - np.abs(aside_m) < _TOO_TIGHT_M)
        places_m = body.along_m[is_passed & is_avoided & is_tight]
        return bool(len(places_m) and (ego.path.curvature(places_m) < _CORNER_PER_M).any())

    def undone(self, ego: EgoLog, start: int) -> Detour:
        """The detour that takes the ego back into line from this step on, along a cubic curve."""
        from_m, length_m = ego.along_m[start], max(_MOVE_OVER_S * ego.speed_mps[start], _SHORTEST_M)
        along_m = from_m + np.arange(0, max(self.along_m[-1] - from_m, length_m) + _STRIDE_M, _STRIDE_M)
        share = np.minimum((along_m - from_m) / length_m, 1)
        out_m = self.at(from_m) * (1 + 2 * share) + self.slope(from_m) * length_m * share
        return Detour(along_m, out_m * (1 - share) ** 2 - self.at(along_m))


def find_swerve(sample: Sample, ego: EgoLog, bodies: Iterable[Body]) -> Swerve | None:
    """How the ego moves aside for some of these bodies. None if it does not, or if the map cannot show it."""
    along_m = np.arange(ego.along_m[0], min(ego.path.driven_m, ego.along_m[-1] + _BEYOND_M), _STRIDE_M)
    near = [body for body in bodies if (body.clearance_m < 2 * _HALF_LANE_M).any()]
    if len(along_m) * _STRIDE_M < _SHORTEST_M or not near:
        return None
    if centres := [line.points for line in sample.lines if line.layer == "centreline"]:
        left_m = -_followed(_offsets_m(centres, ego, along_m, one_way=True), _HALF_LANE_M)
    else:
        left_m = _between_the_edges(sample, ego, along_m)
    if len(left_m) * _STRIDE_M < _SHORTEST_M:
        return None
    for side in (1, -1):
        # Only a move that the log shows counts, and none towards the lane's centre.
        out_m = np.maximum(side * left_m - max((side * left_m).min(), 0 if centres else -np.inf), 0)
        swerve = Swerve(along_m[: len(out_m)], side * out_m)
        if out_m.max() >= _LEAST_SWERVE_M and any(map(swerve.is_for, near)):
            return swerve
    return None


def way_round(body: Body, start: int) -> Detour:
    """The detour on which the ego passes a body at a safe distance, if it draws level with it by 4 s."""
    ego, later = body.ego, slice(start, None)
    closed_m = (ego.along_m + EGO_FRONT_M - body.along_m + body.half_along_m)[later]
    margin_m = _PASSING_M if body.length_m > EGO_LENGTH_M / 1.5 else _PASSING_A_PERSON_M
    needed_m = margin_m - body.clearance_m[later].min()
    if np.isnan(closed_m).any() or not closed_m[0] < 0 < closed_m.max() or needed_m <= 0:
        return NO_DETOUR
    level_m, past_m = np.interp(
        [0, body.length_m + EGO_LENGTH_M], np.maximum.accumulate(closed_m), ego.along_m[later], right=_FAR_M
    )
    length_m = min(max(_MOVE_OVER_S * ego.speed_mps[start], _SHORTEST_M), level_m - ego.along_m[start])
    share = np.linspace(0, 1, 21)
    ramp_m = -np.sign(body.left_m[start]) * needed_m * share**2 * (3 - 2 * share)
    along_m = np.concatenate([level_m - length_m * share[::-1], past_m + length_m * share])
    return Detour(along_m, np.concatenate([ramp_m, ramp_m[::-1]]))


def _offsets_m(lines: Iterable[list[Point]], ego: EgoLog, along_m: Floats, *, one_way: bool) -> list[Floats]:
    """At each place on the path, how far to its left lies each of the lines that run alongside."""
    ends = np.array([(a.x_m, a.y_m, b.x_m, b.y_m) for line in lines for a, b in pairwise(line)]).reshape(
        -1, 2, 2
    )
    offsets, heading = ends[None] - ego.path.point(along_m)[:, None, None], ego.path.heading(along_m)
    cos, sin = np.cos(heading)[:, None, None], np.sin(heading)[:, None, None]
    ahead, left = offsets[..., 0] * cos + offsets[..., 1] * sin, offsets[..., 1] * cos - offsets[..., 0] * sin
    run, rise = ahead[..., 1] - ahead[..., 0], left[..., 1] - left[..., 0]
    is_level = (ahead.min(axis=-1) < _STRIDE_M / 2) & (ahead.max(axis=-1) > -_STRIDE_M / 2)
    is_alongside = is_level & (np.abs(rise) < _STEEPEST * (run if one_way else np.abs(run)))
    level_m = left[..., 0] - ahead[..., 0] * rise / np.where(is_alongside, run, 1)
    return [found[chosen] for found, chosen in zip(level_m, is_alongside, strict=True)]


def _followed(offsets_m: Iterable[Floats], within_m: float) -> Floats:
    """The offsets of the line that starts nearest, until it is lost. At a fork it goes the ego's way."""
    followed: list[float] = []
    for found in offsets_m:
        near = found[np.abs(found - followed[-1]) < _SAME_LINE_M if followed else np.abs(found) < within_m]
        if not len(near):
            break
        followed.append(near[np.abs(near).argmin()])
    return np.array(followed)


def _between_the_edges(sample: Sample, ego: EgoLog, along_m: Floats) -> Floats:
    """How far left of the road's middle the ego is, for as long as the road keeps its width: one edge alone
    moves at every bay and side street.
    """
    offsets_m = _offsets_m(_edges(sample), ego, along_m, one_way=False)
    left_m, right_m = (_followed((m[side * m > 0] for m in offsets_m), _HALF_ROAD_M) for side in (1, -1))
    both = min(len(left_m), len(right_m))
    widths_m = left_m[:both] - right_m[:both]
    even = int(np.cumprod(np.abs(widths_m - widths_m[:1]) < _SAME_LINE_M).sum())
    return np.asarray(-(left_m[:even] + right_m[:even]) / 2)


def _edges(sample: Sample) -> Iterator[list[Point]]:
    for area in (area for area in sample.areas if area.layer == "drivable"):
        yield from ([*ring, ring[0]] for ring in (area.outline, *area.holes) if ring)
