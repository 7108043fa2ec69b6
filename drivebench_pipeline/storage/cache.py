"""The project's cache of what is slow to work out, hashes of files, and a memo of the latest value."""

import contextlib
import hashlib
from collections.abc import Callable, Collection, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, TypeVar

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, open_plain, stamp
from drivebench_pipeline.storage.durable import seal, unseal
from drivebench_pipeline.storage.store import FolderStore

T = TypeVar("T")

_QUICKER_TO_HASH_BYTES = 2 * 2**20
_READERS = 8


def kept(cache_dir: Path, name: tuple[object, ...], signature: object, make: Callable[[], T]) -> T:
    """The JSON value that was made under this name and signature, or else a new one."""
    with contextlib.suppress(LookupError):
        return recall(cache_dir, name, signature)  # type: ignore[no-any-return]
    keep(cache_dir, name, signature, made := make())
    return made


def recall(cache_dir: Path, name: tuple[object, ...], signature: object) -> Any:
    """What `keep` was given. `LookupError` if that is gone, damaged or of another signature."""
    with contextlib.suppress(ValueError, OSError):
        fields = unseal(FolderStore(cache_dir).get(_key(name)) or b"")
        if fields.keys() == {"signature", "value"} and fields["signature"] == fingerprint(signature):
            return fields["value"]
    raise LookupError(name)


def keep(cache_dir: Path, name: tuple[object, ...], signature: object, value: object) -> None:
    """Store a JSON value under a name and a signature. A cache that cannot be written only costs time."""
    with contextlib.suppress(InputError):
        FolderStore(cache_dir).put(_key(name), seal({"signature": fingerprint(signature), "value": value}))


def file_digest(path: Path) -> str:
    """A file's SHA-256. One that cannot be opened stops the run, which would else drop its rows."""
    try:
        with open_plain(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Restore or remove it.") from None


def kept_digest(path: Path, cache_dir: Path) -> str | None:
    """The SHA-256 of a file that may be large, and so is read only when it has changed. None if absent."""
    if not exists(path):
        return None
    if (metadata := stamp(path)) is None or metadata[0] < _QUICKER_TO_HASH_BYTES:
        return file_digest(path)
    path = path.resolve()
    return FileDigests(cache_dir, ("digests", str(path))).of([path])[path]


class FileDigests:
    """A digest of each file in a group, taken again only when the file's stamp changes."""

    def __init__(
        self,
        cache_dir: Path,
        name: tuple[object, ...],
        digest: Callable[[Path], str] = file_digest,
        passing: Collection[str] = (),
    ) -> None:
        """`passing` are verdicts that may change although the file does not, and so are never reused."""
        self._passing = passing
        self._place, self._digest = (cache_dir, name, "digests"), digest
        self._known: dict[str, list[str]] = {}
        with contextlib.suppress(LookupError):
            self._known = recall(*self._place)

    def known(self, path: Path) -> str | None:
        """The file's digest, if that is known without reading it."""
        known_stamp, digest = self._known.get(str(path), (None, None))
        return digest if known_stamp == str(stamp(path)) and digest not in self._passing else None

    def of(
        self, paths: Iterable[Path], report: Callable[[int, int], None] = lambda done, total: None
    ) -> dict[Path, str]:
        """Each file's digest. New and changed files are read, several at a time."""
        digests = {path: self.known(path) for path in paths}
        if unread := [path for path, digest in digests.items() if digest is None]:
            with ThreadPoolExecutor(_READERS) as pool:
                for index, found in enumerate(pool.map(self._read, unread)):
                    self._known[str(unread[index])] = found
                    report(index + 1, len(unread))
            keep(*self._place, self._known)
        return {path: self._known[str(path)][1] for path in digests}

    def _read(self, path: Path) -> list[str]:
        """The stamp is taken first, so a file that changes while it is read is read again next time."""
        return [str(stamp(path)), self._digest(path)]


class Latest(Generic[T]):
    """Holds one value in memory, with its key. Work goes block by block, so only the latest is asked for."""

    def __init__(self) -> None:
        self._held: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value held under this key, or else a new one, which replaces the old."""
        if key not in self._held:
            self._held.clear()
            self._held[key] = make()
        return self._held[key]


def _key(name: tuple[object, ...]) -> str:
    return f"{name[0]}/{fingerprint(name)}.json"
