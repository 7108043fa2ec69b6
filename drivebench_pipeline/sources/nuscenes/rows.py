"""One scene's joined rows, checked value by value."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from drivebench_pipeline.sources.logs.drive import LARGEST_NUMBER
from drivebench_pipeline.sources.logs.source import BrokenLogError

EGO_CHANNEL = "LIDAR_TOP"
CAMERAS = ("CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT", "CAM_BACK")
LATEST_MICROSECOND = 2**63 // 1000


class BrokenSceneError(BrokenLogError):
    """Something is wrong with one scene's rows."""

    def __init__(self, table: str, token: str | None, fault: str) -> None:
        super().__init__(f"{table}.json, row {token}: {fault}. Restore the row from the nuScenes download.")


def _turns(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    if math.hypot(*quaternion) < 1 / LARGEST_NUMBER:
        raise ValueError("is zero")
    return quaternion


Number = Annotated[float, Field(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER, allow_inf_nan=False)]
Length = Annotated[Number, Field(gt=0)]
Vector = tuple[Number, Number, Number]
Quaternion = Annotated[tuple[Number, Number, Number, Number], AfterValidator(_turns)]


class SceneRow(NamedTuple):
    token: str | None
    name: str | None
    log_token: str | None
    logfile: str | None
    location: str | None
    first_sample_token: str | None
    last_sample_token: str | None
    digest: str

    @property
    def synthetic(self) -> bool:
        return (self.location or "").startswith("synthetic")


class KeyframeRow(NamedTuple):
    token: str
    timestamp: Annotated[int, Field(ge=0, lt=LATEST_MICROSECOND)]
    prev: str | None
    next: str | None


class CaptureRow(NamedTuple):
    token: str
    sample_token: str
    channel: str
    filename: str | None
    width: int | None
    height: int | None
    ego_translation: Vector
    ego_rotation: Quaternion
    sensor_translation: Vector
    sensor_rotation: Quaternion
    intrinsic: tuple[Vector, ...] | None


class AnnotationRow(NamedTuple):
    token: str
    sample_token: str
    instance_token: str
    category: str
    attribute: str
    visibility: Literal["", "1", "2", "3", "4"]
    translation: Vector
    size: tuple[Length, Length, Length]
    rotation: Quaternion
    instance_size: int | None


R = TypeVar("R", KeyframeRow, CaptureRow, AnnotationRow)

_TABLE_OF = {KeyframeRow: "sample", CaptureRow: "sample_data", AnnotationRow: "sample_annotation"}
_ADAPTERS: dict[type, TypeAdapter[list[Any]]] = {
    KeyframeRow: TypeAdapter(list[KeyframeRow]),
    CaptureRow: TypeAdapter(list[CaptureRow]),
    AnnotationRow: TypeAdapter(list[AnnotationRow]),
}
_FAULTS = {
    "token": "it has no token",
    "timestamp": "its timestamp is not a number of microseconds",
    "channel": "its calibrated_sensor_token leads to no sensor",
    "ego_translation": "its row in ego_pose.json is missing, or its translation is not three numbers",
    "ego_rotation": "the rotation of its row in ego_pose.json is no quaternion",
    "sensor_translation": "the translation of its row in calibrated_sensor.json is not three numbers",
    "sensor_rotation": "the rotation of its row in calibrated_sensor.json is no quaternion",
    "intrinsic": "the camera_intrinsic of its row in calibrated_sensor.json is not 3×3 numbers",
    "sample_token": "its sample_token is not in sample.json",
    "instance_token": "its instance_token is not in instance.json",
    "category": "its instance's category_token is not in category.json",
    "attribute": "its attribute token is not in attribute.json",
    "visibility": "its visibility_token is not 1, 2, 3 or 4",
    "translation": "its translation is not three numbers",
    "size": "its size is not three positive numbers",
    "rotation": "its rotation is no quaternion",
}


def broken(row: type[R], token: str | None, field: str) -> BrokenSceneError:
    return BrokenSceneError(_TABLE_OF[row], token, _FAULTS[field])


def checked(row: type[R], values: Sequence[tuple[Any, ...]]) -> list[R]:
    """The rows in token order, without exact repeats. Not even the error depends on the files' order."""
    ordered = sorted(values, key=lambda value: value[0] or "")
    try:
        return list(dict.fromkeys(_ADAPTERS[row].validate_python(ordered)))
    except ValidationError as error:
        index, column = (int(part) for part in error.errors()[0]["loc"][:2])
        raise broken(row, ordered[index][0], row._fields[column]) from None
