"""Who may write to a lake: one process alone, or several steps that each commit partitions of their own.

Only a lone writer deletes files, so a sharing step can read whatever was current when it began.
"""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING

from drivebench_pipeline.storage.locks import BusyError, Waiting

if TYPE_CHECKING:
    from drivebench_pipeline.storage.store import Store

_GATE = "_meta/writer.lock"
"""A lone writer holds it throughout; a sharing step only while it signs in."""
_STEPS = "_meta/locks/steps"
_TURNS = "_meta/locks/turns"
_GATE_PATIENCE_S = 10.0


class WriterLock:
    def __init__(self, store: "Store") -> None:
        self._store, self._gate = store, store.lock(_GATE)
        self.is_alone = self.is_shared = False

    @contextmanager
    def alone(self, waiting: Waiting | None = None) -> Iterator[None]:
        """Re-entrant. While it waits for the sharing steps to end, no new one begins."""
        if self.is_shared:
            raise RuntimeError("A sharing step cannot wait to be alone")
        waiting, was_alone = waiting or Waiting(), self.is_alone
        with self._gate.held(waiting):
            waiting.until(lambda: was_alone or self._steps_have_ended(), self._gate.longest_pause_s)
            self.is_alone = True
            try:
                yield
            finally:
                self.is_alone = was_alone

    @contextmanager
    def shared(self, waiting: Waiting | None = None) -> Iterator[None]:
        key = f"{_STEPS}/{uuid.uuid4().hex}.lock"
        step = self._store.lock(key)
        with ExitStack() as signed_in:
            with self._gate.held(waiting):
                signed_in.enter_context(step.held())
                self._gate.check()  # After a stall, a lone writer may have begun without seeing this step.
            self.is_shared = True
            try:
                yield
            finally:
                self.is_shared = False

    @contextmanager
    def alone_if_last(self) -> Iterator[bool]:
        """For a step that has ended. If others are still writing, the last of them gets True."""
        try:
            Waiting(patience_s=_GATE_PATIENCE_S).until(self._gate.try_acquire, self._gate.longest_pause_s)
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

    def _steps_have_ended(self) -> bool:
        """Takes the locks of ended steps away, so that one which was only stalled cannot go on."""
        have_ended = True
        for key in self._store.list(_STEPS):
            if (step := self._store.lock(key)).try_acquire():
                step.release()
                self._store.delete(key)
            else:
                have_ended = False
        return have_ended
