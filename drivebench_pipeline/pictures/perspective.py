"""Boxes and paths as a camera sees them. What reaches behind the camera is cut there, not dropped."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivebench_pipeline.domain.boxes import cuboid_corners
from drivebench_pipeline.domain.geometry import NEAREST_DEPTH_M, Floats, project, rotation_matrix
from drivebench_pipeline.domain.records import Box, Camera
from drivebench_pipeline.pictures.labels import Rect

_EDGES = np.array(
    [edge for i in range(4) for edge in [(i, (i + 1) % 4), (i + 4, (i + 1) % 4 + 4), (i, i + 4)]]
)
_SMALLEST_PX = 3


def box_edges(boxes: Sequence[Box]) -> list[Floats]:
    """Each box's (12, 2, 3) segments."""
    values = [(b.x_m, b.y_m, b.z_m, b.length_m, b.width_m, b.height_m, *b.rotation_wxyz) for b in boxes]
    centres_m, sizes_m, quaternions = np.split(np.reshape(values, (-1, 10)), [3, 6], axis=1)
    return list(cuboid_corners(centres_m, rotation_matrix(quaternions), sizes_m)[:, _EDGES])


def on_ground(points_xy: ArrayLike, ground_z_m: float) -> Floats:
    points = np.asarray(points_xy, dtype=float).reshape(-1, 2)
    return np.column_stack([points, np.full(len(points), ground_z_m)])


def steps_of(points_xyz: Floats) -> Floats:
    """A path as (n, 2, 3) segments."""
    return np.stack([points_xyz[:-1], points_xyz[1:]], axis=1)


def in_view(shapes: Sequence[Floats], camera: Camera) -> dict[int, Floats]:
    """By index, the (n, 2, 2) pixels of what the image holds of each shape's segments."""
    if not shapes:
        return {}
    cut, kept = _cut(np.concatenate(shapes), camera)
    owners = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])[kept]
    indices, starts = np.unique(owners, return_index=True)
    return dict(zip(indices.tolist(), np.split(project(cut, camera), starts[1:]), strict=False))


def rect_around(segments_px: Floats) -> Rect | None:
    """None for something too small to see."""
    ends = segments_px.reshape(-1, 2)
    (left, top), (right, bottom) = ends.min(axis=0).tolist(), ends.max(axis=0).tolist()
    return (left, top, right, bottom) if min(right - left, bottom - top) >= _SMALLEST_PX else None


def joined(segments_px: Iterable[Floats]) -> list[Floats]:
    """Each unbroken stretch of a path's segments, as points."""
    runs: list[list[Floats]] = []
    for start, end in segments_px:
        if runs and np.allclose(runs[-1][-1], start, atol=0.01):
            runs[-1].append(end)
        else:
            runs.append([start, end])
    return [np.array(run) for run in runs]


def _cut(segments: Floats, camera: Camera) -> tuple[Floats, NDArray[np.bool_]]:
    """Clip segments by the five planes that bound the camera's view, and say which remain."""
    seen = segments @ np.array(camera.rotation).T + np.array(camera.translation_m)
    u, v, depth = np.moveaxis(seen @ np.array(camera.intrinsic).T, -1, 0)
    sides = [u, camera.width_px * depth - u, v, camera.height_px * depth - v]
    start, end = np.moveaxis(np.stack([*sides, seen[..., 2] - 2 * NEAREST_DEPTH_M]), -1, 0)
    crossing = start / np.where(start == end, 1, start - end)
    first, last = np.where(start < 0, crossing, 0).max(axis=0), np.where(end < 0, crossing, 1).min(axis=0)
    kept = (first < last) & ~((start < 0) & (end < 0)).any(axis=0)
    shares = np.stack([first, last], axis=1)[kept, :, None]
    return np.asarray(segments[kept, :1] + shares * np.diff(segments[kept], axis=1)), kept
