"""The `spending` table: the journal, without its texts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import Problem, Row, Table, Task
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit, per_name
from drivebench_pipeline.models.budget import receipt_costs
from drivebench_pipeline.models.cost import PRICES_NAME, price_tables
from drivebench_pipeline.models.journal import Journal, Receipt, journal_summary, open_journal
from drivebench_pipeline.models.servers import hosted_entries
from drivebench_pipeline.project import Context, Project, service


class Payment(Row):
    """One billed request."""

    time: str = Field(description="When the request was sent or its batch submitted: ISO 8601, in UTC.")
    stage: str = Field(description="The stage that asked.")
    task: Task | None = Field(
        default=None,
        description="A question, the observed trajectory or a counterfactual one. Null for judges, "
        "readers and authors, and for replies in the journal's first format.",
    )
    model: str = Field(description="The name of the model or judge in the configuration at that time.")
    provider: str = Field(description="The entry's kind, such as `openai`.")
    provider_model: str = Field(description="What the provider calls the model.")
    source: str = Field(description="The source for which it was first asked.")
    request_key: str = Field(description="The hash of the request's content, under which it is journalled.")
    ending: Literal["complete", "refused", "truncated", "malformed", "unanswered"] = Field(
        description="How the reply ended. An `unanswered` request counts at the most it can cost."
    )
    input_tokens: int = Field(
        description="Input tokens that were neither read from a cache nor written to one."
    )
    output_tokens: int = Field(description="Output tokens, hidden reasoning included.")
    cache_read_tokens: int = Field(description="Input tokens read from the provider's prompt cache.")
    cache_write_tokens: int = Field(description="Input tokens written to the provider's prompt cache.")
    tokens_estimated: bool = Field(description="Whether the counts are ours, the provider having given none.")
    cost_usd: float | None = Field(
        description="At the price when it was sent, else today's; null without one, 0 for local models."
    )
    batch: bool = Field(description="Whether it went through a batch API.")
    batch_id: str | None = Field(description="The provider's id of that batch.")


SPENDING = Table(
    "spending",
    Payment,
    "One row per billed request, from the journal. Rows stay when their model or source is removed.",
    key=("time", "request_key"),
    main=True,
    partition_by=(),
)


class SpendingStage(Stage[None]):
    """Lists the journal's payments, and warns of those that are lost, unpriced or repeated."""

    name = "spending"
    version = 1
    partitioning = per_name("project", lambda project: [""])
    writes = (SPENDING,)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        n_replies, checksum = _bills(inputs).summary()
        if not n_replies:
            return {}
        given = {name: [entry.model, entry.price] for _, name, entry in hosted_entries(inputs) if entry.price}
        return {
            "journal": [n_replies, checksum],
            "prices": [given, price_tables(inputs)],
            "budget": inputs.config.budget_usd is not None,
        }

    def units(self, inputs: Inputs) -> Iterable[Unit[None]]:
        return [Unit((), self.settings(inputs), None)]

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        rows = [_payment(receipt, cost_usd) for receipt, cost_usd in _bills(inputs).costs()]
        problems = [
            *_damage(inputs),
            *_uncounted(inputs, rows),
            *_repeated(_bills(inputs).journal().receipts),
        ]
        return Result((), {SPENDING: rows}, problems)


class _Bills:
    """What this stage needs of the journal, as it is at each call."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def summary(self) -> tuple[int, str]:
        return journal_summary(self._project.lake.store)

    def journal(self) -> Journal:
        return open_journal(self._project)

    def costs(self) -> list[tuple[Receipt, float | None]]:
        return receipt_costs(self._project)


@service
def _bills(project: Project) -> _Bills:
    return _Bills(project)


def _payment(receipt: Receipt, cost_usd: float | None) -> Payment:
    return Payment(
        time=datetime.fromtimestamp(receipt.sent_at, UTC).isoformat(timespec="microseconds"),
        stage=receipt.stage,
        task=receipt.task,
        model=receipt.name,
        provider=receipt.kind,
        provider_model=receipt.model,
        source=receipt.source,
        request_key=receipt.key,
        ending=receipt.ending,
        **vars(receipt.usage),
        tokens_estimated=receipt.tokens_estimated,
        cost_usd=cost_usd,
        batch=receipt.batch is not None,
        batch_id=receipt.batch,
    )


def _damage(project: Context) -> Iterable[Problem]:
    for key, n_lost in _bills(project).journal().damaged.items():
        message = (
            f"This journal file is damaged and has lost {n_lost} of its replies. They are missing from "
            "`spending`, and are requested again when needed. Restore the file from a backup if you have one."
        )
        yield Problem(item=key, severity="warning", message=message)


def _uncounted(project: Context, rows: list[Payment]) -> Iterable[Problem]:
    if project.config.budget_usd is not None:
        for model, count in Counter(row.provider_model for row in rows if row.cost_usd is None).items():
            message = f"`budget_usd` leaves out {count} replies without a price. Give one in {PRICES_NAME}."
            yield Problem(item=model, severity="warning", message=message)


def _repeated(receipts: Iterable[Receipt]) -> Iterable[Problem]:
    payments = Counter((receipt.name, receipt.key) for receipt in receipts if not receipt.was_killed)
    for model, count in Counter(model for (model, _), n in payments.items() if n > 1).items():
        message = (
            f"{count} requests were sent more than once, after a dropped connection or with --retry-failed. "
            "Each payment is counted."
        )
        yield Problem(item=model, severity="warning", message=message)
