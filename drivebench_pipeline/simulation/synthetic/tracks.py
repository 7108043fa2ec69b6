"""Write synthetic drives as tables of tracks, which can hold their lanes and signals."""

import csv
import io
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.simulation.synthetic.cameras import (
    CAMERA_HEIGHT_M,
    CAMERAS,
    HEIGHT_PX,
    WIDTH_PX,
    frames,
)
from drivebench_pipeline.simulation.synthetic.drives import SyntheticDrive
from drivebench_pipeline.simulation.synthetic.nuscenes import (
    ANNOTATED_WITHIN_M,
    POSITION_NOISE_M,
    STRETCH_M,
    save,
)
from drivebench_pipeline.simulation.synthetic.world import LANE_M, TICK_S

_LENS = {"cx_px": WIDTH_PX / 2, "cy_px": HEIGHT_PX / 2, "width_px": WIDTH_PX, "height_px": HEIGHT_PX}


def write_tracks(drives: Iterable[SyntheticDrive], folder: Path, *, images: bool = True) -> None:
    """Make the folder's tables hold exactly these drives. Files that would not change are not touched."""
    tables = defaultdict[str, list[Json]](list)
    for drive in drives:
        for name, row in (*_motion_rows(drive), *_map_rows(drive)):
            tables[name].append({"scene": drive.name} | row)
        for keyframe, channel, jpeg in frames(drive) if images else ():
            save(folder / (path := f"frames/{drive.name}/{channel}-{keyframe:02d}.jpg"), jpeg)
            time_s = drive.keyframe_ticks[keyframe] * TICK_S
            tables["frames"].append({"scene": drive.name, "time_s": time_s, "camera": channel, "path": path})
    for mount in CAMERAS:
        place = {"x_m": mount.x_m, "y_m": mount.y_m, "z_m": CAMERA_HEIGHT_M, "yaw_rad": mount.yaw_rad}
        lens = _LENS | {"fx_px": mount.focal_px, "fy_px": mount.focal_px}
        tables["cameras"].append({"camera": mount.channel} | place | lens)
    for name, rows in tables.items():
        writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(
            {k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()} for row in rows
        )
        save(folder / f"{name}.csv", text.getvalue().encode())


def _motion_rows(drive: SyntheticDrive) -> Iterator[tuple[str, Json]]:
    noise = random.Random(stable_int(drive.name, "noise"))
    for keyframe, tick in enumerate(drive.keyframe_ticks):
        when, ego = {"time_s": tick * TICK_S}, drive.ego_poses[keyframe]
        yield "ego", when | _pose(*ego) | {"synthetic": 1}
        for (track_id, actor), pose in zip(drive.actors.items(), drive.actor_poses[:, keyframe], strict=True):
            if np.hypot(*(pose - ego)[:2]) < ANNOTATED_WITHIN_M:
                x_m, y_m = (noise.gauss(value, POSITION_NOISE_M) for value in pose[:2])
                size = {name: getattr(actor.body, name) for name in ("length_m", "width_m", "height_m")}
                about = {"track_id": track_id, "class": actor.body.category}
                yield "boxes", when | _pose(x_m, y_m, pose[2]) | about | size
        for lane, light in enumerate(light for light in drive.lights if light.is_logged):
            x_m, y_m = drive.road.world_xy(light.stop_line_m, light.across_m)
            about = {"signal_id": f"lane-{lane}", "state": "red" if light.is_red(tick * TICK_S) else "green"}
            yield "signals", when | _pose(x_m, y_m, float(drive.road.heading_rad(light.stop_line_m))) | about


def _map_rows(drive: SyntheticDrive) -> Iterator[tuple[str, Json]]:
    road, there_and_back = drive.road, np.concatenate([STRETCH_M, STRETCH_M[::-1]])
    kerbs_m = np.repeat([road.near_kerb_m, road.far_kerb_m], len(STRETCH_M))
    shapes = [("drivable", road.world_xy(there_and_back, kerbs_m))]
    shapes += [("centreline", road.world_xy(STRETCH_M, lane * LANE_M)) for lane in range(road.lanes)]
    shapes.append(("centreline", road.world_xy(STRETCH_M[::-1], road.oncoming_lane_m)))
    for light in drive.lights:
        along_m, across_m = np.array([0, 0.5, 0.5, 0]), np.array([-1, -1, 1, 1]) * LANE_M / 2
        shapes.append(("stop_line", road.world_xy(light.stop_line_m + along_m, light.across_m + across_m)))
    for number, (layer, points) in enumerate(shapes):
        yield from (
            ("lanes", {"layer": layer, "lane_id": number, "x_m": x, "y_m": y}) for x, y in points.tolist()
        )


def _pose(x_m: float, y_m: float, yaw_rad: float) -> Json:
    return {"x_m": float(x_m), "y_m": float(y_m), "yaw_rad": float(yaw_rad)}
