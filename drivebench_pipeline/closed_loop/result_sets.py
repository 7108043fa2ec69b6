"""The sources that hold closed-loop runs instead of scenes."""

import os
from collections.abc import Sequence
from pathlib import Path

from drivebench_pipeline.closed_loop.routes import Bench2DriveEntry
from drivebench_pipeline.closed_loop.routes.folders import Listing, driver_folders, list_files, own_suite
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.editing import as_configured
from drivebench_pipeline.engine.stage import Partitioning, per_name
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, stamp
from drivebench_pipeline.files.names import as_source_suffix
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.sources.base import SourceKind
from drivebench_pipeline.storage.cache import kept, kept_digest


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


def result_sets(project: Context) -> dict[str, SourceKind]:
    """The sources of runs, by name. A folder of several drivers gives `<name>_<subfolder>` for each."""
    return {name: entry for parts in _by_entry(project).values() for name, entry in parts.items()}


def result_sets_among(project: Context, names: Sequence[str]) -> list[str]:
    """Those that these names, or the entries of these names, stand for. No name means all."""
    return [
        name
        for configured, parts in _by_entry(project).items()
        for name in parts
        if not names or name in names or configured in names
    ]


@service
def listing(project: Project, configured: str) -> Listing:
    """What lies under a path of the configuration. The project's own lake is no part of it."""
    path, lake = project.path(configured), project.lake_folder
    return list_files(path, [lake] if lake else [])


@service
def _by_entry(project: Project) -> dict[str, dict[str, SourceKind]]:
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


def per_result_set(*kinds: str) -> Partitioning:
    """One partition for each source of closed-loop runs or logs that is of one of these kinds."""
    return per_name(
        "result_set",
        lambda project: result_sets_among(project, project.options.sources),
        lambda project, source: result_sets(project)[source].kind in kinds,
    )
