"""The line that the ego drives along, and positions measured against it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats, wrap_angle

VERTEX_SPACING_M = 1.5
"""Closer poses are skipped, since the jitter of a standing vehicle has no direction."""
EXTENSION_M = 200.0
_BEND_REACH_M = 4.0
_RADIUS_GAIN_PER_M = 1.0
"""How much a bend's radius counts for more with each metre left in which to slow for it."""


@dataclass(frozen=True, eq=False)
class Path:
    vertices: Floats
    along_m: Floats
    """Each vertex's distance along the path."""

    @classmethod
    def through(cls, points: Floats, first_yaw_rad: float, last_yaw_rad: float | None) -> "Path":
        """A path through the points that go forward, continued straight at both ends."""
        kept, heading = [points[0]], _unit(first_yaw_rad)
        for point in points[1:]:
            step = point - kept[-1]
            if np.hypot(*step) >= VERTEX_SPACING_M and step @ heading > 0:
                kept.append(point)
                heading = step / np.hypot(*step)
        if last_yaw_rad is not None:
            heading = _unit(last_yaw_rad)
        elif len(kept) > 2:
            chord = kept[-1] - kept[-3]
            heading = chord / np.hypot(*chord)
        ends = kept[0] - EXTENSION_M * _unit(first_yaw_rad), kept[-1] + EXTENSION_M * heading
        vertices = np.array([ends[0], *kept, ends[1]])
        lengths = np.hypot(*np.diff(vertices, axis=0).T)
        return cls(vertices, np.concatenate([[0.0], np.cumsum(lengths)]) - EXTENSION_M)

    @property
    def driven_m(self) -> float:
        """Where the logged part ends and the guess begins."""
        return float(self.along_m[-2])

    def point(self, along_m: ArrayLike, left_m: ArrayLike = 0.0) -> Floats:
        heading, left = self.heading(along_m), np.asarray(left_m)
        offset = np.stack([-left * np.sin(heading), left * np.cos(heading)], axis=-1)
        return np.asarray(self._centre(along_m) + offset)

    def heading(self, along_m: ArrayLike) -> Floats:
        along = np.asarray(along_m, dtype=float)
        return self._chord_heading(along - VERTEX_SPACING_M, along + VERTEX_SPACING_M)

    def locate(self, points: Floats) -> tuple[Floats, Floats]:
        """How far along the path, and how far left of it, each of (n, 2) points lies. NaN stays NaN."""
        lengths = np.diff(self.along_m)
        dx, dy = np.diff(self.vertices, axis=0).T / lengths
        x, y = points[:, :1] - self.vertices[:-1, 0], points[:, 1:] - self.vertices[:-1, 1]
        forward, left = x * dx + y * dy, y * dx - x * dy
        within = np.clip(forward, 0, lengths)
        distance = np.hypot(forward - within, left)
        # The straight continuations are guesses, and must not capture points from a logged bend they cross.
        guessed = np.zeros_like(distance)
        guessed[:, 0], guessed[:, -1] = lengths[0] - within[:, 0], within[:, -1]
        nearest = np.arange(len(points)), np.argmin(distance + 0.1 * guessed, axis=1)
        return self.along_m[nearest[1]] + within[nearest], np.copysign(distance[nearest], left[nearest])

    def curvature(self, along_m: ArrayLike) -> Floats:
        along = np.asarray(along_m, dtype=float)
        before = self._chord_heading(along - _BEND_REACH_M, along)
        turn_rad = wrap_angle(self._chord_heading(along, along + _BEND_REACH_M) - before)
        return np.asarray(np.abs(turn_rad) / _BEND_REACH_M)

    def radius_ahead(self, along_m: Floats) -> Floats:
        """The radius of the bend that limits the speed here, be it still some way off."""
        return np.asarray(np.interp(along_m, *self._radii))

    @cached_property
    def _radii(self) -> tuple[Floats, Floats]:
        grid = np.arange(0.0, self.driven_m + 2 * _BEND_REACH_M)
        eased = 1 / np.maximum(self.curvature(grid), 1e-4) + _RADIUS_GAIN_PER_M * grid
        return grid, np.minimum.accumulate(eased[::-1])[::-1] - _RADIUS_GAIN_PER_M * grid

    def _centre(self, along_m: ArrayLike) -> Floats:
        along = np.asarray(along_m, dtype=float)
        return np.stack([np.interp(along, self.along_m, axis) for axis in self.vertices.T], axis=-1)

    def _chord_heading(self, from_m: Floats, to_m: Floats) -> Floats:
        chord = self._centre(to_m) - self._centre(from_m)
        return np.asarray(np.arctan2(chord[..., 1], chord[..., 0]))


def _unit(yaw_rad: float) -> Floats:
    return np.array([np.cos(yaw_rad), np.sin(yaw_rad)])
