"""One split of OpenScene as a source."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.caching import kept_digest
from drivebench_pipeline.sources.logs.folders import FolderSource, Logs
from drivebench_pipeline.sources.logs.source import DriveReader, Opening
from drivebench_pipeline.sources.openscene import layout

if TYPE_CHECKING:
    from drivebench_pipeline.sources.openscene.maps import Maps


class OpenSceneSource(FolderSource):
    version = 1
    dataset = "openscene"
    id_length = 30

    def __init__(
        self, opening: Opening, split: str, logs: Logs, images: Path | None, maps: Path | None
    ) -> None:
        super().__init__(opening, split, logs)
        any_log = next(iter(logs.values()))
        self._images = layout.image_folder(any_log, split, images)
        self._map_files = layout.map_files(any_log, maps)
        if maps and not self._map_files:
            remedy = "Give the folder that holds `<location>/<version>/map.gpkg`."
            raise InputError(opening.place("maps"), f"{maps} holds no nuPlan map", remedy)

    def _has_images(self, scene_id: str) -> bool:
        return (self._images / self._log(scene_id).stem).is_dir()

    def _stamps(self) -> object:
        logs = {s: (str(self._log(s)), stamp(self._log(s)), self._has_images(s)) for s in self._chosen}
        return logs, [(str(path), stamp(path)) for path in self._map_files.values()]

    @cached_property
    def _map_digests(self) -> object:
        """Of every city, since only its pickle says where a log is."""
        return [
            (path.parts[-3:], kept_digest(path, self._opening.cache_dir)) for path in self._map_files.values()
        ]

    def _content(self, scene_id: str) -> object:
        log = self._log(scene_id)
        digest, name = kept_digest(log, self._opening.cache_dir), log.relative_to(layout.data_root(log))
        return self._split, name.as_posix(), digest, self._has_images(scene_id), self._map_digests

    @cached_property
    def _maps(self) -> "Maps":
        from drivebench_pipeline.sources.openscene.maps import Maps

        return Maps(self._map_files, self._opening.cache_dir)

    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        from drivebench_pipeline.sources.openscene.drives import read_drive

        return lambda s: read_drive(s, self._log(s), self._split, self._maps, has_images=self._has_images(s))

    def image_path(self, image: ImageRef) -> Path:
        return self._images / image.path


def open_openscene(opening: Opening, path: Path, images: Path | None, maps: Path | None) -> dict[str, Source]:
    if not (splits := layout.openscene_splits(path)):
        remedy = (
            "Give the folder that holds `navsim_logs` or `meta_datas`, a split in it, or one log's `.pkl`."
        )
        raise InputError(opening.place("path"), f"{path} holds no OpenScene log", remedy)
    return OpenSceneSource.open(opening, splits, images=images, maps=maps)
