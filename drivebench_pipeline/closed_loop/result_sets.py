"""The sources that hold closed-loop runs instead of scenes."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from drivebench_pipeline.closed_loop.routes import Bench2DriveEntry
from drivebench_pipeline.closed_loop.routes.folders import Listing, driver_folders, list_files, own_suite
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.editing import as_configured
from drivebench_pipeline.engine.stage import P, SourceStage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, stamp
from drivebench_pipeline.files.names import as_source_suffix
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import SourceKind
from drivebench_pipeline.storage.cache import kept, kept_digest
from drivebench_pipeline.storage.manifests import Partition


class SourceFiles:
    """The files of one source of runs: its configured paths, and their hashes."""

    def __init__(self, project: Project, source: str, path: str) -> None:
        self.source, self.root, self._project = source, project.path(path), project

    def _refusal(self, key: str, problem: str, remedy: str) -> InputError:
        place = parse_document(self._project.config_path).place(["sources", self.source, key])
        return InputError(place, problem, remedy)

    def _existing(self, key: str, configured: str, remedy: str = "") -> Path:
        if not exists(path := self._project.path(configured)):
            remedy = remedy or "Check the path. A relative one starts at the project's folder."
            raise self._refusal(key, f"{os.path.normpath(path)} does not exist", remedy)
        return path

    def as_configured(self, file: Path) -> str:
        """A file's path as the configuration would give it."""
        return as_configured(self._project.root, file)

    def digests(self, what: str, files: Sequence[Path]) -> dict[str, str | None]:
        """A hash of each file. They are opened again only when their metadata has changed."""
        cache, named = self._project.cache_dir, {self.as_configured(file): file for file in files}
        return kept(
            cache,
            ("routes", self.source, what),
            {name: stamp(file) for name, file in named.items()},
            lambda: {name: kept_digest(file, cache) for name, file in named.items()},
        )


def result_sets(project: Project) -> dict[str, SourceKind]:
    """The sources of runs, by name. A folder of several drivers gives `<name>_<subfolder>` for each."""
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


def _by_entry(project: Project) -> dict[str, dict[str, SourceKind]]:
    def expand() -> dict[str, dict[str, SourceKind]]:
        found, taken = {}, {name.lower() for name in project.config.all_sources}
        for name, entry in project.config.result_sets.items():
            drivers = _drivers(project, entry) if isinstance(entry, Bench2DriveEntry) else []
            top = os.path.commonpath([Path(driver.path).parent for driver in drivers] or [Path()])
            parts: dict[str, SourceKind] = {}
            for driver in drivers:
                part = f"{name}_{as_source_suffix(Path(driver.path).relative_to(top).as_posix())}"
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
