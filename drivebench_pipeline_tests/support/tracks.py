"""Tables of `kind: tracks`: a small synthetic scene, and nuScenes tables converted without our reader."""

import csv
import json
import math

import pandas as pd
from scipy.spatial.transform import Rotation

FLEET_NAMES = {
    "CAM_FRONT": "Windscreen",
    "CAM_FRONT_LEFT": "pod 2",
    "CAM_FRONT_RIGHT": "pod 1",
    "CAM_BACK": "tail",
    "CAM_BACK_LEFT": "mirror-B",
    "CAM_BACK_RIGHT": "mirror-A",
}
LAYERS = {
    "LANE_SURFACE_STREET": "centreline",
    "ROAD_LINE_BROKEN_SINGLE_WHITE": "lane_divider",
    "ROAD_LINE_SOLID_SINGLE_YELLOW": "road_divider",
}
"""The solid white lines are left out: they are the outlines of road segments, and divide nothing."""
BODY_TO_OPTICAL = Rotation.from_matrix([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


def following(rate_hz=10, scene="a", start_s=0.0, yaw_rad=0.5, duration_s=6):
    """The ego at 8 m/s, and a car that starts 20 m ahead at 5 m/s."""

    def pose(t, along_m):
        x_m, y_m = 1000 + along_m * math.cos(yaw_rad), -500 + along_m * math.sin(yaw_rad)
        return {"scene": scene, "time_s": start_s + t, "x_m": x_m, "y_m": y_m, "yaw_rad": yaw_rad}

    times = [n / rate_hz for n in range(math.ceil(duration_s * rate_hz) + 1)]
    lead = {"track_id": "lead", "class": "car", "length_m": 4.5, "width_m": 1.9}
    return {"ego": [pose(t, 8 * t) for t in times], "boxes": [pose(t, 20 + 5 * t) | lead for t in times]}


def camera(name, yaw_deg, focal_px=1000, **more):
    mount = {"camera": name, "x_m": 1.5, "y_m": 0, "z_m": 1.5, "yaw_rad": math.radians(yaw_deg)}
    lens = {
        "fx_px": focal_px,
        "fy_px": focal_px,
        "cx_px": 800,
        "cy_px": 450,
        "width_px": 1600,
        "height_px": 900,
    }
    return mount | lens | more


def write_tables(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list({column: None for row in rows for column in row}))
            writer.writeheader()
            writer.writerows(rows)
    return folder


def _rotation(row):
    w, x, y, z = row["rotation"]
    return Rotation.from_quat([x, y, z, w])


def _pose(row, rotation=None):
    angles = (_rotation(row) if rotation is None else rotation).as_euler("ZYX").tolist()
    columns = ("x_m", "y_m", "z_m", "yaw_rad", "pitch_rad", "roll_rad")
    return dict(zip(columns, [*row["translation"], *angles], strict=True))


def from_nuscenes(version_folder, out, lanes=None):
    """With `frames` and `cameras`, under other names, where the download has images."""

    def table(name):
        return {row["token"]: row for row in json.loads((version_folder / f"{name}.json").read_bytes())}

    samples, scenes, logs, poses = map(table, ("sample", "scene", "log", "ego_pose"))
    mounts, sensors, instances, categories = map(
        table, ("calibrated_sensor", "sensor", "instance", "category")
    )
    images, ego, boxes, frames, cameras = version_folder.parent / "samples", [], [], [], {}

    def moment(row):
        sample = samples[row["sample_token"]]
        return {"scene": scenes[sample["scene_token"]]["name"], "time_s": sample["timestamp"] / 1e6}

    for row in (row for row in table("sample_data").values() if row["is_key_frame"]):
        mount = mounts[row["calibrated_sensor_token"]]
        channel, at = sensors[mount["sensor_token"]]["channel"], moment(row)
        if channel == "LIDAR_TOP":
            log = logs[scenes[samples[row["sample_token"]]["scene_token"]]["log_token"]]
            ego.append(
                at
                | _pose(poses[row["ego_pose_token"]])
                | {"log": log["logfile"], "location": log["location"]}
            )
        elif channel in FLEET_NAMES and images.is_dir():
            name, ((fx, _, cx), (_, fy, cy), _) = FLEET_NAMES[channel], mount["camera_intrinsic"]
            frames.append(at | {"time_s": row["timestamp"] / 1e6, "camera": name, "path": row["filename"]})
            cameras[at["scene"], name] = {
                "scene": at["scene"], "camera": name, **_pose(mount, _rotation(mount) * BODY_TO_OPTICAL),
                "fx_px": fx, "fy_px": fy, "cx_px": cx, "cy_px": cy,
                "width_px": row["width"], "height_px": row["height"],
            }  # fmt: skip
    for row in table("sample_annotation").values():
        width_m, length_m, height_m = row["size"]
        category = categories[instances[row["instance_token"]]["category_token"]]["name"]
        share = {"1": 0, "2": 0.4, "3": 0.6, "4": 0.8}.get(row.get("visibility_token"))
        box = {"track_id": row["instance_token"], "class": category, "visibility": share}
        boxes.append(
            moment(row) | _pose(row) | box | {"length_m": length_m, "width_m": width_m, "height_m": height_m}
        )
    tables = {"ego": ego, "boxes": boxes, "frames": frames, "cameras": list(cameras.values())}
    tables["lanes"] = list(_lane_points(lanes, {row["scene"] for row in ego})) if lanes else []
    write_tables(out, {name: rows for name, rows in tables.items() if rows})
    if frames:
        (out / "samples").symlink_to(images)
    return out


def _lane_points(path, scenes):
    for row in pd.read_parquet(path).itertuples():
        if row.scene in scenes and row.type in LAYERS:
            for layer, points in ((LAYERS[row.type], row.polyline), ("lane", row.polygon)):
                for x_m, y_m, *_ in () if points is None else points:
                    yield {
                        "scene": row.scene,
                        "layer": layer,
                        "lane_id": row.feature_id,
                        "x_m": x_m,
                        "y_m": y_m,
                    }
