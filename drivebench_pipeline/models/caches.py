"""What is slow to work out from files, kept under `project.cache_dir` so that every command can afford it."""

import contextlib
import hashlib
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.files import stamp
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.cache import keep, kept, recall

_READERS = 8


def cached(project: Project, name: tuple[object, ...], signature: object, make: Callable[[], Any]) -> Any:
    """The JSON value kept under a name, made again when its signature changes."""
    return project.once(
        ("cached", fingerprint(name, signature)),
        lambda: kept(project.cache_dir, ("models", *name), signature, make),
    )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileDigests:
    """A digest of each file in a group, taken again only when the file's stamp changes."""

    def __init__(
        self,
        project: Project,
        name: tuple[object, ...],
        digest: Callable[[Path], str] = sha256_of,
        passing: Collection[str] = (),
    ) -> None:
        """`passing` are verdicts that may change although the file does not, and so are never reused."""
        self._passing = passing
        self._place, self._digest = (project.cache_dir, ("models", *name), "digests"), digest
        self._known: dict[str, list[str]] = {}
        with contextlib.suppress(LookupError):
            self._known = recall(*self._place)

    def known(self, path: Path) -> str | None:
        """The file's digest, if that is known without reading it."""
        known_stamp, digest = self._known.get(str(path), (None, None))
        return digest if known_stamp == str(stamp(path)) and digest not in self._passing else None

    def of(self, paths: Iterable[Path]) -> dict[Path, str]:
        digests = {path: self.known(path) for path in paths}
        if unread := [path for path, digest in digests.items() if digest is None]:
            with ThreadPoolExecutor(_READERS) as pool:
                self._known.update(zip(map(str, unread), pool.map(self._read, unread), strict=True))
            keep(*self._place, self._known)
        return {path: self._known[str(path)][1] for path in digests}

    def _read(self, path: Path) -> list[str]:
        """The stamp is taken first, so a file that changes while it is read is read again next time."""
        return [str(stamp(path)), self._digest(path)]
