"""What readers keep in the project's cache, so that large files are worked through once."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, open_plain, stamp
from drivebench_pipeline.storage.durable import seal, unseal
from drivebench_pipeline.storage.store import FolderStore

T = TypeVar("T")

_QUICKER_TO_HASH_BYTES = 2 * 2**20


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
    """A cache that cannot be written only costs time."""
    with contextlib.suppress(InputError):
        FolderStore(cache_dir).put(_key(name), seal({"signature": fingerprint(signature), "value": value}))


def _key(name: tuple[object, ...]) -> str:
    return f"{name[0]}/{fingerprint(name)}.json"


def file_digest(path: Path) -> str:
    """A file that cannot be opened stops the run: going on would drop the rows that it gave before."""
    try:
        with open_plain(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Restore or remove it.") from None


def kept_digest(path: Path, cache_dir: Path) -> str | None:
    """The same for a file that may be large, or absent."""
    if not exists(path):
        return None
    if (metadata := stamp(path)) is None or metadata[0] < _QUICKER_TO_HASH_BYTES:
        return file_digest(path)
    return kept(cache_dir, ("digests", str(path.resolve())), metadata, lambda: file_digest(path))
