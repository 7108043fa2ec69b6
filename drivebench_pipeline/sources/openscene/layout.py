"""Where an OpenScene or NAVSIM download keeps what."""

import os
import re
from pathlib import Path

from drivebench_pipeline.files import exists
from drivebench_pipeline.sources.logs.folders import Splits, entries

_LOG_FOLDERS = ("navsim_logs", "meta_datas")
_LOG_NAME = re.compile(r"\d{4}(\.\d\d){5}_veh-")
_WRAPPERS = ("dataset", "openscene-v1.1", "openscene_v1.1")
_BLOBS = "sensor_blobs"
_MAP_FOLDERS = ("maps", "nuplan-maps-v1.0", "maps/nuplan-maps-v1.0")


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


def _home(log: Path) -> Path | None:
    return next(filter(_is_log_folder, log.parents[:2]), None)


def data_root(log: Path) -> Path:
    return (_home(log) or log).parent


def image_folder(log: Path, split: str | None, configured: Path | None) -> Path:
    """Where the pickles' `data_path` values start: the folder that has one for each log."""
    root, home = configured or data_root(log), _home(log)
    twin = home.name.replace("navsim_logs", _BLOBS).replace("meta_datas", _BLOBS) if home else _BLOBS
    blobs = (root / twin, root / _BLOBS, root)
    candidates = [inner for folder in blobs for inner in (folder / (split or ""), folder)]
    present = [folder for folder in candidates if exists(folder) and folder.is_dir()]
    return next(
        (f for f in present if any(any(inner.glob("CAM_*")) for inner in entries(f)[:20])), candidates[0]
    )


def map_files(log: Path, configured: Path | None) -> dict[str, Path]:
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
