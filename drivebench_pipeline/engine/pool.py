"""A project's worker processes.

They are fresh interpreters joined by pipes. A fork would be unsafe beside the threads of Arrow, DuckDB and
boto3, and `multiprocessing` refuses to start from a daemonic process, which a Celery worker may be.
"""

import contextlib
import math
import os
import pickle
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from drivebench_pipeline.engine import worker
from drivebench_pipeline.engine.processes import ChildProcess
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project, service

T = TypeVar("T")

_MOST_BY_DEFAULT = 8
_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
"""Of cgroups 2 and 1. Without a limit, the quota is `max` or -1."""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Inbox = queue.SimpleQueue[tuple["_Worker", bytes | None]]


def usable_cores() -> int:
    """Count the cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (_CGROUP / name).read_bytes().split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


class _Worker:
    def __init__(self, inbox: Inbox) -> None:
        self._process = ChildProcess.python(["-m", worker.__name__], _ONE_THREAD)  # It ends with its input.
        threading.Thread(target=self._listen, args=[inbox], daemon=True).start()

    def _listen(self, inbox: Inbox) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            worker.listen(pipe, lambda message: inbox.put((self, message)))
        inbox.put((self, None))

    def send(self, message: object) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # Its end is on its way to the inbox.
            worker.send(self._process.stdin, message)

    def stop(self) -> int:
        return self._process.stop_at_once()


class Pool:
    """Worker processes, started when they are first given work and kept for the project's life."""

    def __init__(self, project: Project) -> None:
        self.size = project.config.workers or min(usable_cores(), _MOST_BY_DEFAULT)
        self._project = project
        self._workers: list[_Worker] = []
        self._inbox: Inbox = queue.SimpleQueue()
        self._round = 0
        """A worker looks at the lake again whenever the round is another."""
        project.resources.callback(self.stop)

    @property
    def is_started(self) -> bool:
        return bool(self._workers)

    def run(
        self,
        function: Callable[..., T],
        calls: Sequence[tuple[Any, ...]],
        on_done: Callable[[int, T], None],
        on_progress: Callable[[int, int], None],
    ) -> None:
        """Have `function(project, *arguments)` called for each, on the lake as it is now.

        `on_done` gets each call's number and value, and `on_progress` the sums over the calls under way.
        Whatever is raised, there or here, no worker is left running.
        """
        project, waiting = self._project, deque(enumerate(calls))
        busy: dict[_Worker, int] = {}
        progress: dict[_Worker, tuple[int, int]] = {}
        self._round += 1

        def employ(idle: _Worker) -> None:
            if waiting:
                busy[idle], arguments = waiting.popleft()
                idle.send((project.root, project.options, project.config, self._round, function, arguments))

        try:
            while len(self._workers) < min(self.size, len(calls)):
                self._workers.append(_Worker(self._inbox))
            for idle in self._workers:
                employ(idle)
            while busy:
                sender, message = self._inbox.get()
                if message is None:
                    raise _lost(sender.stop())
                kind, value = pickle.loads(message)
                if kind == "failed":
                    raise value
                progress[sender] = value if kind == "progress" else (0, 0)
                if kind == "done":
                    number = busy.pop(sender)
                    employ(sender)
                    on_done(number, value)
                on_progress(*map(sum, zip(*progress.values(), strict=True)))
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """End every worker. The next work starts new ones."""
        while self._workers:
            self._workers.pop().stop()
        self._inbox = queue.SimpleQueue()


@service
def pool(project: Project) -> Pool:
    """The project's worker processes."""
    return Pool(project)


def _lost(status: int) -> InputError:
    remedy = (
        "If memory ran out, use fewer processes, such as `--workers 1`. The next run keeps what was finished."
    )
    return InputError("workers", f"a worker process ended with status {status}", remedy)
