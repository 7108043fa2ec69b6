"""The camera rig, and how much of each actor it sees."""

import math
from dataclasses import dataclass

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, into_frame
from drivebench_pipeline.simulation.synthetic.drives import Drive

WIDTH_PX, HEIGHT_PX = 480, 270
CAMERA_HEIGHT_M = 1.5
_PROBES = np.array([(x, y, z) for x in (-0.4, 0, 0.4) for y in (-0.4, 0, 0.4) for z in (0.2, 0.5, 0.85)])
"""Points inside a box, as shares of its size."""


@dataclass(frozen=True)
class Mount:
    """A level pinhole camera on the ego."""

    channel: str
    x_m: float
    y_m: float
    yaw_rad: float
    focal_px: float

    @property
    def intrinsic(self) -> list[list[float]]:
        return [[self.focal_px, 0.0, WIDTH_PX / 2], [0.0, self.focal_px, HEIGHT_PX / 2], [0.0, 0.0, 1.0]]

    @property
    def quaternion_wxyz(self) -> list[float]:
        """From the camera's axes (right, down, forward) to the ego's."""
        cos, sin = math.cos(self.yaw_rad / 2) / 2, math.sin(self.yaw_rad / 2) / 2
        return [cos + sin, -cos - sin, cos - sin, sin - cos]


CAMERAS = (
    Mount("CAM_FRONT", 1.7, 0.0, 0.0, 376.0),
    Mount("CAM_FRONT_LEFT", 1.55, 0.5, math.radians(55), 376.0),
    Mount("CAM_FRONT_RIGHT", 1.55, -0.5, math.radians(-55), 376.0),
    Mount("CAM_BACK", 0.05, 0.0, math.pi, 240.0),
)


def unhidden_shares(drive: Drive, keyframe: int) -> Floats:
    """For each actor, the share of sight lines to it that no other actor's box blocks.

    As in nuScenes, this looks all round, whichever cameras there are.
    """
    poses = drive.actor_poses[:, keyframe]
    sizes = np.array([(a.body.length_m, a.body.width_m, a.body.height_m) for a in drive.actors.values()])
    local = _PROBES * sizes[:, None]
    targets_xy = np.array([into_frame(local[n, :, :2], (0, 0), -yaw) for n, yaw in enumerate(poses[:, 2])])
    targets_xy += poses[:, None, :2]
    ego = drive.ego_poses[keyframe]
    eye_xy = ego[:2] + into_frame((CAMERAS[0].x_m, 0), (0, 0), -ego[2])
    hidden = np.zeros(local.shape[:2], dtype=bool)
    for n, (pose, size) in enumerate(zip(poses, sizes, strict=True)):
        eye = np.append(into_frame(eye_xy, pose[:2], pose[2]), CAMERA_HEIGHT_M - size[2] / 2)
        targets = np.dstack([into_frame(targets_xy, pose[:2], pose[2]), local[..., 2] - size[2] / 2])
        with np.errstate(divide="ignore", invalid="ignore"):
            walls = np.stack([-size / 2 - eye, size / 2 - eye])[:, None, None] / (targets - eye)
        enters, leaves = walls.min(axis=0).max(axis=-1), walls.max(axis=0).min(axis=-1)
        blocked = (enters < leaves) & (enters > 0) & (enters < 1)
        blocked[n] = False
        hidden |= blocked
    return np.asarray(1 - hidden.mean(axis=1))
