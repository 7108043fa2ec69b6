"""Stored boxes as corners, to compare with the devkits'."""

import numpy as np

from drivebench_pipeline.domain.geometry import cuboid_corners, rotation_matrix


def corners_of(box):
    """A box's (8, 3) corners in the frame of the ego at T=0."""
    size_m = np.array([box.length_m, box.width_m, box.height_m])
    return cuboid_corners(np.array([box.x_m, box.y_m, box.z_m]), rotation_matrix(box.rotation_wxyz), size_m)
