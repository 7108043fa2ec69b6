"""A lake in an S3 bucket: its store, and leases in place of file locks."""

import contextlib
import hashlib
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from itertools import repeat
from pathlib import Path
from typing import Any

import boto3
import orjson
from botocore import exceptions
from botocore.config import Config

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import is_clutter
from drivebench_pipeline.storage.locks import Lock, this_process
from drivebench_pipeline.storage.store import ConflictError, ContentCheck, Store

_CONNECTIONS = 16
_ATTEMPTS = 5
_RACE_PAUSE_S = 0.05
_CREDENTIALS = (
    "Check the AWS credentials, and that they allow s3:GetObject, s3:PutObject, s3:DeleteObject and "
    "s3:ListBucket."
)
_CONNECTION = "Check the network and AWS_ENDPOINT_URL_S3, then run again."
_NEEDS_CONDITIONS = "Use a store that honours If-Match and If-None-Match on PUT, or a folder."
_RENEWALS_PER_LEASE = 6
_UNUSED_COPY_KEPT_S = 7 * 24 * 3600


@dataclass(frozen=True)
class _Object:
    data: bytes
    version: str
    age_s: float
    """By the server's clock, to the second, so that machines need not agree on the time."""


class _Bucket:
    """The few S3 calls that a lake needs, with their failures in the user's terms."""

    def __init__(self, url: str) -> None:
        self._name, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self._honours_conditions = False
        config = Config(
            retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
            connect_timeout=10,
            max_pool_connections=_CONNECTIONS,
        )
        with self._explaining(""):
            try:
                self._client = boto3.Session().client("s3", config=config)
            except ValueError:
                raise InputError(url, "the endpoint is not a URL", "Check AWS_ENDPOINT_URL_S3.") from None

    def where(self, key: str) -> str:
        return f"s3://{self._name}/{self._prefix}{key}"

    def _naming(self, key: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + key}

    def get(self, key: str) -> _Object | None:
        with self._explaining(key):
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    response = self._client.get_object(**self._naming(key))
                    return _Object(response["Body"].read(), _version(response), _age_s(response))
                except self._client.exceptions.NoSuchKey:
                    break
                except (exceptions.IncompleteReadError, exceptions.ResponseStreamingError):
                    if not attempts_left:  # boto3 repeats a request, but not a body that broke off.
                        raise
        return None

    def list(self, folder: str) -> dict[str, str]:
        pages = self._client.get_paginator("list_objects_v2")
        with self._explaining(folder):
            return {
                entry["Key"].removeprefix(self._prefix): _version(entry)
                for page in pages.paginate(Bucket=self._name, Prefix=f"{self._prefix}{folder.rstrip('/')}/")
                for entry in page.get("Contents", ())
            }

    def put(self, key: str, data: bytes) -> None:
        with self._explaining(key):
            self._client.put_object(**self._naming(key), Body=data)

    def put_if(self, key: str, data: bytes, version: str | None) -> str:
        if new_version := self._try_put(key, data, version):
            return new_version
        found = self.get(key)
        if found and found.data == data:  # Our own write, repeated by boto3 after its response was lost.
            return found.version
        raise ConflictError(key)

    def _try_put(self, key: str, data: bytes, version: str | None) -> str | None:
        """The new version, or None if the server found the condition false."""
        condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": f'"{version}"'}
        with self._explaining(key):
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    return _version(self._client.put_object(**self._naming(key), Body=data, **condition))
                except exceptions.ClientError as error:
                    if _status(error) == 412 or _code(error) == "NoSuchKey":
                        break
                    if _status(error) != 409 or attempt == _ATTEMPTS:  # 409: it crossed another write.
                        raise
                    time.sleep(_RACE_PAUSE_S * attempt)
        return None

    def check_conditions(self, key: str) -> None:
        """Refuse a server that ignores conditions, where two writers would both pay. The key must exist."""
        for false_version in () if self._honours_conditions else (None, "0" * 32):
            if self._try_put(key, b"{}", false_version):
                raise InputError(self.where(""), "the server ignores conditional writes", _NEEDS_CONDITIONS)
        self._honours_conditions = True

    def delete(self, key: str) -> None:
        with self._explaining(key):
            self._client.delete_object(**self._naming(key))

    @contextmanager
    def _explaining(self, key: str) -> Iterator[None]:
        """Turn boto3's errors into `InputError`.

        The server's message is left out, as it may repeat the token.
        """
        where = self.where(key)
        try:
            yield
        except exceptions.ClientError as error:
            if _code(error) == "NoSuchBucket":
                raise InputError(
                    self.where(""),
                    "the bucket does not exist",
                    "Create it, or correct `lake` in drivebench.yaml.",
                ) from None
            status = _status(error)
            remedy = (
                _NEEDS_CONDITIONS if status == 501 else _CREDENTIALS if status < 409 else "Run again later."
            )
            raise InputError(where, f"the server answered {status} {_code(error)}", remedy) from None
        except (
            exceptions.ConnectionError,
            exceptions.HTTPClientError,
            exceptions.IncompleteReadError,
        ) as error:
            raise InputError(where, f"cannot be reached ({type(error).__name__})", _CONNECTION) from None
        except exceptions.BotoCoreError as error:
            raise InputError(where, " ".join(str(error).split()), _CREDENTIALS) from None


class _Lease(Lock):
    """A lock as an object that its holder keeps rewriting.

    One that has stood still for too long may be taken. Every write is conditional on the one before, so a
    holder that was only stalled finds out at its next.
    """

    longest_pause_s = 1.0

    def __init__(self, bucket: _Bucket, key: str, lease_s: float) -> None:
        super().__init__()
        self._bucket, self._key, self._lease_s = bucket, key, lease_s
        self._writing, self._released = threading.Lock(), threading.Event()
        self._holder = ""
        self._version: str | None = None
        self._written_at = 0.0, 0.0
        self._is_lost = False

    def holder(self) -> str | None:
        return _holder_of(self._bucket.get(self._key))

    def check(self) -> None:
        if not self.is_ours:
            return
        monotonic, wall = self._written_at  # The first stands still while a laptop sleeps.
        if max(time.monotonic() - monotonic, time.time() - wall) > self._lease_s / 2:
            self._renew(self._released)
        if self._is_lost:
            raise InputError(
                self._bucket.where(self._key),
                f"this process did not renew its lock for over {self._lease_s:g} s, so another has taken it",
                "Run again; the replies so far are kept. If it recurs, raise `lease_s`.",
            )

    def _take(self) -> bool:
        found = self._bucket.get(self._key)
        if _holder_of(found):
            return False
        self._holder, self._version = this_process(), found.version if found else None
        try:
            self._write(self._holder)
        except ConflictError:
            return False
        self._bucket.check_conditions(self._key)
        self._is_lost, self._released = False, threading.Event()
        threading.Thread(target=self._keep_alive, args=(self._released,), daemon=True).start()
        return True

    def _write(self, holder: str | None) -> None:
        began_at = time.monotonic(), time.time()
        lease = {"holder": holder, "lease_s": self._lease_s, "token": uuid.uuid4().hex}
        self._version = self._bucket.put_if(self._key, orjson.dumps(lease), self._version)
        self._written_at = began_at

    def _keep_alive(self, released: threading.Event) -> None:
        while not released.wait(self._lease_s / _RENEWALS_PER_LEASE):
            with contextlib.suppress(InputError):  # If the server stays away, `check` says so.
                self._renew(released)

    def _renew(self, released: threading.Event) -> None:
        with self._writing:
            try:
                if not (released.is_set() or self._is_lost):
                    self._write(self._holder)
            except ConflictError:
                self._is_lost = True

    def _give_back(self) -> None:
        """If this fails, the lease runs out by itself."""
        self._released.set()
        with self._writing, contextlib.suppress(ConflictError, InputError):
            self._write(None)


class S3Store(Store):
    """A bucket as a store, with local copies of what is read often."""

    is_remote = True

    def __init__(self, url: str, cache: Path, lease_s: float) -> None:
        super().__init__()
        self._bucket, self._lease_s = _Bucket(url), lease_s
        self._cache = cache / fingerprint(self._bucket.where(""))[:16]
        self._is_swept = False

    def get(self, key: str) -> bytes | None:
        found = self._bucket.get(key)
        return found.data if found else None

    def get_listed(self, versions: Mapping[str, str]) -> dict[str, bytes]:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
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
            raise InputError(self.where(key), "is not a valid path in a lake", "Run `drivebench doctor`.")
        return self._cache / "tables" / key

    def fetch(self, keys: Sequence[str], is_right: ContentCheck) -> Sequence[str]:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            fetched = zip(keys, pool.map(self._fetch, keys, repeat(is_right)), strict=True)
            failed = [key for key, is_there in fetched if not is_there]
        if not self._is_swept:
            self._is_swept = True
            _delete_unused(self._cache)
        return failed

    def _fetch(self, key: str, is_right: ContentCheck) -> bool:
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
        return _Lease(self._bucket, key, self._lease_s)


def _version(described: dict[str, Any]) -> str:
    return str(described["ETag"]).strip('"')


def _age_s(response: dict[str, Any]) -> float:
    date = response["ResponseMetadata"]["HTTPHeaders"].get("date")
    now = parsedate_to_datetime(date).timestamp() if date else time.time()
    return float(now - response["LastModified"].timestamp())


def _status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def _holder_of(found: _Object | None) -> str | None:
    try:
        lease = orjson.loads(found.data if found else b"")
        return str(lease["holder"]) if found and lease["holder"] and found.age_s <= lease["lease_s"] else None
    except (ValueError, KeyError, TypeError):
        return None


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
