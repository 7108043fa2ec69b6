"""The event loop on which a project's providers live.

It has a thread of its own, so an interrupt never strikes between a reply's arrival and its storage, and
callers may have a loop already, as notebooks do.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from drivebench_pipeline.project import Project, service

T = TypeVar("T")

_TICK_S = 0.1


class _BackgroundLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="requests", daemon=True)
        self._thread.start()
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    async def in_callers_thread(self, function: Callable[[], T]) -> T:
        """Have the thread that waits in `run` call a function. What that raises interrupts the work."""
        result: Future[T] = Future()

        def call() -> None:
            if result.set_running_or_notify_cancel():
                result.set_result(function())

        self._calls.put(call)
        return await asyncio.wrap_future(result)

    def run(
        self,
        work: Coroutine[Any, Any, T],
        tick: Callable[[], None] = lambda: None,
        wind_down: Callable[[], None] | None = None,
    ) -> T:
        """Wait for the work, calling `tick` now and then. An interrupt cancels it and lets it clean up.

        With `wind_down`, the first interrupt calls that on the loop and waits on, and only a second cancels.
        """
        ended = threading.Event()
        tasks: list[asyncio.Task[T]] = []

        def start() -> None:
            tasks.append(self._loop.create_task(work))
            tasks[0].add_done_callback(lambda _: ended.set())
            tasks[0].add_done_callback(lambda _: self._calls.put(lambda: None))  # It wakes the caller.

        self._loop.call_soon_threadsafe(start)
        try:
            while not ended.is_set():
                with contextlib.suppress(queue.Empty):
                    self._calls.get(timeout=_TICK_S)()
                tick()
        except BaseException:
            try:
                if wind_down:
                    self._loop.call_soon_threadsafe(wind_down)
                    ended.wait()
            finally:
                self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
                ended.wait()
            raise
        return tasks[0].result()

    def close(self) -> None:
        self.run(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@service
def loop_of(project: Project) -> _BackgroundLoop:
    """Return the project's event loop, which ends when the project is closed."""
    loop = _BackgroundLoop()
    project.resources.callback(loop.close)
    return loop
