"""Where the lake's bytes are kept. Everything above needs only get, list, delete and conditional put."""

import contextlib
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from drivebench_pipeline.storage.durable import drafted
from drivebench_pipeline.storage.locks import FolderLock, Lock, WriterLock

SCRATCH = "_meta/scratch"
"""Where files are written before they get their name. A killed writer may leave one."""

ContentCheck = Callable[[str, bytes], bool]
"""Whether these bytes are what this key should hold."""


class ConflictError(Exception):
    """Someone else changed the key first."""


class Store(ABC):
    """The bytes of a lake, by key.

    Keys are relative paths with forward slashes. A put is atomic and durable when it returns.
    """

    is_remote = False

    def __init__(self) -> None:
        self._locks: dict[str, Lock] = {}

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    def get_listed(self, versions: Mapping[str, str]) -> dict[str, bytes]:
        """Many keys at once, each at the version that `list` gave or a later one. Some may be gone."""
        return {key: data for key in versions if (data := self.get(key)) is not None}

    @abstractmethod
    def list(self, folder: str) -> dict[str, str]:
        """Every key under a folder, with a version that changes when the key is written."""

    @abstractmethod
    def put(self, key: str, data: bytes) -> None:
        """Write a key that is unique, or named after its content."""

    @abstractmethod
    def put_if(self, key: str, data: bytes, version: str | None) -> str:
        """Write if the key is at `version` (None: absent) and return the new one; else `ConflictError`."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def where(self, key: str) -> str:
        """The key as a user would find it."""

    @abstractmethod
    def local_path(self, key: str) -> Path:
        """Where DuckDB finds a key that is named after its content, once it has been fetched."""

    def fetch(self, keys: Sequence[str], is_right: ContentCheck) -> Sequence[str]:
        """Copy keys to their `local_path`, unless they are kept there. Returns those with no right copy."""
        return ()

    @abstractmethod
    def _new_lock(self, key: str) -> Lock: ...

    def lock(self, key: str) -> Lock:
        """Return this store's one lock object for a key."""
        if key not in self._locks:
            self._locks[key] = self._new_lock(key)
        return self._locks[key]

    def check_locks(self) -> None:
        """Raise `InputError` if another process took this one for dead, and has taken a lock from it."""
        for lock in tuple(self._locks.values()):
            lock.check()

    @cached_property
    def writers(self) -> WriterLock:
        return WriterLock(self)


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_size}"


class FolderStore(Store):
    """A store in a local or mounted folder."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self.root = root

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def list(self, folder: str) -> dict[str, str]:
        return dict(sorted(self._walk(folder.rstrip("/"))))

    def _walk(self, folder: str) -> Iterator[tuple[str, str]]:
        try:
            entries = [
                entry for entry in os.scandir(f"{self.root}/{folder}") if not entry.name.startswith(".")
            ]
        except (FileNotFoundError, NotADirectoryError):
            return
        for entry in entries:
            if entry.is_dir():
                yield from self._walk(f"{folder}/{entry.name}")
            else:
                with contextlib.suppress(FileNotFoundError):
                    yield f"{folder}/{entry.name}", _version(entry.stat())

    def put(self, key: str, data: bytes) -> None:
        path, scratch = self.root / key, self.root / SCRATCH / uuid.uuid4().hex
        with drafted(path, scratch, data):
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.replace(path)
            _sync_folder(path.parent)

    def put_if(self, key: str, data: bytes, version: str | None) -> str:
        path = self.root / key
        with FileLock(self.root / "_meta" / "put.lock"):
            if (_version(path.stat()) if path.exists() else None) != version:
                raise ConflictError(key)
            self.put(key, data)
            return _version(path.stat())

    def delete(self, key: str) -> None:
        path = self.root / key
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            while "=" in (path := path.parent).name and path != self.root:
                path.rmdir()

    def local_path(self, key: str) -> Path:
        return self.root / key

    def where(self, key: str) -> str:
        return str(self.root / key)

    def _new_lock(self, key: str) -> Lock:
        return FolderLock(self.root / key)


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Not every file system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class OverlayStore(Store):
    """Reads through to a store and keeps every change in a scratch folder, so `plan` can rehearse a run."""

    def __init__(self, base: Store, scratch: Path) -> None:
        super().__init__()
        self._base, self._changes = base, FolderStore(scratch)
        self.is_remote = base.is_remote
        self._hidden: set[str] = set()

    def _holder(self, key: str) -> Store:
        return self._changes if key in self._hidden else self._base

    def get(self, key: str) -> bytes | None:
        return self._holder(key).get(key)

    def get_listed(self, versions: Mapping[str, str]) -> dict[str, bytes]:
        below = self._base.get_listed(
            {k: version for k, version in versions.items() if k not in self._hidden}
        )
        return below | self._changes.get_listed({k: versions[k] for k in self._hidden & versions.keys()})

    def list(self, folder: str) -> dict[str, str]:
        below = {key: version for key, version in self._base.list(folder).items() if key not in self._hidden}
        return dict(sorted((below | self._changes.list(folder)).items()))

    def put(self, key: str, data: bytes) -> None:
        self._changes.put(key, data)
        self._hidden.add(key)

    def put_if(self, key: str, data: bytes, version: str | None) -> str:
        self.put(key, data)
        return _version(self.local_path(key).stat())

    def delete(self, key: str) -> None:
        self._changes.delete(key)
        self._hidden.add(key)

    def local_path(self, key: str) -> Path:
        return self._holder(key).local_path(key)

    def fetch(self, keys: Sequence[str], is_right: ContentCheck) -> Sequence[str]:
        return self._base.fetch([key for key in keys if key not in self._hidden], is_right)

    def where(self, key: str) -> str:
        return self._holder(key).where(key)

    def _new_lock(self, key: str) -> Lock:
        return self._changes.lock(key)
