"""Put requests into batches: within the budget, in chunks that fit, the intent journalled first."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Set
from itertools import count
from typing import IO

from drivebench_pipeline.config.models import BedrockEntry, HostedModel
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import cost, retries
from drivebench_pipeline.models.batches.pending import reconcile, service_for
from drivebench_pipeline.models.batches.records import (
    Batch,
    Closure,
    Failure,
    Intent,
    Submission,
    all_batches,
    item_id,
    new_batch_id,
)
from drivebench_pipeline.models.batches.service import recent_batches, room, says_full
from drivebench_pipeline.models.budget import Budget, run_started_at
from drivebench_pipeline.models.cost import Account
from drivebench_pipeline.models.hosted.base import BYTES_PER_MB
from drivebench_pipeline.models.hosted.failures import NotFoundError
from drivebench_pipeline.models.requests import (
    Reply,
    Request,
    RequestError,
    Requests,
    ThrottledError,
    UnansweredError,
)
from drivebench_pipeline.models.sending import by_group
from drivebench_pipeline.project import Project

MAX_SUBMISSIONS = 3
_ENVELOPE_BYTES = 100


def submit(project: Project, entry: HostedModel, account: Account, requests: Requests) -> dict[str, Reply]:
    """Submit requests, and return a reply for each. Those too few for a batch have none, and are sent live.

    Those that find the provider's queue full are pending in no batch, and a later call submits them.
    """
    affordable, replies = _within_budget(project, account, requests)
    waiting, limits = list(affordable.items()), service_for(project, entry).provider.limits
    while len(waiting) >= limits.batch_min_requests:
        batches = _batches_of(project, account)
        if limits.pending_batches and sum(b.closure is None for b in batches) >= limits.pending_batches:
            reason = (
                "as many batches are pending as `limits.pending_batches` allows. The other requests are "
                "submitted as those end."
            )
            return replies | {
                key: Reply("deferred", key, reason=reason, severity="warning") for key, _ in waiting
            }
        if not (most := room(project, batches, limits)):
            return replies | {key: Reply("pending", key) for key, _ in waiting}
        with tempfile.TemporaryFile() as lines:  # Images make a batch too large for memory.
            chunk = _Chunk(project, entry, account, lines)
            n_taken = chunk.fill(waiting, most, replies)
            if 0 < len(chunk.requests) < limits.batch_min_requests:
                break
            replies |= chunk.submit() if chunk.requests else {}
        waiting = waiting[n_taken:]
        project.on_progress(
            f"Submitting batches for {account.label}", len(affordable) - len(waiting), len(affordable)
        )
    if isinstance(entry, BedrockEntry) and entry.small_batches == "defer":
        reason = (
            f"a batch needs {limits.batch_min_requests} requests. Set `small_batches: live` to send fewer "
            "without a batch."
        )
        return {key: Reply("deferred", key, reason=reason) for key, _ in waiting} | replies
    return replies


def given_up(project: Project, keys: Set[str]) -> dict[str, Reply]:
    """Errors for what failed in batches for good, or too often. `--retry-failed` forgives earlier runs."""
    history: dict[str, list[tuple[float, Failure]]] = defaultdict(list)
    for batch in all_batches(project):
        if (closure := batch.closure) is None or not (failed := closure.failures.keys() & keys):
            continue
        if not project.options.retry_failed or batch.intent.created_at >= run_started_at(project):
            for key in failed:
                history[key].append((closure.closed_at, closure.failures[key]))
    replies = {}
    for key, failures in history.items():
        _, last = max(failures, key=lambda failure: failure[0])
        if not last.transient or len(failures) >= MAX_SUBMISSIONS:
            replies[key] = Reply("error", key, reason=f"{last.reason}; `run --retry-failed` submits it again")
    return replies


class _Chunk:
    """The requests of one batch, and their lines."""

    def __init__(self, project: Project, entry: HostedModel, account: Account, lines: IO[bytes]) -> None:
        self._project, self._account, self._lines = project, account, lines
        self._service = service_for(project, entry)
        self._provider = self._service.provider
        self._family = new_batch_id()
        self.requests: dict[str, Request] = {}

    def fill(self, waiting: list[tuple[str, Request]], most: int, replies: dict[str, Reply]) -> int:
        """Take as many as fit, and return how many. Those that cannot be sent get an error in `replies`."""
        limits = self._provider.limits
        room_bytes = limits.batch_mb * BYTES_PER_MB - _ENVELOPE_BYTES
        most = min(most, len(waiting))
        if 0 < len(waiting) - most < limits.batch_min_requests:  # Leave enough for the last batch.
            most = min(most, max(len(waiting) - limits.batch_min_requests, limits.batch_min_requests))
        for n_taken, (key, request) in enumerate(waiting[:most]):
            try:
                body = self._provider.serialised(self._service.adapted(request))
                line = self._service.line(item_id(self._family, len(self.requests)), body)
                if len(line) > room_bytes:
                    raise RequestError("it is larger than `limits.batch_mb`", transient=False)
            except RequestError as error:
                replies[key] = Reply("error", key, reason=str(error))
                continue
            if self._lines.tell() + len(line) > room_bytes:
                return n_taken
            self._lines.write(line)
            self.requests[key] = request
        return most

    def submit(self) -> dict[str, Reply]:
        try:
            clue = self._service.patiently(lambda: self._service.prepare(self._family, self._lines))
            self._create(clue)
        except NotFoundError as error:
            remedy = f"{error.remedy} If the server has no batch API, remove `batch`."
            raise InputError(error.where, error.problem, remedy) from None
        except RequestError as error:
            reason = f"its batch was not accepted: {error}"
            return {key: Reply("error", key, reason=reason) for key in self.requests}
        return {key: Reply("pending", key) for key in self.requests}

    def _create(self, clue: str) -> None:
        """Create the batch. Unless the provider plainly refused, its list is consulted before a retry."""
        for attempt in count(1):
            batch = Batch(self._project, new_batch_id(self._family))
            batch.record(self._intent(clue))
            try:
                self._project.lake.store.check_locks()  # Whoever takes them from now on finds the intent.
                provider_id = self._service.create(batch, self._lines)
            except (InputError, RequestError) as error:
                if isinstance(error, RequestError) and _is_queue_full(error, attempt):
                    batch.record(Closure(outcome="queue full"))
                    notice = f"{self._account.name} waits for room in the batch queue: {error}"
                    self._project.on_notice(notice)
                    return
                if _may_have_arrived(error):
                    reconcile(self._project, batch)
                else:
                    batch.record(Closure(outcome="not submitted"))
                if batch.closure is None:
                    return
                if isinstance(error, InputError) or (wait_s := retries.wait_s(error, attempt)) is None:
                    raise
                time.sleep(wait_s)
            else:
                batch.record(Submission(provider_id=provider_id))
                return

    def _intent(self, clue: str) -> Intent:
        account, requests = self._account, self.requests.values()
        return Intent(
            created_at=time.time(),
            stage=account.stage,
            name=account.name,
            source=account.source,
            entry=self._provider.entry,
            price=account.price,
            keys=list(self.requests),
            tasks={key: request.task for key, request in self.requests.items() if request.task},
            typical_input_tokens=sum(cost.input_tokens(r, account.price) for r in requests),
            most_input_tokens=sum(cost.most_input_tokens(r, account.price) for r in requests),
            most_output_tokens=self._provider.max_tokens * len(requests),
            clue=clue,
        )


def _within_budget(
    project: Project, account: Account, requests: Requests
) -> tuple[Requests, dict[str, Reply]]:
    budget = Budget(project, account)
    affordable: dict[str, Request] = {}
    deferred: dict[str, Reply] = {}
    for group in by_group(requests):
        ceiling_usd = sum(account.ceiling_usd(request, batch=True) for request in group.values())
        if budget.covers(ceiling_usd):
            budget.left_usd -= ceiling_usd
            affordable |= group
        else:
            deferred |= {key: Reply("deferred", key, reason=budget.refusal(ceiling_usd)) for key in group}
    return affordable, deferred


def _batches_of(project: Project, account: Account) -> list[Batch]:
    model = account.kind, account.model
    return [b for b in recent_batches(project) if (b.intent.entry.kind, b.intent.entry.model) == model]


def _is_queue_full(error: RequestError, attempt: int) -> bool:
    """Anthropic reports a full queue as a rate limit, which waiting a little does not lift."""
    is_lasting = isinstance(error, ThrottledError) and retries.wait_s(error, attempt) is None
    return is_lasting or says_full(str(error))


def _may_have_arrived(error: InputError | RequestError) -> bool:
    if isinstance(error, InputError | ThrottledError):
        return False
    return error.transient or isinstance(error, UnansweredError)
