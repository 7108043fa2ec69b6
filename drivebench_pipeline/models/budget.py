"""Limits on spending. A request's ceiling is reserved, and written down, before it is sent."""

import contextlib
import math
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

from drivebench_pipeline.config.models import AskedModel, HostedModel, Price
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.batches.records import open_batches
from drivebench_pipeline.models.claims import CLAIMS
from drivebench_pipeline.models.cost import PRICES_NAME, Account, cost_usd, listed_price, price_of
from drivebench_pipeline.models.journal import KILLED, Receipt, open_journal
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, parse_records
from drivebench_pipeline.models.journal_index import Total, add_up
from drivebench_pipeline.models.servers import hosted_entries, place_of
from drivebench_pipeline.project import Context, Project, service
from drivebench_pipeline.storage.store import Store

IN_FLIGHT = f"{JOURNAL}/in-flight"
_MOMENT_S = 0.001
MOST_WITHOUT_CONSENT_USD = 5


class InFlight:
    """One sender's paid requests, written down before they go, so that a kill cannot hide them.

    Each has a receipt in doubt, with the bill that its reply will have.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._key = store, f"{IN_FLIGHT}/{uuid.uuid4().hex}.log"
        self.receipts: dict[str, Receipt] = {}
        """By request key."""

    def save(self) -> None:
        """Replace this sender's file with the receipts as they are now."""
        self._store.put(self._key, dump_records(list(self.receipts.values())))

    def discard(self) -> None:
        """Delete this sender's file."""
        with contextlib.suppress(InputError):  # What the journal has answered does no harm there.
            self._store.delete(self._key)


def settle_kills(project: Project) -> None:
    """Journal what killed runs had in flight, and drop all claims. The caller writes alone."""
    store = project.lake.store
    for key in store.list(CLAIMS):
        store.delete(key)
    if keys := store.list(IN_FLIGHT):
        open_journal(project).append(unsettled(project))
        for key in keys:
            store.delete(key)


@dataclass
class Consent:
    """What the user has been shown in this run, and whether they have agreed to its cost."""

    is_given: bool
    shown: Counter[tuple[object, ...]] = field(default_factory=Counter)
    """The number of requests on each line of the estimates."""
    has_checked_sources: bool = False
    """Whether upgraded and renamed sources have passed their check, which a run makes once."""


@service
def consent_of(project: Project) -> Consent:
    """Return this run's record of consent."""
    return Consent(is_given=project.options.yes)


def is_limited(project: Project) -> bool:
    """Whether `budget_usd` or `--max-cost` limits spending."""
    return project.config.budget_usd is not None or project.options.max_cost_usd is not None


def check_price(project: Project, entry: AskedModel, name: str) -> None:
    """Refuse a hosted model without a price if spending is limited."""
    if is_limited(project) and isinstance(entry, HostedModel) and price_of(project, entry) is None:
        raise InputError(
            place_of(project, name),
            f"no price is known for {entry.model!r}, so a limit on spending cannot be kept",
            "Add `price: {input: 2.5, output: 10}` to the entry, in dollars per million tokens "
            f"(0 and 0 for a free server), or list the model in {PRICES_NAME}.",
        )


def check_prices(project: Project) -> None:
    """Under a limit, refuse hosted judges and models without a price, but for those `--model` leaves out."""
    chosen = project.options.models
    for section, name, entry in hosted_entries(project):
        if section != "models" or not chosen or name in chosen:
            check_price(project, entry, name)


def current_prices(project: Context) -> Callable[[str, str], Price | None]:
    """Today's price by configured name and provider's model, for what was sent before it had one."""

    @cache
    def price(name: str, model: str) -> Price | None:
        given = {n: e.price for _, n, e in hosted_entries(project) if e.model == model and e.price}
        return given.get(name) or listed_price(project, model) or next(iter(given.values()), None)

    return price


def cost_today(prices: Callable[[str, str], Price | None], paid: Receipt | Total) -> float | None:
    """What was or may have been billed: as journalled, else at one of the `current_prices`, else None."""
    if paid.cost_usd is None and (price := prices(paid.name, paid.model)):
        return cost_usd(price, paid.usage, batch=bool(paid.batch))
    return paid.cost_usd


def spent_usd(project: Project, since: float = 0) -> float:
    """What the journalled replies cost, of the requests sent from a Unix time on."""
    prices, in_doubt = current_prices(project), add_up(r for r in unsettled(project) if r.sent_at >= since)
    totals = *open_journal(project).totals(since), *in_doubt
    return math.fsum(cost_today(prices, total) or 0 for total in totals)


def reserved_usd(project: Project, since: float = 0) -> float:
    """The most that the pending batches can cost."""
    prices = current_prices(project)
    return math.fsum(
        batch.intent.ceiling_usd(prices(batch.intent.name, batch.intent.entry.model))
        for batch in open_batches(project)
        if batch.intent.created_at >= since
    )


@service
def run_started_at(project: Project) -> float:
    """When the run first asked for anything. What was sent from then on is its own."""
    return time.time()


class Budget:
    """What one call may still spend, under the tighter of `budget_usd` and `--max-cost`.

    A run with neither, and without consent, stops once it has in fact spent what needs consent: its estimate
    was too low.
    """

    def __init__(self, project: Project, account: Account) -> None:
        self._until_consent_usd = math.inf
        if account.is_paid and not (is_limited(project) or consent_of(project).is_given):
            self._until_consent_usd = MOST_WITHOUT_CONSENT_USD - spent_usd(project, run_started_at(project))
        limits = (
            ("`budget_usd`", project.config.budget_usd, 0.0),
            ("--max-cost", project.options.max_cost_usd, run_started_at(project)),
        )
        self.left_usd, self._limit, self._refusal = math.inf, "", ""
        for name, limit_usd, since in limits:
            if limit_usd is not None:
                used = spent_usd(project, since) + reserved_usd(project, since)
                if limit_usd - used < self.left_usd:
                    self.left_usd, self._limit = limit_usd - used, f"{name} (${limit_usd:g})"

    def covers(self, amount_usd: float) -> bool:
        """Whether this much may still be spent."""
        return amount_usd <= max(self.left_usd, 0) and not self.needs_consent

    @property
    def needs_consent(self) -> bool:
        return self._until_consent_usd <= 0

    def spend(self, amount_usd: float) -> None:
        """Count what a reply has cost."""
        self.left_usd -= amount_usd
        self._until_consent_usd -= amount_usd

    def refusal(self, ceiling_usd: float) -> str:
        """Say why a sample is not sent. The first one's figures stand for all, so they make one problem."""
        if self.needs_consent:
            return (
                f"the estimate was too low, and a run spends only ${MOST_WITHOUT_CONSENT_USD} without "
                "consent. Run again to see an estimate for the rest, with --yes or --max-cost to let it "
                "finish."
            )
        self._refusal = self._refusal or (
            f"${max(self.left_usd, 0):.4g} is left of {self._limit}, with pending batches counted at their "
            f"highest possible cost, and the next sample could cost ${ceiling_usd:.4g}. Raise the limit, or "
            "lower the model's `max_tokens`."
        )
        return self._refusal


def unsettled(project: Project) -> list[Receipt]:
    """What went out and has no receipt in the journal: from a run that was killed, or that is still going."""
    store = project.lake.store
    files, journal = store.get_listed(store.list(IN_FLIGHT)), open_journal(project)
    records = (parse_records(data, store.where(key)).records for key, data in files.items())
    sent = (Receipt(**record) for found in records for record in found)
    return [_killed(r) for r in sent if not (journal.has(r) or journal.has(_killed(r)))]


def _killed(receipt: Receipt) -> Receipt:
    """Copy a receipt with a bill of its own, as a run that was only stalled may yet journal the reply."""
    return replace(receipt, text=KILLED, sent_at=receipt.sent_at - _MOMENT_S)
