"""The vector maps of the map expansion, opened by the devkit once and then kept as plain shapes."""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

import orjson
import shapely

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import MapLayer
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json, stamp
from drivebench_pipeline.sources.logs.areas import Area, VectorMap
from drivebench_pipeline.storage.store import FolderStore

FORMAT = 1
_LAYERS: dict[str, MapLayer] = {
    "drivable_area": "drivable",
    "ped_crossing": "crossing",
    "walkway": "walkway",
    "carpark_area": "car_park",
}
_STAND_IN = "boston-seaport"

Shapes = list[tuple[str, MapLayer, str]]
"""Token, layer and well-known binary in hex."""


def load_map(path: Path, cache_dir: Path) -> tuple[VectorMap, str]:
    """The map, and a hash of the areas in it."""
    shapes = _cached_shapes(path, FolderStore(cache_dir))
    areas = [Area(token, layer, shapely.from_wkb(binary)) for token, layer, binary in shapes]
    return VectorMap(areas), fingerprint(shapes)


def _cached_shapes(path: Path, cache: FolderStore) -> Shapes:
    key, signature = (
        f"nuscenes/maps/{fingerprint(str(path.resolve()))}.json",
        fingerprint(FORMAT, stamp(path)),
    )
    with contextlib.suppress(ValueError):
        cached_signature, shapes = orjson.loads(cache.get(key) or b"")
        if cached_signature == signature:
            return list(shapes)
    shapes = _shapes(path)
    cache.put(key, orjson.dumps([signature, shapes]))
    return list(shapes)


def _shapes(path: Path) -> Shapes:
    content = read_json(path)
    try:
        devkit_map = _open(content)
        shapes = {
            (token, layer, shapely.make_valid(devkit_map.extract_polygon(token)).normalize().wkb_hex)
            for name, layer in _LAYERS.items()
            for record in getattr(devkit_map, name)
            for token in record.get("polygon_tokens") or [record["polygon_token"]]
            if token
        }
    except Exception as error:  # The devkit checks nothing, and raises plain `Exception` for an old version.
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("!")[0]
        remedy = "Copy it again from the map expansion, version 1.3, or remove it to go without a map."
        raise InputError(path, f"is no usable vector map ({fault})", remedy) from None
    return sorted(shapes)


def _open(content: Any) -> Any:
    """The devkit opens only plain UTF-8 files named after its four cities, so it gets a copy that is one."""
    from nuscenes.map_expansion.map_api import NuScenesMap

    with tempfile.TemporaryDirectory() as root:
        copy = Path(root, "maps", "expansion", f"{_STAND_IN}.json")
        copy.parent.mkdir(parents=True)
        copy.write_bytes(orjson.dumps(content))
        return NuScenesMap(root, _STAND_IN)
