"""One split of Argoverse 2 as a source."""

from collections.abc import Sequence
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, stamp
from drivebench_pipeline.sources.argoverse2 import layout
from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.caching import kept_digest
from drivebench_pipeline.sources.logs.folders import FolderSource
from drivebench_pipeline.sources.logs.source import DriveReader, Opening


class Argoverse2Source(FolderSource):
    version = 2
    dataset = "argoverse2"
    id_length = 16

    def _stamps(self) -> object:
        """A folder's time changes when a file comes or goes, which is all that counts of camera frames.
        What is out of reach stops the run.
        """
        return {
            scene_id: [(str(path), stamp(path) or exists(path)) for path in (*_files(log), *_folders(log))]
            for scene_id in self._chosen
            for log in [self._log(scene_id)]
        }

    def _content(self, scene_id: str) -> object:
        log, cache_dir = self._log(scene_id), self._opening.cache_dir
        root = layout.data_root(log)
        digests = {path.relative_to(root).as_posix(): kept_digest(path, cache_dir) for path in _files(log)}
        frames = [layout.timed_files(layout.camera_folder(log, camera), ".jpg") for camera in layout.CAMERAS]
        return self._split, digests, fingerprint(frames, layout.timed_files(log / layout.LIDAR, ".feather"))

    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        from drivebench_pipeline.sources.argoverse2.drives import read_drive

        return lambda scene_id: read_drive(scene_id, self._log(scene_id), self._split)

    def image_path(self, image: ImageRef) -> Path:
        return layout.data_root(next(iter(self._logs.values()))) / image.path


def _files(log: Path) -> list[Path]:
    return [*(log / name for name in layout.TABLES), *filter(None, [layout.map_file(log)])]


def _folders(log: Path) -> list[Path]:
    return [log / layout.LIDAR, *(layout.camera_folder(log, camera) for camera in layout.CAMERAS)]


def open_argoverse2(opening: Opening, path: Path) -> dict[str, Source]:
    if not (splits := layout.argoverse2_splits(path)):
        remedy = f"Give the data root, `sensor`, a split, or a log's folder, which has `{layout.POSES}`."
        raise InputError(opening.place("path"), f"{path} holds no Argoverse 2 sensor log", remedy)
    return Argoverse2Source.open(opening, splits)
