"""Write synthetic drives as a nuScenes folder."""

import io
import math
import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import orjson
from PIL import Image, ImageDraw

from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.simulation.synthetic.cameras import (
    CAMERA_HEIGHT_M,
    CAMERAS,
    HEIGHT_PX,
    WIDTH_PX,
    frames,
    unhidden_shares,
)
from drivebench_pipeline.simulation.synthetic.drives import KEYFRAMES, SyntheticDrive
from drivebench_pipeline.simulation.synthetic.scenarios import CATEGORIES
from drivebench_pipeline.simulation.synthetic.world import TICK_S, Road, ScriptedActor

_PIXEL_M = 0.1
STRETCH_M = np.arange(-60.0, 171.0, 5.0)

VERSION = "v1.0-synthetic"
_BLANK_MAP = "maps/blank.png"
_LIDAR = "LIDAR_TOP"
_DRIVE_TABLES = ("log", "scene", "sample", "sample_data", "ego_pose", "instance", "sample_annotation")
_ATTRIBUTES = (
    "vehicle.moving", "vehicle.stopped", "vehicle.parked", "cycle.with_rider", "pedestrian.moving",
    "pedestrian.standing",
)  # fmt: skip
_VISIBILITY_BANDS = ((0, 40), (40, 60), (60, 80), (80, 100))
_EPOCH_S = 1_600_000_000
ANNOTATED_WITHIN_M = 60.0
POSITION_NOISE_M, _YAW_NOISE_RAD = 0.03, 0.01
_MOVING_MPS = 0.3


def write_nuscenes(drives: Iterable[SyntheticDrive], folder: Path, *, images: bool = True) -> None:
    """Make the folder's tables hold exactly these drives. Files that would not change are not touched."""
    distinct = sorted({drive.name: drive for drive in drives}.values(), key=lambda drive: drive.name)
    tables: dict[str, list[Json]] = _shared_tables() | {name: [] for name in _DRIVE_TABLES}
    for drive in distinct:
        for name, row in (*_scene_rows(drive), *_sensor_rows(drive), *_annotation_rows(drive)):
            tables[name].append(row)
    tables["map"] = [_map_row(drive, images) for drive in distinct]
    for drive, row in zip(distinct, tables["map"], strict=True):
        save(folder / row["filename"], _road_mask(drive.road) if images else _blank_mask())
    for drive in distinct if images else []:
        for keyframe, channel, jpeg in frames(drive):
            save(folder / _file_name(drive, keyframe, channel), jpeg)
    for name, rows in tables.items():
        save(folder / VERSION / f"{name}.json", orjson.dumps(rows))


def save(path: Path, content: bytes) -> None:
    """Write a file, unless it already holds this."""
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _road_mask(road: Road) -> bytes:
    """The road as a nuScenes raster map, whose lower left corner is the world's origin."""
    sides = road.world_xy(STRETCH_M, road.near_kerb_m), road.world_xy(STRETCH_M[::-1], road.far_kerb_m)
    outline_px = np.vstack(sides) / _PIXEL_M
    width_px, height_px = (int(most) + 1 for most in outline_px.max(axis=0))
    mask = Image.new("L", (width_px, height_px))
    ImageDraw.Draw(mask).polygon([(x, height_px - y) for x, y in outline_px.tolist()], fill=255)
    return _png(mask)


def _blank_mask() -> bytes:
    """One pixel, since the devkit opens no folder without a map."""
    return _png(Image.new("L", (1, 1)))


def _png(mask: Image.Image) -> bytes:
    png = io.BytesIO()
    mask.save(png, "PNG", compress_level=3)
    return png.getvalue()


def _map_row(drive: SyntheticDrive, is_drawn: bool) -> Json:
    return {
        "token": fingerprint(drive.name, "map"),
        "category": "semantic_prior",
        "filename": f"maps/{drive.name}.png" if is_drawn else _BLANK_MAP,
        "log_tokens": [fingerprint(drive.name, "log")],
    }


def _shared_tables() -> dict[str, list[Json]]:
    def named(kind: str, names: Iterable[str]) -> list[Json]:
        return [{"token": fingerprint(kind, name), "name": name, "description": ""} for name in names]

    mounts = {m.channel: ([m.x_m, m.y_m, CAMERA_HEIGHT_M], m.quaternion_wxyz, m.intrinsic) for m in CAMERAS}
    mounts[_LIDAR] = ([1.0, 0.0, 1.85], _heading(0.0), [])
    return {
        "category": named("category", CATEGORIES),
        "attribute": named("attribute", _ATTRIBUTES),
        "visibility": [
            {"token": str(n), "level": f"v{low}-{high}", "description": f"{low} to {high} % is in sight"}
            for n, (low, high) in enumerate(_VISIBILITY_BANDS, start=1)
        ],
        "sensor": [
            {
                "token": fingerprint("sensor", c),
                "channel": c,
                "modality": "lidar" if c == _LIDAR else "camera",
            }
            for c in mounts
        ],
        "calibrated_sensor": [
            {
                "token": fingerprint("calibration", channel),
                "sensor_token": fingerprint("sensor", channel),
                "translation": translation,
                "rotation": rotation,
                "camera_intrinsic": intrinsic,
            }
            for channel, (translation, rotation, intrinsic) in mounts.items()
        ],
    }


def _scene_rows(drive: SyntheticDrive) -> Iterator[tuple[str, Json]]:
    log, scene = fingerprint(drive.name, "log"), fingerprint(drive.name, "scene")
    samples = _chain(drive, "sample", range(KEYFRAMES))
    day = datetime.fromtimestamp(_timestamp_us(drive, 0) / 1e6, UTC).date().isoformat()
    location = f"synthetic-{'right' if drive.road.drives_on_right else 'left'}-hand-traffic"
    yield (
        "log",
        {
            "token": log,
            "logfile": drive.name,
            "vehicle": "synthetic",
            "date_captured": day,
            "location": location,
        },
    )
    yield "scene", {
        "token": scene,
        "log_token": log,
        "nbr_samples": KEYFRAMES,
        "first_sample_token": samples[0]["token"],
        "last_sample_token": samples[KEYFRAMES - 1]["token"],
        "name": drive.name,
        "description": f"Synthetic drive: {drive.scenario.replace('_', ' ')}",
    }  # fmt: skip
    for keyframe, links in samples.items():
        yield "sample", links | {"timestamp": _timestamp_us(drive, keyframe), "scene_token": scene}


def _sensor_rows(drive: SyntheticDrive) -> Iterator[tuple[str, Json]]:
    for channel in (_LIDAR, *(mount.channel for mount in CAMERAS)):
        is_camera = channel != _LIDAR
        for keyframe, links in _chain(drive, channel, range(KEYFRAMES)).items():
            x_m, y_m, yaw_rad = drive.ego_poses[keyframe].tolist()
            timestamp = _timestamp_us(drive, keyframe)
            yield "ego_pose", {
                "token": links["token"],
                "timestamp": timestamp,
                "translation": [round(x_m, 4), round(y_m, 4), 0.0],
                "rotation": _heading(yaw_rad),
            }  # fmt: skip
            yield "sample_data", links | {
                "sample_token": fingerprint(drive.name, "sample", keyframe),
                "ego_pose_token": links["token"],
                "calibrated_sensor_token": fingerprint("calibration", channel),
                "timestamp": timestamp,
                "fileformat": "jpg" if is_camera else "pcd",
                "is_key_frame": True,
                "height": HEIGHT_PX if is_camera else 0,
                "width": WIDTH_PX if is_camera else 0,
                "filename": _file_name(drive, keyframe, channel),
            }  # fmt: skip


def _annotation_rows(drive: SyntheticDrive) -> Iterator[tuple[str, Json]]:
    noise = random.Random(stable_int(drive.name, "noise"))
    shares = np.array([unhidden_shares(drive, keyframe) for keyframe in range(KEYFRAMES)]).T
    for (track_id, actor), poses, share in zip(drive.actors.items(), drive.actor_poses, shares, strict=True):
        near = np.linalg.norm(poses[:, :2] - drive.ego_poses[:, :2], axis=1) < ANNOTATED_WITHIN_M
        boxes, body = _chain(drive, track_id, np.flatnonzero(near).tolist()), actor.body
        if boxes:
            yield "instance", {
                "token": track_id,
                "category_token": fingerprint("category", body.category),
                "nbr_annotations": len(boxes),
                "first_annotation_token": boxes[min(boxes)]["token"],
                "last_annotation_token": boxes[max(boxes)]["token"],
            }  # fmt: skip
        for keyframe, links in boxes.items():
            *xy, yaw_rad = poses[keyframe].tolist()
            x_m, y_m = (round(noise.gauss(value, POSITION_NOISE_M), 3) for value in xy)
            attribute = _attribute(actor, drive.keyframe_ticks[keyframe])
            yield "sample_annotation", links | {
                "sample_token": fingerprint(drive.name, "sample", keyframe),
                "instance_token": track_id,
                "visibility_token": str(sum(100 * share[keyframe] >= low for low, _ in _VISIBILITY_BANDS)),
                "attribute_tokens": [fingerprint("attribute", attribute)],
                "translation": [x_m, y_m, body.height_m / 2],
                "size": [body.width_m, body.length_m, body.height_m],
                "rotation": _heading(noise.gauss(yaw_rad, _YAW_NOISE_RAD)),
                # No lidar is simulated: one point stands for "in sight".
                "num_lidar_pts": int(share[keyframe] > 0),
                "num_radar_pts": 0,
            }  # fmt: skip


def _attribute(actor: ScriptedActor, tick: int) -> str:
    speed_mps = np.hypot(*actor.velocity_mps)
    if actor.body.is_bicycle:
        return "cycle.with_rider"
    if actor.body.is_pedestrian:
        return "pedestrian.moving" if speed_mps[tick] > _MOVING_MPS else "pedestrian.standing"
    if speed_mps[tick] > _MOVING_MPS:
        return "vehicle.moving"
    return "vehicle.stopped" if speed_mps.any() else "vehicle.parked"


def _chain(drive: SyntheticDrive, name: str, keyframes: Iterable[int]) -> dict[int, Json]:
    """The tokens of a linked list, by keyframe."""
    members = list(keyframes)
    tokens = ["", *(fingerprint(drive.name, name, keyframe) for keyframe in members), ""]
    return {
        k: {"token": tokens[n + 1], "prev": tokens[n], "next": tokens[n + 2]} for n, k in enumerate(members)
    }


def _timestamp_us(drive: SyntheticDrive, keyframe: int) -> int:
    start_s = _EPOCH_S + stable_int(drive.name, "start") % 10**7
    return start_s * 10**6 + round(drive.keyframe_ticks[keyframe] * TICK_S * 10**6)


def _file_name(drive: SyntheticDrive, keyframe: int, channel: str) -> str:
    suffix = "pcd.bin" if channel == _LIDAR else "jpg"
    log = f"synthetic-{fingerprint(drive.name)[:8]}"
    return f"samples/{channel}/{log}__{channel}__{_timestamp_us(drive, keyframe)}.{suffix}"


def _heading(yaw_rad: float) -> list[float]:
    return [round(math.cos(yaw_rad / 2), 9), 0.0, 0.0, round(math.sin(yaw_rad / 2), 9)]
