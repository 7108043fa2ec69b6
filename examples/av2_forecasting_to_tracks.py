"""Convert Argoverse 2 motion forecasting scenarios, with their maps, to the tables of `kind: tracks`.

    python examples/av2_forecasting_to_tracks.py SCENARIOS OUT
    drivebench add OUT

The scenarios give no sizes, so every box has the usual size of its class.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

CLASSES = {
    "vehicle": ("car", 4.5, 1.9, 1.6),
    "bus": ("bus", 12.0, 2.6, 3.2),
    "motorcyclist": ("motorcycle", 2.1, 0.8, 1.6),
    "cyclist": ("bicycle", 1.8, 0.6, 1.7),
    "pedestrian": ("pedestrian", 0.6, 0.6, 1.7),
    "riderless_bicycle": ("obstacle", 1.8, 0.6, 1.0),
}
"""By the dataset's type: our class, and its length, width and height in metres."""
ANY_OTHER = ("obstacle", 0.6, 0.6, 1.0)
RENAMED = {"scenario_id": "scene", "position_x": "x_m", "position_y": "y_m", "heading": "yaw_rad"}
POSE = ["scene", "time_s", "x_m", "y_m", "yaw_rad"]
SIZED = ["class", "length_m", "width_m", "height_m"]

Point = dict[str, float]


def shapes(vector_map: dict[str, Any]) -> Iterator[tuple[str, str, list[Point]]]:
    """Each line's or area's layer, id and points."""
    for name, area in vector_map["drivable_areas"].items():
        yield "drivable", name, area["area_boundary"]
    for name, crossing in vector_map["pedestrian_crossings"].items():
        yield "crossing", name, crossing["edge1"] + crossing["edge2"][::-1]
    for name, lane in vector_map["lane_segments"].items():
        outline = lane["left_lane_boundary"] + lane["right_lane_boundary"][::-1]
        yield "intersection" if lane["is_intersection"] else "lane", name, outline
        yield "centreline", name, lane["centerline"]
        for side in ("left", "right"):
            if (paint := lane[f"{side}_lane_mark_type"]).endswith(("YELLOW", "WHITE")):
                layer = "road_divider" if paint.endswith("YELLOW") else "lane_divider"
                yield layer, f"{name}_{side}", lane[f"{side}_lane_boundary"]


def convert(scenarios: Path, out: Path) -> None:
    """Write `ego`, `boxes` and `lanes`, each as a folder with one file for each scenario."""
    files = sorted(scenarios.rglob("scenario_*.parquet"))
    if not files:
        sys.exit(f"{scenarios} holds no scenario_*.parquet.")
    for file in files:
        rows = pd.read_parquet(file).rename(columns=RENAMED | {"city": "location"})
        scene, is_ego = rows["scene"].iloc[0], rows["track_id"] == "AV"
        rows["time_s"] = rows["timestep"] / 10
        rows[SIZED] = pd.DataFrame([CLASSES.get(name, ANY_OTHER) for name in rows["object_type"]], rows.index)
        vector_map = json.loads(file.with_name(f"log_map_archive_{scene}.json").read_bytes())
        points = [
            (scene, layer, name, p["x"], p["y"]) for layer, name, found in shapes(vector_map) for p in found
        ]
        tables = {
            "ego": rows.loc[is_ego, [*POSE, "location"]],
            "boxes": rows.loc[~is_ego, [*POSE, "track_id", *SIZED]],
            "lanes": pd.DataFrame(points, columns=["scene", "layer", "lane_id", "x_m", "y_m"]),
        }
        for name, table in tables.items():
            (out / name).mkdir(parents=True, exist_ok=True)
            table.to_parquet(out / name / f"{scene}.parquet", index=False)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
