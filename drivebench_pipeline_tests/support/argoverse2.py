"""A small synthetic Argoverse 2 log with round numbers, to be bent and broken."""

import json
import math

import numpy as np
import pyarrow as pa
from pyarrow import feather

from drivebench_pipeline_tests.support.nuscenes import camera_turn, turn
from drivebench_pipeline_tests.support.sources import open_sources, read_all

LOG = "00000000-1111-2222-3333-444444444444"
SCENE = "argoverse2-00000000-1111-22"
START_NS, SWEEP_NS = 315_966_253_660_357_001, 100_000_000
CAMERA_YAWS_DEG = {
    "ring_front_center": 0, "ring_front_left": 45, "ring_front_right": -45, "ring_rear_left": 153,
    "ring_rear_right": -153, "ring_side_left": 99,
}  # fmt: skip
_SIZES_M = {"REGULAR_VEHICLE": (4, 2, 1.5), "BUS": (12, 3, 3), "BICYCLE": (1.8, 0.5, 1)}


def _pose(quaternion, translation_m):
    names = ("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m")
    return dict(zip(names, map(float, (*quaternion, *translation_m)), strict=True))


def line(*points):
    return [{"x": x, "y": y, "z": 0} for x, y in points]


def lane(left, right, left_mark):
    return {
        "is_intersection": False, "left_lane_boundary": line(*left), "right_lane_boundary": line(*right),
        "left_lane_mark_type": left_mark, "right_lane_mark_type": "NONE",
    }  # fmt: skip


class Log:
    """`ego` gives x, y and yaw in the city, with time 0 at sweep 15, which is keyframe 3."""

    def __init__(self, sweeps=56, ego=lambda t_s: (5 * t_s, 0, 0)):
        self.sweeps, self._ego = range(sweeps), ego
        self.frame_offset_ns = None
        poses = [(tick, ego((tick - 150) / 100)) for tick in range(-10, sweeps * 10)]
        self.tables = {
            "annotations": [],
            "city_SE3_egovehicle": [
                {"timestamp_ns": START_NS + tick * 10_000_000, **_pose(turn(yaw), (x, y, 0))}
                for tick, (x, y, yaw) in poses
            ],
            "calibration/intrinsics": [
                {"sensor_name": name, "fx_px": 1700.0, "fy_px": 1700.0, "cx_px": 1024.0, "cy_px": 775.0,
                 "width_px": 2048, "height_px": 1550}
                for name in CAMERA_YAWS_DEG
            ],
            "calibration/egovehicle_SE3_sensor": [
                {"sensor_name": name, **_pose(camera_turn(math.radians(yaw)), (0, 0, 1.4))}
                for name, yaw in CAMERA_YAWS_DEG.items()
            ],
        }  # fmt: skip
        self.map = {
            "drivable_areas": {"1": {"area_boundary": line((-500, -2), (500, -2), (500, 6), (-500, 6))}},
            "pedestrian_crossings": {
                "2": {"edge1": line((20, -2), (20, 6)), "edge2": line((23, -2), (23, 6))}
            },
            "lane_segments": {
                "3": lane([(-500, 2), (500, 2)], [(-500, -2), (0, -2), (500, -2)], "DOUBLE_SOLID_YELLOW"),
                "4": lane([(500, 2), (-500, 2)], [(500, 6), (-500, 6)], "DOUBLE_SOLID_YELLOW"),
            },
        }
        self.thing("sign", 300, 300, "SIGN")

    def thing(self, name, x_m, y_m, category="REGULAR_VEHICLE", speed=0, points=200):
        """An object that is at this place in the city at time 0, and moves along x."""
        length_m, width_m, height_m = map(float, _SIZES_M.get(category, (0.6, 0.6, 1.7)))
        for sweep in self.sweeps:
            t_s = (sweep - 15) / 10
            ego_x, ego_y, yaw = self._ego(t_s)
            offset = complex(x_m + speed * t_s - ego_x, y_m - ego_y) * np.exp(-1j * yaw)
            self.tables["annotations"].append({
                "timestamp_ns": START_NS + sweep * SWEEP_NS, "track_uuid": name, "category": category,
                "length_m": length_m, "width_m": width_m, "height_m": height_m, "num_interior_pts": points,
                **_pose(turn(-yaw), (offset.real, offset.imag, height_m / 2)),
            })  # fmt: skip
        return self

    def write(self, root, name=LOG, split="val"):
        log = root / "sensor" / split / name
        for folder in ("calibration", "map"):
            (log / folder).mkdir(parents=True, exist_ok=True)
        for table, rows in self.tables.items():
            feather.write_feather(pa.Table.from_pylist(rows), log / f"{table}.feather")
        (log / "map" / f"log_map_archive_{name}____PAO_city_1.json").write_text(json.dumps(self.map))
        for camera in CAMERA_YAWS_DEG if self.frame_offset_ns is not None else ():
            (folder := log / "sensors" / "cameras" / camera).mkdir(parents=True, exist_ok=True)
            for sweep in self.sweeps:
                (folder / f"{START_NS + sweep * SWEEP_NS + self.frame_offset_ns}.jpg").touch()
        return log

    def read(self, folder, **options):
        self.write(folder / "data")
        return read_logs(folder, **options)[SCENE]


def read_logs(folder, **options):
    return read_all(open_sources(folder / "project", "argoverse2", folder / "data", **options)["it"])
