"""Tell the user on standard error what is being done, whenever nothing has been printed for a while.

A command or a call of the Python API opens `showing`, and any code may then call `update`. A thread does the
showing, so that work which never reports, such as a long query, is not silent either.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from drivebench_pipeline.domain.text import inert

T = TypeVar("T")

QUIET_VARIABLE = "DRIVEBENCH_NO_PROGRESS"
FIRST_AFTER_S = 1.0
"""The silence after which progress appears. Starting Python takes most of another second."""
_LINE_EVERY_S, _SAME_LINE_EVERY_S, _TICK_S = 15, 60, 0.2


class _Display:
    """A bar in a terminal, and an occasional line in a log."""

    def __init__(self, label: str, on_notice: Callable[[str], None], may_draw: bool) -> None:
        self.text, self.done, self.total, self.on_notice = label, 0, 0, on_notice
        self.lock, self.ended = threading.RLock(), threading.Event()
        self._started = self._printed = time.monotonic()
        self._last_line: str | None = None
        self._stream, console = sys.stderr, Console(stderr=True)
        self._draws = may_draw and console.is_interactive
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        self._bar = Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty())
        self._bar.add_task(label, total=None)

    def hide(self) -> None:
        """Take the bar away until the next silence."""
        self._printed = time.monotonic()
        if self._bar.live.is_started:
            self._bar.stop()

    def follow(self) -> None:
        """Show the latest state until the work ends."""
        with suppress(OSError):  # Work goes on when its log is full or closed.
            while not self.ended.wait(_TICK_S):
                with self.lock:
                    if not self.ended.is_set() and time.monotonic() - self._printed >= FIRST_AFTER_S:
                        self._show()

    def _show(self) -> None:
        line = inert(self.text) + (f": {self.done:,} of {self.total:,}" if self.total else "")
        if self._draws:
            (task,) = self._bar.tasks
            task.description, task.completed, task.total = line, self.done, self.total or None
            self._bar.start()
            return
        wait_s = _SAME_LINE_EVERY_S if line == self._last_line else _LINE_EVERY_S
        if self._last_line is None or time.monotonic() - self._printed >= wait_s:
            self._last_line, self._printed = line, time.monotonic()
            print(f"[{self._printed - self._started:.0f} s] {line}", file=self._stream, flush=True)


_displays: list[_Display] = []
"""Only the last one is told anything. There are several if a model's code calls the API."""


@contextmanager
def showing(label: str, on_notice: Callable[[str], None], *, may_draw: bool = True) -> Iterator[None]:
    """Show progress, under this label until another is given, and pass notices on."""
    _displays.append(display := _Display(label, on_notice, may_draw))
    if not os.environ.get(QUIET_VARIABLE):
        threading.Thread(target=display.follow, daemon=True).start()
    try:
        yield
    finally:
        _end(display)
        _displays.remove(display)


def update(label: str, done: int = 0, total: int = 0) -> None:
    """Say what is being done, and how much of it if the total is known."""
    for display in _displays[-1:]:
        display.text, display.done, display.total = label, done, total


@contextmanager
def doing(label: str) -> Iterator[None]:
    """Show this label, and afterwards the one from before."""
    before = [(display.text, display.done, display.total) for display in _displays[-1:]]
    update(label)
    yield
    for state in before:
        update(*state)


def counting(label: str, items: Collection[T]) -> Iterator[T]:
    """Go through the items, showing how many are done."""
    with doing(label):
        for done, item in enumerate(items):
            update(label, done, len(items))
            yield item


def notice(text: str) -> None:
    """Tell the user something at once, such as what a run is waiting for."""
    for display in _displays[-1:]:
        display.on_notice(text)


@contextmanager
def paused() -> Iterator[None]:
    """Show no progress while something else is printed, or the user is asked."""
    for display in _displays[-1:]:
        with display.lock:
            display.hide()
            yield
            display.hide()
        return
    yield


def stop() -> None:
    """Show no more progress in this command, as when a server is ready."""
    for display in _displays[-1:]:
        _end(display)


def _end(display: _Display) -> None:
    with display.lock:
        display.ended.set()
        display.hide()
