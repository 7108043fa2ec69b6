"""Pending batches: collect their results into the journal, list them, or cancel them."""

import time
from collections.abc import Set
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from drivebench_pipeline.config.models import HostedModel
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.models.batches.anthropic import AnthropicBatches
from drivebench_pipeline.models.batches.bedrock import BedrockBatches
from drivebench_pipeline.models.batches.openai import OpenAIBatches
from drivebench_pipeline.models.batches.records import Batch, Closure, Submission, all_batches, open_batches
from drivebench_pipeline.models.batches.service import BatchService, Search, Status
from drivebench_pipeline.models.budget import current_prices
from drivebench_pipeline.models.cost import Account
from drivebench_pipeline.models.hosted.failures import NotFoundError
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.providers import make_hosted
from drivebench_pipeline.models.requests import RequestError
from drivebench_pipeline.models.servers import hosted_entries, remember_servers, site_of
from drivebench_pipeline.project import Project, service

_SERVICES: dict[str, type[BatchService[Any]]] = {
    "openai": OpenAIBatches,
    "anthropic": AnthropicBatches,
    "bedrock": BedrockBatches,
}
LISTING_DELAY_S = 15.0
"""How long a batch that was being created at the moment of a crash is given to appear on the list."""
_LONGEST_BATCH_S = 3 * 24 * 3600
UNCONFIRMED = "unconfirmed"
SUBMITTED = "submitted"


@service
def service_for(project: Project, entry: HostedModel) -> BatchService[Any]:
    """Return the batch service of an entry."""
    return _SERVICES[entry.kind](make_hosted(project, entry))


def collect_batches(project: Project) -> int:
    """Collect every finished batch, and return how many are still pending. Hold the lake's writer lock."""
    batches = open_batches(project)
    if not project.options.rehearsal:
        remember_servers(project)  # A server may have moved although no request is due.
        for batch in batches:
            _collect(project, batch)
    return sum(batch.closure is None for batch in batches)


def collect_holding(project: Project, keys: Set[str]) -> set[str]:
    """Collect the finished batches that hold any of these requests, and return those still pending."""
    batches = [batch for batch in open_batches(project) if not keys.isdisjoint(batch.intent.keys)]
    if not project.options.rehearsal:
        for batch in batches:
            _collect(project, batch)
    return {key for batch in batches if batch.closure is None for key in batch.intent.keys if key in keys}


def reconcile(project: Project, batch: Batch) -> None:
    """Find out whether the provider got a batch. With one candidate still running, its results will tell."""
    service = _service_holding(project, batch)
    others = {other.provider_id for other in all_batches(project) if other.provider_id}

    def search() -> Search:
        try:
            return service.patiently(lambda: service.search(batch, others))
        except (NotFoundError, RequestError) as error:
            raise _ambiguous(batch, f"the provider's list cannot be read ({error})") from None

    result = search()
    if result == Search():
        time.sleep(LISTING_DELAY_S)
        result = search()
    if result.found:
        batch.record(Submission(provider_id=result.found))
    elif not result.possible:
        batch.record(Closure(outcome="not submitted"))
    elif len(result.possible) > 1 or time.time() - batch.intent.created_at > _LONGEST_BATCH_S:
        raise _ambiguous(batch, f"it could be {' or '.join(result.possible)}")


@dataclass(frozen=True)
class PendingBatch:
    """A batch that has not been collected, as `drivebench batches` lists it."""

    id: str
    provider_id: str | None
    stage: str
    name: str
    source: str
    provider: str
    requests: int
    submitted_at: str
    max_cost_usd: float | None
    state: str


def list_batches(project: Project, *, poll: bool = False) -> list[PendingBatch]:
    """The batches not yet collected, oldest first. With `poll`, their state is the provider's own word."""
    prices, listed = current_prices(project), []
    for batch in sorted(open_batches(project), key=lambda batch: batch.intent.created_at):
        intent = batch.intent
        price = intent.price or prices(intent.name, intent.entry.model)
        listed.append(
            PendingBatch(
                id=batch.id,
                provider_id=batch.provider_id,
                stage=intent.stage,
                name=intent.name,
                source=intent.source,
                provider=intent.entry.kind,
                requests=len(intent.keys),
                submitted_at=datetime.fromtimestamp(intent.created_at, UTC).isoformat(timespec="seconds"),
                max_cost_usd=intent.ceiling_usd(price) if price else None,
                state=_state(project, batch, poll),
            )
        )
    return listed


def cancel_batch(project: Project, batch_id: str) -> None:
    """Cancel a batch. It stays pending until a run collects it, since the items already done are billed."""
    batch = _pending(project, batch_id)
    if (provider_id := batch.provider_id) is None:
        raise InputError(
            f"batch {batch.id}",
            "was never confirmed",
            "Run `drivebench run` first, which looks for it at the provider.",
        )
    service = _service_holding(project, batch)
    try:
        if not service.patiently(lambda: service.status(provider_id)).ended:
            service.patiently(lambda: service.cancel(provider_id))
    except RequestError as error:
        raise InputError(f"batch {batch.id}", f"was not cancelled ({error})", "Try again later.") from None


def settle_batch(project: Project, batch_id: str, provider_id: str) -> None:
    """Say which of the provider's batches an unconfirmed one is. Its results are still matched by id."""
    with project.lake.store.writers.alone():
        batch = _pending(project, batch_id)
        if batch.provider_id is not None:
            problem = f"is known to be {batch.provider_id}"
            raise InputError(f"batch {batch.id}", problem, "You do not need --settle.")
        if any(other.provider_id == provider_id for other in all_batches(project)):
            raise InputError(provider_id, "belongs to another batch of this project", "Check the id.")
        service = _service_holding(project, batch)
        try:
            service.patiently(lambda: service.status(provider_id))
        except (InputError, RequestError) as error:
            problem = f"cannot be looked up ({_problem(error)})"
            raise InputError(provider_id, problem, "Check the id and the key.") from None
        batch.record(Submission(provider_id=provider_id))


def forget_batch(project: Project, batch_id: str) -> None:
    """Stop waiting for a batch. The next run submits its requests again."""
    with project.lake.store.writers.alone():
        _pending(project, batch_id).record(Closure(outcome="forgotten"))


def _service_holding(project: Project, batch: Batch) -> BatchService[Any]:
    """Return a batch's service: as the entry is now, if that still means it, and else as it was."""

    def meaning(entry: HostedModel) -> list[object]:
        return [entry.kind, entry.model, entry.server or site_of(entry), getattr(entry, "region", None)]

    then = batch.intent.entry
    named = (entry for _, name, entry in hosted_entries(project) if name == batch.intent.name)
    return service_for(project, next((entry for entry in named if meaning(entry) == meaning(then)), then))


def _ambiguous(batch: Batch, why: str) -> InputError:
    intent = batch.intent
    sent = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(intent.created_at))
    return InputError(
        f"batch {batch.id} of {intent.name}",
        f"the submission of {len(intent.keys)} requests at {sent} was never confirmed, and {why}",
        "Look in the provider's console. If it is there, run "
        f"`drivebench batches --settle {batch.id} --as PROVIDER_ID`; if not, "
        f"`drivebench batches --forget {batch.id}`.",
    )


def _collect(project: Project, batch: Batch) -> None:
    if batch.provider_id is None:
        reconcile(project, batch)
    if (provider_id := batch.provider_id) is None:
        return
    service = _service_holding(project, batch)
    try:
        status = service.patiently(lambda: service.status(provider_id))
        if status.found_no_room:
            batch.record(Closure(outcome="queue full"))
        elif status.ended:
            service.patiently(lambda: _store_results(project, service, batch, provider_id, status))
    except RequestError as error:
        if not error.transient:
            raise _uncollectable(batch, str(error), "Run again later.") from None
    except NotFoundError:
        remedy = "Use the key of the account that submitted it."
        raise _uncollectable(batch, "the provider does not know it, or has deleted it", remedy) from None
    except InputError as error:
        raise _uncollectable(batch, f"{error.where}: {error.problem}", error.remedy) from None


def _uncollectable(batch: Batch, why: str, remedy: str) -> InputError:
    return InputError(
        f"batch {batch.provider_id} of {batch.intent.name}",
        f"cannot be collected: {why}",
        f"{remedy} To give it up and pay for its requests again: `drivebench batches --forget {batch.id}`.",
    )


def _store_results(
    project: Project, service: BatchService[Any], batch: Batch, provider_id: str, status: Status
) -> None:
    """Journal a batch's replies, and then close it. A crash in between only repeats the download."""
    intent, keys = batch.intent, batch.keys_by_item
    entry, typical_tokens = intent.entry, intent.typical_input_tokens // len(keys)
    account = Account(intent.stage, intent.name, intent.source, entry.kind, entry.model, intent.price, None)
    receipts, failures = {}, dict.fromkeys(intent.keys, status.of_the_rest)
    for item in service.items(provider_id):
        if (key := keys.get(str(item.id))) is None or key in receipts:
            continue
        if item.failure:
            failures[key] = item.failure
        else:
            completion = service.provider.completion(item.payload)
            receipts[key] = account.receipt(
                key, completion, typical_tokens, intent.created_at, provider_id, intent.tasks.get(key)
            )
            del failures[key]
    journal = open_journal(project)
    journal.append(list(receipts.values()))
    journal.merge()
    batch.record(Closure(outcome="collected", failures=failures))


def _state(project: Project, batch: Batch, poll: bool) -> str:
    if batch.provider_id is None:
        return UNCONFIRMED
    try:
        return _service_holding(project, batch).status(batch.provider_id).state if poll else SUBMITTED
    except (InputError, RequestError) as error:
        return f"{SUBMITTED} ({_problem(error)})"


def _problem(error: InputError | RequestError) -> str:
    return error.problem if isinstance(error, InputError) else str(error)


def _pending(project: Project, batch_id: str) -> Batch:
    """Find a pending batch by our id or the provider's."""
    batches = open_batches(project)
    for batch in batches:
        if batch_id in (batch.id, batch.provider_id):
            return batch
    raise InputError(f"batch {batch_id}", "is not pending", suggest(batch_id, [b.id for b in batches]))
