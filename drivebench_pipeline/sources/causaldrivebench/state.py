"""A released sample's logged half: `meta`, `state`, `calib` and `frames`, each as fields of its record."""

from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from drivebench_pipeline.domain.records import SLOTS, Agent, Camera, ImageRef, State
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.sources.categories import agent_class, known_class
from drivebench_pipeline.sources.causaldrivebench.values import (
    Notes,
    loose_row,
    mapping,
    objects,
    reason,
    text,
    whole,
)
from drivebench_pipeline.sources.paths import inner_path

_CAMERA_ORDER = ("cam_front", "cam_front_left", "cam_front_right", "cam_back")
_POINT_KEYS = {"t": "t_s", "x": "x_m", "y": "y_m", "yaw": "yaw_rad"}
_SPEED: TypeAdapter[float | None] = TypeAdapter(Annotated[float, Field(allow_inf_nan=False)] | None)


def an_object(data: Any) -> Json:
    if not isinstance(data, dict):
        raise ValueError("it is not an object")
    return data


def nav_command(holder: Json) -> str | None:
    return " ".join((text(holder.get("nav_command")) or "").upper().split()) or None


def meta_fields(data: Any) -> Json:
    meta = an_object(data)

    def count(name: str, factor: int = 1) -> int | None:
        stated = text(meta.get(name))
        return whole(whole(stated) * factor) if stated else None

    return {
        "dataset": (text(meta.get("dataset")) or "").lower() or None,
        "nav_command": nav_command(meta),
        "log_id": text(meta.get("log_name") or meta.get("scene_uuid")),
        "location": text(meta.get("location") or meta.get("map_location")),
        "synthetic": text(meta.get("synthetic")) in {"True", "true"},
        "split": text(meta.get("dataset_split")),
        "frame_index": count("t0_frame_idx"),
        "frame_token": text(meta.get("t0_sample_token")),
        "timestamp_ns": count("t0_timestamp_ns") or count("timestamp", 1000),
    }


def ego_fields(data: Any) -> Json:
    """All or nothing: a future without one of its points would be an easier truth."""
    ego = an_object(an_object(data).get("ego") or {})
    return {
        "nav_command": nav_command(data),
        "ego_speed_mps": _SPEED.validate_python(_speed(ego)),
        "history": [state for state in _states(ego, "history") if state.t_s < 0],
        "future": [state for state in _states(ego, "future") if state.t_s > 0],
    }


def read_agents(key: Json, data: Any, notes: Notes) -> list[Agent]:
    agents = []
    for label, stated in sorted(an_object(an_object(data).get("agents") or {}).items()):
        try:
            agents.append(_agent(key, label, an_object(stated)))
        except ValueError as error:
            notes.add("error", f"state.json: the agent {label!r} is left out ({reason(error)}). Correct it.")
    if unknown := sorted({agent.category for agent in agents if not known_class(agent.category)}):
        notes.add("warning", f"state.json: the classes {unknown} are unknown, and count as obstacles.")
    return agents


def _agent(key: Json, label: str, stated: Json) -> Agent:
    category = text(stated.get("category")) or label.rpartition("_")[0]
    size = {f"{side}_m": mapping(stated.get("size")).get(side) for side in ("length", "width", "height")}
    return loose_row(
        Agent,
        _renamed(mapping(stated.get("position"))) | size | {"label": label},
        **key,
        track_id=None,
        category=category,
        agent_class=agent_class(category),
        speed_mps=_speed(stated),
        history=[state for state in _states(stated, "history") if state.t_s < 0],
    )


def _renamed(point: Json) -> Json:
    return {field: point.get(name) for name, field in _POINT_KEYS.items()} | {"speed_mps": _speed(point)}


def _speed(holder: Json) -> Any:
    """Our own releases mark a number that only stands in for an unknown speed."""
    return None if holder.get("speed_known") is False else holder.get("speed")


def _states(holder: Json, name: str) -> list[State]:
    states = [State.model_validate(_renamed(point)) for point in objects(holder.get(name), name)]
    if len({state.t_s for state in states}) < len(states):
        raise ValueError(f"`{name}` has two points at the same time")
    return sorted(states, key=lambda state: state.t_s)


def _in_camera_order(by_camera: Any) -> list[tuple[str, Any]]:
    named = {str(text(camera)).lower(): value for camera, value in an_object(by_camera).items()}
    order = [*_CAMERA_ORDER, *sorted(named.keys() - _CAMERA_ORDER)]
    return [(camera, named[camera]) for camera in order if named.get(camera)]


def calibration_fields(data: Any) -> Json:
    return {"calibration": [_camera(name, an_object(stated)) for name, stated in _in_camera_order(data)]}


def _camera(name: str, stated: Json) -> Camera:
    if not isinstance(size := stated.get("image_size"), list) or len(size) != 2:
        raise ValueError(f"the `image_size` of {name} is not a width and a height")
    camera = Camera(
        camera=name,
        intrinsic=stated.get("intrinsic", []),
        rotation=stated.get("R_ego2cam", []),
        translation_m=stated.get("t_ego2cam", []),
        width_px=whole(size[0]),
        height_px=whole(size[1]),
    )
    if [len(line) for line in (*camera.intrinsic, *camera.rotation, camera.translation_m)] != [3] * 7:
        raise ValueError(f"{name} needs two 3×3 matrices and a translation of three numbers")
    return camera


def image_fields(data: Any, notes: Notes) -> Json:
    by_slot = {slot.lower(): value for slot, value in an_object(an_object(data).get("frames", data)).items()}
    images = []
    for slot in SLOTS:
        for camera, written in _in_camera_order(by_slot.get(slot.lower()) or {}):
            if path := inner_path(text(written) or ""):
                images.append(ImageRef(slot=slot, camera=camera, path=path))
            else:
                message = f"frames.json: the path of {camera} at {slot} leads outside the image folder."
                notes.add("error", f"{message} It is left out. Write it as `raw_data/<dataset>/…`.")
    return {"images": images}
