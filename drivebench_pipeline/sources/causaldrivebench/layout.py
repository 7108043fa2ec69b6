"""Where a release keeps what. Listing one is quick enough to do on every command."""

import os
from collections.abc import Iterator
from pathlib import Path

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter

DATASETS = ("nuscenes", "openscene", "argoverse2")
UNKNOWN = "unknown"
IMAGE_FOLDER = "raw_data"
MANIFEST = "manifest.json"
QA_FILES = ("qa/active_qa.json", "qa/dormant_qa.json", "qa/distractor_qa.json")
SAMPLE_FILES = (
    "meta.json", "state.json", "calib.json", "frames.json", "graph.json", "graph_structure.json", *QA_FILES,
)  # fmt: skip
_PREFIX = "causal_"
_SEARCH_DEPTH = 2

Files = dict[str, Path]
"""A sample's files, under their names in `SAMPLE_FILES`."""


def dataset_name(folder_name: str) -> str:
    return folder_name.lower().removeprefix(_PREFIX)


def dataset_of(scene_id: str) -> str:
    prefix = scene_id.partition("-")[0]
    return prefix if prefix in DATASETS else UNKNOWN


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(folder, f"cannot be listed ({error.strerror})", "Check its permissions.") from None


def subfolders(folder: Path) -> list[Path]:
    found = (folder / entry.name for entry in _entries(folder) if entry.is_dir())
    return [path for path in found if not is_clutter(path) and path.name != IMAGE_FOLDER]


def searchable(folder: Path) -> list[Path]:
    """The subfolders worth a look when it is not yet known what they are."""
    return [path for path in subfolders(folder) if os.access(path, os.R_OK | os.X_OK)]


def _files(folder: Path, prefix: str = "") -> Files:
    found: Files = {}
    for entry in _entries(folder):
        name = prefix + entry.name.lower()
        if name == "qa" and entry.is_dir():
            found |= _files(folder / entry.name, "qa/")
        elif name in SAMPLE_FILES and (entry.is_file() or not Path(entry).exists()):  # A dead link is news.
            found[name] = folder / entry.name
    return found


def samples_in(scene: Path) -> dict[str, Files]:
    return {sample.name: files for sample in subfolders(scene) if (files := _files(sample))}


def _is_dataset(folder: Path) -> bool:
    scenes = (scene for scene in searchable(folder) if not scene.name.startswith(_PREFIX))
    samples = (sample for scene in scenes for sample in searchable(scene))
    return any((sample / name).is_file() for sample in samples for name in SAMPLE_FILES)


def dataset_folders(path: Path) -> list[Path]:
    """The path if it is a dataset's folder, or else the nearest ones below it."""
    if not path.is_dir():
        return []
    if _is_dataset(path):
        return [path]
    return next(filter(None, map(_datasets_among, _levels(path))), [])


def _levels(path: Path) -> Iterator[list[Path]]:
    level = [path]
    for _ in range(_SEARCH_DEPTH):
        level = [inner for folder in level if os.access(folder, os.R_OK) for inner in subfolders(folder)]
        yield level


def _datasets_among(folders: list[Path]) -> list[Path]:
    """One that is named like a dataset and has a manifest counts even if empty: its rows must not vanish."""
    named = {_PREFIX + dataset for dataset in DATASETS}
    return [
        folder
        for folder in folders
        if (folder.name in named or os.access(folder, os.R_OK | os.X_OK))
        and (_is_dataset(folder) or (folder.name in named and (folder / MANIFEST).is_file()))
    ]
