"""The one path of every request: a reply comes from the journal, or is paid for and journalled."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from drivebench_pipeline.config.models import AskedModel, HostedModel
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.models.batches.pending import collect_batches, collect_holding, list_batches
from drivebench_pipeline.models.batches.submitting import given_up, submit
from drivebench_pipeline.models.budget import Budget, check_price, run_started_at
from drivebench_pipeline.models.caps import note_cap, other_caps, stands_under
from drivebench_pipeline.models.cost import Account, price_of
from drivebench_pipeline.models.estimate import Demand, demand, rehearse
from drivebench_pipeline.models.event_loop import loop_of
from drivebench_pipeline.models.hosted.base import HostedProvider
from drivebench_pipeline.models.hosted.servers import place_of, remember_servers, server_label
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.providers import make_hosted
from drivebench_pipeline.models.requests import Provider, Reply, Request
from drivebench_pipeline.models.retries import Health
from drivebench_pipeline.models.sending import Connection, Requests, Sender
from drivebench_pipeline.project import Project


# MERGED A request's key: a hash of what the model is shown, and of nothing that could differ between machines.
def request_keys(identity: object, requests: Sequence[Request], *, with_data: bool) -> list[tuple[str, str]]:
    """Each request's key, and a hash of its prefix. Changing how they are made would orphan every journal.

    `with_data` is for plug-ins, which are also shown the observation and the query.
    """
    model = fingerprint(identity)
    observations = {id(request.observation): request.observation for request in requests if with_data}
    observed = {address: fingerprint(observation) for address, observation in observations.items()}
    keys = []
    for request in requests:
        shared = [part if isinstance(part, str) else [part.sha256, part.size_px] for part in request.shared]
        prefix = fingerprint(model, request.system, shared, request.schema)
        data = [observed[id(request.observation)], request.query] if with_data else None
        marked = [request.marked.sha256, request.marked.size_px] if request.marked else []
        keys.append((fingerprint(prefix, request.prompt, request.repeat, data, *marked), prefix))
    return keys


# MERGED The one request path of predictions and judges: a reply comes from the journal, or is paid for once.
__all__ = ["Demand", "ask", "collect_batches", "default_cap", "demand", "identity", "list_batches"]

_PLUG_IN_KINDS = {"python", "command"}
_MAY_NOT_REQUEST = (
    "automation sends no requests. `drivebench run` sends them, and so does `automation: {spend: true}`."
)


def identity(project: Project, entry: AskedModel) -> object:
    """What makes an entry this model, for fingerprints. It needs no key and loads no weights."""
    connection = _connection(project, entry)
    return project.once(("identity", id(connection)), connection.provider.identity)


def default_cap(project: Project, entry: AskedModel) -> int | None:
    """The cap on an entry's replies, if it is drivebench's choice and not the user's."""
    return None if entry.max_tokens else _connection(project, entry).provider.max_tokens


def is_paid(project: Project, entry: AskedModel) -> bool:
    """Whether its requests cost money: it has a price above zero, or it is a provider's and has none."""
    price = price_of(project, entry)
    return bool(price.input or price.output) if price else _connection(project, entry).provider.is_billed


def ask(
    project: Project,
    entry: AskedModel,
    requests: Sequence[Request],
    *,
    name: str,
    stage: str,
    source: str,
    usable: Callable[[Reply], bool] = lambda reply: True,
) -> list[Reply]:
    """One reply for each request, in order. The caller holds the lake's writer lock.

    Only `--retry-failed` pays once more, for a journalled reply that is malformed or not `usable`.
    """
    run_started_at(project)
    provider = _connection(project, entry).provider
    keys = request_keys(identity(project, entry), requests, with_data=entry.kind in _PLUG_IN_KINDS)
    unique: dict[str, Request] = {}
    for (key, _), request in zip(keys, requests, strict=True):
        unique.setdefault(key, request)

    account = _account(project, entry, name=name, stage=stage, source=source)
    with _taking_turns(project, entry, account):
        replies = _known(project, entry, unique.keys(), usable)
        unknown = {key: request for key, request in unique.items() if key not in replies}
        replies |= _known_under_other_caps(project, entry, account, unknown, usable)
        misses = _marked_for_caching(
            provider, {k: r for k, r in unique.items() if k not in replies}, dict(keys)
        )
        if project.options.rehearsal:
            pending = {key: unique[key] for key, reply in replies.items() if reply.status == "pending"}
            batch = isinstance(provider, HostedProvider) and provider.batches(len(misses))
            replies |= rehearse(project, account, misses, pending, batch=batch)
        elif not project.options.may_request:
            replies |= {k: Reply("deferred", k, reason=_MAY_NOT_REQUEST, severity="warning") for k in misses}
        else:
            with project.lake.store.writers.turn("servers"):
                remember_servers(project)
            if provider.max_tokens:
                note_cap(project, provider.max_tokens)
            replies |= _request(project, entry, account, misses) if misses else {}
    return [replies[key] for key, _ in keys]


@contextmanager
def _taking_turns(project: Project, entry: AskedModel, account: Account) -> Iterator[None]:
    """Among workers that share the lake, one at a time asks a provider, and one at a time spends a budget.

    So each finds the others' replies in the journal, and `concurrency` holds for all of them together.
    """
    turn = project.lake.store.writers.turn
    with ExitStack() as turns:
        if isinstance(entry, HostedModel):
            turns.enter_context(turn(fingerprint(entry.kind, server_label(project, entry))[:16]))
        elif entry.kind in _PLUG_IN_KINDS:
            turns.enter_context(turn(fingerprint(identity(project, entry))[:16]))
        if project.config.budget_usd is not None and account.is_paid:
            turns.enter_context(turn("budget"))
        yield


def _known(
    project: Project, entry: AskedModel, keys: Set[str], usable: Callable[[Reply], bool]
) -> dict[str, Reply]:
    """The outcomes that need no new request."""
    replies = {key: Reply("pending", key) for key in collect_holding(project, keys)}
    journal = open_journal(project)
    for receipt in filter(None, map(journal.get, keys)):
        is_retried = project.options.retry_failed and receipt.sent_at < run_started_at(project)
        is_replaceable = is_retried or receipt.key in replies
        if not is_replaceable or (receipt.reply.status == "ok" and usable(receipt.reply)):
            replies[receipt.key] = receipt.reply
    if isinstance(entry, HostedModel) and entry.batch:
        replies |= given_up(project, keys - replies.keys())
    return replies


def _known_under_other_caps(
    project: Project, entry: AskedModel, account: Account, requests: Requests, usable: Callable[[Reply], bool]
) -> dict[str, Reply]:
    """The outcomes that another `max_tokens` has paid for and that stand, by the keys of this one."""
    cap = _connection(project, entry).provider.max_tokens
    if cap is None or not requests:
        return {}
    journal = open_journal(project)
    replies: dict[str, Reply] = {}
    for other in other_caps(project, account.model, cap):
        left = {key: request for key, request in requests.items() if key not in replies}
        then = identity(project, entry.model_copy(update={"max_tokens": other}))
        theirs = request_keys(then, list(left.values()), with_data=False)
        ours = {their_key: key for (their_key, _), key in zip(theirs, left, strict=True)}
        known = _known(project, entry, ours.keys(), lambda r: usable(replace(r, key=ours[r.key])))  # noqa: B023
        for key, reply in known.items():
            receipt = journal.get(key)
            if reply.status == "pending" or (receipt and stands_under(cap, receipt, other)):
                replies[ours[key]] = reply
    return replies


def _connection(project: Project, entry: AskedModel) -> Connection:
    def connect() -> Connection:
        if isinstance(entry, HostedModel):
            provider: Provider = make_hosted(project, entry)
        else:
            from drivebench_pipeline.models.providers import make_provider

            provider = make_provider(project, entry)
        return Connection(provider, Health(provider.concurrency))

    return project.once(("connection", entry.model_dump_json()), connect)


def _account(project: Project, entry: AskedModel, *, name: str, stage: str, source: str) -> Account:
    provider = _connection(project, entry).provider
    max_tokens = provider.max_tokens or entry.max_tokens
    model = str(getattr(entry, "model", name))
    price = price_of(project, entry)
    return Account(stage, name, source, entry.kind, model, price, max_tokens, is_paid(project, entry))


def _marked_for_caching(
    provider: Provider, requests: Requests, prefixes: dict[str, str]
) -> dict[str, Request]:
    """Writing a prefix to the cache can cost extra, so one that is sent only once is left unmarked."""
    uses = Counter(prefixes[key] for key in requests)
    return {
        key: replace(request, cached_prefix=prefixes[key])
        if uses[prefixes[key]] > 1 and provider.caches(request)
        else request
        for key, request in requests.items()
    }


def _request(project: Project, entry: AskedModel, account: Account, requests: Requests) -> dict[str, Reply]:
    check_price(project, entry, account.name)
    open_journal(project).make_room()
    connection = _connection(project, entry)
    replies: dict[str, Reply] = {}
    if isinstance(connection.provider, HostedProvider) and connection.provider.entry.batch:
        replies = submit(project, connection.provider, account, requests)
    if live := {key: request for key, request in requests.items() if key not in replies}:
        replies |= _send_live(project, connection, account, live)
    return replies


def _send_live(
    project: Project, connection: Connection, account: Account, requests: Requests
) -> dict[str, Reply]:
    loop, journal = loop_of(project), open_journal(project)
    project.once(
        ("closing", id(connection)),
        lambda: project.resources.callback(lambda: loop.run(connection.provider.close())),
    )
    where = place_of(project, account.name)
    sender = Sender(connection, account, journal, Budget(project, account), where, project.lake.store)

    def report() -> None:
        project.on_progress(account.label, len(sender.replies), len(requests))

    def wind_down() -> None:
        sender.stop()
        project.on_notice("Waiting for the replies on their way. Another Ctrl-C gives them up.")

    is_hosted = isinstance(connection.provider, HostedProvider)
    loop.run(sender.send(requests), report, wind_down if is_hosted else None)
    report()
    journal.merge()
    return sender.replies
