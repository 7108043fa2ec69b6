"""What a rehearsal would have sent, for `plan`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from drivebench_pipeline.models import cost
from drivebench_pipeline.models.cost import Account, cost_usd
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.requests import Reply, Request, Requests, Usage
from drivebench_pipeline.project import Project, service

Basis = Literal["counted", "estimated", "after review", "again"]
"""Whether the requests exist, or hang on replies that do not, or also wait for a reviewer. `again` exist, and
would replace an answer, where that is told apart.
"""


@dataclass
class Demand:
    """What one stage would ask one model about one source: a line of the estimate."""

    stage: str
    name: str
    source: str
    basis: Basis = "counted"
    requests: int = 0
    pending: int = 0
    """Requests that wait in a batch already. They are in no other figure."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """Typical, with batch and cache discounts. None without a price."""
    is_paid: bool = True


@dataclass
class _Tally:
    basis: Basis = "counted"
    demands: dict[tuple[str, str, str, Basis], Demand] = field(default_factory=dict)
    keys: set[str] = field(default_factory=set)
    cached_prefixes: set[str] = field(default_factory=set)
    reply_tokens: dict[tuple[str, str], int] = field(default_factory=dict)
    """The mean length of the journalled replies, by stage and provider's model."""

    def count(self, account: Account, key: str, request: Request, *, pending: bool, batch: bool) -> None:
        if key in self.keys:
            return
        self.keys.add(key)
        who = account.stage, account.name, account.source, self.basis
        row = self.demands.setdefault(who, Demand(*who, is_paid=account.is_paid))
        if pending:
            row.pending += 1
            return
        usage, price = self._usage(account, request, batch), account.price
        row.requests += 1
        row.input_tokens += usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
        row.output_tokens += usage.output_tokens
        row.cost_usd = (row.cost_usd or 0) + cost_usd(price, usage, batch=batch) if price else None

    def _usage(self, account: Account, request: Request, batch: bool) -> Usage:
        """Estimate a request's tokens. Cache hits in a batch are a matter of luck, so none is counted on."""
        n_input = cost.input_tokens(request, account.price)
        usual = max(request.expected_output_tokens, self.reply_tokens.get((account.stage, account.model), 0))
        n_output = min(usual, account.max_tokens or usual)
        if batch or not request.cached_prefix:
            return Usage(n_input, n_output)
        n_prefix = cost.prefix_tokens(request, account.price)
        if request.cached_prefix in self.cached_prefixes:
            return Usage(n_input - n_prefix, n_output, cache_read_tokens=n_prefix)
        self.cached_prefixes.add(request.cached_prefix)
        return Usage(n_input - n_prefix, n_output, cache_write_tokens=n_prefix)


def rehearse(
    project: Project, account: Account, new: Requests, pending: Requests, *, batch: bool
) -> dict[str, Reply]:
    """Count requests instead of sending them."""
    tally, requests = _tally(project), {**new, **pending}
    if (account.stage, account.model) not in tally.reply_tokens:
        tally.reply_tokens[account.stage, account.model] = _mean_reply_tokens(project, account)
    for key, request in requests.items():
        tally.count(account, key, request, pending=key in pending, batch=batch)
    return {key: _placeholder(key, request) for key, request in requests.items()}


@contextmanager
def supposing(project: Project, basis: Basis) -> Iterator[None]:
    """Tally what is asked meanwhile apart, under this basis."""
    tally = _tally(project)
    tally.basis = basis
    try:
        yield
    finally:
        tally.basis = "counted"


def demand(project: Project) -> list[Demand]:
    """What this project's rehearsal has asked for so far, each distinct request counted once."""
    return list(_tally(project).demands.values())


def is_placeholder(reply: Reply) -> bool:
    """Whether a reply was made up by a rehearsal."""
    return (reply.text or "").startswith(f"(reply {reply.key})")


@service
def _tally(project: Project) -> _Tally:
    return _Tally()


def _mean_reply_tokens(project: Project, account: Account) -> int:
    """Measure a model's replies so far. One that thinks at length costs many times what is expected."""
    totals = [
        total
        for total in open_journal(project).totals()
        if (total.stage, total.model) == (account.stage, account.model) and total.ending != "unanswered"
    ]
    return sum(total.usage.output_tokens for total in totals) // max(sum(total.n for total in totals), 1)


def _placeholder(key: str, request: Request) -> Reply:
    """Stands in for a reply. It is unique and of typical length, so that its judgement can be priced too."""
    length = request.expected_output_tokens * cost.CHARACTERS_PER_TOKEN
    return Reply("ok", key, f"(reply {key})".ljust(length, "."), "complete")
