"""Which reader serves which kind of source."""

import os
from pathlib import Path

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.sources import SourceEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.causaldrivebench.opening import is_benchmark, open_benchmark
from drivebench_pipeline.sources.nuscenes.layout import version_folders
from drivebench_pipeline.sources.nuscenes.source import NuscenesSource


def open_entry(project: Project, name: str, entry: SourceEntry) -> dict[str, Source]:
    """The sources of one entry: one under its own name, or `<name>_<dataset>` for each in a parent folder."""

    def place(key: str) -> str:
        return parse_document(project.config_path).place(["sources", name, key])

    if "://" in entry.path:
        remedy = "Give a local path. `drivebench add hf://owner/name` downloads a benchmark."
        raise InputError(place("path"), "is an address", remedy)
    path = project.path(entry.path)
    try:
        path.stat()
        if entry.kind == "nuscenes":
            return {name: NuscenesSource(path, entry, project.cache_dir, place)}
        sources = open_benchmark(project, entry, place)
    except OSError as error:
        fault = (
            "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
        )
        remedy = "Check the path. A relative one starts at the project's folder."
        raise InputError(place("path"), f"{os.path.normpath(path)} {fault}", remedy) from None
    return {f"{name}_{suffix}" if suffix else name: source for suffix, source in sources.items()}


def recognise(path: Path) -> str | None:
    """The kind of source that a path holds, if any."""
    try:
        if version_folders(path):
            return "nuscenes"
        return "causaldrivebench" if is_benchmark(path) else None
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from None
