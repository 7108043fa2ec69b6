"""A bucket as a store, with local copies of what is read often."""

import contextlib
import hashlib
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.storage.locks import Lock
from drivebench_pipeline.storage.s3.bucket import CONNECTIONS, Bucket
from drivebench_pipeline.storage.s3.leases import Lease
from drivebench_pipeline.storage.store import Check, Store

_UNUSED_COPY_KEPT_S = 7 * 24 * 3600


class S3Store(Store):
    is_remote = True

    def __init__(self, url: str, cache: Path, lease_s: float) -> None:
        super().__init__()
        self._bucket, self._lease_s = Bucket(url), lease_s
        self._cache = cache / fingerprint(self._bucket.where(""))[:16]
        self._is_swept = False

    def get(self, key: str) -> bytes | None:
        found = self._bucket.get(key)
        return found.data if found else None

    def get_listed(self, versions: Mapping[str, str]) -> dict[str, bytes]:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            found = zip(versions, pool.map(self._get_at, versions, versions.values()), strict=True)
            return {key: data for key, data in found if data is not None}

    def _get_at(self, key: str, version: str) -> bytes | None:
        """From its copy, if that was made of this version and is whole."""
        copy = self._cache / "listed" / fingerprint(key)
        with contextlib.suppress(OSError):
            seal, _, data = copy.read_bytes().partition(b"\n")
            if seal == _seal(version, data):
                copy.touch()
                return data
        if (found := self._bucket.get(key)) is None:
            return None
        with contextlib.suppress(OSError):
            _replace(copy, _seal(found.version, found.data) + b"\n" + found.data)
        return found.data

    def list(self, folder: str) -> dict[str, str]:
        listed = sorted(self._bucket.list(folder).items())
        return {
            key: version for key, version in listed if not key.endswith("/") and not is_clutter(Path(key))
        }

    def put(self, key: str, data: bytes) -> None:
        """Allowed even with a lock lost: a reply that was paid for must be stored."""
        self._bucket.put(key, data)

    def put_if(self, key: str, data: bytes, version: str | None) -> str:
        self.check_locks()
        return self._bucket.put_if(key, data, version)

    def delete(self, key: str) -> None:
        self.check_locks()
        self._bucket.delete(key)
        with contextlib.suppress(OSError):
            self.local_path(key).unlink()

    def where(self, key: str) -> str:
        return self._bucket.where(key)

    def local_path(self, key: str) -> Path:
        if ".." in key.split("/") or key.startswith("/"):
            raise InputError(self.where(key), "is no key of a lake", "Run `drivebench doctor`.")
        return self._cache / "tables" / key

    def fetch(self, keys: Sequence[str], is_right: Check) -> Sequence[str]:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            fetched = zip(keys, pool.map(self._fetch, keys, repeat(is_right)), strict=True)
            failed = [key for key, is_there in fetched if not is_there]
        if not self._is_swept:
            self._is_swept = True
            _delete_unused(self._cache)
        return failed

    def _fetch(self, key: str, is_right: Check) -> bool:
        path = self.local_path(key)
        with contextlib.suppress(OSError):
            if is_right(key, path.read_bytes()):
                path.touch()
                return True
        if (data := self.get(key)) is None or not is_right(key, data):
            return False
        _replace(path, data)
        return True

    def _new_lock(self, key: str) -> Lock:
        return Lease(self._bucket, key, self._lease_s)


def _seal(version: str, data: bytes) -> bytes:
    return f"{version} {hashlib.sha256(data).hexdigest()}".encode()


def _replace(path: Path, data: bytes) -> None:
    """Not synced to disk: every copy is checked before it is used."""
    scratch = path.with_name(f".{uuid.uuid4().hex}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        scratch.write_bytes(data)
        scratch.replace(path)
    except OSError as error:
        scratch.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


def _delete_unused(cache: Path) -> None:
    for path in cache.rglob("*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNUSED_COPY_KEPT_S:
                path.unlink()
