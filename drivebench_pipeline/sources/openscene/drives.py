"""Read one OpenScene log's pickle as a drive, checking it value by value."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, rotation_matrix
from drivebench_pipeline.domain.records import SignalState
from drivebench_pipeline.files import entries
from drivebench_pipeline.sources.base import inner_path
from drivebench_pipeline.sources.logs.drive import (
    Boxes,
    CameraShot,
    Drive,
    Keyframe,
    LoggedSignal,
    Pose,
    are_plausible,
    camera_warnings,
    into_world,
    ticks,
    usual_camera,
)
from drivebench_pipeline.sources.logs.maps import RoadMap
from drivebench_pipeline.sources.logs.source import BrokenLogError
from drivebench_pipeline.sources.openscene.maps import NuplanMaps, connector_name
from drivebench_pipeline.sources.openscene.pickles import PickleError, load_pickle
from drivebench_pipeline.sources.openscene.source import data_root

_SIZE_PX = (1920, 1080)
_USUAL = {
    "CAM_F0": usual_camera("cam_front", (1.65, 0, 1.5), 0, 1545, _SIZE_PX),
    "CAM_L0": usual_camera("cam_front_left", (1.65, 0.15, 1.5), 55, 1545, _SIZE_PX),
    "CAM_R0": usual_camera("cam_front_right", (1.65, -0.15, 1.5), -55, 1545, _SIZE_PX),
    "CAM_B0": usual_camera("cam_back", (-0.5, 0, 1.45), 180, 1545, _SIZE_PX),
}
_TURNS: dict[int, Literal["TURN LEFT", "TURN RIGHT"]] = {0: "TURN LEFT", 2: "TURN RIGHT"}
_LATEST_MICROSECOND = 2**63 // 1000

KEYFRAME_NS = 500_000_000
GROUND_Z_M = -0.35
"""The ego's origin is the middle of its rear axle."""


class LogFrame:
    """One frame of a log's pickle. A bad value is a `ValueError` that names the field."""

    def __init__(self, stated: Any) -> None:
        if not isinstance(stated, dict):
            raise ValueError("it is not a dictionary")
        self.timestamp_ns = _microseconds(stated.get("timestamp")) * 1000
        self.token, self.location = (_text(stated.get(name)) for name in ("token", "map_location"))
        self.ego = _ego(stated)
        velocity_mps, command = (
            _numbers(stated, name, (-1,)) if _has(stated, name) else np.zeros(0)
            for name in ("ego_dynamic_state", "driving_command")
        )
        self.speed_mps = math.hypot(*velocity_mps[:2]) if len(velocity_mps) else None
        self.turn = _TURNS.get(int(command.argmax())) if len(command) >= 3 and command.any() else None
        cameras = {str(name).upper(): camera for name, camera in _mapping(stated, "cams").items()}
        self.shots = [_shot(usual, _mapping(cameras, name), self.ego) for name, usual in _USUAL.items()]
        lights = (
            _numbers(stated, "traffic_lights", (-1, 2))
            if _has(stated, "traffic_lights")
            else np.zeros((0, 2))
        )
        self.signals: dict[str, SignalState] = {
            connector_name(connector): "red" if is_red else "green" for connector, is_red in lights
        }

        annotations = _mapping(stated, "anns")
        self.is_annotated = bool(annotations)
        self.boxes = _numbers(annotations, "gt_boxes", (-1, 7)) if annotations else np.zeros((0, 7))
        """x, y, z, length, width, height and yaw, from the ego."""
        self.track_ids, self.categories = (_texts(annotations, name) for name in ("track_tokens", "gt_names"))
        if not len(self.boxes) == len(self.track_ids) == len(self.categories):
            raise ValueError("`gt_boxes`, `gt_names` and `track_tokens` differ in length")
        if (self.boxes[:, 3:6] <= 0).any():
            raise ValueError("`gt_boxes` has a size that is not positive")


def read_drive(scene_id: str, log: Path, split: str | None, maps: NuplanMaps, *, has_images: bool) -> Drive:
    """One log's pickle as a drive, or `BrokenLogError`."""
    frames = _frames(log)
    numbers = ticks(np.array([frame.timestamp_ns for frame in frames]), KEYFRAME_NS)
    if (is_early := np.diff(numbers) == 0).any():
        at_us = frames[is_early.argmax()].timestamp_ns // 1000
        raise _broken(log, f"the frame after the one at {at_us} is not 0.5 s later, as at 2 Hz")
    keyframes = [
        Keyframe(number, frame.token, frame.timestamp_ns, frame.ego, frame.shots, frame.speed_mps, frame.turn)
        for number, frame in zip(numbers.tolist(), frames, strict=True)
    ]
    boxes, location = _boxes(frames, keyframes), frames[0].location
    if track_id := boxes.repeated():
        raise _broken(log, f"the track {track_id} has two boxes in one frame")
    road_map, warnings = maps.of(location), camera_warnings(keyframes)
    if not has_images and any(shot.path for frame in frames for shot in frame.shots):
        warnings.append("Its camera images were not found. Set `images` to the `sensor_blobs` folder.")
    if bare := sum(not frame.is_annotated for frame in frames):
        warnings.append(f"{bare} of its {len(frames)} frames have no annotations, and so no agents.")
    if not road_map:
        warnings.append(
            f"There is no nuPlan map of {location or 'its city'}, so no trajectory is checked for "
            "leaving the road. Set `maps` to their folder."
        )
    named = sorted({name for frame in frames for name in frame.signals})
    signals = [signal for name in named if road_map and (signal := _signal(name, frames, road_map))]
    if len(signals) < len(named):
        warnings.append(f"{len(named) - len(signals)} of its signals are on no map, and so are left out.")
    return Drive(
        scene_id=scene_id,
        dataset="openscene",
        log_id=log.stem,
        location=location,
        split=split,
        raw_files=[log.relative_to(data_root(log)).as_posix(), *maps.raw_files(location)],
        keyframes=keyframes,
        boxes=boxes,
        map=road_map,
        warnings=warnings,
        ground_z_m=GROUND_Z_M,
        signals=signals,
    )


def pictured(drive: Drive, images: Path) -> frozenset[int]:
    """The places of the keyframes with a frame on disk. One that has lost only some cameras counts."""
    names_in = cache(lambda folder: {path.name for path in entries(images / folder)})

    def is_there(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in names_in(folder)

    return frozenset(
        index
        for index, keyframe in enumerate(drive.keyframes)
        if any(shot.path and is_there(shot.path) for shot in keyframe.shots)
    )


def _has(holder: dict[Any, Any], name: str) -> bool:
    return holder.get(name) is not None


def _mapping(holder: dict[Any, Any], name: str) -> dict[Any, Any]:
    if not isinstance(value := holder[name] if _has(holder, name) else {}, dict):
        raise ValueError(f"`{name}` is not a dictionary")
    return value


def _text(value: Any) -> str | None:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return str(text).encode(errors="replace").decode() if isinstance(text, str | int) else None


def _texts(holder: dict[Any, Any], name: str) -> list[str]:
    stated = holder[name] if _has(holder, name) else []
    texts = [*map(_text, stated if isinstance(stated, list | tuple) else np.asarray(stated).ravel().tolist())]
    if not all(texts):
        raise ValueError(f"`{name}` is not a list of names")
    return [text for text in texts if text]


def _microseconds(value: Any) -> int:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if not isinstance(value, int | float) or not 0 <= value < _LATEST_MICROSECOND:
        raise ValueError("`timestamp` is not a number of microseconds")
    return round(value)


def _numbers(holder: dict[Any, Any], name: str, shape: tuple[int, ...]) -> Floats:
    """A size of -1 in the shape stands for any."""
    if not _has(holder, name):
        raise ValueError(f"it lacks `{name}`")
    wanted = "×".join("n" if size < 0 else str(size) for size in shape)
    try:
        values = np.asarray(holder[name], dtype=float)
        shaped = values.reshape(shape)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"`{name}` is not {wanted} numbers") from None
    if (values.size and values.squeeze().shape != shaped.squeeze().shape) or not are_plausible(values):
        raise ValueError(f"`{name}` is not {wanted} usable numbers")
    return shaped


def _rotation(matrix: Floats, name: str) -> Floats:
    if not np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01):
        raise ValueError(f"`{name}` is not a rotation")
    return matrix


def _ego(stated: dict[Any, Any]) -> Pose:
    if _has(stated, "ego2global") or not _has(stated, "ego2global_rotation"):
        matrix = _numbers(stated, "ego2global", (4, 4))
        return Pose(_rotation(matrix[:3, :3], "ego2global"), matrix[:3, 3])
    if np.linalg.norm(quaternion := _numbers(stated, "ego2global_rotation", (4,))) < 0.5:
        raise ValueError("`ego2global_rotation` is not a rotation")
    return Pose(rotation_matrix(quaternion), _numbers(stated, "ego2global_translation", (3,)))


def _shot(usual: CameraShot, stated: dict[Any, Any], ego: Pose) -> CameraShot:
    """Despite their names, the `sensor2lidar` values place the camera on the ego."""
    path = inner_path(written) if (written := _text(stated.get("data_path"))) else None
    if written and not path:
        raise ValueError(f"the `data_path` of {usual.camera} is not a path inside the dataset")
    if not _has(stated, "cam_intrinsic"):
        return replace(usual, path=path, pose=ego.of(usual.pose))
    rotation = _rotation(_numbers(stated, "sensor2lidar_rotation", (3, 3)), "sensor2lidar_rotation")
    mount = Pose(rotation, _numbers(stated, "sensor2lidar_translation", (3,)))
    return CameraShot(
        usual.camera, path, ego.of(mount), _numbers(stated, "cam_intrinsic", (3, 3)).tolist(), *_SIZE_PX
    )


def _signal(name: str, frames: list[LogFrame], road_map: RoadMap) -> LoggedSignal | None:
    """A signal governs one lane through a junction, and its traffic stops where that lane begins."""
    if (points := road_map.centreline(name)) is None or len(points) < 2:
        return None
    (x_m, y_m), (next_x_m, next_y_m), (last_x_m, last_y_m) = points[[0, 1, -1]].tolist()
    states = [frame.signals.get(name, "unknown") for frame in frames]
    yaw_rad = math.atan2(next_y_m - y_m, next_x_m - x_m)
    return LoggedSignal(name, (x_m, y_m), yaw_rad, (last_x_m, last_y_m), states)


def _broken(log: Path, fault: str) -> BrokenLogError:
    return BrokenLogError(f"{log.name}: {fault}. Copy it again from the OpenScene download, version 1.1.")


def _frames(log: Path) -> list[LogFrame]:
    try:
        content = load_pickle(log)
    except PickleError as error:
        raise BrokenLogError(f"{log.name}: {error}") from None
    if not isinstance(content, list | tuple) or not content:
        raise _broken(log, "it is not a list of frames")
    frames = []
    for index, stated in enumerate(content):
        try:
            frames.append(LogFrame(stated))
        except ValueError as error:
            raise _broken(log, f"in frame {index}, {error}") from None
    return sorted(frames, key=lambda frame: frame.timestamp_ns)


def _boxes(frames: list[LogFrame], keyframes: list[Keyframe]) -> Boxes:
    stated = np.concatenate([frame.boxes for frame in frames])
    places = np.repeat(np.arange(len(frames)), [len(frame.boxes) for frame in frames])
    half_rad, zeros = stated[:, 6] / 2, np.zeros(len(stated))
    turns = rotation_matrix(np.column_stack([np.cos(half_rad), zeros, zeros, np.sin(half_rad)]))
    centres_m, rotations = into_world(keyframes, places, stated[:, :3], turns)
    return Boxes(
        keyframes=places,
        track_ids=[track_id for frame in frames for track_id in frame.track_ids],
        categories=[category for frame in frames for category in frame.categories],
        centres_m=centres_m,
        rotations=rotations,
        sizes_m=stated[:, 3:6],
    )
