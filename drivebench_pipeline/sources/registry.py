"""Open the entries under `sources:` that have scenes."""

import os
from collections.abc import Iterable
from functools import partial

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.sources import LOG_KINDS
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.files import exists
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import Source, SourceContext
from drivebench_pipeline.sources.logs import LogEntry


class Registry:
    """Opens each entry under `sources:` at most once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.opened: dict[str, dict[str, Source]] = {}

    def open(self, name: str) -> dict[str, Source]:
        """One source under the entry's name, or `<name>_<part>` for each dataset or split of a folder."""
        if name not in self.opened:
            named = {f"{name}_{part}" if part else name: source for part, source in self._open(name).items()}
            self._check_audit_names(name, named)
            self.opened[name] = named
        return self.opened[name]

    def _open(self, name: str) -> dict[str, Source]:
        project, place = self._project, partial(self._place, name)
        entry = project.config.sources[name]
        if "://" in entry.path:
            remedy = "Give a local path. `drivebench add hf://owner/name` downloads a benchmark."
            raise InputError(place("path"), "is an address", remedy)
        path = project.path(entry.path)
        try:
            if not exists(path):
                raise FileNotFoundError
            extended = list(self.extended(name).values())
            context = SourceContext(path, project.path, place, project.cache_dir, extended)
            if sources := entry.open(context):
                return sources
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError)
            fault = "does not exist" if is_absent else f"cannot be read ({error.strerror})"
            remedy = "Check the path. A relative one starts at the project's folder."
            raise InputError(
                place("path"), f"{os.path.normpath(error.filename or path)} {fault}", remedy
            ) from None
        raise entry.wrong_path(context)

    def _check_audit_names(self, entry: str, sources: Iterable[str]) -> None:
        """An audit's rows are filed under its name as a source's are, so one would replace the other's."""
        taken = {source.lower() for source in sources}
        for audit in (audit for audit in self._project.config.audits if audit.lower() in taken):
            where = parse_document(self._project.config_path).place(["audits", audit])
            problem = f"the audit {audit!r} is called like a source of the entry {entry!r}"
            raise InputError(where, problem, "Choose another name.")

    def _place(self, name: str, key: str) -> str:
        return parse_document(self._project.config_path).place(["sources", name, key])

    def extended(self, name: str) -> dict[str, Source]:
        """The sources that an entry `extends`. Of a release of several datasets, only the entry's own."""
        entries = self._project.config.sources
        entry = entries[name]
        if not isinstance(entry, LogEntry) or (wanted := entry.extends) is None:
            return {}
        releases = [other for other in entries if entries[other].is_extensible]
        found = {
            source_name: source
            for release in releases
            if wanted == release or wanted.startswith(f"{release}_")
            for source_name, source in self.open(release).items()
            if wanted in (release, source_name)
            and source_name.removeprefix(f"{release}_") not in LOG_KINDS.keys() - {entry.kind}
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
