"""nuPlan's maps: GeoPackages in longitude and latitude, while poses are in the city's UTM zone."""

import contextlib
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from drivebench_pipeline.domain.records import LineLayer, MapLayer
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.logs.maps import Feature, Packed, RoadMap, packed
from drivebench_pipeline.sources.logs.source import BrokenLogError
from drivebench_pipeline.storage.cache import kept

FORMAT = 2
_LAYERS: dict[str, MapLayer | LineLayer] = {
    "road_segments": "drivable",
    "generic_drivable_areas": "drivable",
    "lane_groups_polygons": "drivable",
    "lanes_polygons": "lane",
    "intersections": "intersection",
    "crosswalks": "crossing",
    "stop_polygons": "stop_line",
    "walkways": "walkway",
    "carpark_areas": "car_park",
    "baseline_paths": "centreline",
    "boundaries": "lane_divider",
}
_BETWEEN_LANES = 0
"""The `boundary_type_fid` of dashed lines. The others are kerbs, and guides through junctions."""
_ZONES = {
    "us-nv-las-vegas-strip": 32611,
    "us-ma-boston": 32619,
    "us-pa-pittsburgh-hazelwood": 32617,
    "sg-one-north": 32648,
}
_OLD_NAMES = {"las_vegas": "us-nv-las-vegas-strip"}
_LONGITUDE_LATITUDE = 4326
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)


class NuplanMaps:
    """The cities' maps, read once each."""

    def __init__(self, files: Mapping[str, Path], cache_dir: Path) -> None:
        self._files = {old: files[new] for old, new in _OLD_NAMES.items() if new in files} | dict(files)
        self._cache_dir = cache_dir
        self._read: dict[Path, RoadMap] = {}

    def raw_files(self, location: str | None) -> list[str]:
        """The name under which a city's map is listed among a record's files."""
        return [_name(self._files[location])] if location in self._files else []

    def of(self, location: str | None) -> RoadMap | None:
        """A city's map, if there is one."""
        if (path := self._files.get(location or "")) and path not in self._read:
            name, signature = ("maps", str(path.resolve())), (FORMAT, stamp(path))
            self._read[path] = RoadMap(kept(self._cache_dir, name, signature, lambda: _read(path)))
        return self._read[path] if path else None


def connector_name(connector_id: float | str) -> str:
    """The id of the centreline of a lane through a junction, which is what a log's signals name."""
    return f"lane_connector{int(connector_id)}"


def _name(path: Path) -> str:
    return "/".join(("maps", *path.parts[-3:]))


def _read(path: Path) -> Packed:
    from pyproj.exceptions import ProjError

    try:
        address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.row_factory = sqlite3.Row
            if not (features := packed(_features(database, path.parents[1].name))):
                raise ValueError("it has none of nuPlan's layers")
            return features
    except (
        sqlite3.Error,
        ProjError,
        shapely.errors.ShapelyError,
        ValueError,
        TypeError,
        IndexError,
    ) as error:
        remedy = "Copy it again from nuPlan's maps, or remove it to go without."
        raise BrokenLogError(f"{_name(path)} is not a usable GeoPackage ({error}). {remedy}") from None


def _features(database: sqlite3.Connection, location: str) -> Iterator[Feature]:
    from pyproj import Transformer

    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    meta = dict(map(tuple, database.execute("SELECT key, value FROM meta"))) if "meta" in tables else {}
    if not (zone := meta.get("projectedCoordSystem") or _ZONES.get(location)):
        raise ValueError("its `meta` table names no `projectedCoordSystem`")
    layers = database.execute("SELECT table_name, column_name, srs_id FROM gpkg_geometry_columns").fetchall()
    for table, column, system in (layer for layer in layers if layer[0] in _LAYERS):
        rows = database.execute(f"SELECT rowid AS row_number, * FROM {table}").fetchall()
        rows = [row for row in rows if row[column] and _is_wanted(dict(row))]
        transformer = Transformer.from_crs(
            system if system > 0 else _LONGITUDE_LATITUDE, zone, always_xy=True
        )
        shapes = _projected([_geometry(row[column]) for row in rows], transformer)
        for row, shape in zip(rows, shapes, strict=True):
            connector = dict(row).get("lane_connector_fid") if table == "baseline_paths" else None
            name = f"{table}{row['row_number']}" if connector is None else connector_name(connector)
            yield _LAYERS[table], name, shape
            if table == "intersections":
                yield "drivable", f"{table}{row['row_number']}", shape


def _is_wanted(row: dict[str, Any]) -> bool:
    return bool(row.get("boundary_type_fid", _BETWEEN_LANES) == _BETWEEN_LANES)


def _projected(shapes: list[shapely.Geometry], transformer: Any) -> Any:
    return shapely.transform(
        np.array(shapes, dtype=object), lambda xy: np.column_stack(transformer.transform(*xy.T))
    )


def _geometry(blob: bytes) -> shapely.Geometry:
    """Well-known binary, after a header whose flags give the size of a bounding box."""
    if blob[:2] != b"GP":
        raise ValueError("a geometry has no GeoPackage header")
    return shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :])
