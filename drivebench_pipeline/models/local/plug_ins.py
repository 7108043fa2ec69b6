"""The providers for the user's own code: processes that are restarted when they fail, or a callable."""

import asyncio
import itertools
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from queue import LifoQueue
from typing import IO, Any

from drivebench_pipeline.config.models import CallableEntry, PlugInEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.event_loop import loop_of
from drivebench_pipeline.models.images import PictureCache
from drivebench_pipeline.models.local import protocol
from drivebench_pipeline.models.local.launching import Launch
from drivebench_pipeline.models.local.protocol import Process, ProcessError
from drivebench_pipeline.models.local.worker import PROTOCOL, reply_line
from drivebench_pipeline.models.requests import Completion, Provider, Request, RequestError
from drivebench_pipeline.project import LOG_FOLDER, Project, service

CallableModel = Callable[[dict[str, Any]], str | dict[str, Any]]


@service
def held_models(project: Project) -> dict[str, CallableModel]:
    """The callables that this run was given, by the `revision` of their entries."""
    return {}


class CallableProvider(Provider):
    """Calls a model that is held in memory. It does so in the caller's thread, since PyTorch keeps the
    device, `no_grad` and autocast by thread.
    """

    concurrency = 1

    def __init__(self, project: Project, entry: CallableEntry) -> None:
        self._project, self._entry, self._pictures = project, entry, PictureCache()

    @property
    def why_absent(self) -> str | None:
        if self._entry.revision in held_models(self._project):
            return None
        return (
            "this model was passed to `evaluate` in Python, so a run cannot load it. To finish, call "
            '`evaluate` again with `if_exists="resume"`.'
        )

    def identity(self) -> object:
        return [self._entry.kind, self._entry.revision, protocol.generation_settings(self._entry)]

    async def send(self, request: Request) -> Completion:
        model = held_models(self._project)[self._entry.revision]
        line = protocol.request_line(0, request, self._pictures.load(request.pictures), self._entry)
        reply = await loop_of(self._project).in_callers_thread(partial(reply_line, model, json.loads(line)))
        try:
            return protocol.completion_of(json.loads(reply), request)
        except ValueError as error:
            raise RequestError(f"the callable {error}", transient=False) from None


class PlugInProvider(Provider):
    """Sends requests to up to `concurrency` processes of one plug-in."""

    def __init__(self, project: Project, entry: PlugInEntry, launch: Launch) -> None:
        self._project, self._root, self._entry, self._launch = project, project.root, entry, launch
        self._log_path = LOG_FOLDER / f"plug-in-{fingerprint(launch.label)[:8]}.log"
        self.concurrency = entry.concurrency
        self._threads = ThreadPoolExecutor(entry.concurrency)
        self._idle: LifoQueue[Process | None] = LifoQueue()
        for _ in range(entry.concurrency):
            self._idle.put(None)
        self._started: set[Process] = set()
        self._numbers = itertools.count(1)
        self._pictures = PictureCache()
        self._closing = False

    def identity(self) -> object:
        return [self._launch.identity, self._entry.revision, protocol.generation_settings(self._entry)]

    async def send(self, request: Request) -> Completion:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._answer, request)

    @cached_property
    def _log(self) -> IO[bytes]:
        (self._root / LOG_FOLDER).mkdir(parents=True, exist_ok=True)
        (self._root / self._log_path).unlink(missing_ok=True)
        return (self._root / self._log_path).open("ab", buffering=0)

    def _answer(self, request: Request) -> Completion:
        self._launch.check_unchanged()
        number = next(self._numbers)
        line = protocol.request_line(number, request, self._pictures.load(request.pictures), self._entry)
        process = self._idle.get()
        try:
            if process is None or not process.is_running:
                self._stop(process)
                process = self._start()
            reply = process.exchange(line, partial(protocol.is_reply_to, number), self._entry.timeout_s)
            return protocol.completion_of(reply, request)
        except (ProcessError, ValueError) as error:
            if isinstance(error, ProcessError):
                self._stop(process)
            raise RequestError(f"the plug-in {error}; see {self._log_path}", transient=False) from None
        finally:
            self._idle.put(process)

    def _start(self) -> Process:
        """A process that has greeted us. One that cannot start would fail every request alike."""
        label = self._launch.label
        if "_log" not in vars(self):
            self._project.on_notice(f"Loading {label}. What it prints goes to {self._log_path}.")
        try:
            process = Process(self._launch.argv, self._root, self._log)
        except (OSError, ValueError) as error:
            raise InputError(label, f"cannot be started ({error})", "Check the command.") from None
        self._started.add(process)
        if self._closing:
            process.interrupt()
        try:
            version = process.exchange(b"", protocol.is_greeting, self._entry.start_timeout_s)["protocol"]
        except ProcessError as error:
            self._stop(process)
            remedy = (
                f'See {self._log_path}. When the command is ready, it must print and flush {{"protocol": 1}}.'
            )
            raise InputError(label, f"did not start: it {error}", remedy) from None
        if str(version) != str(PROTOCOL):
            self._stop(process)
            raise InputError(label, f"speaks protocol {version!r}", f"This drivebench speaks {PROTOCOL}.")
        return process

    def _stop(self, process: Process | None) -> None:
        if process in self._started:
            self._started.remove(process)
            process.stop(ask_first=False)

    async def close(self) -> None:
        self._closing = True
        for process in list(self._started):
            process.interrupt()
        self._threads.shutdown(cancel_futures=True)
        while self._started:
            self._started.pop().stop(ask_first=True)
        if "_log" in vars(self):
            self._log.close()
