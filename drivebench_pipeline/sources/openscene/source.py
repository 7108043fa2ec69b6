"""Find the splits of an OpenScene or NAVSIM download, and open each as a source."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import entries, exists, listing, stamp
from drivebench_pipeline.sources.base import SourceContext
from drivebench_pipeline.sources.logs import LogEntry
from drivebench_pipeline.sources.logs.source import BrokenLogError, DriveReader, FolderSource, Logs, Splits
from drivebench_pipeline.storage.cache import kept_digest

if TYPE_CHECKING:
    from drivebench_pipeline.sources.logs.drive import Drive
    from drivebench_pipeline.sources.openscene.maps import NuplanMaps

_LOG_FOLDERS = ("navsim_logs", "meta_datas")
_LOG_NAME = re.compile(r"\d{4}(\.\d\d){5}_veh-")
_WRAPPERS = ("dataset", "openscene-v1.1", "openscene_v1.1")
_BLOBS = "sensor_blobs"
_MAP_FOLDERS = ("maps", "nuplan-maps-v1.0", "maps/nuplan-maps-v1.0")

_LOGS_LOOKED_AT = 3


def openscene_splits(path: Path) -> Splits:
    """The logs under a data root, its folder of logs, a split, or in one pickle."""
    path = Path(os.path.normpath(path))
    if path.is_file():
        return {_split_name(path.parent): {path.stem: path}} if path.suffix.lower() == ".pkl" else {}
    for root in (path, *(path / wrapper for wrapper in _WRAPPERS)):
        homes = [root] if _is_log_folder(root) else list(filter(_is_log_folder, entries(root)))
        folders = [folder for home in homes for folder in (home, *entries(home))]
        if splits := {_split_name(folder): logs for folder in folders[::-1] if (logs := _logs_in(folder))}:
            return dict(sorted(splits.items()))
    return {_split_name(path): logs} if (logs := _logs_in(path)) else {}


def is_openscene(path: Path) -> bool:
    """Any program may leave a pickle, so it takes the dataset's folder names or log names."""
    logs = (log for split in openscene_splits(path).values() for log in split.values())
    return any(_LOG_NAME.match(log.name) or _home(log) for log in logs)


def data_root(log: Path) -> Path:
    """The folder that holds the folder of logs, at which stored paths start."""
    return (_home(log) or log).parent


class OpenSceneSource(FolderSource):
    """One split of OpenScene as a source."""

    version = 2
    dataset = "openscene"
    id_length = 30

    def __init__(
        self,
        entry: LogEntry,
        context: SourceContext,
        split: str,
        logs: Logs,
        images: Path | None,
        maps: Path | None,
    ) -> None:
        super().__init__(entry, context, split, logs)
        if images and not entries(images):  # The frames decide which samples there are.
            remedy = "Connect its disk again, or check the path."
            raise InputError(context.place("images"), f"{images} is absent or empty", remedy)
        any_log = next(iter(logs.values()))
        self._images = _find_images(any_log, split, images)
        self._map_files = _find_maps(any_log, maps)
        if maps and not self._map_files:
            remedy = "Give the folder that holds `<location>/<version>/map.gpkg`."
            raise InputError(context.place("maps"), f"{maps} holds no nuPlan map", remedy)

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
            (path.parts[-3:], kept_digest(path, self._context.cache_dir)) for path in self._map_files.values()
        ]

    def _content(self, scene_id: str) -> object:
        log = self._log(scene_id)
        digest, name = kept_digest(log, self._context.cache_dir), log.relative_to(data_root(log))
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
    def _maps(self) -> "NuplanMaps":
        from drivebench_pipeline.sources.openscene.maps import NuplanMaps

        return NuplanMaps(self._map_files, self._context.cache_dir)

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

    def _image_folder(self) -> Path:
        return self._images


def _logs_in(folder: Path) -> dict[str, Path]:
    return {
        path.stem: path for path in entries(folder) if path.suffix.lower() == ".pkl" and not path.is_dir()
    }


def _is_log_folder(folder: Path) -> bool:
    """The download scripts leave names such as `mini_navsim_logs`."""
    return folder.name.endswith(_LOG_FOLDERS)


def _split_name(folder: Path) -> str:
    if _is_log_folder(folder.parent):
        return folder.name
    return folder.name.removesuffix("navsim_logs").rstrip("_") if folder.name.endswith("_navsim_logs") else ""


def _home(log: Path) -> Path | None:
    return next(filter(_is_log_folder, log.parents[:2]), None)


def _find_images(log: Path, split: str | None, configured: Path | None) -> Path:
    """Where the pickles' `data_path` values start: the folder that has one for each log."""
    root, home = configured or data_root(log), _home(log)
    twin = home.name.replace("navsim_logs", _BLOBS).replace("meta_datas", _BLOBS) if home else _BLOBS
    blobs = (root / twin, root / _BLOBS, root)
    candidates = [inner for folder in blobs for inner in (folder / (split or ""), folder)]
    present = [folder for folder in candidates if exists(folder) and folder.is_dir()]
    return next(
        (f for f in present if any(any(inner.glob("CAM_*")) for inner in entries(f)[:20])), candidates[0]
    )


def _find_maps(log: Path, configured: Path | None) -> dict[str, Path]:
    """By location, the newest version's `map.gpkg`."""
    root = data_root(log)
    nearby = [parent / name for parent in (root, root.parent) for name in _MAP_FOLDERS]
    for folder in [configured, *(configured / name for name in _MAP_FOLDERS)] if configured else nearby:
        versions = (version for city in entries(folder) for version in entries(city))
        if files := sorted(filter(exists, (version / "map.gpkg" for version in versions)), key=_version):
            return {path.parents[1].name: path for path in files}
    return {}


def _version(map_file: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", map_file.parent.name)]
