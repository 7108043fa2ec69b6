"""One split of OpenScene as a source."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, listing, stamp
from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.caching import kept_digest
from drivebench_pipeline.sources.logs.folders import FolderSource, Logs, entries
from drivebench_pipeline.sources.logs.source import BrokenLogError, DriveReader, Opening
from drivebench_pipeline.sources.openscene import layout

if TYPE_CHECKING:
    from drivebench_pipeline.sources.logs.drive import Drive
    from drivebench_pipeline.sources.openscene.maps import Maps

_LOGS_LOOKED_AT = 3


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
        return exists(self._images / self._log(scene_id).stem)

    def _camera_folders(self, scene_id: str) -> list[Path]:
        return [path for path in entries(self._images / self._log(scene_id).stem) if path.match("CAM_*")]

    def _stamps(self) -> object:
        """A folder's time changes when a frame comes or goes."""
        paths = [path for s in self._chosen for path in (self._log(s), *self._camera_folders(s))]
        stamps = [(str(path), stamp(path)) for path in (*paths, *self._map_files.values())]
        return stamps, [self._has_images(scene_id) for scene_id in self._scene_ids]

    @cached_property
    def _map_digests(self) -> object:
        """Of every city, since only its pickle says where a log is."""
        return [
            (path.parts[-3:], kept_digest(path, self._opening.cache_dir)) for path in self._map_files.values()
        ]

    def _content(self, scene_id: str) -> object:
        log = self._log(scene_id)
        digest, name = kept_digest(log, self._opening.cache_dir), log.relative_to(layout.data_root(log))
        content = self._split, name.as_posix(), digest, self._has_images(scene_id), self._map_digests
        if any(frames := [[*listing(folder)] for folder in self._camera_folders(scene_id)]):
            return content, fingerprint(frames)
        return (content, "no frames") if self._is_thinned else content

    @cached_property
    def _is_thinned(self) -> bool:
        """Whether the download has frames for only some moments, going by the first logs with any. Then a
        log without any gives no sample.
        """
        from drivebench_pipeline.sources.openscene.drives import pictured

        for scene_id in islice(filter(self._camera_folders, sorted(self._scene_ids)), _LOGS_LOOKED_AT):
            with contextlib.suppress(BrokenLogError):
                drive = self._whole_drive(scene_id)
                if 0 < len(pictured(drive, self._images)) < len(drive.keyframes):
                    return True
        return False

    @cached_property
    def _maps(self) -> "Maps":
        from drivebench_pipeline.sources.openscene.maps import Maps

        return Maps(self._map_files, self._opening.cache_dir)

    def _whole_drive(self, scene_id: str) -> "Drive":
        from drivebench_pipeline.sources.openscene.drives import read_drive

        log, has_images = self._log(scene_id), self._has_images(scene_id)
        return read_drive(scene_id, log, self._split, self._maps, has_images=has_images)

    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        from drivebench_pipeline.sources.openscene.drives import pictured

        def read(scene_id: str) -> "Drive":
            drive = self._whole_drive(scene_id)
            places = pictured(drive, self._images)
            is_partial = len(places) < len(drive.keyframes) if places else self._is_thinned
            return replace(drive, pictured=places) if is_partial else drive

        return read

    def image_path(self, image: ImageRef) -> Path:
        return self._images / image.path


def open_openscene(opening: Opening, path: Path, images: Path | None, maps: Path | None) -> dict[str, Source]:
    if not (splits := layout.openscene_splits(path)):
        remedy = (
            "Give the folder that holds `navsim_logs` or `meta_datas`, a split in it, or one log's `.pkl`."
        )
        raise InputError(opening.place("path"), f"{path} holds no OpenScene log", remedy)
    if images and not entries(images):  # The frames decide which samples there are.
        remedy = "Connect its disk again, or check the path."
        raise InputError(opening.place("images"), f"{images} is absent or empty", remedy)
    return OpenSceneSource.open(opening, splits, images=images, maps=maps)
