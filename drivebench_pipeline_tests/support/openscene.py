"""Synthetic OpenScene logs and nuPlan maps, laid out as the datasets' own scripts write them."""

import contextlib
import math
import pickle
import sqlite3
import struct

import numpy as np
import shapely

from drivebench_pipeline.domain.geometry import rotation_matrix
from drivebench_pipeline_tests.support.nuscenes import camera_turn, turn
from drivebench_pipeline_tests.support.sources import open_sources, read_all

LOG = "2021.06.14.17.26.26_veh-38_02740_03036"
SCENE = "openscene-2021.06.14.17.26.26_veh-38_027"
CITY = "us-nv-las-vegas-strip"
START_US = 1_623_708_962_699_773
EAST_M, NORTH_M = 664_400.0, 3_998_000.0
_CAMERA_YAWS_DEG = {"CAM_F0": 0, "CAM_L0": 55, "CAM_R0": -55, "CAM_B0": 180, "CAM_L1": 112}
_SIZES_M = {"vehicle": (4, 2, 1.6)}


def frames(count=12, things=(("lead", "vehicle", 20, 0, 5),), log=LOG, start_us=START_US):
    """The ego drives north at 5 m/s. Each thing is an id, a name, x and y at frame 3, and its speed."""
    return [_frame(number, things, log, start_us) for number in range(count)]


def _frame(number, things, log, start_us):
    t_s, ego = (number - 3) / 2, np.eye(4)
    ego[:3, :3], ego[:3, 3] = rotation_matrix(turn(math.pi / 2)), (EAST_M, NORTH_M + 5 * t_s, 600)
    sizes = [_SIZES_M.get(name, (0.6, 0.6, 1.7)) for _, name, *_ in things]
    boxes = [
        (x + (v - 5) * t_s, y, size[2] / 2, *size, 0)
        for (*_, x, y, v), size in zip(things, sizes, strict=True)
    ]
    return {
        "token": f"{start_us + number:016x}", "timestamp": start_us + number * 500_000, "log_name": log,
        "map_location": CITY, "ego2global": ego, "ego2global_translation": ego[:3, 3],
        "ego2global_rotation": np.array(turn(math.pi / 2)),
        "ego_dynamic_state": [np.float64(4), 3.0, 0.1, 0.0],
        "driving_command": np.array([0, 1, 0, 0]), "traffic_lights": [], "sample_prev": None,
        "cams": {
            name: {
                "data_path": f"{log}/{name}/{number}.jpg",
                "sensor2lidar_rotation": rotation_matrix(camera_turn(math.radians(yaw_deg))),
                "sensor2lidar_translation": np.array([0, 0, 1.5]),
                "cam_intrinsic": np.array([[1545.0, 0, 960], [0, 1545, 560], [0, 0, 1]]),
            }
            for name, yaw_deg in _CAMERA_YAWS_DEG.items()
        },
        "anns": {
            "gt_boxes": np.array(boxes).reshape(-1, 7), "gt_names": np.array([thing[1] for thing in things]),
            "gt_velocity_3d": np.full((len(things), 3), np.nan),
            "track_tokens": [thing[0] for thing in things],
        },
    }  # fmt: skip


def write_log(root, content, log=LOG, split="mini", logs="navsim_logs", blobs="sensor_blobs"):
    (root / blobs / split / log / "CAM_F0").mkdir(parents=True, exist_ok=True)
    (path := root / logs / split / f"{log}.pkl").parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, protocol=5))
    return path


def read_logs(folder, **options):
    return read_all(open_sources(folder / "project", "openscene", folder / "data", **options)["it"])


def write_map(root, layers, version="9.15.1915"):
    """`layers` maps a table to shapes around the ego at frame 3, boundaries with their type and
    baseline paths with their connector.
    """
    from pyproj import Transformer

    to_degrees = Transformer.from_crs(32611, 4326, always_xy=True).transform
    (path := root / "maps" / CITY / version / "map.gpkg").parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE meta AS SELECT 'projectedCoordSystem' AS key, 'epsg:32611' AS value")
        database.execute("CREATE TABLE gpkg_geometry_columns (table_name, column_name, srs_id)")
        for table, shapes in layers.items():
            extra = {"boundaries": ", boundary_type_fid", "baseline_paths": ", lane_connector_fid"}.get(
                table, ""
            )
            database.execute(f"CREATE TABLE {table} (fid INTEGER PRIMARY KEY, geom BLOB{extra})")
            database.execute("INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', 4326)", [table])
            for shape, *kind in shapes:
                degrees = shapely.transform(
                    shape,
                    lambda xy: np.column_stack(to_degrees(list(EAST_M - xy[:, 1]), list(NORTH_M + xy[:, 0]))),
                )
                blob = b"GP\0\3" + struct.pack("<i4d", 4326, 0, 0, 0, 0) + degrees.wkb
                database.execute(f"INSERT INTO {table} VALUES (NULL, ?{', ?' * len(kind)})", [blob, *kind])
    return path
