"""The devkit loading nuScenes' tables and extracting each sample's values, and a check of ours by them.

It is favoured: it transforms boxes with NumPy instead of the devkit's far slower `Box`, chooses no agents,
checks nothing and stores no table. It imports nothing of ours.
"""

import math
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

CAMERAS = ("CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT", "CAM_BACK")
BEFORE, AFTER, STEP = 3, 8, 8
LONGEST_SPEED_BASE_S = 1.6
EVERY_NTH_SCENE_IS_COMPARED = 17


def extract(dataroot: str, out: str) -> None:
    from nuscenes import NuScenes

    devkit, samples = NuScenes("v1.0-trainval", dataroot, verbose=False), {}
    for scene in devkit.scene:
        chain = [devkit.get("sample", scene["first_sample_token"])]
        while chain[-1]["next"]:
            chain.append(devkit.get("sample", chain[-1]["next"]))
        samples[f"nuscenes-{scene['name']}"] = {
            chain[now]["token"]: _sample(devkit, chain[now - BEFORE : now + AFTER + 1])
            for now in range(BEFORE, len(chain) - AFTER, STEP)
        }
    compared = dict([*samples.items()][::EVERY_NTH_SCENE_IS_COMPARED])
    Path(out).write_bytes(pickle.dumps((sum(map(len, samples.values())), compared)))


def _pose(row: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    from pyquaternion import Quaternion

    return Quaternion(row["rotation"]).rotation_matrix, np.array(row["translation"])


def _sample(devkit: Any, frames: list[dict[str, Any]]) -> dict[str, Any]:
    def ego_pose(frame: dict[str, Any], channel: str = "LIDAR_TOP") -> dict[str, Any]:
        return devkit.get("ego_pose", devkit.get("sample_data", frame["data"][channel])["ego_pose_token"])

    def states(rows: list[dict[str, Any]], speeds: list[float]) -> np.ndarray:
        """x, y, yaw and speed."""
        w, x, y, z = np.reshape([row["rotation"] for row in rows], (-1, 4)).T
        ahead = (
            np.column_stack([w * w + x * x - y * y - z * z, 2 * (x * y + z * w), 2 * (x * z - y * w)]) @ turn
        )
        at_m = (np.reshape([row["translation"] for row in rows], (-1, 3)) - origin_m) @ turn
        return np.column_stack([at_m[:, :2], np.arctan2(ahead[:, 1], ahead[:, 0]), speeds])

    def speed(
        row: dict[str, Any], frame: dict[str, Any], earlier: dict[str, Any], then: dict[str, Any]
    ) -> float:
        elapsed_s = (frame["timestamp"] - then["timestamp"]) / 1e6
        moved_m = math.dist(row["translation"][:2], earlier["translation"][:2])
        return moved_m / elapsed_s if elapsed_s <= LONGEST_SPEED_BASE_S else math.nan

    def ego_speed(frame: dict[str, Any]) -> float:
        then = frame["prev"] and devkit.get("sample", frame["prev"])
        return speed(ego_pose(frame), frame, ego_pose(then), then) if then else math.nan

    def box_speed(row: dict[str, Any], frame: dict[str, Any]) -> float:
        earlier = row["prev"] and devkit.get("sample_annotation", row["prev"])
        return (
            speed(row, frame, earlier, devkit.get("sample", earlier["sample_token"])) if earlier else math.nan
        )

    def camera(frame: dict[str, Any], channel: str) -> tuple[str, np.ndarray]:
        capture = devkit.get("sample_data", frame["data"][channel])
        mount = devkit.get("calibrated_sensor", capture["calibrated_sensor_token"])
        (ego_turn, ego_m), (mount_turn, mount_m) = _pose(ego_pose(frame, channel)), _pose(mount)
        facing, at_m = ego_turn @ mount_turn, ego_turn @ mount_m + ego_m
        matrices = [mount["camera_intrinsic"], facing.T @ turn, (origin_m - at_m) @ facing]
        return capture["filename"], np.vstack(matrices)

    turn, origin_m = _pose(ego_pose(frames[BEFORE]))
    boxes = [(n, devkit.get("sample_annotation", token)) for n, f in enumerate(frames) for token in f["anns"]]
    return {
        "timestamp_ns": frames[BEFORE]["timestamp"] * 1000,
        "ego": states([*map(ego_pose, frames)], [*map(ego_speed, frames)]),
        "cameras": [camera(frame, channel) for frame in frames[: BEFORE + 1] for channel in CAMERAS],
        "frames": [n for n, _ in boxes],
        "tracks": [row["instance_token"] for _, row in boxes],
        "categories": [row["category_name"] for _, row in boxes],
        "sizes_m": [row["size"] for _, row in boxes],
        "states": states([row for _, row in boxes], [box_speed(row, frames[n]) for n, row in boxes]),
    }


def compare(project: str, extracted: str) -> None:
    """Raise unless the project's stored rows hold the devkit's values."""
    import duckdb

    n_samples, scenes = pickle.loads(Path(extracted).read_bytes())

    def stored(table: str) -> list[dict[str, Any]]:
        files = f"{project}/lake/{table}/**/*.parquet"
        rows = duckdb.sql("FROM read_parquet(?) WHERE list_contains(?, scene_id)", params=[files, [*scenes]])
        return rows.to_arrow_table().to_pylist()

    counted = duckdb.sql(
        "SELECT count(*) FROM read_parquet(?)", params=[f"{project}/lake/records/**/*.parquet"]
    )
    assert counted.fetchall() == [(n_samples,)]
    samples, n_states = {}, 0
    for record in stored("records"):
        theirs = samples[record["scene_id"], record["sample_id"]] = scenes[record["scene_id"]][
            record["frame_token"]
        ]
        theirs["places"] = {
            key: n for n, key in enumerate(zip(theirs["tracks"], theirs["frames"], strict=True))
        }
        assert record["timestamp_ns"] == theirs["timestamp_ns"]
        _same_states(record["history"] + record["future"], np.delete(theirs["ego"], BEFORE, axis=0))
        assert [image["path"] for image in record["images"]] == [path for path, _ in theirs["cameras"]]
        cameras = record["past_calibration"] + record["calibration"]
        ours = [[*c["intrinsic"], *c["rotation"], c["translation_m"]] for c in cameras]
        np.testing.assert_allclose(ours, [matrices for _, matrices in theirs["cameras"]], rtol=0, atol=1e-5)
    agents = [a | {"states": [*a["history"], a | {"t_s": 0}, *a["future"]]} for a in stored("agents")]
    for track in agents + stored("background"):
        theirs = samples[track["scene_id"], track["sample_id"]]
        places = [theirs["places"][track["track_id"], BEFORE + round(2 * s["t_s"])] for s in track["states"]]
        assert len(places) == theirs["tracks"].count(track["track_id"])
        assert track["category"] == theirs["categories"][places[0]]
        assert [track["width_m"], track["length_m"], track["height_m"]] == theirs["sizes_m"][places[0]]
        _same_states(track["states"], theirs["states"][places])
        n_states += len(places)
    assert agents and len(samples) == sum(map(len, scenes.values()))
    print(n_states)


def _same_states(ours: list[dict[str, Any]], theirs: np.ndarray) -> None:
    values = np.array([[s["x_m"], s["y_m"], s["yaw_rad"], s["speed_mps"]] for s in ours], dtype=float)
    np.testing.assert_allclose(values, theirs, rtol=0, atol=1e-5)


if __name__ == "__main__":
    {"extract": extract, "compare": compare}[sys.argv[1]](*sys.argv[2:])
