"""What a rehearsal would have sent, for `plan`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from drivebench_pipeline.models import tokens
from drivebench_pipeline.models.accounts import Account
from drivebench_pipeline.models.prices import cost_usd
from drivebench_pipeline.models.requests import Reply, Request, Usage
from drivebench_pipeline.models.sending import Requests
from drivebench_pipeline.project import Project

Basis = Literal["counted", "estimated", "after review"]
"""Whether the requests exist, or hang on replies that do not, or also wait for a reviewer."""


@dataclass
class Demand:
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


@dataclass
class _Tally:
    basis: Basis = "counted"
    demands: dict[tuple[str, str, str, Basis], Demand] = field(default_factory=dict)
    keys: set[str] = field(default_factory=set)
    cached_prefixes: set[str] = field(default_factory=set)

    def count(self, account: Account, key: str, request: Request, *, pending: bool, batch: bool) -> None:
        if key in self.keys:
            return
        self.keys.add(key)
        who = account.stage, account.name, account.source, self.basis
        row = self.demands.setdefault(who, Demand(*who))
        if pending:
            row.pending += 1
            return
        usage, price = self._usage(account, request, batch), account.price
        row.requests += 1
        row.input_tokens += usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
        row.output_tokens += usage.output_tokens
        row.cost_usd = (row.cost_usd or 0) + cost_usd(price, usage, batch=batch) if price else None

    def _usage(self, account: Account, request: Request, batch: bool) -> Usage:
        """Cache hits in a batch are a matter of luck, so none is counted on."""
        n_input = tokens.input_tokens(request, account.image_factor)
        n_output = min(request.expected_output_tokens, account.max_tokens or request.expected_output_tokens)
        if batch or not request.cached_prefix:
            return Usage(n_input, n_output)
        n_prefix = tokens.prefix_tokens(request, account.image_factor)
        if request.cached_prefix in self.cached_prefixes:
            return Usage(n_input - n_prefix, n_output, cache_read_tokens=n_prefix)
        self.cached_prefixes.add(request.cached_prefix)
        return Usage(n_input - n_prefix, n_output, cache_write_tokens=n_prefix)


def rehearse(
    project: Project, account: Account, new: Requests, pending: Requests, *, batch: bool
) -> dict[str, Reply]:
    """Count requests instead of sending them."""
    tally, requests = project.once("demand", _Tally), {**new, **pending}
    for key, request in requests.items():
        tally.count(account, key, request, pending=key in pending, batch=batch)
    return {key: _placeholder(key, request) for key, request in requests.items()}


@contextmanager
def supposing(project: Project, basis: Basis) -> Iterator[None]:
    """What is asked meanwhile stands in for requests that cannot be written yet, and is tallied apart."""
    tally = project.once("demand", _Tally)
    tally.basis = basis
    try:
        yield
    finally:
        tally.basis = "counted"


def demand(project: Project) -> list[Demand]:
    """What this project's rehearsal has asked for so far, each distinct request counted once."""
    return list(project.once("demand", _Tally).demands.values())


def _placeholder(key: str, request: Request) -> Reply:
    """Stands in for a reply. It is unique and of typical length, so that its judgement can be priced too."""
    length = request.expected_output_tokens * tokens.CHARACTERS_PER_TOKEN
    return Reply("ok", key, f"(reply {key})".ljust(length, "."), "complete")


def is_placeholder(reply: Reply) -> bool:
    return (reply.text or "").startswith(f"(reply {reply.key})")
