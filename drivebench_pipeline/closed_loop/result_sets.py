"""The sources that hold closed-loop runs instead of scenes, and stages over them."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from drivebench_pipeline.closed_loop.routes.drivers import driver_folders
from drivebench_pipeline.closed_loop.routes.folders import Listing, list_files, own_suite
from drivebench_pipeline.config.routes import Bench2DriveEntry
from drivebench_pipeline.config.schema import ResultSetEntry
from drivebench_pipeline.engine.stage import P, SourceStage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import stamp
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.caching import kept
from drivebench_pipeline.storage.manifests import Partition


def result_sets(project: Project) -> dict[str, ResultSetEntry]:
    """All of them, by name. A folder of several drivers gives `<name>_<subfolder>` for each."""
    return {name: entry for parts in _by_entry(project).values() for name, entry in parts.items()}


def result_sets_among(project: Project, names: Sequence[str]) -> list[str]:
    """Those that these names, or the entries of these names, stand for. No name means all."""
    return [
        name
        for configured, parts in _by_entry(project).items()
        for name in parts
        if not names or name in names or configured in names
    ]


def listing(project: Project, configured: str) -> Listing:
    """What lies under a path of the configuration. The project's own lake is no part of it."""
    path, lake = project.path(configured), project.lake_folder
    return project.once(("route files", configured), lambda: list_files(path, [lake] if lake else []))


def as_name(subfolder: str) -> str:
    """Its part of a source's name, which must do as a folder, a partition key and a `--source`."""
    return re.sub(r"(?:[^\w.-]|\.\.)+", "_", subfolder)


def _by_entry(project: Project) -> dict[str, dict[str, ResultSetEntry]]:
    def expand() -> dict[str, dict[str, ResultSetEntry]]:
        found, taken = {}, {name.lower() for name in project.config.all_sources}
        for name, entry in project.config.result_sets.items():
            drivers = _drivers(project, entry) if isinstance(entry, Bench2DriveEntry) else []
            top = os.path.commonpath([Path(driver.path).parent for driver in drivers] or [Path()])
            parts: dict[str, ResultSetEntry] = {}
            for driver in drivers:
                part = f"{name}_{as_name(Path(driver.path).relative_to(top).as_posix())}"
                if part.lower() in taken:
                    problem = f"a subfolder of the source {name!r} takes the name {part!r}, which is in use"
                    raise InputError(project.config_path, problem, "Rename one of them.")
                taken.add(part.lower())
                parts[part] = driver
            found[name] = parts or {name: entry}
        return found

    return project.once("result sets", expand)


def _drivers(project: Project, entry: Bench2DriveEntry) -> list[Bench2DriveEntry]:
    """Each takes the entry's settings, and the folder's suite unless it has its own."""
    parts = []
    for folder in _driver_folders(project, entry):
        suite = own_suite(project.path(folder)) or own_suite(project.path(entry.path))
        parts.append(
            entry.model_copy(update={"path": folder, "suite": entry.suite or (suite and str(suite))})
        )
    return parts


def _driver_folders(project: Project, entry: Bench2DriveEntry) -> list[str]:
    """A rule for duplicates says that they are reruns. An unreadable source is refused when it is run."""
    root = project.path(entry.path)

    def find() -> list[str]:
        return [(entry.path / folder.relative_to(root)).as_posix() for folder in driver_folders(files)]

    try:
        files = [] if entry.duplicates else listing(project, entry.path).results
        signature = [(str(file), stamp(file)) for file in files]
        return kept(project.cache_dir, ("drivers", entry.path), signature, find) if len(files) > 1 else []
    except InputError:
        return []


class ResultSetStage(SourceStage[P]):
    grain = "result_set"
    kinds: ClassVar[tuple[str, ...]]
    """The kinds of source that it has rows for."""

    def sources(self, project: Project) -> list[str]:
        return result_sets_among(project, project.options.sources)

    def partitions(self, project: Project, source: str) -> list[Partition]:
        return [Partition(source)] if result_sets(project)[source].kind in self.kinds else []


class WholeSourceStage(ResultSetStage[None]):
    unit_columns = ()

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[None]]:
        return [Unit((), partition_inputs(project, self, partition), None)]
