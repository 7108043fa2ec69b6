"""A user's fault runs in this process, where it must neither hang nor end the audit."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from drivebench_pipeline.faults import Injector, Values


class FaultError(BaseException):
    """No `Exception`: neither the fault's own handlers nor the simulator's should take it."""


def guarded(arguments: Mapping[str, Any], timeout_s: float) -> Injector:
    """An injector that raises `FaultError` for whatever a user's fault does wrong."""
    if ":" not in arguments.get("kind", ""):
        return Injector(**arguments)
    with _guarding(timeout_s):
        return _Guarded(timeout_s, **arguments)


class _Guarded(Injector):
    def __init__(self, timeout_s: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeout_s = timeout_s

    def observe(self, observation: Values) -> Values:
        return self._call(super().observe, observation)

    def act(self, t_s: float, control: Values) -> Values:
        return self._call(super().act, t_s, control)

    def _call(self, hook: Callable[..., Values], *arguments: Any) -> Values:
        with _guarding(self._timeout_s):
            return hook(*arguments)


@contextmanager
def _guarding(timeout_s: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise FaultError(f"The fault was stopped after {timeout_s:g} s.")

    has_signals = threading.current_thread() is threading.main_thread()
    if has_signals:
        handler, timer = signal.signal(signal.SIGALRM, stop), signal.setitimer(signal.ITIMER_REAL, timeout_s)
    try:
        yield
    except (Exception, SystemExit) as error:
        raise FaultError(f"The fault raised {error!r:.300}.") from None
    finally:
        if has_signals:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, *timer)
