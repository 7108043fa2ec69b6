"""nuScenes as a source. Taking its signature loads no reader."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from drivebench_pipeline.config.sources import NuscenesEntry
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.base import Place, Scene, Source
from drivebench_pipeline.sources.nuscenes.layout import TABLES, find_layout

if TYPE_CHECKING:
    from drivebench_pipeline.sources.nuscenes.scenes import Scenes


class NuscenesSource(Source):
    version = 1

    def __init__(self, path: Path, entry: NuscenesEntry, cache_dir: Path, place: Place) -> None:
        self._layout = find_layout(path, entry.version, place)
        self._entry, self._cache_dir, self._place = entry, cache_dir, place

    @cached_property
    def _scenes(self) -> "Scenes":
        from drivebench_pipeline.sources.nuscenes.scenes import Scenes

        return Scenes(self._layout, self._entry, self._cache_dir, self._place)

    def signature(self) -> object:
        layout = self._layout
        paths = [*map(layout.table, TABLES), layout.custom_splits, *layout.map_files()]
        return {layout.relative(path): stamp(path) for path in paths}

    def scan(self) -> dict[str, str]:
        return self._scenes.hashes()

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        return self._scenes.read(scene_ids)

    def image_path(self, image: ImageRef) -> Path:
        return self._layout.root / image.path
