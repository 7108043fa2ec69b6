"""One frame of a log's pickle, checked value by value. A fault is a `ValueError` that names the field."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, rotation_matrix
from drivebench_pipeline.sources.logs.drive import Pose, Shot, are_plausible
from drivebench_pipeline.sources.logs.rigs import usual_camera
from drivebench_pipeline.sources.paths import inner_path

_SIZE_PX = (1920, 1080)
_USUAL = {
    "CAM_F0": usual_camera("cam_front", (1.65, 0, 1.5), 0, 1545, _SIZE_PX),
    "CAM_L0": usual_camera("cam_front_left", (1.65, 0.15, 1.5), 55, 1545, _SIZE_PX),
    "CAM_R0": usual_camera("cam_front_right", (1.65, -0.15, 1.5), -55, 1545, _SIZE_PX),
    "CAM_B0": usual_camera("cam_back", (-0.5, 0, 1.45), 180, 1545, _SIZE_PX),
}
_TURNS: dict[int, Literal["TURN LEFT", "TURN RIGHT"]] = {0: "TURN LEFT", 2: "TURN RIGHT"}
_LATEST_MICROSECOND = 2**63 // 1000


class Frame:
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

        annotations = _mapping(stated, "anns")
        self.is_annotated = bool(annotations)
        self.boxes = _numbers(annotations, "gt_boxes", (-1, 7)) if annotations else np.zeros((0, 7))
        """x, y, z, length, width, height and yaw, from the ego."""
        self.track_ids, self.categories = (_texts(annotations, name) for name in ("track_tokens", "gt_names"))
        if not len(self.boxes) == len(self.track_ids) == len(self.categories):
            raise ValueError("`gt_boxes`, `gt_names` and `track_tokens` differ in length")
        if (self.boxes[:, 3:6] <= 0).any():
            raise ValueError("`gt_boxes` has a size that is not positive")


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
        raise ValueError(f"`{name}` is no rotation")
    return matrix


def _ego(stated: dict[Any, Any]) -> Pose:
    if _has(stated, "ego2global") or not _has(stated, "ego2global_rotation"):
        matrix = _numbers(stated, "ego2global", (4, 4))
        return Pose(_rotation(matrix[:3, :3], "ego2global"), matrix[:3, 3])
    if np.linalg.norm(quaternion := _numbers(stated, "ego2global_rotation", (4,))) < 0.5:
        raise ValueError("`ego2global_rotation` is no rotation")
    return Pose(rotation_matrix(quaternion), _numbers(stated, "ego2global_translation", (3,)))


def _shot(usual: Shot, stated: dict[Any, Any], ego: Pose) -> Shot:
    """Despite their names, the `sensor2lidar` values place the camera on the ego."""
    path = inner_path(written) if (written := _text(stated.get("data_path"))) else None
    if written and not path:
        raise ValueError(f"the `data_path` of {usual.camera} is no path inside the dataset")
    if not _has(stated, "cam_intrinsic"):
        return replace(usual, path=path, pose=ego.of(usual.pose))
    rotation = _rotation(_numbers(stated, "sensor2lidar_rotation", (3, 3)), "sensor2lidar_rotation")
    mount = Pose(rotation, _numbers(stated, "sensor2lidar_translation", (3,)))
    return Shot(
        usual.camera, path, ego.of(mount), _numbers(stated, "cam_intrinsic", (3, 3)).tolist(), *_SIZE_PX
    )
