"""nuScenes as a source."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.logs.source import DriveReader, LogSource, Names, Opening, check_scenes
from drivebench_pipeline.sources.nuscenes.layout import TABLES, Layout

if TYPE_CHECKING:
    from drivebench_pipeline.sources.nuscenes.scenes import Scenes


class NuscenesSource(LogSource):
    version = 2

    def __init__(self, opening: Opening, layout: Layout) -> None:
        super().__init__(opening)
        self._layout = layout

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
        return {
            layout.relative(path): stamp(path)
            for path in tables + layout.vector_maps() + layout.raster_maps()
        }

    def _content(self, scene_id: str) -> object:
        return self._scenes.content(scene_id)

    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        return self._scenes.reader(scene_ids)

    def image_path(self, image: ImageRef) -> Path:
        return self._layout.root / image.path
