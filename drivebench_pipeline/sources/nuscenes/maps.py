"""Each scene's map: from the map expansion, or else traced from the raster."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import folded, read_json, stamp
from drivebench_pipeline.sources.base import inner_path
from drivebench_pipeline.sources.logs.drive import Keyframe
from drivebench_pipeline.sources.logs.maps import Packed, RoadMap, surroundings
from drivebench_pipeline.sources.nuscenes.expansion import read_expansion
from drivebench_pipeline.sources.nuscenes.raster import Raster, RasterError
from drivebench_pipeline.sources.nuscenes.rows import SceneRow
from drivebench_pipeline.sources.nuscenes.source import NuscenesLayout
from drivebench_pipeline.storage.cache import kept, kept_digest

FORMAT = 2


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
            raise InputError(table, "is no list of maps with `filename` and `log_tokens`", remedy) from None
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
