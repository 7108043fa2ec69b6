"""The sources that a `causaldrivebench` entry stands for."""

from pathlib import Path

from drivebench_pipeline.config.sources import CausalDriveBenchEntry
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import Place, Source
from drivebench_pipeline.sources.causaldrivebench.companions import splits_without_questions
from drivebench_pipeline.sources.causaldrivebench.images import ImageFolders, Images
from drivebench_pipeline.sources.causaldrivebench.layout import DATASETS, dataset_folders, dataset_name
from drivebench_pipeline.sources.causaldrivebench.release import ReleaseSource
from drivebench_pipeline.sources.causaldrivebench.row_files import holds_questions, question_sets
from drivebench_pipeline.sources.causaldrivebench.rows import RowsSource


def is_benchmark(path: Path) -> bool:
    return bool(dataset_folders(path)) or any(holds_questions(f[0]) for f in question_sets(path).values())


def open_benchmark(project: Project, entry: CausalDriveBenchEntry, place: Place) -> dict[str, Source]:
    """By the suffix that each adds to the entry's name. Release folders win over question rows."""
    path = project.path(entry.path)
    if folders := dataset_folders(path):
        by_suffix = {"" if folder == path else dataset_name(folder.name): folder for folder in folders}
        if len(by_suffix) < len(folders):
            raise InputError(place("path"), f"{path} holds several releases", "Give the folder of one.")
        images = _images(project, entry, {*DATASETS, *filter(None, by_suffix)}, place)
        return {
            suffix: ReleaseSource(folder, ImageFolders(images, path, folder))
            for suffix, folder in by_suffix.items()
        }
    if sets := question_sets(path):
        folder = path if path.is_dir() else path.parent
        frames = ImageFolders(_images(project, entry, set(DATASETS), place), folder, folder)
        sets |= splits_without_questions([f for files in sets.values() for f in files if path.is_dir()])
        return {suffix: RowsSource(files, frames) for suffix, files in sets.items()}
    remedy = "Give a folder such as `causal_nuscenes`, its parent, or a table of questions."
    raise InputError(place("path"), f"{path} holds no CausalDriveBench sample or question", remedy)


def _images(project: Project, entry: CausalDriveBenchEntry, datasets: set[str], place: Place) -> Images:
    """A folder that does not exist is no error here: stored outputs are scored without images."""
    if not isinstance(entry.images, dict):
        return project.path(entry.images) if entry.images else None
    for name in entry.images:
        if dataset_name(name) not in datasets:
            raise InputError(place("images"), f"unknown dataset {name!r}", suggest(name, datasets))
    return {dataset_name(name): project.path(folder) for name, folder in entry.images.items()}
