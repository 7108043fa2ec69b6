"""What a user can do with pending batches."""

from dataclasses import dataclass
from datetime import UTC, datetime

from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.models.batches.records import Batch, Closure, Submission, all_batches, open_batches
from drivebench_pipeline.models.batches.services import service_holding
from drivebench_pipeline.models.budget import current_prices
from drivebench_pipeline.models.requests import RequestError
from drivebench_pipeline.project import Project

UNCONFIRMED = "unconfirmed"
SUBMITTED = "submitted"


@dataclass(frozen=True)
class PendingBatch:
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


def _state(project: Project, batch: Batch, poll: bool) -> str:
    if batch.provider_id is None:
        return UNCONFIRMED
    try:
        return service_holding(project, batch).status(batch.provider_id).state if poll else SUBMITTED
    except InputError as error:
        return f"{SUBMITTED} ({error.problem})"
    except RequestError as error:
        return f"{SUBMITTED} ({error})"


def cancel_batch(project: Project, batch_id: str) -> None:
    """It stays pending until a run collects it, since the items already done are billed."""
    batch = _pending(project, batch_id)
    if (provider_id := batch.provider_id) is None:
        raise InputError(f"batch {batch.id}", "was never confirmed", "`drivebench run` looks for it first.")
    service = service_holding(project, batch)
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
            raise InputError(
                f"batch {batch.id}", f"is known to be {batch.provider_id}", "Nothing needs settling."
            )
        if any(other.provider_id == provider_id for other in all_batches(project)):
            raise InputError(provider_id, "belongs to another batch of this project", "Check the id.")
        service = service_holding(project, batch)
        try:
            service.patiently(lambda: service.status(provider_id))
        except (InputError, RequestError) as error:
            said = error.problem if isinstance(error, InputError) else error
            raise InputError(
                provider_id, f"cannot be looked up ({said})", "Check the id and the key."
            ) from None
        batch.record(Submission(provider_id=provider_id))


def forget_batch(project: Project, batch_id: str) -> None:
    """Stop waiting for a batch. The next run submits its requests again."""
    with project.lake.store.writers.alone():
        _pending(project, batch_id).record(Closure(outcome="forgotten"))


def _pending(project: Project, batch_id: str) -> Batch:
    """By our id or the provider's."""
    batches = open_batches(project)
    for batch in batches:
        if batch_id in (batch.id, batch.provider_id):
            return batch
    raise InputError(
        f"batch {batch_id}", "is not pending", suggest(batch_id, [batch.id for batch in batches])
    )
