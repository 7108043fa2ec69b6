"""The report's folder.

Every file but `index.html` has a digest of its content in its name, so that a browser's cache can never
mix two editions of the report.
"""

from pathlib import Path

import orjson

from drivebench_pipeline.domain.fingerprints import content_digest
from drivebench_pipeline.storage.output_folder import FileGroup, OutputFolder

INDEX_NAME = "index.html"


class ReportFolder(OutputFolder):
    """Collects one edition of the report. Each file is a group of its own, which notes its size."""

    command, ledger_name = "report", ".drivebench-report"

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.n_written = 0
        self._earlier = {
            (_without_digest(file), group.made_from): group for file, group in self.groups.items()
        }
        self._edition: dict[str, FileGroup] = {}
        self.check_free(INDEX_NAME)

    def kept(self, name: str, made_from: str) -> str | None:
        """Keep the file that `add` wrote for this name and these inputs, and return its URL; or None."""
        if (group := self._earlier.get((name, made_from))) is None:
            return None
        path = self.root / group.name
        if not path.is_file() or path.stat().st_size != group.notes.get("size"):
            return None
        self._edition[group.name] = group
        return group.name

    def add(self, name: str, data: bytes, made_from: str = "") -> str:
        """Write a file under this name and its digest, and return its URL."""
        (stem, _, suffix), digest = name.rpartition("."), content_digest(data)
        file = f"{stem}.{digest[:12]}.{suffix}"
        self._add(_group(file, digest, len(data), made_from), data)
        return file

    def finish(self, index: bytes) -> None:
        """Write `index.html`, then remove an earlier report's other files, unless someone changed them."""
        self._add(_group(INDEX_NAME, content_digest(index), len(index), ""), index)
        self.keep_only(self._edition.values())

    def _add(self, group: FileGroup, data: bytes) -> None:
        file = group.name
        if self._digest_of(file) != group.files[file] or not self._is_inside(file):
            self._write_group(group, {file: data})
            self.n_written += 1
        self._edition[file] = group

    def _parse(self, line: bytes) -> FileGroup:
        """Earlier releases wrote a list for each file."""
        return _group(*orjson.loads(line)) if line.startswith(b"[") else super()._parse(line)


def _group(file: str, digest: str, size: int, made_from: str) -> FileGroup:
    return FileGroup(name=file, made_from=made_from, notes={"size": size}, files={file: digest})


def _without_digest(file: str) -> str:
    stem, _, suffix = file.rpartition(".")
    return f"{stem.rpartition('.')[0]}.{suffix}"
