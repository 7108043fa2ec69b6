"""Small synthetic nuScenes tables with round numbers, to be bent and broken."""

import json
import math
from collections import defaultdict

import numpy as np
from PIL import Image

from drivebench_pipeline_tests.support.sources import open_sources, read_all

CAMERA_YAWS_RAD = {"CAM_FRONT": 0, "CAM_FRONT_LEFT": 1, "CAM_FRONT_RIGHT": -1, "CAM_BACK": math.pi}
START_US = 1_600_000_000_000_000


def turn(yaw_rad):
    return [math.cos(yaw_rad / 2), 0, 0, math.sin(yaw_rad / 2)]


def camera_turn(yaw_rad):
    cos, sin = math.cos(yaw_rad / 2), math.sin(yaw_rad / 2)
    return [(cos + sin) / 2, -(cos + sin) / 2, (cos - sin) / 2, (sin - cos) / 2]


class Tables:
    """Tokens read `<scene>/<keyframe>` and `<scene>/<keyframe>/<channel or object>`."""

    def __init__(self):
        self.rows = defaultdict(list)
        self.rows["attribute"] = [{"token": "parked", "name": "vehicle.parked"}]
        for channel in ("LIDAR_TOP", *CAMERA_YAWS_RAD):
            is_camera = channel in CAMERA_YAWS_RAD
            self.rows["sensor"].append({"token": channel, "channel": channel})
            self.rows["calibrated_sensor"].append({
                "token": channel, "sensor_token": channel, "translation": [0, 0, 1.5],
                "rotation": camera_turn(CAMERA_YAWS_RAD[channel]) if is_camera else turn(0),
                "camera_intrinsic": [[1200, 0, 800], [0, 1200, 450], [0, 0, 1]] if is_camera else [],
            })  # fmt: skip

    def scene(self, name, frames=12, ego=lambda t_s: (5 * t_s, 0, 0), location="nowhere"):
        """`ego` gives x, y and yaw, with time 0 at keyframe 3."""
        tokens = ["", *(f"{name}/{frame}" for frame in range(frames)), ""]
        self.rows["log"].append({"token": name, "logfile": f"log-{name}", "location": location})
        self.rows["scene"].append({
            "token": name, "name": name, "log_token": name,
            "first_sample_token": tokens[1], "last_sample_token": tokens[-2],
        })  # fmt: skip
        for frame, sample in enumerate(tokens[1:-1]):
            x_m, y_m, yaw_rad = ego((frame - 3) / 2)
            self.rows["sample"].append({
                "token": sample, "scene_token": name, "timestamp": START_US + frame * 500_000,
                "prev": tokens[frame], "next": tokens[frame + 2],
            })  # fmt: skip
            for channel in ("LIDAR_TOP", *CAMERA_YAWS_RAD):
                token = f"{sample}/{channel}"
                pose = {"token": token, "translation": [x_m, y_m, 0], "rotation": turn(yaw_rad)}
                self.rows["ego_pose"].append(pose)
                self.rows["sample_data"].append({
                    "token": token, "sample_token": sample, "ego_pose_token": token, "is_key_frame": True,
                    "calibrated_sensor_token": channel, "filename": f"samples/{token}.jpg",
                    "width": 1600, "height": 900,
                })  # fmt: skip
        return self

    def thing(self, scene, name, x_m, y_m, category="vehicle.car", frames=range(12), speed=0, visibility="4"):
        """An object that is at this place at keyframe 3, and moves along x."""
        if {"token": category, "name": category} not in self.rows["category"]:
            self.rows["category"].append({"token": category, "name": category})
        self.rows["instance"].append(
            {"token": name, "category_token": category, "nbr_annotations": len(frames)}
        )
        for frame in frames:
            self.rows["sample_annotation"].append({
                "token": f"{scene}/{frame}/{name}", "sample_token": f"{scene}/{frame}",
                "instance_token": name, "visibility_token": visibility, "rotation": turn(0),
                "attribute_tokens": [] if speed else ["parked"],
                "translation": [x_m + speed * (frame - 3) / 2, y_m, 1], "size": [2, 4, 1.5],
            })  # fmt: skip
        return self

    def row(self, table, token):
        return next(row for row in self.rows[table] if row["token"] == token)

    def remove(self, table, token):
        self.rows[table].remove(self.row(table, token))

    def write(self, root, version="v1.0-mini", encoding="utf-8", **format_options):
        (root / version).mkdir(parents=True, exist_ok=True)
        for name in {*self.rows, "category", "instance", "sample_annotation"}:
            text = json.dumps(self.rows[name], **format_options)
            (root / version / f"{name}.json").write_text(text, encoding=encoding)
        return root

    def source(self, folder, **options):
        return open_sources(folder / "project", "nuscenes", self.write(folder / "data"), **options)["it"]

    def read(self, folder, **options):
        return read_all(self.source(folder, **options))


def two_scenes():
    return Tables().scene("a").thing("a", "lead", 20, 0, speed=4).scene("b").thing("b", "parked", 10, 3)


def town(folder, mode):
    """A road from x = 96 to 104 m, with an island."""
    tables = Tables().scene("a", ego=lambda t_s: (100, 50 + 5 * t_s, math.pi / 2)).thing("a", "car", 100, 70)
    tables.rows["map"] = [{"token": "m", "filename": "maps/m.png", "log_tokens": ["a"]}]
    pixels = np.zeros((1000, 1500), np.uint8)
    pixels[:, 960:1041], pixels[381:400, 991:1010] = 255, 0
    (folder / "data/maps").mkdir(parents=True)
    Image.fromarray(pixels).convert(mode).save(folder / "data/maps/m.png")
    return tables


def write_map(path, road_width_m=8):
    rings = {
        "road": [(96, -500), (96 + road_width_m, -500), (96 + road_width_m, 500), (96, 500)],
        "island": [(99, 10), (101, 10), (101, 12), (99, 12)],
        "zebra": [(96, 20), (104, 23), (104, 20), (96, 23)],  # Crosses itself, as some real outlines do.
        "far": [(900, 0), (901, 0), (901, 1)],
    }
    tokens = {name: [f"{name}{n}" for n in range(len(ring))] for name, ring in rings.items()}
    empty = "road_block lane stop_line carpark_area lane_divider traffic_light"
    content = {layer: [] for layer in [*empty.split(), "lane_connector"]} | {
        "version": "1.3", "canvas_edge": [1000, 1000], "connectivity": {},
        "node": [{"token": f"{k}{n}", "x": x, "y": y} for k in rings for n, (x, y) in enumerate(rings[k])],
        "polygon": [
            {"token": name, "exterior_node_tokens": tokens[name], "holes": [{"node_tokens": holes}]}
            for name, holes in (("road", tokens["island"]), ("zebra", []), ("far", []))
        ],
        "drivable_area": [{"token": "d", "polygon_tokens": ["road"]}],
        "ped_crossing": [{"token": "p", "polygon_token": "zebra"}],
        "walkway": [{"token": "w", "polygon_token": "far"}],
        "road_segment": [{"token": "r", "polygon_token": "road", "is_intersection": False}],
        "line": [{"token": "l", "node_tokens": ["island0", "island3"]}],
        "road_divider": [{"token": "y", "line_token": "l"}],
        "arcline_path_3": {"south": [{
            "start_pose": [98, 40, -math.pi / 2], "end_pose": [98, 0, -math.pi / 2], "shape": "LSL",
            "radius": 999, "segment_length": [0, 40, 0],
        }]},
    }  # fmt: skip
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8-sig")
