"""Boxes and paths as a camera sees them. What reaches behind the camera is cut there, not dropped."""

import numpy as np
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.boxes import corners_of
from drivebench_pipeline.domain.geometry import NEAREST_DEPTH_M, Floats, project
from drivebench_pipeline.domain.records import Box, Camera
from drivebench_pipeline.pictures.labels import Rect

_EDGES = np.array([edge for i in range(4) for edge in [(i, (i + 1) % 4), (i + 4, (i + 1) % 4 + 4), (i, i + 4)]])
_SMALLEST_PX = 3


def in_view(segments_xyz: Floats, camera: Camera) -> Floats:
    """The (n, 2, 2) pixels of those parts of (m, 2, 3) segments that the image holds."""
    return project(_cut(segments_xyz, camera), camera)


def box_edges(box: Box, camera: Camera) -> Floats:
    return in_view(corners_of(box)[_EDGES], camera)


def box_rect(box: Box, camera: Camera) -> Rect | None:
    """The rectangle around what the image holds of a box, if that is enough to see."""
    ends = box_edges(box, camera).reshape(-1, 2)
    if not len(ends) or (np.ptp(ends, axis=0) < _SMALLEST_PX).any():
        return None
    (left, top), (right, bottom) = ends.min(axis=0).tolist(), ends.max(axis=0).tolist()
    return left, top, right, bottom


def on_ground(points_xy: ArrayLike, ground_z_m: float) -> Floats:
    return np.insert(np.asarray(points_xy, dtype=float).reshape(-1, 2), 2, ground_z_m, axis=1)


def path_runs(points_xyz: Floats, camera: Camera) -> list[Floats]:
    """Each unbroken stretch of a path that the image holds, in pixels."""
    runs: list[list[Floats]] = []
    for start, end in in_view(np.stack([points_xyz[:-1], points_xyz[1:]], axis=1), camera):
        if runs and np.allclose(runs[-1][-1], start, atol=0.01):
            runs[-1].append(end)
        else:
            runs.append([start, end])
    return [np.array(run) for run in runs]


def _cut(segments: Floats, camera: Camera) -> Floats:
    """Clip segments by the five planes that bound the camera's view."""
    seen = segments @ np.array(camera.rotation).T + np.array(camera.translation_m)
    u, v, depth = np.moveaxis(seen @ np.array(camera.intrinsic).T, -1, 0)
    sides = [u, camera.width_px * depth - u, v, camera.height_px * depth - v]
    start, end = np.moveaxis(np.stack([*sides, seen[..., 2] - 2 * NEAREST_DEPTH_M]), -1, 0)
    crossing = start / np.where(start == end, 1, start - end)
    first, last = np.where(start < 0, crossing, 0).max(axis=0), np.where(end < 0, crossing, 1).min(axis=0)
    kept = (first < last) & ~((start < 0) & (end < 0)).any(axis=0)
    shares = np.stack([first, last], axis=1)[kept, :, None]
    return np.asarray(segments[kept, :1] + shares * np.diff(segments[kept], axis=1))
