"""Find the splits of an Argoverse 2 download, and open each as a source."""

import os
from collections.abc import Sequence
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.files import entries, exists, stamp
from drivebench_pipeline.sources.logs.source import DriveReader, FolderSource, Splits
from drivebench_pipeline.storage.cache import kept_digest

ANNOTATIONS = "annotations.feather"
POSES = "city_SE3_egovehicle.feather"
INTRINSICS = "calibration/intrinsics.feather"
MOUNTS = "calibration/egovehicle_SE3_sensor.feather"
TABLES = (ANNOTATIONS, POSES, INTRINSICS, MOUNTS)
LIDAR = "sensors/lidar"
CAMERAS = {
    "ring_front_center": "cam_front",
    "ring_front_left": "cam_front_left",
    "ring_front_right": "cam_front_right",
    "ring_rear_left": "cam_back_left",
    "ring_rear_right": "cam_back_right",
}
_SPLITS = ("train", "val", "test")
_PARTS = ("map", "calibration", "sensors")


def argoverse2_splits(path: Path) -> Splits:
    """The logs under a data root, `sensor`, a split or one log."""
    path = Path(os.path.normpath(path))
    if _has_table(path):
        return {_split_name(path.parent): {path.name: path}}
    if logs := _logs_in(path):
        return {_split_name(path): logs}
    folders = filter(_split_name, entries(path / "sensor") or entries(path))
    return {split.name: logs for split in folders if (logs := _logs_in(split))}


def data_root(log: Path) -> Path:
    """The folder at which stored paths start, so that they read `sensor/val/<log>/…` for any entry."""
    return log.parents[2] if log.parent.parent.name == "sensor" else log.parent


def camera_folder(log: Path, camera: str) -> Path:
    """Where a log keeps one camera's frames."""
    return log / "sensors" / "cameras" / camera


def map_file(log: Path) -> Path | None:
    """A log's vector map, if it has one."""
    return next((path for path in entries(log / "map") if path.match("log_map_archive_*.json")), None)


def timed_files(folder: Path, suffix: str) -> dict[int, str]:
    """The names of the files that are called after a timestamp, by that timestamp."""
    timed = (path for path in entries(folder) if path.suffix.lower() == suffix and path.stem.isdecimal())
    return {int(path.stem): path.name for path in timed if int(path.stem) < 2**63}


class Argoverse2Source(FolderSource):
    """One split of Argoverse 2 as a source."""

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
        log, cache_dir = self._log(scene_id), self._context.cache_dir
        root = data_root(log)
        digests = {path.relative_to(root).as_posix(): kept_digest(path, cache_dir) for path in _files(log)}
        frames = [timed_files(camera_folder(log, camera), ".jpg") for camera in CAMERAS]
        return self._split, digests, fingerprint(frames, timed_files(log / LIDAR, ".feather"))

    def _reader(self, scene_ids: Sequence[str]) -> DriveReader:
        from drivebench_pipeline.sources.argoverse2.drives import read_drive

        return lambda scene_id: read_drive(scene_id, self._log(scene_id), self._split)

    def _image_folder(self) -> Path:
        return data_root(next(iter(self._logs.values())))


def _has_table(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (ANNOTATIONS, POSES))


def _logs_in(folder: Path) -> dict[str, Path]:
    """Beside a log, a folder with any part of one counts too: it must be reported, not passed over."""
    inside = entries(folder) if os.access(folder, os.R_OK) or folder.name in _SPLITS else []
    if not any(map(_has_table, inside)):
        return {}
    return {
        log.name: log for log in inside if _has_table(log) or any((log / part).exists() for part in _PARTS)
    }


def _split_name(folder: Path) -> str:
    return folder.name if folder.name in _SPLITS or folder.parent.name == "sensor" else ""


def _files(log: Path) -> list[Path]:
    return [*(log / name for name in TABLES), *filter(None, [map_file(log)])]


def _folders(log: Path) -> list[Path]:
    return [log / LIDAR, *(camera_folder(log, camera) for camera in CAMERAS)]
