"""A user's policy, in a process of its own, so that a hang or a hard crash costs one route."""

import base64
import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import IO, Any

import orjson

from drivebench_pipeline.closed_loop.rollouts.interface import PolicyObservation
from drivebench_pipeline.closed_loop.rollouts.rollout import PolicyError, SetUpError
from drivebench_pipeline.config.models import PythonEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.local.launching import Launch, launch_of
from drivebench_pipeline.models.local.protocol import Message, Process, ProcessError, is_greeting
from drivebench_pipeline.project import Project

ENTRY_POINT_GROUP = "drivebench.policies"
_LONGEST_ERROR = 300


def policy_launch(project: Project, policy: str, options: Mapping[str, Any], files: Sequence[Path]) -> Launch:
    """Work out how to start a policy. A file is looked for from the current folder, then the project's."""
    where, installed = f"policy {policy!r}", entry_points(group=ENTRY_POINT_GROUP)
    module, colon, attribute = policy.rpartition(":")
    if policy in installed.names:
        policy = f"{installed[policy].module}:{installed[policy].attr}"
    elif not colon:
        remedy = (
            f"Write builtin, `file.py:name`, `package.module:name` or an entry point of {ENTRY_POINT_GROUP}."
        )
        raise InputError(where, "is unknown", remedy)
    elif module.endswith(".py") and Path(module).is_file():
        policy = f"{Path(module).absolute()}:{attribute}"
    listed = [str(path.absolute()) for path in files]
    try:
        return launch_of(
            project, PythonEntry(kind="python", model=policy, options=dict(options), files=listed)
        )
    except InputError as error:
        is_about_config = error.where.startswith(str(project.config_path))
        raise InputError(where if is_about_config else error.where, error.problem, error.remedy) from None


class _PlugInPolicy:
    """A policy's process. It starts when it is first asked, and again after it had to be stopped."""

    def __init__(self, launch: Launch, root: Path, log: IO[bytes], timeouts_s: tuple[float, float]) -> None:
        self._start = partial(Process, launch.argv, root, log)
        self._start_timeout_s, self._timeout_s = timeouts_s
        self._process: Process | None = None
        self._cannot_start: str | None = None
        self._numbers = itertools.count(1)

    def __call__(self, observation: PolicyObservation) -> Message:
        number = next(self._numbers)
        images = [
            image | {"data": base64.b64encode(image["data"]).decode()} for image in observation["images"]
        ]
        line = orjson.dumps(observation | {"id": number, "images": images}, option=orjson.OPT_APPEND_NEWLINE)
        try:
            reply = self._started().exchange(line, lambda reply: reply.get("id") == number, self._timeout_s)
        except ProcessError as error:
            self.stop()
            raise PolicyError(str(error)) from None
        if reply.get("error"):
            raise PolicyError(f"raised {str(reply['error'])[:_LONGEST_ERROR]}")
        return reply

    def _started(self) -> Process:
        """One that cannot start is not waited for again on every route."""
        if self._process is None and self._cannot_start is None:
            self._process = self._start()
            try:
                self._process.exchange(b"", is_greeting, self._start_timeout_s)
            except ProcessError as error:
                self._cannot_start = f"did not start: it {error}"
                self.stop()
        if self._process is None:
            raise SetUpError(self._cannot_start)
        return self._process

    def stop(self, *, ask_first: bool = False) -> None:
        if self._process:
            self._process.stop(ask_first=ask_first)
            self._process = None


@contextlib.contextmanager
def serving(
    launch: Launch, root: Path, log: Path, timeouts_s: tuple[float, float]
) -> Iterator[_PlugInPolicy]:
    """Yield a policy that runs in its own process, and adds what it prints to the log.

    `timeouts_s` are for starting and for each reply.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab", buffering=0) as opened:
        policy = _PlugInPolicy(launch, root, opened, timeouts_s)
        try:
            yield policy
        finally:
            policy.stop(ask_first=True)
