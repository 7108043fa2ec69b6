"""Where a release keeps what. Listing one is quick enough to do on every command."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from drivebench_pipeline.files import exists, listing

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
Listed = dict[str, str]
"""The same as strings, from the sample's folder on. Samples share it, so nobody may change it."""


def dataset_name(folder_name: str) -> str:
    return folder_name.lower().removeprefix(_PREFIX)


def dataset_of(scene_id: str) -> str:
    prefix = scene_id.partition("-")[0]
    return prefix if prefix in DATASETS else UNKNOWN


def subfolders(folder: Path) -> list[Path]:
    names = listing(folder, is_no_image_folder)
    return [folder / name for name, is_folder in names.items() if is_folder and is_no_image_folder(name)]


def is_no_image_folder(name: str) -> bool:
    """Stored outputs are scored without frames, so their folder may be out of reach."""
    return name != IMAGE_FOLDER


def is_searchable(folder: Path) -> bool:
    """Whether it is worth a look when it is not yet known what it is."""
    return os.access(folder, os.R_OK | os.X_OK)


def _files(folder: Path | str, prefix: str = "") -> Listed:
    found: Listed = {}
    for written, is_folder in listing(folder, is_no_image_folder).items():
        name = (prefix + written).lower()
        if name == "qa" and is_folder:
            found |= _files(f"{folder}/{written}", f"{written}/")
        elif name in SAMPLE_FILES and not is_folder:
            found[name] = prefix + written
    return found


def samples_in(scene: Path) -> dict[str, Listed]:
    return {sample.name: _shared(*files.items()) for sample in subfolders(scene) if (files := _files(sample))}


@lru_cache
def _shared(*files: tuple[str, str]) -> Listed:
    return dict(files)


def _is_dataset(folder: Path) -> bool:
    scenes = (s for s in subfolders(folder) if is_searchable(s) and not s.name.startswith(_PREFIX))
    samples = (sample for scene in scenes for sample in filter(is_searchable, subfolders(scene)))
    return any(map(_files, samples))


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
        and (_is_dataset(folder) or (folder.name in named and exists(folder / MANIFEST)))
    ]
