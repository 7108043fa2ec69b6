"""Send requests live, sample by sample within the budget. A slot frees once its reply is durable."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import cost
from drivebench_pipeline.models.budget import Budget, InFlight
from drivebench_pipeline.models.cost import Account
from drivebench_pipeline.models.journal import Receipt, open_journal
from drivebench_pipeline.models.requests import (
    Provider,
    Reply,
    Request,
    RequestError,
    Requests,
    UnansweredError,
    UnreachableError,
    Usage,
)
from drivebench_pipeline.models.retries import Attempts, Health
from drivebench_pipeline.models.servers import place_of
from drivebench_pipeline.project import Project


@dataclass
class Connection:
    """A provider, with what the run has learnt about it."""

    provider: Provider
    health: Health
    overrun: float | None = None
    """The largest ratio of a reply's cost to its ceiling, at least 1. None before the first reply."""
    unanswered: dict[str, Reply] = field(default_factory=dict)
    """By key. They may have been billed, so this run does not send them again."""


def by_group(requests: Requests) -> list[dict[str, Request]]:
    """Split requests by sample, keeping their order."""
    groups: dict[str, dict[str, Request]] = {}
    for key, request in requests.items():
        groups.setdefault(request.group, {})[key] = request
    return list(groups.values())


class _GroupCommit:
    """Saves receipts in as few writes as it can: those that arrive during one write share the next."""

    def __init__(self, save: Callable[[list[Receipt]], None]) -> None:
        self._save = save
        self._arrived: list[Receipt] = []
        self._n_added = self._n_durable = 0
        self._turn = asyncio.Lock()
        self._writing: asyncio.Future[None] | None = None

    async def add(self, receipt: Receipt) -> None:
        self._arrived.append(receipt)
        self._n_added += 1
        await self.flush()

    async def flush(self) -> None:
        wanted = self._n_added
        async with self._turn:
            while self._n_durable < wanted:
                if self._writing is None or self._writing.done():
                    self._writing = asyncio.ensure_future(self._write())
                await asyncio.shield(self._writing)

    async def _write(self) -> None:
        receipts = list(self._arrived)
        await asyncio.to_thread(self._save, receipts)
        del self._arrived[: len(receipts)]
        self._n_durable += len(receipts)


class _Slots(asyncio.Semaphore):
    """A semaphore whose size can change. A slot that is in use is given up when it is released."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = self._wanted = size

    def grow_to(self, size: int) -> None:
        self._wanted = size
        while self.size < size:
            self.size += 1
            super().release()

    async def resize(self, size: int) -> None:
        self.grow_to(size)
        while self.size > size and not self.locked():
            await self.acquire()
            self.size -= 1

    def release(self) -> None:
        if self.size > self._wanted:
            self.size -= 1
        else:
            super().release()


class Sender:
    """Sends one call's requests. `replies` fills as they end."""

    def __init__(
        self, project: Project, connection: Connection, account: Account, budget: Budget, n_slots: int
    ) -> None:
        self._connection, self._account, self._where = connection, account, place_of(project, account.name)
        self.journal, self._budget = open_journal(project), budget
        self._check_locks, self._in_flight = project.lake.store.check_locks, InFlight(project.lake.store)
        self._commit = _GroupCommit(self._store)
        self._announce = _GroupCommit(lambda _: self._in_flight.save())
        self._slots = _Slots(n_slots)
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping = asyncio.Event()
        self._fatal: Exception | None = None
        self._unstored: InputError | None = None
        """The journal's own error. It comes before any other, as it says what became of the replies."""
        self.replies: dict[str, Reply] = {}

    async def send(self, requests: Requests) -> None:
        """Send the requests.

        A fatal error starts nothing new, and is raised once the requests in flight have been stored.
        """
        try:
            for group in by_group(requests):
                async with self._slots:  # Samples wait their turn, so few have images in memory at once.
                    if self._stopping.is_set():
                        break
                await self._start(group)
            if self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self._commit.flush()
            await self._abandon()
        if error := self._unstored or self._fatal:
            raise error

    def stop(self) -> None:
        """Start nothing new. `send` returns when the requests in flight have been stored."""
        self._stopping.set()
        self._slots.grow_to(self.n_slots + 1)  # What waits for a slot needs one to find that out.

    @property
    def n_slots(self) -> int:
        """The most requests that it can have in flight now."""
        return self._slots.size

    async def resize(self, n_slots: int) -> None:
        """Take more slots at once, or give some up as their requests end."""
        if not self._stopping.is_set():
            await self._slots.resize(n_slots)

    def _store(self, receipts: list[Receipt]) -> None:
        try:
            self.journal.append(receipts)
        except InputError as error:
            self._unstored = self._unstored or error
            raise

    async def _abandon(self) -> None:
        """Journal as in doubt the paid requests that were cancelled on their way."""
        if self._account.is_paid:
            with contextlib.suppress(InputError):  # Its request has failed for that already.
                await self._announce.flush()
            await asyncio.to_thread(self.journal.append, list(self._in_flight.receipts.values()))
            await asyncio.to_thread(self._in_flight.discard)

    async def _start(self, group: Requests) -> None:
        limited = self._budget.left_usd < math.inf
        ceilings = {k: self._account.ceiling_usd(r, batch=False) if limited else 0 for k, r in group.items()}
        if not await self._wait_for_room(sum(ceilings.values())):
            reason = self._budget.refusal(sum(ceilings.values()) * (self._connection.overrun or 1))
            self.replies |= {key: Reply("deferred", key, reason=reason) for key in group}
            return
        leaders: dict[str | None, asyncio.Task[None]] = {}
        for key, request in group.items():
            reserved_usd = ceilings[key] * (self._connection.overrun or 1)
            self._budget.left_usd -= reserved_usd
            leader = leaders.get(request.cached_prefix)
            task = asyncio.create_task(self._serve(key, request, leader, ceilings[key], reserved_usd))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            if request.cached_prefix:
                leaders.setdefault(request.cached_prefix, task)
        await asyncio.sleep(0)

    async def _wait_for_room(self, ceiling_usd: float) -> bool:
        """Under a limit the first sample goes alone, to show whether this server keeps to the ceilings."""
        while True:
            overrun = self._connection.overrun
            fits = self._budget.covers(ceiling_usd * (overrun or 1))
            if not self._tasks or (fits and (overrun or not ceiling_usd)):
                return fits
            await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)

    async def _serve(
        self, key: str, request: Request, leader: asyncio.Task[None] | None, ceiling: float, reserved: float
    ) -> None:
        if leader:  # Its prefix can be read from the cache only once the first reply has begun.
            await asyncio.wait([leader])
        async with self._slots:
            try:
                self.replies[key] = await self._try(key, request, ceiling)
            except Exception as error:
                self._fatal = self._fatal or error
                self.stop()
            self._budget.left_usd += reserved

    async def _try(self, key: str, request: Request, ceiling_usd: float) -> Reply:
        health, attempts = self._connection.health, Attempts()
        while key not in self._connection.unanswered:
            while health.pause_s > 0 and not self._stopping.is_set():
                await self._sleep(health.pause_s)
            if reason := "the run is stopping" if self._stopping.is_set() else health.reason_to_skip():
                return Reply("error", key, reason=reason)
            if self._budget.needs_consent:
                return Reply("deferred", key, reason=self._budget.refusal(ceiling_usd))
            self._check_locks()
            sent_at = time.time()
            try:
                async with self._on_its_way(key, request, sent_at):
                    return await self._exchange(key, request, ceiling_usd, sent_at)
            except UnansweredError as error:
                reply = await self._record_doubt(key, request, str(error), sent_at)
                wait_s = health.failed(error, attempts)
                if wait_s is None or (ceiling_usd and self._budget.left_usd < 0):
                    self._connection.unanswered[key] = reply
                    break
            except UnreachableError as error:
                if (wait_s := health.failed(error, attempts)) is None:
                    remedy = "Check `base_url` and that the server is running. The replies so far are kept."
                    raise InputError(self._where, str(error), remedy) from None
            except RequestError as error:
                if (wait_s := health.failed(error, attempts)) is None:
                    return Reply("error", key, reason=str(error))
            await self._sleep(wait_s)
        return self._connection.unanswered[key]

    @contextlib.asynccontextmanager
    async def _on_its_way(self, key: str, request: Request, sent_at: float) -> AsyncIterator[None]:
        """Keep a paid request written down until its outcome is known. A cancelled one stays."""
        receipts, is_cancelled = self._in_flight.receipts, False
        try:
            if self._account.is_paid:
                receipts[key] = self._account.in_doubt(key, request, "the run was interrupted", sent_at)
                await self._announce.add(receipts[key])
            try:
                yield
            except asyncio.CancelledError:
                is_cancelled = True
                raise
        finally:
            if not is_cancelled:
                receipts.pop(key, None)

    async def _exchange(self, key: str, request: Request, ceiling_usd: float, sent_at: float) -> Reply:
        connection = self._connection
        completion = await connection.provider.send(request)
        connection.health.replied()
        unreported = completion.usage == Usage()
        typical = cost.input_tokens(request, self._account.price) if unreported else 0
        receipt = self._account.receipt(key, completion, typical, sent_at, None, request.task)
        self._budget.spend(receipt.cost_usd or 0)
        if ceiling_usd and receipt.cost_usd is not None:
            connection.overrun = max(connection.overrun or 1, receipt.cost_usd / ceiling_usd)
        await self._commit.add(receipt)
        return receipt.reply

    async def _record_doubt(self, key: str, request: Request, why: str, sent_at: float) -> Reply:
        """Where requests cost money, an unanswered one counts in full, and no run repeats it unasked."""
        receipt = self._account.in_doubt(key, request, why, sent_at)
        if not self._account.is_paid:
            return Reply("error", key, reason=why)
        self._budget.spend(receipt.cost_usd or 0)
        await self._commit.add(receipt)
        return receipt.reply

    async def _sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)
