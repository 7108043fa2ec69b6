"""Which reader serves which kind of source."""

import os
from pathlib import Path

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.sources import SourceEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.nuscenes.layout import version_folders
from drivebench_pipeline.sources.nuscenes.source import NuscenesSource


def open_entry(project: Project, name: str, entry: SourceEntry) -> dict[str, Source]:
    """The sources of one entry: one under its own name, or `<name>_<dataset>` for each in a parent folder."""

    def place(key: str) -> str:
        return parse_document(project.config_path).place(["sources", name, key])

    path = project.path(entry.path)
    if not os.path.exists(path):  # noqa: PTH110
        remedy = "Correct the path. A relative one starts at the project's folder."
        raise InputError(place("path"), f"{os.path.normpath(path)} does not exist", remedy)
    if entry.kind == "nuscenes":
        return {name: NuscenesSource(path, entry, project.cache_dir, place)}
    raise NotImplementedError


def recognise(path: Path) -> str | None:
    """The kind of source that a path holds, if any."""
    return "nuscenes" if version_folders(path) else None
