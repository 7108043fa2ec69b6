"""The vector map that comes with each log."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json
from drivebench_pipeline.sources.argoverse2.tables import broken
from drivebench_pipeline.sources.logs.drive import are_plausible
from drivebench_pipeline.sources.logs.maps import Feature, RoadMap, packed

_CENTRELINE_POINTS = 20


def city_of(map_file: Path) -> str | None:
    """Such as `PIT`."""
    found = re.search(r"____([A-Z]+)_city", map_file.name)
    return found[1] if found else None


def read_map(log: Path, path: Path) -> RoadMap:
    try:
        return RoadMap(packed(_features(read_json(path))))
    except InputError as error:
        raise broken(
            log, f"map/{path.name}{error.where.removeprefix(str(path))}", f"it {error.problem}"
        ) from None
    except (KeyError, TypeError, ValueError, AttributeError, shapely.errors.ShapelyError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise broken(log, f"map/{path.name}", f"it is no usable vector map ({fault})") from None


def _features(content: Any) -> Iterator[Feature]:
    for name, area in content["drivable_areas"].items():
        yield "drivable", name, shapely.Polygon(_points(area["area_boundary"]))
    for name, crossing in (content.get("pedestrian_crossings") or {}).items():
        yield "crossing", name, _between(_points(crossing["edge1"]), _points(crossing["edge2"]))
    painted = set()
    for name, lane in sorted(content["lane_segments"].items()):
        edges = {side: _points(lane[f"{side}_lane_boundary"]) for side in ("left", "right")}
        yield "intersection" if lane.get("is_intersection") else "lane", name, _between(*edges.values())
        yield "centreline", name, shapely.LineString(np.mean([*map(_evenly, edges.values())], axis=0))
        for side, edge in edges.items():
            mark, line = lane.get(f"{side}_lane_mark_type") or "", shapely.LineString(edge)
            if mark.endswith(("YELLOW", "WHITE")) and (either_way := line.normalize().wkb) not in painted:
                painted.add(either_way)
                yield "road_divider" if mark.endswith("YELLOW") else "lane_divider", f"{name}_{side}", line


def _points(stated: Any) -> Floats:
    points = np.array([(point["x"], point["y"]) for point in stated], dtype=float)
    if len(points) < 2 or not are_plausible(points):
        raise ValueError("a boundary is not two or more points")
    return points


def _between(one: Floats, other: Floats) -> shapely.Polygon:
    return shapely.Polygon(np.concatenate([one, other[::-1]]))


def _evenly(edge: Floats) -> Floats:
    along_m = np.cumsum(np.linalg.norm(np.diff(edge, axis=0, prepend=edge[:1]), axis=1))
    wanted_m = np.linspace(0, along_m[-1], _CENTRELINE_POINTS)
    return np.column_stack([np.interp(wanted_m, along_m, axis) for axis in edge.T])
