"""A log's cameras and their frames. Either may be absent."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from drivebench_pipeline.sources.argoverse2 import layout
from drivebench_pipeline.sources.argoverse2.tables import Table
from drivebench_pipeline.sources.logs.drive import Pose, Shot
from drivebench_pipeline.sources.logs.rigs import usual_camera

NEAREST_FRAME_NS = 100_000_000
_USUAL = {
    "ring_front_center": usual_camera("cam_front", (1.63, 0, 1.4), 0, 1776, (1550, 2048)),
    "ring_front_left": usual_camera("cam_front_left", (1.55, 0.2, 1.4), 45, 1687, (2048, 1550)),
    "ring_front_right": usual_camera("cam_front_right", (1.55, -0.2, 1.4), -45, 1687, (2048, 1550)),
    "ring_rear_left": usual_camera("cam_back_left", (1.09, 0.13, 1.4), 153, 1687, (2048, 1550)),
    "ring_rear_right": usual_camera("cam_back_right", (1.09, -0.13, 1.4), -153, 1687, (2048, 1550)),
}


class Cameras:
    def __init__(self, log: Path) -> None:
        self._log, self._mounted = log, _USUAL | _calibrated(log)
        self._frames = {
            name: layout.timed_files(layout.camera_folder(log, name), ".jpg") for name in layout.CAMERAS
        }
        self._times_ns = {name: np.array(sorted(frames), dtype=int) for name, frames in self._frames.items()}

    def shots(self, timestamp_ns: int, ego_at: Callable[[int], Pose]) -> list[Shot]:
        """Each camera at its nearest frame's exposure, or without a frame, at this time."""
        shots = []
        for name, mounted in self._mounted.items():
            taken_ns, path = timestamp_ns, None
            offsets_ns = np.abs(self._times_ns[name] - timestamp_ns)
            if len(offsets_ns) and offsets_ns.min() <= NEAREST_FRAME_NS:
                taken_ns = int(self._times_ns[name][offsets_ns.argmin()])
                file = layout.camera_folder(self._log, name) / self._frames[name][taken_ns]
                path = file.relative_to(layout.data_root(self._log)).as_posix()
            shots.append(replace(mounted, path=path, pose=ego_at(taken_ns).of(mounted.pose)))
        return shots


def _calibrated(log: Path) -> dict[str, Shot]:
    if not (log / layout.INTRINSICS).exists() or not (log / layout.MOUNTS).exists():
        return {}
    lenses, mounts = Table(log, layout.INTRINSICS), Table(log, layout.MOUNTS)
    poses = dict(zip(mounts.texts("sensor_name"), map(Pose, *mounts.poses()), strict=True))
    optics = lenses.numbers("fx_px", "fy_px", "cx_px", "cy_px", "width_px", "height_px").tolist()
    shots = {}
    for name, (fx, fy, cx, cy, width, height) in zip(lenses.texts("sensor_name"), optics, strict=True):
        if name in layout.CAMERAS and name in poses:
            if min(fx, fy, width, height) < 1:
                raise lenses.broken(f"the focal length or image size of {name} is not positive")
            intrinsic = [[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]]
            shots[name] = Shot(layout.CAMERAS[name], None, poses[name], intrinsic, int(width), int(height))
    return shots
