"""Refuse what a later release wrote. Every command begins here, so imports wait until they are needed."""

import contextlib
from pathlib import Path

from drivebench_pipeline.config.models import TransformersEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.lake import EVERYTHING
from drivebench_pipeline.storage.versions import check_format


def check_formats(project: Project) -> None:
    """Refuse a project whose lake, journal, reviews or adapters a later release wrote."""
    check_format(project.store)
    if (project.root / "reviews").is_dir():
        from drivebench_pipeline.construction.verification.review_files import check_review_formats

        check_review_formats(project.root)
    if adapters := _adapters(project):
        from drivebench_pipeline.adaptation.folders import check_adapter_format
        from drivebench_pipeline.adaptation.recipes import ADAPTER_NAME

        for path in adapters:
            if (file := path / ADAPTER_NAME if path.is_dir() else path).is_file():
                check_adapter_format(file)


def _adapters(project: Project) -> list[Path]:
    entries = [*project.config.models.values(), *project.config.helping_models.values()]
    paths = [entry.adapter for entry in entries if isinstance(entry, TransformersEntry) and entry.adapter]
    if project.config.adaptations:
        from drivebench_pipeline.adaptation.tables import ADAPTERS

        with contextlib.suppress(InputError):  # A damaged table must not hold up the command that mends it.
            paths += [row["folder"] for row in project.lake.read_columns(ADAPTERS, EVERYTHING, "folder")]
    return list(map(project.path, paths))
