"""Put requests into batches: within the budget, in chunks that fit, the intent journalled first."""

import tempfile
import time
from collections import defaultdict
from itertools import count
from typing import Any

from drivebench_pipeline.config.hosted import BedrockEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import retries, tokens
from drivebench_pipeline.models.accounts import Account
from drivebench_pipeline.models.batches.collecting import reconcile
from drivebench_pipeline.models.batches.records import (
    Batch,
    Closure,
    Failure,
    Intent,
    all_batches,
    item_id,
    new_batch_id,
)
from drivebench_pipeline.models.batches.services import service_for
from drivebench_pipeline.models.budget import Budget, run_started_at
from drivebench_pipeline.models.hosted.base import BYTES_PER_MB, HostedProvider
from drivebench_pipeline.models.requests import Reply, Request, RequestError, ThrottledError, UnansweredError
from drivebench_pipeline.models.sending import Requests, by_group
from drivebench_pipeline.project import Project

MAX_SUBMISSIONS = 3
_ENVELOPE_BYTES = 100


def submit(
    project: Project, provider: HostedProvider[Any], account: Account, requests: Requests
) -> dict[str, Reply]:
    """A reply for each request, but for those that are too few for a batch and are to be sent live."""
    replies = _given_up(project, requests)
    budget, affordable = Budget(project), {}
    for group in by_group({key: request for key, request in requests.items() if key not in replies}):
        ceiling_usd = sum(account.ceiling_usd(request, batch=True) for request in group.values())
        if budget.covers(ceiling_usd):
            budget.left_usd -= ceiling_usd
            affordable |= group
        else:
            replies |= {key: Reply("deferred", key, reason=budget.refusal) for key in group}

    waiting, fewest = list(affordable.items()), provider.limits.batch_min_requests
    while len(waiting) >= fewest:
        with _Chunk(project, provider, account) as chunk:
            n_taken = chunk.fill(waiting, replies)
            if len(chunk.requests) < fewest:
                break
            replies |= chunk.submit()
        waiting = waiting[n_taken:]
        label = f"{account.stage} {account.name}/{account.source}"
        project.on_progress(label, len(affordable) - len(waiting), len(affordable))
    if isinstance(provider.entry, BedrockEntry) and provider.entry.small_batches == "defer":
        reason = (
            f"a batch needs {fewest} requests. Set `small_batches: live` to send fewer at the full price."
        )
        replies = {key: Reply("deferred", key, reason=reason) for key, _ in waiting} | replies
    return replies


def _given_up(project: Project, requests: Requests) -> dict[str, Reply]:
    """Errors for what failed for good, or too often. `--retry-failed` forgives what earlier runs sent."""
    since = run_started_at(project) if project.options.retry_failed else 0
    closed = [batch for batch in all_batches(project.lake.store) if not batch.is_open]
    history: dict[str, list[Failure]] = defaultdict(list)
    for batch in sorted(closed, key=lambda batch: batch.closure.closed_at if batch.closure else 0):
        failures = batch.closure.failures if batch.closure else {}
        for key in failures.keys() & requests.keys():
            if not since or batch.intent.created_at >= since:
                history[key].append(failures[key])
    return {
        key: Reply(
            "error", key, reason=f"{failures[-1].reason}; `drivebench run --retry-failed` resubmits it"
        )
        for key, failures in history.items()
        if not failures[-1].transient or len(failures) >= MAX_SUBMISSIONS
    }


class _Chunk:
    """The lines of one batch, kept on disk since images make them large."""

    def __init__(self, project: Project, provider: HostedProvider[Any], account: Account) -> None:
        self._project, self._provider, self._account = project, provider, account
        self._service = service_for(project, provider.entry)
        self._family = new_batch_id()
        self.requests: dict[str, Request] = {}

    def __enter__(self) -> "_Chunk":
        self._lines = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._lines.close()

    def fill(self, waiting: list[tuple[str, Request]], replies: dict[str, Reply]) -> int:
        """Take as many as fit, and return how many. Those that cannot be sent get an error in `replies`."""
        limits = self._provider.limits
        room_bytes = limits.batch_mb * BYTES_PER_MB - _ENVELOPE_BYTES
        most = min(limits.batch_requests, len(waiting))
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
        except RequestError as error:
            return {
                key: Reply("error", key, reason=f"its batch was not accepted: {error}")
                for key in self.requests
            }
        return {key: Reply("pending", key) for key in self.requests}

    def _create(self, clue: str) -> None:
        """Never retried blindly: unless the provider plainly refused, its list is consulted first."""
        for attempt in count(1):
            batch = Batch(self._project.lake.store, new_batch_id(self._family))
            batch.begin(self._intent(clue))
            try:
                provider_id = self._service.create(batch, self._lines)
            except (InputError, RequestError) as error:
                if _may_have_arrived(error):
                    reconcile(self._project, batch)
                else:
                    batch.close(Closure(outcome="not submitted", closed_at=time.time()))
                if batch.is_open:
                    return
                if isinstance(error, InputError) or (wait_s := retries.wait_s(error, attempt)) is None:
                    raise
                time.sleep(wait_s)
            else:
                batch.submitted(provider_id)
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
            typical_input_tokens=sum(tokens.input_tokens(r, account.image_factor) for r in requests),
            most_input_tokens=sum(tokens.most_input_tokens(r, account.image_factor) for r in requests),
            most_output_tokens=self._provider.max_tokens * len(requests),
            clue=clue,
        )


def _may_have_arrived(error: InputError | RequestError) -> bool:
    if isinstance(error, InputError | ThrottledError):
        return False
    return error.transient or isinstance(error, UnansweredError)
