"""One log's folder as a drive."""

from pathlib import Path

import numpy as np

from drivebench_pipeline.sources.argoverse2 import layout
from drivebench_pipeline.sources.argoverse2.cameras import Cameras
from drivebench_pipeline.sources.argoverse2.maps import city_of, read_map
from drivebench_pipeline.sources.argoverse2.riders import with_riders_mounted
from drivebench_pipeline.sources.argoverse2.tables import Table, broken
from drivebench_pipeline.sources.logs.drive import (
    NO_BOXES,
    Boxes,
    Drive,
    Keyframe,
    Pose,
    Whole,
    into_world,
    ticks,
)
from drivebench_pipeline.sources.logs.rigs import camera_warnings

SWEEP_NS = 100_000_000
SWEEPS_PER_KEYFRAME = 5
NEAREST_POSE_NS = 50_000_000
GROUND_Z_M = -0.32
"""The ego's origin is the middle of its rear axle."""


class _Poses:
    def __init__(self, log: Path) -> None:
        self._table = table = Table(log, layout.POSES)
        if not len(table):
            raise table.broken("it has no rows")
        self._times_ns, rows = np.unique(table.timestamps_ns(), return_index=True)
        self._rotations, self._translations_m = (values[rows] for values in table.poses())

    def _nearest(self, timestamp_ns: int) -> int:
        return int(np.abs(self._times_ns - timestamp_ns).argmin())

    def at(self, timestamp_ns: int) -> Pose:
        row = self._nearest(timestamp_ns)
        return Pose(self._rotations[row], self._translations_m[row])

    def keyframe(self, number: int, timestamp_ns: int, cameras: Cameras) -> Keyframe:
        """Its speed is over the sweep before: neighbouring poses may be a nanosecond apart."""
        now, before = self._nearest(timestamp_ns), self._nearest(timestamp_ns - SWEEP_NS)
        if abs(self._times_ns[now] - timestamp_ns) > NEAREST_POSE_NS:
            raise self._table.broken(f"it has no pose for the sweep at {timestamp_ns}")
        elapsed_ns = self._times_ns[now] - self._times_ns[before]
        moved_m = np.hypot(*(self._translations_m[now, :2] - self._translations_m[before, :2]))
        speed_mps = float(moved_m / elapsed_ns * 1e9) if elapsed_ns >= SWEEP_NS / 2 else None
        shots = cameras.shots(timestamp_ns, self.at)
        return Keyframe(number, None, timestamp_ns, self.at(timestamp_ns), shots, speed_mps)


def read_drive(scene_id: str, log: Path, split: str | None) -> Drive:
    poses, cameras, map_file = _Poses(log), Cameras(log), layout.map_file(log)
    annotations = (
        None
        if split == "test" and not (log / layout.ANNOTATIONS).exists()
        else Table(log, layout.ANNOTATIONS)
    )
    sweeps_ns = _sweeps(log, annotations)
    keyframes = [
        poses.keyframe(sweep // SWEEPS_PER_KEYFRAME, timestamp_ns, cameras)
        for sweep, timestamp_ns in zip(ticks(sweeps_ns, SWEEP_NS).tolist(), sweeps_ns.tolist(), strict=True)
        if sweep % SWEEPS_PER_KEYFRAME == 0
    ]
    warnings = camera_warnings(keyframes)
    if not annotations:
        warnings.append("It has no annotations, as in the test split, so its samples have no agents.")
    if not map_file:
        warnings.append(
            "It has no map/log_map_archive_*.json, so no trajectory is checked for leaving the road."
        )
    files = [*(log / name for name in layout.TABLES), map_file]
    return Drive(
        scene_id=scene_id,
        dataset="argoverse2",
        log_id=log.name,
        location=city_of(map_file) if map_file else None,
        split=split,
        raw_files=[
            path.relative_to(layout.data_root(log)).as_posix() for path in files if path and path.exists()
        ],
        keyframes=keyframes,
        boxes=with_riders_mounted(_boxes(annotations, keyframes)) if annotations else NO_BOXES,
        map=read_map(log, map_file) if map_file else None,
        warnings=warnings,
        ground_z_m=GROUND_Z_M,
    )


def _sweeps(log: Path, annotations: Table | None) -> Whole:
    """Lidar files are often left out of a download, so they give the times only where nothing else does."""
    if not annotations:
        if not (files := layout.timed_files(log / layout.LIDAR, ".feather")):
            raise broken(log, layout.ANNOTATIONS, f"it holds no box, and {layout.LIDAR} no sweep")
        times_ns = np.array(sorted(files))
    else:
        times_ns = np.unique(annotations.timestamps_ns())
    if times_ns[0] < 0 or (np.diff(times_ns) <= SWEEP_NS / 2).any():
        raise broken(
            log, layout.ANNOTATIONS, "its timestamps are not those of sweeps 0.1 s apart, in nanoseconds"
        )
    return times_ns


def _boxes(table: Table, keyframes: list[Keyframe]) -> Boxes:
    """They come in the frame of the ego at their own sweep."""
    times_ns, keyframe_times_ns = table.timestamps_ns(), [keyframe.timestamp_ns for keyframe in keyframes]
    rows = np.flatnonzero(np.isin(times_ns, keyframe_times_ns))
    places = np.searchsorted(keyframe_times_ns, times_ns[rows])
    sizes_m = table.numbers("length_m", "width_m", "height_m")
    if (is_flat := (sizes_m <= 0).any(axis=1)).any():
        raise table.broken(f"the size in row {is_flat.argmax() + 1} is not positive")
    track_ids, categories = table.texts("track_uuid"), table.texts("category")
    centres_m, rotations = into_world(keyframes, places, *(values[rows] for values in table.poses()[::-1]))
    boxes = Boxes(
        keyframes=places,
        track_ids=[track_ids[row] for row in rows],
        categories=[categories[row] for row in rows],
        centres_m=centres_m,
        rotations=rotations,
        sizes_m=sizes_m[rows],
        lidar_points=table.wholes("num_interior_pts")[rows] if table.has("num_interior_pts") else None,
    )
    if track_id := boxes.repeated():
        raise table.broken(f"the track {track_id} has two boxes in one sweep")
    return boxes
