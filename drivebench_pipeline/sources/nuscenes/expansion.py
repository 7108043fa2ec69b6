"""The vector maps of the map expansion, opened by the devkit."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
import shapely

from drivebench_pipeline.domain.records import LineLayer, MapLayer
from drivebench_pipeline.errors import InputError, require_extra
from drivebench_pipeline.files import read_json
from drivebench_pipeline.sources.logs.maps import Feature, Packed, packed
from drivebench_pipeline.storage.durable import FREE_SPACE_REMEDY

_AREAS: dict[str, MapLayer] = {
    "drivable_area": "drivable",
    "lane": "lane",
    "road_segment": "intersection",
    "ped_crossing": "crossing",
    "stop_line": "stop_line",
    "walkway": "walkway",
    "carpark_area": "car_park",
}
_DIVIDERS: tuple[LineLayer, ...] = ("lane_divider", "road_divider")
_CENTRELINE_STEP_M = 1.0
_STAND_IN = "boston-seaport"
_NUMBERS = {"x", "y", "start_pose", "end_pose", "radius", "segment_length", "canvas_edge"}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def read_expansion(path: Path) -> Packed:
    """The areas and lines of one city's vector map."""
    require_extra("nuscenes", path)
    content = read_json(path)
    try:
        return packed(_features(_open(_typed(content))))
    except OSError as error:
        raise InputError(
            tempfile.gettempdir(), f"cannot be written ({error.strerror})", FREE_SPACE_REMEDY
        ) from None
    except Exception as error:  # The devkit checks nothing, and raises plain `Exception` for an old version.
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("!")[0]
        fault = "a value has the wrong type" if isinstance(error, TypeError) else fault
        remedy = "Copy it again from the map expansion, version 1.3, or remove it to go without."
        raise InputError(path, f"is no usable vector map ({fault})", remedy) from None


def _typed(value: Any, name: str = "") -> Any:
    """With names in lower case, and numbers and truths that were saved as text as what they are."""
    if isinstance(value, dict):
        keyed_by_token = name in ("arcline_path_3", "connectivity")
        return {key if keyed_by_token else key.lower(): _typed(v, key.lower()) for key, v in value.items()}
    if isinstance(value, list):
        return [_typed(item, name) for item in value]
    if isinstance(value, str) and name == "is_intersection":
        return _TRUTHS[value.strip().lower()]
    if isinstance(value, str) and name in _NUMBERS:
        return float(value)
    return str(value) if name == "version" else value


def _features(devkit_map: Any) -> Iterator[Feature]:
    from nuscenes.map_expansion.arcline_path_utils import discretize_lane

    for name, layer in _AREAS.items():
        for record in getattr(devkit_map, name):
            if layer != "intersection" or record["is_intersection"]:
                for token in filter(None, record.get("polygon_tokens") or [record["polygon_token"]]):
                    yield layer, token, devkit_map.extract_polygon(token)
    for divider in _DIVIDERS:
        for record in getattr(devkit_map, divider):
            yield divider, record["token"], devkit_map.extract_line(record["line_token"])
    for token, arcs in devkit_map.arcline_path_3.items():
        if poses := discretize_lane(arcs, _CENTRELINE_STEP_M):
            yield "centreline", token, shapely.LineString([pose[:2] for pose in poses])


def _open(content: Any) -> Any:
    """The devkit opens only plain UTF-8 files named after its four cities, so it gets a copy that is one."""
    from nuscenes.map_expansion.map_api import NuScenesMap

    with tempfile.TemporaryDirectory() as root:
        copy = Path(root, "maps", "expansion", f"{_STAND_IN}.json")
        copy.parent.mkdir(parents=True)
        copy.write_bytes(orjson.dumps(content))
        return NuScenesMap(root, _STAND_IN)
