"""The `spending` table: the journal, without its texts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.engine.stage import Result, Stage, Unit
from drivebench_pipeline.models.budget import receipt_costs
from drivebench_pipeline.models.hosted.entries import hosted_entries
from drivebench_pipeline.models.journal import Receipt, journal_summary, open_journal
from drivebench_pipeline.models.prices import PRICES_NAME, price_tables
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.spending import SPENDING, Payment


class SpendingStage(Stage[None]):
    name = "spending"
    version = 1
    grain = "project"
    writes = (SPENDING,)
    unit_columns = ()
    narrowable = False

    def partitions(self, project: Project, source: str) -> list[Partition]:
        return [Partition()]

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        n_replies, checksum = journal_summary(project.lake.store)
        if not n_replies:
            return {}
        given = {
            name: [entry.model, entry.price] for _, name, entry in hosted_entries(project) if entry.price
        }
        return {
            "journal": [n_replies, checksum],
            "prices": [given, price_tables(project)],
            "budget": project.config.budget_usd is not None,
        }

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[None]]:
        return [Unit((), self.settings(project, partition), None)]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[None]) -> Result:
        rows = [_payment(receipt, cost_usd) for receipt, cost_usd in receipt_costs(project)]
        problems = [*_damage(project), *_uncounted(project, rows), *_repeated(open_journal(project).receipts)]
        return Result((), {SPENDING: rows}, problems)


def _payment(receipt: Receipt, cost_usd: float | None) -> Payment:
    return Payment(
        time=datetime.fromtimestamp(receipt.sent_at, UTC).isoformat(timespec="microseconds"),
        stage=receipt.stage,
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


def _damage(project: Project) -> Iterable[Problem]:
    for key, n_lost in open_journal(project).damaged.items():
        message = (
            f"This journal file is damaged and has lost {n_lost} of its replies. They are missing from "
            "`spending`, and are requested again when needed. Restore the file from a backup if you have one."
        )
        yield Problem(item=key, severity="warning", message=message)


def _uncounted(project: Project, rows: list[Payment]) -> Iterable[Problem]:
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
