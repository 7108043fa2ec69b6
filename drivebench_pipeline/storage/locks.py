"""Locks between processes, and who may write to a lake at once."""

import contextlib
import math
import os
import socket
import sys
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

if TYPE_CHECKING:
    from drivebench_pipeline.storage.store import Store

_FIRST_PAUSE_S = 0.02

_GATE = "_meta/writer.lock"
"""A lone writer holds it throughout; a sharing step only while it signs in."""
_STEPS = "_meta/locks/steps"
_TURNS = "_meta/locks/turns"
_GATE_PATIENCE_S = 10.0


class BusyError(Exception):
    """Another process held a lock for longer than the caller would wait."""


class LockWait:
    """How a process waits for a lock: with growing pauses, and for at most `patience_s`."""

    def __init__(self, on_wait: Callable[[], None] = lambda: None, patience_s: float = math.inf) -> None:
        self._on_wait, self._deadline = on_wait, time.monotonic() + patience_s
        self._pause_s = 0.0

    def until(self, attempt: Callable[[], bool], longest_pause_s: float) -> None:
        """Repeat an attempt until it succeeds, or raise `BusyError`."""
        while not attempt():
            if time.monotonic() >= self._deadline:
                raise BusyError
            if not self._pause_s:
                self._on_wait()
            self._pause_s = min(self._pause_s * 1.5 or _FIRST_PAUSE_S, longest_pause_s)
            time.sleep(self._pause_s)


def this_process() -> str:
    """Describe this process to those who wait, with its command but no other argument, as they may be
    private.
    """
    command = [
        Path(sys.argv[0]).name.replace("__main__.py", "drivebench"),
        *filter(str.isalpha, sys.argv[1:2]),
    ]
    since = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    return f"`{' '.join(command)}` (process {os.getpid()} on {socket.gethostname()}, since {since})"


class Lock(ABC):
    """A lock between processes, which its holder's death releases.

    It is re-entrant for whoever has this object.
    """

    longest_pause_s: float

    def __init__(self) -> None:
        self._depth = 0

    @property
    def is_ours(self) -> bool:
        return self._depth > 0

    def try_acquire(self) -> bool:
        """Take the lock if it is free, and say whether it is now ours."""
        if self.is_ours or self._take():
            self._depth += 1
        return self.is_ours

    def release(self) -> None:
        """Undo one `try_acquire`."""
        self._depth -= 1
        if not self._depth:
            self._give_back()

    @contextlib.contextmanager
    def held(self, waiting: LockWait | None = None) -> Iterator[None]:
        """Wait for the lock, and hold it for the block."""
        (waiting or LockWait()).until(self.try_acquire, self.longest_pause_s)
        try:
            yield
        finally:
            self.release()

    @abstractmethod
    def holder(self) -> str | None:
        """Who holds it, in words; None if nobody does. Asking writes nothing."""

    @abstractmethod
    def check(self) -> None:
        """Raise `InputError` if it was ours and has been taken away."""

    @abstractmethod
    def _take(self) -> bool: ...

    @abstractmethod
    def _give_back(self) -> None: ...


class FolderLock(Lock):
    """A lock on a file, with a note beside it that says who holds it."""

    longest_pause_s = 0.1

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._note = path, path.with_name(f".{path.name}.holder")
        self._lock = FileLock(path, thread_local=False)

    def holder(self) -> str | None:
        if not self.is_ours:
            if not self._path.exists():
                return None
            with contextlib.suppress(Timeout), FileLock(self._path, blocking=False):
                return None
        with contextlib.suppress(OSError):
            return self._note.read_text(encoding="utf-8", errors="replace") or "another process"
        return "another process"

    def check(self) -> None:
        """The operating system takes it only from the dead."""

    def _take(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        with contextlib.suppress(OSError):
            self._note.write_text(this_process(), encoding="utf-8", errors="replace")
        return True

    def _give_back(self) -> None:
        with contextlib.suppress(OSError):
            self._note.unlink()
        self._lock.release()


class WriterLock:
    """Decides who may write to a lake: one process alone, or several steps with partitions of their own.

    Only a lone writer deletes files, so a sharing step can read whatever was current when it began.
    """

    def __init__(self, store: "Store") -> None:
        self._store, self._gate = store, store.lock(_GATE)
        self.is_alone = False
        self.step = ""
        """The key of this process's lock, while it is a sharing step."""

    @property
    def is_shared(self) -> bool:
        return bool(self.step)

    @contextmanager
    def alone(self, waiting: LockWait | None = None) -> Iterator[None]:
        """Be the only writer. It is re-entrant, and no new sharing step begins while it waits."""
        if self.is_shared:
            raise RuntimeError("A sharing step cannot wait to be alone")
        waiting, was_alone = waiting or LockWait(), self.is_alone
        with self._gate.held(waiting):
            waiting.until(lambda: was_alone or self._steps_have_ended(), self._gate.longest_pause_s)
            self.is_alone = True
            try:
                yield
            finally:
                self.is_alone = was_alone

    @contextmanager
    def shared(self, waiting: LockWait | None = None) -> Iterator[None]:
        """Write beside other sharing steps."""
        key = f"{_STEPS}/{uuid.uuid4().hex}.lock"
        step = self._store.lock(key)
        with ExitStack() as signed_in:
            with self._gate.held(waiting):
                signed_in.enter_context(step.held())
                self._gate.check()  # After a stall, a lone writer may have begun without seeing this step.
            self.step = key
            try:
                yield
            finally:
                self.step = ""

    @contextmanager
    def alone_if_last(self) -> Iterator[bool]:
        """Yield True, as the only writer, to the last of the sharing steps that end; else False."""
        try:
            LockWait(patience_s=_GATE_PATIENCE_S).until(self._gate.try_acquire, self._gate.longest_pause_s)
        except BusyError:
            yield False
            return
        try:
            is_last = self._steps_have_ended()
            with self.alone() if is_last else nullcontext():
                yield is_last
        finally:
            self._gate.release()

    def turn(self, name: str) -> AbstractContextManager[None]:
        """Be the only sharing step that does a named thing. A lone writer need not ask."""
        return self._store.lock(f"{_TURNS}/{name}.lock").held() if self.is_shared else nullcontext()

    def holders(self) -> list[str]:
        """Whoever is writing now, in words."""
        locks = [self._gate, *map(self._store.lock, self._store.list(_STEPS))]
        return [holder for lock in locks if (holder := lock.holder())]

    def has_ended(self, step: str) -> bool:
        """Whether another step has ended. Its lock is taken, so one that was only stalled cannot go on."""
        if is_free := (lock := self._store.lock(step)).try_acquire():
            lock.release()
        return is_free

    def _steps_have_ended(self) -> bool:
        have_ended = True
        for key in self._store.list(_STEPS):
            if self.has_ended(key):
                self._store.delete(key)
            else:
                have_ended = False
        return have_ended
