"""What the readers of closed-loop sources share: configured paths, and hashes of files."""

import os
from collections.abc import Sequence
from pathlib import Path

from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.config.spelling import as_configured
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, stamp
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.caching import kept, kept_digest


class SourceFiles:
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
        return as_configured(self._project.root, file)

    def digests(self, what: str, files: Sequence[Path]) -> dict[str, str | None]:
        """The files are opened again only when their metadata has changed."""
        cache, named = self._project.cache_dir, {self.as_configured(file): file for file in files}
        return kept(
            cache,
            ("routes", self.source, what),
            {name: stamp(file) for name, file in named.items()},
            lambda: {name: kept_digest(file, cache) for name, file in named.items()},
        )
