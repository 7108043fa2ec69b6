"""A sample's logged half as CausalDriveBench's files: `meta`, `state`, `calib` and `frames`."""

import math
import re
from collections.abc import Sequence

from drivebench_pipeline.domain.records import SLOTS, Agent, Record, State
from drivebench_pipeline.domain.rows import Json

DATA_ROOT = "."
"""Upstream's loaders ignore it, and take the parent of `raw_data` from their own configuration."""


def stated(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def meta(record: Record, n_agents: int, split: str | None = None) -> Json:
    number = re.search(r"\d+", record.sample_id)
    timestamp_us = None if record.timestamp_ns is None else record.timestamp_ns // 1000
    by_dataset: dict[str, Json] = {
        "nuscenes": {
            "nuscenes_scene": record.scene_id.removeprefix("nuscenes-"),
            "timestamp": timestamp_us,
        },
        "openscene": {
            "map_location": record.location,
            "timestamp": timestamp_us,
            "pkl_path": _log_path(record, ".pkl"),
        },
        "argoverse2": {"scene_uuid": record.log_id, "raw_data_dir": _log_path(record, "")},
    }
    return stated(
        {
            "scene": record.scene_id,
            "maneuver_type": record.sample_id,
            "nav_command": record.nav_command,
            "dataset": record.dataset,
            "t0_frame_idx": record.frame_index,
            "sample_idx": int(number[0]) if number else None,
            "n_agents": n_agents,
            **by_dataset.get(record.dataset, {}),
            "location": record.location,
            "log_name": record.log_id,
            "t0_sample_token": record.frame_token,
            "t0_timestamp_ns": record.timestamp_ns,
            "synthetic": record.synthetic,
            "split": split,
            "dataset_split": record.split,
        }
    )


def _log_path(record: Record, suffix: str) -> str | None:
    """The log's own file or folder."""
    pattern = re.compile(rf".*/{re.escape(f'{record.log_id}{suffix}')}(?=/|$)")
    paths = [*record.raw_files, *(image.path for image in record.images)]
    return next((found[0] for path in paths if (found := pattern.match(path))), None)


def state(record: Record, agents: Sequence[Agent], ego_horizon_s: float, *, agent_futures: bool) -> Json:
    future = [point for point in record.future if point.t_s <= ego_horizon_s]
    ego = _track(record.history, record.ego_speed_mps) | {"future": [_point(point) for point in future]}
    described = {agent.label: _agent(agent) for agent in agents}
    for agent in agents if agent_futures else ():
        described[agent.label]["future"] = [_point(point) for point in agent.future]
    return stated({"t_rel_s": 0.0, "nav_command": record.nav_command, "ego": ego, "agents": described})


def _agent(agent: Agent) -> Json:
    size = stated({"length": agent.length_m, "width": agent.width_m, "height": agent.height_m})
    return {
        "category": agent.category,
        "position": {"x": agent.x_m, "y": agent.y_m, "yaw": agent.yaw_rad},
        **_track(agent.history, agent.speed_mps),
        **stated({"size": size or None}),
    }


def _track(history: Sequence[State], speed_mps: float | None) -> Json:
    known = {point.t_s: point.speed_mps for point in history if point.speed_mps is not None}
    known |= {} if speed_mps is None else {0.0: speed_mps}

    def nearest_mps(t_s: float) -> float:
        return known.get(min(known, key=lambda other: abs(other - t_s), default=math.nan), 0.0)

    points = [_point(point, nearest_mps(point.t_s)) for point in history]
    return {**_speed(speed_mps, nearest_mps(0)), "history": points}


def _point(point: State, stand_in_mps: float = 0.0) -> Json:
    place = {"t": point.t_s, "x": point.x_m, "y": point.y_m, "yaw": point.yaw_rad}
    return stated(place) | _speed(point.speed_mps, stand_in_mps)


def _speed(speed_mps: float | None, stand_in_mps: float) -> Json:
    """Upstream's loaders need a number, so an unknown speed is marked rather than null."""
    return {"speed": stand_in_mps, "speed_known": False} if speed_mps is None else {"speed": speed_mps}


def calib(record: Record) -> Json:
    return {
        camera.camera: {
            "intrinsic": camera.intrinsic,
            "R_ego2cam": camera.rotation,
            "t_ego2cam": camera.translation_m,
            "image_size": [camera.width_px, camera.height_px],
        }
        for camera in record.calibration
    }


def frames(record: Record) -> Json:
    by_slot = {
        slot: {image.camera: image.path for image in record.images if image.slot == slot} for slot in SLOTS
    }
    return {"data_root": DATA_ROOT, "frames": by_slot}
