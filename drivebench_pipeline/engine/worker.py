"""A worker process: it opens its parent's project, and calls the functions that it is sent."""

import dataclasses
import math
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import IO

from drivebench_pipeline.config.schema import Config
from drivebench_pipeline.engine.memory import collect_rarely
from drivebench_pipeline.project import Project, RunOptions

_PROGRESS_INTERVAL_S = 0.2


def send(pipe: IO[bytes], message: object) -> None:
    """Write a message to a pipe. It is pickled twice, so that the reading thread need import nothing."""
    pickle.dump(pickle.dumps(message, pickle.HIGHEST_PROTOCOL), pipe)
    pipe.flush()


def listen(pipe: IO[bytes], deliver: Callable[[bytes], object]) -> None:
    """Deliver each message from a pipe. Returns when the other process has ended, however it ended."""
    try:
        while True:
            deliver(pickle.load(pipe))
    except (EOFError, OSError, pickle.UnpicklingError):
        return


def serve() -> None:
    """Answer the calls that arrive on standard input, until the parent ends."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def follow_parent() -> None:
        listen(sys.stdin.buffer, inbox.put)
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    collect_rarely()
    project, last_round = None, None
    try:
        while True:
            try:
                root, options, config, this_round, function, arguments = pickle.loads(inbox.get())
                if project is None:
                    project = _open(root, options, config, replies)
                elif this_round != last_round:
                    project.lake.reload()
                last_round = this_round
                send(replies, ("done", function(project, *arguments)))
            except Exception as error:
                send(replies, ("failed", _portable(error)))
    finally:
        os._exit(1)


def _open(root: Path, options: RunOptions, config: Config, replies: IO[bytes]) -> Project:
    """With the parent's configuration, whatever the file says by now. Only the parent may pay."""
    project = Project(root, dataclasses.replace(options, may_request=False), config)
    last_told = -math.inf

    def tell(_: str, done: int, total: int) -> None:
        nonlocal last_told
        if total and time.monotonic() - last_told > _PROGRESS_INTERVAL_S:
            last_told = time.monotonic()
            send(replies, ("progress", (done, total)))

    project.on_progress = tell
    return project


def _portable(error: Exception) -> Exception:
    """The error with its traceback, in a form that the parent can unpickle."""
    story = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker process:\n{story}")
    return error


if __name__ == "__main__":
    serve()
