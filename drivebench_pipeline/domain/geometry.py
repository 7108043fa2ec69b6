"""All the project's geometry. Frames are x forward, y left, z up; angles are counter-clockwise."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivebench_pipeline.domain.records import Camera

Floats = NDArray[np.float64]
NEAREST_DEPTH_M = 0.1

_CORNER_SIGNS = np.array([[1, 1, 1, 1, -1, -1, -1, -1], [1, -1, -1, 1] * 2, [1, 1, -1, -1] * 2]).T


def wrap_angle(angle_rad: ArrayLike) -> Floats:
    """The same direction within ±π."""
    return np.asarray((np.asarray(angle_rad, dtype=float) + np.pi) % (2 * np.pi) - np.pi)


def rotation_matrix(quaternion_wxyz: ArrayLike) -> Floats:
    """(..., 4) quaternions to (..., 3, 3) matrices."""
    unit = np.asarray(quaternion_wxyz, dtype=float)
    w, x, y, z = np.moveaxis(unit / np.linalg.norm(unit, axis=-1, keepdims=True), -1, 0)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def yaw_of(rotation: Floats) -> Floats:
    """The heading of the x axis of (..., 3, 3) rotations."""
    return np.asarray(np.arctan2(rotation[..., 1, 0], rotation[..., 0, 0]))


def into_frame(points_xy: ArrayLike, origin_xy: ArrayLike, yaw_rad: float) -> Floats:
    """(..., 2) points as seen from a pose in the plane."""
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    offsets = np.asarray(points_xy, dtype=float) - np.asarray(origin_xy, dtype=float)
    return np.asarray(offsets @ np.array([[cos, -sin], [sin, cos]]))


def box_corners(
    x_m: ArrayLike, y_m: ArrayLike, yaw_rad: ArrayLike, length_m: float, width_m: float
) -> Floats:
    """The (..., 4, 2) footprint of boxes, counter-clockwise from the front left."""
    along = np.array([1, -1, -1, 1]) * length_m / 2
    across = np.array([1, 1, -1, -1]) * width_m / 2
    x, y, yaw = (np.asarray(value, dtype=float)[..., None] for value in (x_m, y_m, yaw_rad))
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], axis=-1)


def boxes_overlap(first: Floats, second: Floats) -> NDArray[np.bool_]:
    """Whether (..., 4, 2) footprints overlap, by the separating-axis test. False where either has NaN."""
    axes = np.concatenate([np.diff(box[..., :3, :], axis=-2) for box in (first, second)], axis=-2)
    one, other = (axes @ np.swapaxes(box, -1, -2) for box in (first, second))
    meet = (one.min(axis=-1) < other.max(axis=-1)) & (other.min(axis=-1) < one.max(axis=-1))
    return np.asarray(meet.all(axis=-1))


def project(points_xyz: ArrayLike, camera: Camera) -> Floats:
    """(..., 3) ego-frame points to (..., 2) pixels; NaN for points behind the camera."""
    seen = np.asarray(points_xyz, dtype=float) @ np.array(camera.rotation).T + np.array(camera.translation_m)
    depth = np.where(seen[..., 2:] > NEAREST_DEPTH_M, seen[..., 2:], np.nan)
    return np.asarray((seen @ np.array(camera.intrinsic).T)[..., :2] / depth)


def in_image(points_xyz: ArrayLike, camera: Camera) -> NDArray[np.bool_]:
    """Whether a camera's frame holds each of the (..., 3) points."""
    points = np.asarray(points_xyz, dtype=float)
    return in_images(points.reshape(-1, 3), [camera]).reshape(points.shape[:-1])


def in_images(points_xyz: Floats, cameras: Sequence[Camera]) -> NDArray[np.bool_]:
    """By camera, whether its frame holds each of the (n, 3) points."""
    values = np.array(
        [[*c.rotation, *c.intrinsic, c.translation_m, (c.width_px, c.height_px, 0)] for c in cameras]
    )
    values = values.reshape(-1, 8, 3)
    seen = values[:, :3] @ points_xyz.T + values[:, 6, :, None]
    pixels = values[:, 3:5] @ seen / np.where(seen[:, 2:] > NEAREST_DEPTH_M, seen[:, 2:], np.nan)
    inside = (pixels >= 0) & (pixels < values[:, 7, :2, None])
    return np.asarray(inside[:, 0] & inside[:, 1])


def distances_to_path(points_xy: Floats, path_xy: Floats) -> Floats:
    """From each of the (n, 2) points to the nearest place on a path of at least two."""
    (x, y), (along_x, along_y) = (
        points_xy.T[:, None] - path_xy[:-1].T[..., None],
        np.diff(path_xy.T)[..., None],
    )
    shares = ((x * along_x + y * along_y) / np.maximum(along_x**2 + along_y**2, 1e-300)).clip(0, 1)
    return np.asarray(np.sqrt(((x - shares * along_x) ** 2 + (y - shares * along_y) ** 2).min(axis=0)))


def cuboid_corners(centres_m: Floats, rotations: Floats, sizes_m: Floats) -> Floats:
    """(..., 8, 3) corners in the devkits' order: the front face, then the rear, each from its top left."""
    offsets_m = _CORNER_SIGNS * sizes_m[..., None, :] / 2
    return np.asarray(centres_m[..., None, :] + offsets_m @ rotations.swapaxes(-1, -2))


def quaternion_of(rotation: Floats) -> Floats:
    """(..., 3, 3) rotations as w, x, y, z, each with its largest part positive."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.reshape(-1, 3, 3).transpose(1, 2, 0)
    products = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    steadiest = products[products.diagonal().argmax(axis=1), :, np.arange(len(xx))]
    unit = steadiest / np.linalg.norm(steadiest, axis=-1, keepdims=True)
    return np.asarray(unit.reshape(*rotation.shape[:-2], 4))
