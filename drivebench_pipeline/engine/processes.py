"""Start and end child processes: workers, plug-ins, simulators and training."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

_GRACE_S = 2.0


class ChildProcess(subprocess.Popen[bytes]):
    """A process in a session of its own, so that Ctrl-C reaches only us, and what it starts ends with it.

    `variables` are added to our environment, and `python_path` goes before its `PYTHONPATH`. Its input and
    output are pipes, unless `options`, which are those of `Popen`, say otherwise.
    """

    def __init__(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None = None,
        python_path: Sequence[str] = (),
        **options: Any,
    ) -> None:
        environment = {**os.environ, **(variables or {})}
        if python_path:
            folders = [*map(os.path.abspath, python_path), environment.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
        super().__init__(argv, env=environment, start_new_session=True, **options)

    @classmethod
    def python(cls, arguments: Sequence[str], variables: Mapping[str, str], **options: Any) -> "ChildProcess":
        """Start our own interpreter, with the modules that we can import."""
        return cls([sys.executable, "-P", *arguments], variables, sys.path, **options)

    def stop(self, *, ask_first: bool = False) -> None:
        """Close its input and end its process group. `ask_first` gives it a moment to end by itself.

        SIGTERM comes before SIGKILL, as `docker run` can pass on only that.
        """
        self._close_input()
        for number in [*([0] if ask_first else []), signal.SIGTERM, signal.SIGKILL]:
            self._signal_group(number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(_GRACE_S)

    def stop_at_once(self) -> int:
        """Kill its process group, and return its exit status."""
        self._signal_group(signal.SIGKILL)
        self._close_input()
        return self.wait()

    def __exit__(self, *_: object) -> None:
        self.stop()
        for pipe in filter(None, (self.stdout, self.stderr)):
            pipe.close()

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _close_input(self) -> None:
        if self.stdin:
            with contextlib.suppress(OSError):
                self.stdin.close()
