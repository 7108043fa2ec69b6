"""Read one Argoverse 2 log as a drive: its tables, cameras and map."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import feather

from drivebench_pipeline.domain.geometry import Floats, rotation_matrix
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import open_plain, read_json
from drivebench_pipeline.sources.argoverse2 import source
from drivebench_pipeline.sources.logs.drive import (
    LARGEST_NUMBER,
    NO_BOXES,
    Boxes,
    CameraShot,
    Drive,
    Keyframe,
    Pose,
    Whole,
    are_plausible,
    camera_warnings,
    into_world,
    ticks,
    usual_camera,
)
from drivebench_pipeline.sources.logs.maps import Feature, RoadMap, packed
from drivebench_pipeline.sources.logs.source import BrokenLogError

MAX_TABLE_BYTES = 256 * 2**20

NEAREST_FRAME_NS = 100_000_000
_USUAL = {
    "ring_front_center": usual_camera("cam_front", (1.63, 0, 1.4), 0, 1776, (1550, 2048)),
    "ring_front_left": usual_camera("cam_front_left", (1.55, 0.2, 1.4), 45, 1687, (2048, 1550)),
    "ring_front_right": usual_camera("cam_front_right", (1.55, -0.2, 1.4), -45, 1687, (2048, 1550)),
    "ring_rear_left": usual_camera("cam_back_left", (1.09, 0.13, 1.4), 153, 1687, (2048, 1550)),
    "ring_rear_right": usual_camera("cam_back_right", (1.09, -0.13, 1.4), -153, 1687, (2048, 1550)),
}

_CENTRELINE_POINTS = 20

MOUNTS = {"BICYCLIST": "BICYCLE", "MOTORCYCLIST": "MOTORCYCLE", "WHEELED_RIDER": "WHEELED_DEVICE"}
MOUNTED_WITHIN_M = 1.5

SWEEP_NS = 100_000_000
SWEEPS_PER_KEYFRAME = 5
NEAREST_POSE_NS = 50_000_000
GROUND_Z_M = -0.32
"""The ego's origin is the middle of its rear axle."""


def read_drive(scene_id: str, log: Path, split: str | None) -> Drive:
    """One log's folder as a drive, or `BrokenLogError`."""
    poses, cameras, map_file = _Poses(log), _Cameras(log), source.map_file(log)
    annotations = (
        None
        if split == "test" and not (log / source.ANNOTATIONS).exists()
        else _FeatherTable(log, source.ANNOTATIONS)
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
    files = [*(log / name for name in source.TABLES), map_file]
    return Drive(
        scene_id=scene_id,
        dataset="argoverse2",
        log_id=log.name,
        location=_city_of(map_file) if map_file else None,
        split=split,
        raw_files=[
            path.relative_to(source.data_root(log)).as_posix() for path in files if path and path.exists()
        ],
        keyframes=keyframes,
        boxes=_with_riders_mounted(_boxes(annotations, keyframes)) if annotations else NO_BOXES,
        map=_read_map(log, map_file) if map_file else None,
        warnings=warnings,
        ground_z_m=GROUND_Z_M,
    )


def _broken(log: Path, name: str, fault: str) -> BrokenLogError:
    return BrokenLogError(f"{log.name}/{name}: {fault}. Copy it again from the Argoverse 2 download.")


class _FeatherTable:
    """One of a log's Feather tables, checked column by column."""

    def __init__(self, log: Path, name: str) -> None:
        self._log, self._name = log, name
        try:
            if (log / name).stat().st_size > MAX_TABLE_BYTES:
                raise self.broken(f"it is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB")
            with open_plain(log / name):
                self._table = feather.read_table(log / name, memory_map=False)
            self._table.validate(full=True)
        except FileNotFoundError:
            raise self.broken("it is missing") from None
        except (pa.ArrowException, OSError, ValueError):
            raise self.broken("it is not a Feather table, or is cut short") from None

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def broken(self, fault: str) -> BrokenLogError:
        return _broken(self._log, self._name, fault)

    def has(self, column: str) -> bool:
        return bool(self._table.column_names.count(column) == 1)

    def _column(self, name: str, kind: pa.DataType, what: str) -> Any:
        if not self.has(name):
            raise self.broken(f"it lacks the column `{name}`")
        try:
            values = self._table[name].cast(kind)
        except pa.ArrowException:
            raise self.broken(f"`{name}` does not hold {what}") from None
        if values.null_count:
            raise self.broken(f"`{name}` is empty in row {values.to_pylist().index(None) + 1}")
        return values

    def texts(self, name: str) -> list[str]:
        return list(self._column(name, pa.string(), "text").to_pylist())

    def wholes(self, name: str) -> Whole:
        return np.asarray(self._column(name, pa.int64(), "whole numbers").to_numpy())

    def timestamps_ns(self) -> Whole:
        if self.has("timestamp_ns") and pa.types.is_floating(self._table["timestamp_ns"].type) and len(self):
            raise self.broken("`timestamp_ns` was saved as floating point, which loses its last digits")
        return self.wholes("timestamp_ns")

    def numbers(self, *names: str) -> Floats:
        """By row and column."""
        columns = [self._column(name, pa.float64(), "numbers").to_numpy() for name in names]
        for name, values in zip(names, columns, strict=True):
            if not are_plausible(values):
                row = np.argmin(np.abs(values) < LARGEST_NUMBER) + 1
                raise self.broken(f"`{name}` is not a usable number in row {row}")
        return np.column_stack(columns)

    def poses(self) -> tuple[Floats, Floats]:
        """Rotations and translations."""
        quaternions = self.numbers("qw", "qx", "qy", "qz")
        if (is_zero := np.linalg.norm(quaternions, axis=1) < 1 / LARGEST_NUMBER).any():
            raise self.broken(f"the rotation in row {is_zero.argmax() + 1} is not a quaternion")
        return rotation_matrix(quaternions), self.numbers("tx_m", "ty_m", "tz_m")


class _Cameras:
    """A log's cameras and their frames. Either may be absent."""

    def __init__(self, log: Path) -> None:
        self._log, self._mounted = log, _USUAL | _calibrated(log)
        self._frames = {
            name: source.timed_files(source.camera_folder(log, name), ".jpg") for name in source.CAMERAS
        }
        self._times_ns = {name: np.array(sorted(frames), dtype=int) for name, frames in self._frames.items()}

    def shots(self, timestamp_ns: int, ego_at: Callable[[int], Pose]) -> list[CameraShot]:
        """Each camera at its nearest frame's exposure, or without a frame, at this time."""
        shots = []
        for name, mounted in self._mounted.items():
            taken_ns, path = timestamp_ns, None
            offsets_ns = np.abs(self._times_ns[name] - timestamp_ns)
            if len(offsets_ns) and offsets_ns.min() <= NEAREST_FRAME_NS:
                taken_ns = int(self._times_ns[name][offsets_ns.argmin()])
                file = source.camera_folder(self._log, name) / self._frames[name][taken_ns]
                path = file.relative_to(source.data_root(self._log)).as_posix()
            shots.append(replace(mounted, path=path, pose=ego_at(taken_ns).of(mounted.pose)))
        return shots


def _calibrated(log: Path) -> dict[str, CameraShot]:
    if not (log / source.INTRINSICS).exists() or not (log / source.MOUNTS).exists():
        return {}
    lenses, mounts = _FeatherTable(log, source.INTRINSICS), _FeatherTable(log, source.MOUNTS)
    poses = dict(zip(mounts.texts("sensor_name"), map(Pose, *mounts.poses()), strict=True))
    optics = lenses.numbers("fx_px", "fy_px", "cx_px", "cy_px", "width_px", "height_px").tolist()
    shots = {}
    for name, (fx, fy, cx, cy, width, height) in zip(lenses.texts("sensor_name"), optics, strict=True):
        if name in source.CAMERAS and name in poses:
            if min(fx, fy, width, height) < 1:
                raise lenses.broken(f"the focal length or image size of {name} is not positive")
            intrinsic = [[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]]
            shots[name] = CameraShot(
                source.CAMERAS[name], None, poses[name], intrinsic, int(width), int(height)
            )
    return shots


def _city_of(map_file: Path) -> str | None:
    """Such as `PIT`."""
    found = re.search(r"____([A-Z]+)_city", map_file.name)
    return found[1] if found else None


def _read_map(log: Path, path: Path) -> RoadMap:
    try:
        return RoadMap(packed(_features(read_json(path))))
    except InputError as error:
        raise _broken(
            log, f"map/{path.name}{error.where.removeprefix(str(path))}", f"it {error.problem}"
        ) from None
    except (KeyError, TypeError, ValueError, AttributeError, shapely.errors.ShapelyError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise _broken(log, f"map/{path.name}", f"it is not a usable vector map ({fault})") from None


def _features(content: Any) -> Iterator[Feature]:
    for name, area in content["drivable_areas"].items():
        yield "drivable", name, shapely.Polygon(_points(area["area_boundary"]))
    for name, crossing in (content.get("pedestrian_crossings") or {}).items():
        yield "crossing", name, _between(_points(crossing["edge1"]), _points(crossing["edge2"]))
    painted = set()
    for name, lane in sorted(content["lane_segments"].items()):
        edges = {side: _points(lane[f"{side}_lane_boundary"]) for side in ("left", "right")}
        yield "intersection" if lane.get("is_intersection") else "lane", name, _between(*edges.values())
        yield "centreline", name, shapely.LineString(np.mean([*map(_evenly, edges.values())], axis=0))
        for side, edge in edges.items():
            mark, line = lane.get(f"{side}_lane_mark_type") or "", shapely.LineString(edge)
            if mark.endswith(("YELLOW", "WHITE")) and (either_way := line.normalize().wkb) not in painted:
                painted.add(either_way)
                yield "road_divider" if mark.endswith("YELLOW") else "lane_divider", f"{name}_{side}", line


def _points(stated: Any) -> Floats:
    points = np.array([(point["x"], point["y"]) for point in stated], dtype=float)
    if len(points) < 2 or not are_plausible(points):
        raise ValueError("a boundary is not two or more points")
    return points


def _between(one: Floats, other: Floats) -> shapely.Polygon:
    return shapely.Polygon(np.concatenate([one, other[::-1]]))


def _evenly(edge: Floats) -> Floats:
    along_m = np.cumsum(np.linalg.norm(np.diff(edge, axis=0, prepend=edge[:1]), axis=1))
    wanted_m = np.linspace(0, along_m[-1], _CENTRELINE_POINTS)
    return np.column_stack([np.interp(wanted_m, along_m, axis) for axis in edge.T])


def _with_riders_mounted(boxes: Boxes) -> Boxes:
    """Join each rider's box with that of what they ride, as other datasets do, keyframe by keyframe."""
    centres_m, rotations, sizes_m = boxes.centres_m.copy(), boxes.rotations.copy(), boxes.sizes_m.copy()
    points = None if boxes.lidar_points is None else boxes.lidar_points.copy()
    kept = np.ones(len(centres_m), dtype=bool)
    for rider, mount in _pairs(boxes):
        pair = [rider, mount]
        bottom_m = (centres_m[pair, 2] - sizes_m[pair, 2] / 2).min()
        top_m = (centres_m[pair, 2] + sizes_m[pair, 2] / 2).max()
        centres_m[rider] = (*centres_m[mount, :2], (bottom_m + top_m) / 2)
        sizes_m[rider] = (*sizes_m[pair, :2].max(axis=0), round(top_m - bottom_m, 6))
        rotations[rider], kept[mount] = rotations[mount], False
        if points is not None:
            points[rider] = points[pair].max()
    places = np.flatnonzero(kept)
    return replace(
        boxes,
        keyframes=boxes.keyframes[places],
        track_ids=[boxes.track_ids[place] for place in places],
        categories=[boxes.categories[place] for place in places],
        centres_m=centres_m[places],
        rotations=rotations[places],
        sizes_m=sizes_m[places],
        lidar_points=None if points is None else points[places],
    )


def _pairs(boxes: Boxes) -> list[tuple[int, int]]:
    """One mount to a rider, the closest pairs first."""
    categories, candidates = np.array(boxes.categories, dtype=str), []
    for rider in np.flatnonzero(np.isin(categories, list(MOUNTS))):
        fits = (categories == MOUNTS[boxes.categories[rider]]) & (boxes.keyframes == boxes.keyframes[rider])
        for mount in np.flatnonzero(fits):
            apart_m = np.hypot(*(boxes.centres_m[mount, :2] - boxes.centres_m[rider, :2]))
            if apart_m <= MOUNTED_WITHIN_M:
                candidates.append((apart_m, boxes.tracks[rider], boxes.tracks[mount], int(rider), int(mount)))
    pairs, taken = [], set[int]()
    for *_, one, other in sorted(candidates):
        if taken.isdisjoint((one, other)):
            pairs.append((one, other))
            taken |= {one, other}
    return pairs


class _Poses:
    def __init__(self, log: Path) -> None:
        self._table = table = _FeatherTable(log, source.POSES)
        if not len(table):
            raise table.broken("it has no rows")
        self._times_ns, rows = np.unique(table.timestamps_ns(), return_index=True)
        self._rotations, self._translations_m = (values[rows] for values in table.poses())

    def _nearest(self, timestamp_ns: int) -> int:
        return int(np.abs(self._times_ns - timestamp_ns).argmin())

    def at(self, timestamp_ns: int) -> Pose:
        row = self._nearest(timestamp_ns)
        return Pose(self._rotations[row], self._translations_m[row])

    def keyframe(self, number: int, timestamp_ns: int, cameras: _Cameras) -> Keyframe:
        """Its speed is over the sweep before: neighbouring poses may be a nanosecond apart."""
        now, before = self._nearest(timestamp_ns), self._nearest(timestamp_ns - SWEEP_NS)
        if abs(self._times_ns[now] - timestamp_ns) > NEAREST_POSE_NS:
            raise self._table.broken(f"it has no pose for the sweep at {timestamp_ns}")
        elapsed_ns = self._times_ns[now] - self._times_ns[before]
        moved_m = np.hypot(*(self._translations_m[now, :2] - self._translations_m[before, :2]))
        speed_mps = float(moved_m / elapsed_ns * 1e9) if elapsed_ns >= SWEEP_NS / 2 else None
        shots = cameras.shots(timestamp_ns, self.at)
        return Keyframe(number, None, timestamp_ns, self.at(timestamp_ns), shots, speed_mps)


def _sweeps(log: Path, annotations: _FeatherTable | None) -> Whole:
    """Lidar files are often left out of a download, so they give the times only where nothing else does."""
    if not annotations:
        if not (files := source.timed_files(log / source.LIDAR, ".feather")):
            raise _broken(log, source.ANNOTATIONS, f"it holds no box, and {source.LIDAR} holds no sweep")
        times_ns = np.array(sorted(files))
    else:
        times_ns = np.unique(annotations.timestamps_ns())
    if times_ns[0] < 0 or (np.diff(times_ns) <= SWEEP_NS / 2).any():
        raise _broken(
            log, source.ANNOTATIONS, "its timestamps are not those of sweeps 0.1 s apart, in nanoseconds"
        )
    return times_ns


def _boxes(table: _FeatherTable, keyframes: list[Keyframe]) -> Boxes:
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
