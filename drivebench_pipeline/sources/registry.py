"""Which reader serves which kind of source."""

from pathlib import Path

from drivebench_pipeline.config.sources import SourceEntry
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import Source


def open_entry(project: Project, name: str, entry: SourceEntry) -> dict[str, Source]:
    """The sources of one entry: one under its own name, or `<name>_<dataset>` for each in a parent folder."""
    raise NotImplementedError


def recognise(path: Path) -> str | None:
    """The kind of source that a path holds, if any."""
    raise NotImplementedError
