"""The report's folder. It knows its own files and what each was made from, and overwrites no other file.

Every file but `index.html` has a digest of its content in its name, so that a browser's cache can never
mix two editions of the report.
"""

import contextlib
import hashlib
from collections import defaultdict
from pathlib import Path, PurePosixPath

import orjson

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.base import inner_path

INDEX_NAME, LOG_NAME = "index.html", ".drivebench-report"
_DRAFT_NAME = ".drivebench-report.draft"
_ELSEWHERE = "Move it away, or choose another folder with --out."

Entry = tuple[str, str, int, str]
"""A file's name, digest and size, and a hash of what it was made from."""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _without_digest(file: str) -> str:
    stem, _, suffix = file.rpartition(".")
    return f"{stem.rpartition('.')[0]}.{suffix}"


class ReportFolder:
    """A file is logged before it is written, so a report that was killed can simply be written again."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(root, "is not a folder", _ELSEWHERE)
        self.root, self.n_written = root, 0
        self._versions: dict[str, list[Entry]] = defaultdict(list)
        self._current: dict[str, Entry] = {}
        self._files_made: dict[tuple[str, str], str] = {}
        log = root / LOG_NAME
        if log.is_symlink():
            raise InputError(log, "is in the way", _ELSEWHERE)
        for line in log.read_bytes().splitlines() if log.is_file() else ():
            with contextlib.suppress(ValueError, TypeError):  # A kill may cut a line short.
                name, digest, size, made_from = orjson.loads(line)
                self._versions[str(name)].append((name, digest, size, made_from))
                self._files_made[_without_digest(str(name)), str(made_from)] = str(name)
        self._check_free(INDEX_NAME, None)

    def kept(self, name: str, made_from: str) -> str | None:
        """Keep the file that `add` wrote for this name and these inputs, and return its URL; or None."""
        if (file := self._files_made.get((name, made_from))) is None:
            return None
        _, digest, size, _ = self._versions[file][-1]
        if not (self.root / file).is_file() or (self.root / file).stat().st_size != size:
            return None
        self._current[file] = file, digest, size, made_from
        return file

    def add(self, name: str, data: bytes, made_from: str = "") -> str:
        """Write a file under this name and its digest, and return its URL."""
        path = PurePosixPath(name)
        file = str(path.with_suffix(f".{_digest(data)[:12]}{path.suffix}"))
        self._put(file, data, made_from)
        return file

    def _check_free(self, name: str, digest: str | None) -> str | None:
        """The digest of the file that is there. Raises unless it may be replaced by one with this digest."""
        path = self.root / name
        present = _digest(path.read_bytes()) if path.is_file() else None
        is_free = not path.exists() or (present and present == digest) or self._is_ours(name, present)
        if not (is_free and self._is_plain(name)):
            raise InputError(path, "is in the way, and is not as a report left it", _ELSEWHERE)
        return present

    def _put(self, name: str, data: bytes, made_from: str = "") -> None:
        path, entry = self.root / name, (name, _digest(data), len(data), made_from)
        present = self._check_free(name, entry[1])
        self._current[name] = entry
        if present != entry[1]:
            path.parent.mkdir(parents=True, exist_ok=True)
            with (self.root / LOG_NAME).open("ab") as log:
                log.write(b"\n" + orjson.dumps(entry))
            self._replace(path, data)
            self.n_written += 1

    def finish(self, index: bytes) -> None:
        """Write `index.html`, then remove an earlier report's other files, unless someone changed them."""
        self._put(INDEX_NAME, index)
        for name in self._versions.keys() - self._current.keys():
            path = self.root / name
            if self._is_plain(name) and path.is_file() and self._is_ours(name, _digest(path.read_bytes())):
                self.remove(name)
        self._replace(self.root / LOG_NAME, b"\n".join(map(orjson.dumps, sorted(self._current.values()))))

    def remove(self, name: str) -> None:
        """Remove a file, and the folders that this leaves empty."""
        if self._is_plain(name):
            (self.root / name).unlink()
            with contextlib.suppress(OSError):  # At the first folder that is not empty.
                for parent in Path(name).parents[:-1]:
                    (self.root / parent).rmdir()

    def _is_ours(self, name: str, digest: str | None) -> bool:
        return any(version[1] == digest for version in self._versions[name])

    def _is_plain(self, name: str) -> bool:
        """Whether the name stays inside, past no link and no file."""
        folders = [self.root / parent for parent in Path(name).parents[:-1]]
        is_linked = any(path.is_symlink() for path in (*folders, self.root / name))
        return inner_path(name) == name and not is_linked and not any(path.is_file() for path in folders)

    def _replace(self, path: Path, data: bytes) -> None:
        draft = self.root / _DRAFT_NAME
        draft.unlink(missing_ok=True)
        draft.write_bytes(data)
        draft.replace(path)
