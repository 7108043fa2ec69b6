"""Annotated boxes in three dimensions."""

import numpy as np

from drivebench_pipeline.domain.geometry import Floats

_CORNER_SIGNS = np.array([[1, 1, 1, 1, -1, -1, -1, -1], [1, -1, -1, 1] * 2, [1, 1, -1, -1] * 2]).T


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
