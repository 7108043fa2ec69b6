"""For logs that lack camera frames or calibration."""

import math
from collections.abc import Sequence

import numpy as np

from drivebench_pipeline.sources.logs.drive import Keyframe, Pose, Shot


def usual_camera(
    name: str, mount_m: Sequence[float], yaw_deg: float, focal_px: float, size_px: tuple[int, int]
) -> Shot:
    """A level camera on the ego, as a dataset's vehicles usually carry it."""
    cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
    pose = Pose(np.array([[sin, 0, cos], [-cos, 0, sin], [0, -1, 0]]), np.array(mount_m, dtype=float))
    intrinsic = [[focal_px, 0, size_px[0] / 2], [0, focal_px, size_px[1] / 2], [0.0, 0.0, 1.0]]
    return Shot(name, None, pose, intrinsic, *size_px, is_calibrated=False)


def camera_warnings(keyframes: Sequence[Keyframe]) -> list[str]:
    shots, warnings = [shot for keyframe in keyframes for shot in keyframe.shots], []
    if lacking := sum(shot.path is None for shot in shots):
        what = "has no camera images" if lacking == len(shots) else f"lacks {lacking} of its camera keyframes"
        warnings.append(f"It {what}. Its questions are built, but no model can be shown those frames.")
    if unknown := sorted({shot.camera for shot in shots if not shot.is_calibrated}):
        which = f" for {', '.join(unknown)}" if any(shot.is_calibrated for shot in shots) else ""
        warnings.append(
            f"It has no calibration{which}. What is in view is judged by the dataset's usual cameras, "
            "and no boxes can be drawn."
        )
    return warnings
