"""The provider for `transformers` models: concurrent requests are gathered into batches, device by device."""

import asyncio
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from drivebench_pipeline.adaptation.folders import first_line, is_downloaded
from drivebench_pipeline.adaptation.stages import by_path
from drivebench_pipeline.config.models import TransformersEntry
from drivebench_pipeline.errors import InputError, require_extra
from drivebench_pipeline.models.local.weights import checkpoint_of
from drivebench_pipeline.models.requests import Completion, Provider, Request, RequestError
from drivebench_pipeline.project import Project

if TYPE_CHECKING:
    from drivebench_pipeline.models.local.generation import Generator

DEFAULT_MAX_TOKENS = 512
_GATHER_S = 0.05
_DECIDING = {"dtype", "processor", "min_pixels", "max_pixels", "max_tokens", "repetition_penalty"}

Waiting = tuple[Request, "asyncio.Future[Completion]"]


class TransformersProvider(Provider):
    """Answers requests with one copy of the model on each device."""

    def __init__(self, project: Project, entry: TransformersEntry) -> None:
        self._project, entry = project, by_path(project, entry)
        self.max_tokens = entry.max_tokens or DEFAULT_MAX_TOKENS
        self._entry = entry.model_copy(update={"max_tokens": self.max_tokens})
        self._checkpoint = checkpoint_of(project, entry)
        self._devices: Sequence[str | None] = entry.devices or [None]
        self.concurrency = entry.batch_size * len(self._devices)
        self._queue: asyncio.Queue[Waiting] = asyncio.Queue()
        self._servers: list[asyncio.Task[None]] = []
        self._generators: dict[int, Generator] = {}
        self._loading, self._closing = threading.Lock(), threading.Event()

    def identity(self) -> object:
        entry = self._entry
        sampling = [entry.temperature, entry.seed] if entry.temperature else None
        settings = entry.model_dump(include=_DECIDING, exclude_none=True)
        return [entry.kind, self._checkpoint.identity, settings, sampling]

    async def send(self, request: Request) -> Completion:
        if not self._servers:
            self._servers = [asyncio.create_task(self._serve(index)) for index in range(len(self._devices))]
        reply: asyncio.Future[Completion] = asyncio.get_running_loop().create_future()
        self._queue.put_nowait((request, reply))
        return await reply

    async def _serve(self, index: int) -> None:
        while True:
            batch = [await self._queue.get()]
            await asyncio.sleep(_GATHER_S)
            while len(batch) < self._entry.batch_size and not self._queue.empty():
                batch.append(self._queue.get_nowait())
            batch = [(request, reply) for request, reply in batch if not reply.done()]
            if not batch:
                continue
            outcomes = await asyncio.to_thread(self._run, index, [request for request, _ in batch])
            for (_, reply), outcome in zip(batch, outcomes, strict=True):
                if reply.done():
                    continue
                if isinstance(outcome, Exception):
                    reply.set_exception(outcome)
                else:
                    reply.set_result(outcome)

    def _run(self, index: int, requests: list[Request]) -> Sequence[Completion | Exception]:
        """A batch that fails, for lack of memory or for one bad request, is tried again one by one."""
        try:
            return self._generator(index).generate(requests)
        except InputError as error:
            return [error] * len(requests)
        except Exception as error:
            if len(requests) > 1:
                return [self._run(index, [request])[0] for request in requests]
            return [RequestError(f"the model failed ({first_line(error)})", transient=False)]

    def _generator(self, index: int) -> "Generator":
        if index not in self._generators:
            with self._loading:  # Loading sets process-wide state in PyTorch.
                self._generators[index] = self._load(self._devices[index])
        return self._generators[index]

    def _load(self, device: str | None) -> "Generator":
        name = self._entry.model
        require_extra("local", name)
        commit = self._checkpoint.commit
        verb = "Downloading" if commit and not is_downloaded(name, commit) else "Loading"
        self._project.on_notice(f"{verb} {name}{f' for {device}' if device else ''}.")
        try:
            from drivebench_pipeline.models.local.generation import Generator

            return Generator(self._project, self._checkpoint, self._entry, device, self._closing)
        except InputError:
            raise
        except Exception as error:  # Loading runs the model's own code, and fails in every way.
            problem = f"cannot be loaded{f' on {device}' if device else ''} ({first_line(error)})"
            raise InputError(name, problem, "Check its files, `devices`, `dtype` and `processor`.") from None

    async def close(self) -> None:
        self._closing.set()
        for server in self._servers:
            server.cancel()
        await asyncio.gather(*self._servers, return_exceptions=True)
        self._generators.clear()
