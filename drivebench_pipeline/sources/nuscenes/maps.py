"""Each scene's map: from the map expansion, or else traced from the raster."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import shapely

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import LineLayer, MapLayer
from drivebench_pipeline.errors import InputError, require_extra
from drivebench_pipeline.files import folded, read_json, stamp
from drivebench_pipeline.sources.base import inner_path
from drivebench_pipeline.sources.logs.drive import Keyframe
from drivebench_pipeline.sources.logs.maps import Feature, Packed, RoadMap, packed, surroundings
from drivebench_pipeline.sources.nuscenes.raster import Raster, RasterError
from drivebench_pipeline.sources.nuscenes.rows import SceneRow
from drivebench_pipeline.sources.nuscenes.source import NuscenesLayout
from drivebench_pipeline.storage.cache import kept, kept_digest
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
FORMAT = 2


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
        raise InputError(path, f"is not a usable vector map ({fault})", remedy) from None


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


class NuscenesMaps:
    """The maps of one download, read once each."""

    def __init__(self, layout: NuscenesLayout, cache_dir: Path, configured_path: str) -> None:
        self._layout, self._cache_dir, self._name = layout, cache_dir, configured_path
        self._vector_files = {folded(path.stem): path for path in layout.vector_maps()}
        self._features: dict[Path, tuple[Packed, str]] = {}
        self._vectors: dict[Path, RoadMap] = {}
        self._rasters: dict[Path, tuple[Raster, str | None]] = {}

    @cached_property
    def _raster_files(self) -> dict[str, Path]:
        """By log token. Only those in `maps/` count, since no others are watched for changes."""
        layout = self._layout
        table, present = (
            layout.table("map"),
            {folded(layout.relative(path)): path for path in layout.raster_maps()},
        )
        if not present or not table.exists():
            return {}
        try:
            listed = ({key.lower(): value for key, value in row.items()} for row in read_json(table))
            rows = [(inner_path(row["filename"]), row["log_tokens"] or []) for row in listed]
            named = {token: folded(name) for name, tokens in rows if name for token in tokens}
        except (TypeError, KeyError, AttributeError):
            remedy = "Copy it again from the nuScenes download."
            raise InputError(
                table, "is not a list of maps with `filename` and `log_tokens`", remedy
            ) from None
        return {token: present[name] for token, name in named.items() if name in present}

    def file(self, scene: SceneRow) -> Path | None:
        """A scene's vector map, or else its raster, or None."""
        vector = self._vector_files.get(folded(scene.location or ""))
        return vector or self._raster_files.get(scene.log_token or "")

    def digest(self, scene: SceneRow) -> str | None:
        """A hash of a scene's map, if it has one."""
        if (path := self.file(scene)) is None:
            return None
        return self._vector(path)[1] if path.suffix.lower() == ".json" else self._raster(path)[1]

    def around(self, scene: SceneRow, keyframes: Sequence[Keyframe]) -> tuple[RoadMap | None, list[str]]:
        """The map, and warnings."""
        if (path := self.file(scene)) is None or not keyframes:
            return None, []
        if path.suffix.lower() == ".json":
            if path not in self._vectors:
                self._vectors[path] = RoadMap(self._vector(path)[0])
            return self._vectors[path], []
        raster, digest = self._raster(path)
        bounds = [*map(float, surroundings(np.array([frame.ego.translation_m for frame in keyframes])))]

        def trace() -> Packed:
            traced = raster.traced(bounds)
            if kept_digest(path, self._cache_dir) != digest:  # It would be kept under the old file's name.
                raise InputError(path, "changed while it was being read", "Run again.")
            return traced

        try:
            traced = kept(self._cache_dir, ("maps", digest, bounds), FORMAT, trace)
        except RasterError as error:
            return None, [f"{self._layout.relative(path)} {error}, so the scene has no map. Copy it again."]
        return RoadMap(traced), []

    def _vector(self, path: Path) -> tuple[Packed, str]:
        if path not in self._features:
            name, signature = ("maps", self._name, path.name), (FORMAT, stamp(path))
            features = kept(self._cache_dir, name, signature, lambda: read_expansion(path))
            self._features[path] = features, fingerprint(features)
        return self._features[path]

    def _raster(self, path: Path) -> tuple[Raster, str | None]:
        if path not in self._rasters:
            self._rasters[path] = Raster(path), kept_digest(path, self._cache_dir)
        return self._rasters[path]
