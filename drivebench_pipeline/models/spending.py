"""The `spending` table: the journal, without its texts.

Each indexed segment of the journal has a partition of its own, which later payments leave alone. The main
partition has the other payments, and the warnings.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import Problem, Row, Table, Task
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.refresh import refresh
from drivebench_pipeline.engine.stage import Result, Stage, Unit, per_name
from drivebench_pipeline.models.budget import cost_today, current_prices, unsettled
from drivebench_pipeline.models.cost import PRICES_NAME, price_tables
from drivebench_pipeline.models.journal import (
    Journal,
    Receipt,
    has_full_segments,
    journal_summary,
    open_journal,
)
from drivebench_pipeline.models.journal_index import add_up
from drivebench_pipeline.models.servers import hosted_entries
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.storage.manifests import Partition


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
        if segment := inputs.partition.block:
            prices, journal = current_prices(inputs), _bills(inputs).journal
            unpriced = [total for total in journal.totals_in(segment) if total.cost_usd is None]
            return {
                "copies": journal.copies_in(segment),
                "prices": [prices(t.name, t.model) for t in unpriced],
            }
        n_replies, checksum = _bills(inputs).summary()
        if not n_replies:
            return {}
        given = {name: [entry.model, entry.price] for _, name, entry in hosted_entries(inputs) if entry.price}
        segments = _bills(inputs).indexed()
        return {
            "journal": [n_replies, checksum, *segments],
            "prices": [given, price_tables(inputs)],
            "budget": inputs.config.budget_usd is not None,
        }

    def units(self, inputs: Inputs) -> Iterable[Unit[None]]:
        return [Unit((), self.settings(inputs), None)]

    def compute(self, inputs: Inputs, units: Sequence[Unit[None]]) -> Iterable[Result]:
        prices, journal = current_prices(inputs), _bills(inputs).journal
        if segment := inputs.partition.block:
            n_done = sum(name > segment for name in journal.indexed)
            inputs.on_progress("Listing the journal's payments", n_done, len(journal.indexed))
            rows = [_payment(r, cost_today(prices, r)) for r in journal.receipts_in(segment)]
            return [Result((), {SPENDING: rows}, state="done" if segment in journal.indexed else "retry")]
        in_doubt = _bills(inputs).in_doubt()
        rows = [_payment(r, cost_today(prices, r)) for r in (*journal.receipts_in(None), *in_doubt)]
        problems = [*_damage(journal), *_uncounted(inputs, in_doubt), *_repeated(journal)]
        return [Result((), {SPENDING: rows}, problems)]


def refresh_spending(project: Project) -> None:
    """Bring `spending` up to date. The caller writes alone.

    A payment leaves its old partition before it enters another, so that no reader counts it twice.
    """
    stage, segments = SpendingStage(), _bills(project).indexed()
    partitions = [Partition(), *(Partition(block=segment) for segment in reversed(segments))]
    for manifest in project.lake.manifests():
        if manifest.stage == stage.name and manifest.partition.block not in ("", *segments):
            project.lake.drop(manifest)
    for partition in partitions:
        refresh(project, stage, partition)


def latest_payments(project: Project, keys: Set[object]) -> dict[str, Payment]:
    """The last row of `spending` for each of these requests. Only the files that hold one are decoded."""
    lake, found = project.lake, list[Payment]()
    for _, file in lake.files(SPENDING):
        if any(row["request_key"] in keys for row in lake.read_file_columns(file, ["request_key"])):
            found += (row for row in lake.read_file(SPENDING, file) if row.request_key in keys)
    return {row.request_key: row for row in SPENDING.in_order(found)}


class _Bills:
    """What this stage needs of the journal."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def journal(self) -> Journal:
        """As it was at the last call of `indexed` or `in_doubt`."""
        return open_journal(self._project)

    def summary(self) -> tuple[int, str]:
        return journal_summary(self._project.lake.store)

    def indexed(self) -> list[str]:
        return open_journal(self._project).indexed if has_full_segments(self._project.lake.store) else []

    def in_doubt(self) -> list[Receipt]:
        return unsettled(self._project)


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


def _damage(journal: Journal) -> Iterable[Problem]:
    for key, n_lost in journal.damaged.items():
        message = (
            f"This journal file is damaged and has lost {n_lost} of its replies. They are missing from "
            "`spending`, and are requested again when needed. Restore the file from a backup if you have one."
        )
        yield Problem(item=key, severity="warning", message=message)


def _uncounted(project: Context, in_doubt: list[Receipt]) -> Iterable[Problem]:
    if project.config.budget_usd is not None:
        prices, unpriced = current_prices(project), Counter[str]()
        for total in (*_bills(project).journal.totals(), *add_up(in_doubt)):
            if cost_today(prices, total) is None:
                unpriced[total.model] += total.n
        for model, count in unpriced.items():
            message = f"`budget_usd` leaves out {count} replies without a price. Give one in {PRICES_NAME}."
            yield Problem(item=model, severity="warning", message=message)


def _repeated(journal: Journal) -> Iterable[Problem]:
    for model, count in journal.repeated().items():
        message = (
            f"{count} requests were sent more than once, after a dropped connection or with --retry-failed. "
            "Each payment is counted."
        )
        yield Problem(item=model, severity="warning", message=message)
