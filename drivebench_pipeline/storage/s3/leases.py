"""A lock as an object that its holder keeps rewriting. One that has stood still for too long may be taken.

Every write is conditional on the one before, so a holder that was only stalled finds out at its next.
"""

import contextlib
import threading
import time
import uuid

import orjson

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.locks import Lock, this_process
from drivebench_pipeline.storage.s3.bucket import Bucket, Object
from drivebench_pipeline.storage.store import ConflictError

_RENEWALS_PER_LEASE = 6


def _holder_of(found: Object | None) -> str | None:
    try:
        lease = orjson.loads(found.data if found else b"")
        return str(lease["holder"]) if found and lease["holder"] and found.age_s <= lease["lease_s"] else None
    except (ValueError, KeyError, TypeError):
        return None


class Lease(Lock):
    longest_pause_s = 1.0

    def __init__(self, bucket: Bucket, key: str, lease_s: float) -> None:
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
                f"this process was silent for over {self._lease_s:g} s, and another has taken its lock",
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
