"""Commands in processes of their own, which meet a mishap at a chosen change to the lake.

They are forked from a process that has done the imports, which would otherwise take most of the time.
"""

import errno
import multiprocessing
import os
import resource
import signal
import sys
import threading
from dataclasses import dataclass
from itertools import count

from drivebench_pipeline.models import journal
from drivebench_pipeline_tests.support.commands import drivebench
from drivebench_pipeline_tests.support.services import PATIENCE_S

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "drivebench_pipeline.cli.stages",
        "drivebench_pipeline.orchestration.runner",
        "openai",
        "sklearn.cluster",
    ]
)


@dataclass
class Kill:
    delay_s: float
    """So that it may also strike inside a write, a request or Dagster's database."""

    def __call__(self, root):
        threading.Timer(self.delay_s, os.kill, (os.getpid(), signal.SIGKILL)).start()


def fill_every_disk(root):
    """The kernel refuses every further byte, to Python, SQLite and DuckDB alike."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    _no_space(root)


def fill_the_projects_disk(root):
    def refuse(event, arguments):
        if event == "open" and str(arguments[0]).startswith(str(root)) and "w" in str(arguments[1]):
            _no_space(arguments[0])

    sys.addaudithook(refuse)
    _no_space(root)


def fill_the_lakes_disk(root):
    fill_the_projects_disk(root / "lake")


def _no_space(path):
    """The change at which a disk fills is the first to fail. Which would come next is a matter of timing."""
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))


class Command:
    """With no mishap, it just runs beside the test."""

    def __init__(self, root, *arguments, mishap=None, at=0, within="lake"):
        self._results, sender = _FORKS.Pipe(duplex=False)
        plan = root, arguments, mishap, at, within, dict(os.environ), journal._FULL_SEGMENT_REPLIES, sender
        self._process = _FORKS.Process(target=_run, args=plan)
        self._process.start()
        sender.close()

    def is_running(self):
        return self._process.is_alive()

    def result(self):
        """What it printed and its status; None if it was killed."""
        try:
            assert self._results.poll(10 * PATIENCE_S)
            return self._results.recv()
        except EOFError:
            self._process.join()
            assert self._process.exitcode == -signal.SIGKILL
            return None
        finally:
            self._process.kill()
            self._process.join()
            self._results.close()


def _run(root, arguments, mishap, at, within, environment, full_segment, sender):
    os.environ.update(environment)
    journal._FULL_SEGMENT_REPLIES = full_segment
    changes = count(1)

    def watch(event, details):
        changed = details[1] if event == "os.rename" else details[0] if event == "os.remove" else ""
        if str(changed).startswith(str(root / within)) and next(changes) == at:
            mishap(root)

    sys.addaudithook(watch)
    sender.send(drivebench(root, *arguments))
