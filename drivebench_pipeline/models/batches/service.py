"""What each provider's batch API must do, and how much to submit when its queue has been full."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, takewhile
from typing import IO, Any, Generic, TypeVar

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import retries
from drivebench_pipeline.models.batches.records import Batch, Failure, all_batches, open_batches
from drivebench_pipeline.models.budget import run_started_at
from drivebench_pipeline.models.hosted.base import (
    HostedProvider,
    ServiceLimits,
    check_reply_size,
    parse_json,
    too_late,
)
from drivebench_pipeline.models.requests import Request, RequestError, UnansweredError, UnreachableError
from drivebench_pipeline.project import Project

T = TypeVar("T")
H = TypeVar("H", bound=HostedProvider[Any])

CANCELLED = Failure(reason="its batch was cancelled", transient=False)
EXPIRED = Failure(reason="it expired in its batch", transient=True)
MISSING = Failure(reason="its batch returned no readable result for it", transient=True)
FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 600.0
_REMEMBERED_S = 24 * 3600
_FULL = re.compile(r"token_limit_exceeded|enqueued token|ServiceQuotaExceeded", re.IGNORECASE)


@dataclass(frozen=True)
class Status:
    """A batch's state at the provider."""

    state: str
    """In the provider's own word."""
    ended: bool
    of_the_rest: Failure = field(default_factory=lambda: MISSING)
    """What became of the items that have no result."""
    found_no_room: bool = False
    """Whether it failed only because the provider's queue was full. Nothing was billed."""


@dataclass(frozen=True)
class BatchItem:
    """One line of a batch's results: a failure, or else a billed reply."""

    id: object
    payload: object = None
    failure: Failure | None = None


@dataclass(frozen=True)
class Search:
    """What the provider's list says about an intent whose submission was never confirmed."""

    found: str | None = None
    possible: tuple[str, ...] = ()
    """Batches that might be it."""


class BatchService(ABC, Generic[H]):
    """One provider's batch API. Methods raise `RequestError` and `InputError`, as `Provider.send` does."""

    def __init__(self, provider: H) -> None:
        self.provider = provider

    def adapted(self, request: Request) -> Request:
        """The request without what this provider's batches do not take."""
        return request

    @abstractmethod
    def line(self, item_id: str, body: bytes) -> bytes:
        """One request as it stands in the batch's file."""

    @abstractmethod
    def prepare(self, batch_id: str, lines: IO[bytes]) -> str:
        """Do what comes before creation and is safe to repeat. Returns the intent's clue."""

    @abstractmethod
    def create(self, batch: Batch, lines: IO[bytes]) -> str:
        """Create the batch, which is the one step that costs money. Returns the provider's id."""

    @abstractmethod
    def search(self, batch: Batch, others: set[str]) -> Search:
        """Look for a batch on the provider's list. `others` are known to belong to other intents."""

    @abstractmethod
    def status(self, provider_id: str) -> Status:
        """Ask how a batch stands."""

    @abstractmethod
    def items(self, provider_id: str) -> Iterator[BatchItem]:
        """Download the results of a batch that has ended."""

    @abstractmethod
    def cancel(self, provider_id: str) -> None:
        """Ask the provider to stop a batch."""

    def results(self, chunks: Iterable[bytes], echoed_bytes: float = 0) -> Iterator[object]:
        """Parse the lines of a download. A broken one is None.

        Each has a reply's deadline and size limit, to which come the `echoed_bytes` of a line that repeats
        its request.
        """
        provider = self.provider
        n_left = max(provider.limits.batch_requests, provider.documented_limits.batch_requests)
        rest, n_bytes, since = bytearray(), 0, time.monotonic()
        for chunk in chain(chunks, [b"\n"]):
            ended, newline, begun = chunk.rpartition(b"\n")
            lines = [line for line in (rest + ended).split(b"\n") if line.strip()] if newline else []
            if newline:
                rest.clear()
            rest += begun
            if (n_left := n_left - len(lines)) < 0:
                raise UnansweredError("its results have more lines than any batch", transient=False)
            if lines:
                yield from (parse_json(bytes(line)) for line in lines)
                n_bytes, since = len(rest), time.monotonic()
                continue
            check_reply_size((n_bytes := n_bytes + len(chunk)) - echoed_bytes)
            if time.monotonic() - since > provider.entry.timeout_s:
                raise too_late(provider.entry)

    def patiently(self, call: Callable[[], T]) -> T:
        """Retry a call that is safe to repeat."""
        attempts = count(1)
        while True:
            try:
                return call()
            except RequestError as error:
                wait_s = retries.wait_s(error, next(attempts))
                if wait_s is None and isinstance(error, UnreachableError):
                    remedy = "Check `base_url` and the network. Pending batches are kept."
                    raise InputError(self.provider.where, str(error), remedy) from None
                if wait_s is None:
                    raise
            time.sleep(wait_s)


def says_full(message: str) -> bool:
    """Whether a provider's message says that its queue of batches is full."""
    return bool(_FULL.search(message))


def recent_batches(project: Project) -> list[Batch]:
    """List the batches that are pending, or that were collected or refused within a day."""
    closed = [batch for batch in all_batches(project) if _is_refused(batch) or _is_collected(batch)]
    return open_batches(project) + [b for b in closed if time.time() - _closed_at(b) < _REMEMBERED_S]


def room(project: Project, batches: Sequence[Batch], limits: ServiceLimits) -> int:
    """How many requests one model's next batch may hold, given its recent ones. 0 means to wait.

    No provider says how much room there is, so it is told from the batches that were taken and refused.

    After a refusal, each batch that ends lets two more in. A batch that was refused with none of ours in the
    queue may be too large by itself, so the next is half its size, and sizes double again as batches end.
    """
    if not (refused := list(filter(_is_refused, batches))):
        return limits.batch_requests
    last = max((batch.intent for batch in refused), key=lambda intent: intent.created_at)
    pending = [batch for batch in batches if batch.closure is None]
    ended = [b for b in batches if _is_collected(b) and _closed_at(b) > last.created_at]
    since = [batch for batch in (*pending, *ended) if batch.intent.created_at > last.created_at]
    if (pending and len(since) >= 2 * len(ended)) or pause_s(project, batches) > 0:
        return 0
    was_alone, half = len(since) == len(pending) + len(ended), len(last.keys) // 2
    if was_alone and half >= limits.batch_min_requests:
        return min(half << len(ended), limits.batch_requests)
    return limits.batch_requests


def pause_s(project: Project, batches: Sequence[Batch]) -> float:
    """What is left of the pause after a refusal. It grows with each that this run has met in a row."""
    own = [batch for batch in batches if batch.closure and batch.intent.created_at >= run_started_at(project)]
    closed = sorted(own, key=_closed_at, reverse=True)
    if not (in_a_row := list(takewhile(_is_refused, closed))):
        return 0
    whole_s = min(FIRST_PAUSE_S * 1.5 ** min(len(in_a_row) - 1, 50), LONGEST_PAUSE_S)
    return max(_closed_at(in_a_row[0]) + whole_s - time.time(), 0)


def _is_refused(batch: Batch) -> bool:
    return batch.closure is not None and batch.closure.outcome == "queue full"


def _is_collected(batch: Batch) -> bool:
    return batch.closure is not None and batch.closure.outcome == "collected"


def _closed_at(batch: Batch) -> float:
    return batch.closure.closed_at if batch.closure else 0
