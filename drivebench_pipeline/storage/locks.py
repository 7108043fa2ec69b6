"""Locks between processes, which a holder's death releases."""

import contextlib
import math
import os
import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

_FIRST_PAUSE_S = 0.02


class BusyError(Exception):
    """Another process held a lock for longer than the caller would wait."""


class Waiting:
    """The pauses between attempts at something that another process holds."""

    def __init__(self, on_wait: Callable[[], None] = lambda: None, patience_s: float = math.inf) -> None:
        self._on_wait, self._deadline = on_wait, time.monotonic() + patience_s
        self._pause_s = 0.0

    def until(self, attempt: Callable[[], bool], longest_pause_s: float) -> None:
        while not attempt():
            if time.monotonic() >= self._deadline:
                raise BusyError
            if not self._pause_s:
                self._on_wait()
            self._pause_s = min(self._pause_s * 1.5 or _FIRST_PAUSE_S, longest_pause_s)
            time.sleep(self._pause_s)


def this_process() -> str:
    """For those who wait. Of the arguments only the command is given, as the rest may be private."""
    command = [
        Path(sys.argv[0]).name.replace("__main__.py", "drivebench"),
        *filter(str.isalpha, sys.argv[1:2]),
    ]
    since = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    return f"`{' '.join(command)}` (process {os.getpid()} on {socket.gethostname()}, since {since})"


class Lock(ABC):
    """Re-entrant for whoever has this object."""

    longest_pause_s: float

    def __init__(self) -> None:
        self._depth = 0

    @property
    def is_ours(self) -> bool:
        return self._depth > 0

    def try_acquire(self) -> bool:
        self._depth += self.is_ours or self._take()
        return self.is_ours

    def release(self) -> None:
        self._depth -= 1
        if not self._depth:
            self._give_back()

    @contextlib.contextmanager
    def held(self, waiting: Waiting | None = None) -> Iterator[None]:
        (waiting or Waiting()).until(self.try_acquire, self.longest_pause_s)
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
