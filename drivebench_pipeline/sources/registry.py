"""Which reader serves which kind of source."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from drivebench_pipeline.benchmarks.causal.layout import DATASETS
from drivebench_pipeline.benchmarks.causal.source import is_benchmark, open_benchmark
from drivebench_pipeline.benchmarks.colt.source import is_colt, open_colt
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.sources import LogEntry, SourceEntry
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import exists
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.argoverse2.source import argoverse2_splits, open_argoverse2
from drivebench_pipeline.sources.base import Source
from drivebench_pipeline.sources.logs.source import Opening, Released
from drivebench_pipeline.sources.nuscenes.source import NuscenesSource, find_layout, version_folders
from drivebench_pipeline.sources.openscene.source import is_openscene, open_openscene


class Registry:
    """Opens each entry under `sources:` at most once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.opened: dict[str, dict[str, Source]] = {}

    def open(self, name: str) -> dict[str, Source]:
        """One source under the entry's name, or `<name>_<part>` for each dataset or split of a folder."""
        if name not in self.opened:
            entry, where = self._project.config.sources[name], partial(self._place, name, "path")
            if "://" in entry.path:
                remedy = "Give a local path. `drivebench add hf://owner/name` downloads a benchmark."
                raise InputError(where(), "is an address", remedy)
            path = self._project.path(entry.path)
            try:
                if not exists(path):
                    raise FileNotFoundError
                sources = self._sources(name, entry, path)
            except OSError as error:
                is_absent = isinstance(error, FileNotFoundError)
                fault = "does not exist" if is_absent else f"cannot be read ({error.strerror})"
                remedy = "Check the path. A relative one starts at the project's folder."
                raise InputError(
                    where(), f"{os.path.normpath(error.filename or path)} {fault}", remedy
                ) from None
            named = {f"{name}_{part}" if part else name: source for part, source in sources.items()}
            self._check_audit_names(name, named)
            self.opened[name] = named
        return self.opened[name]

    def _check_audit_names(self, entry: str, sources: Iterable[str]) -> None:
        """An audit's rows are filed under its name as a source's are, so one would replace the other's."""
        taken = {source.lower() for source in sources}
        for audit in (audit for audit in self._project.config.audits if audit.lower() in taken):
            where = parse_document(self._project.config_path).place(["audits", audit])
            problem = f"the audit {audit!r} is called like a source of the entry {entry!r}"
            raise InputError(where, problem, "Choose another name.")

    def _place(self, name: str, key: str) -> str:
        return parse_document(self._project.config_path).place(["sources", name, key])

    def _sources(self, name: str, entry: SourceEntry, path: Path) -> dict[str, Source]:
        project, place = self._project, partial(self._place, name)
        if entry.kind == "causaldrivebench":
            return open_benchmark(project, entry, place)
        if entry.kind == "colt":
            return open_colt(entry, path, place, project.cache_dir)
        released = Released(list(self.extended(name).values()), project.cache_dir)
        opening = Opening(entry, place, project.cache_dir, released)
        if entry.kind == "nuscenes":
            return {"": NuscenesSource(opening, find_layout(path, entry.version, place))}
        if entry.kind == "argoverse2":
            return open_argoverse2(opening, path)
        images, maps = (project.path(folder) if folder else None for folder in (entry.images, entry.maps))
        return open_openscene(opening, path, images, maps)

    def extended(self, name: str) -> dict[str, Source]:
        """The sources that an entry `extends`. Of a release of several datasets, only the entry's own."""
        entries = self._project.config.sources
        entry = entries[name]
        if not isinstance(entry, LogEntry) or (wanted := entry.extends) is None:
            return {}
        releases = [other for other in entries if entries[other].kind == "causaldrivebench"]
        found = {
            source_name: source
            for release in releases
            if wanted == release or wanted.startswith(f"{release}_")
            for source_name, source in self.open(release).items()
            if wanted in (release, source_name)
            and source_name.removeprefix(f"{release}_") not in set(DATASETS) - {entry.kind}
        }
        if not found:
            others = [release for release in releases if release != wanted]
            remedy = (
                suggest(wanted, others) if others else "Add one with `drivebench add PATH`, and name it here."
            )
            raise InputError(
                self._place(name, "extends"), f"{wanted!r} is no imported {entry.kind} release", remedy
            )
        return found


RECOGNISERS: dict[str, Callable[[Path], object]] = {
    "nuscenes": version_folders,
    "argoverse2": argoverse2_splits,
    "openscene": is_openscene,
    "colt": is_colt,
    "causaldrivebench": is_benchmark,
}
"""For each kind of source, whether a path holds one. The first that says so counts."""
