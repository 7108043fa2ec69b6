"""nuScenes as a source."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, exists, stamp
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.sources.categories import classified
from drivebench_pipeline.sources.logs.source import DriveReader, LogSource, Names, Opening, check_scenes
from drivebench_pipeline.sources.nuscenes.layout import TABLES, Layout

if TYPE_CHECKING:
    from drivebench_pipeline.sources.nuscenes.scenes import Scenes


class NuscenesSource(LogSource):
    version = 2

    def __init__(self, opening: Opening, layout: Layout) -> None:
        super().__init__(opening)
        self._layout = layout
        self._first_stamps: object = None

    @cached_property
    def _scenes(self) -> "Scenes":
        from drivebench_pipeline.sources.nuscenes.scenes import Scenes

        return Scenes(self._layout, self._opening)

    def _names(self) -> Names:
        names = dict.fromkeys(self._scenes.scene_ids())
        check_scenes(self._opening, [names])
        return names

    def _stamps(self) -> object:
        layout = self._layout
        tables = [*map(layout.table, (*TABLES, "map")), layout.custom_splits]
        paths = tables + layout.vector_maps() + layout.raster_maps()
        stamps = {layout.relative(path): stamp(path) for path in paths if exists(path)}
        self._first_stamps = self._first_stamps or stamps
        return stamps

    def _check_unchanged(self) -> None:
        """Else rows of the new files would be stored under a hash of the old ones."""
        if self._stamps() != self._first_stamps:
            raise InputError(self._layout.root, "changed while it was being read", "Run again.")

    def scan(self) -> dict[str, str]:
        self._check_unchanged()
        hashes = super().scan()
        # Unknown classes are refused here, all at once and before any row is touched.
        classified(self._scenes.categories(hashes), self._opening.entry.classes, self._opening.place)
        self._check_unchanged()
        return hashes

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        self._check_unchanged()
        yield from super().read(scene_ids)
        self._check_unchanged()

    def _content(self, scene_id: str) -> object:
        return self._scenes.content(scene_id)

    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        return self._scenes.drive

    def image_path(self, image: ImageRef) -> Path:
        return as_on_disk(self._layout.root / image.path)
