"""The one path of every request: a reply comes from the journal, or is paid for and journalled."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

from drivebench_pipeline.config.models import AskedModel, HostedModel
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.models.batches.pending import collect_holding
from drivebench_pipeline.models.batches.submitting import given_up, submit
from drivebench_pipeline.models.budget import check_price, run_started_at
from drivebench_pipeline.models.caps import note_cap, other_caps, stands_under
from drivebench_pipeline.models.cost import Account, price_of
from drivebench_pipeline.models.estimate import rehearse
from drivebench_pipeline.models.event_loop import loop_of
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.providers import make_provider
from drivebench_pipeline.models.requests import Provider, Reply, Request, Requests
from drivebench_pipeline.models.retries import Health
from drivebench_pipeline.models.sending import Connection, Sender
from drivebench_pipeline.models.servers import remember_servers, server_label
from drivebench_pipeline.project import Context, Project, service

Usable = Callable[[Reply], bool]
"""Says whether the caller can use a journalled reply."""

_PLUG_IN_KINDS = {"python", "command", "callable"}
_MAY_NOT_REQUEST = (
    "automatic runs may not send requests. Run `drivebench run`, or allow them with `automation: "
    "{spend: true}`."
)


def identity(project: Context, entry: AskedModel) -> object:
    """Return what makes an entry this model, for fingerprints. It needs no key and loads no weights."""
    return _client(project, entry).identity


def default_cap(project: Context, entry: AskedModel) -> int | None:
    """The cap on an entry's replies, if it is drivebench's choice and not the user's."""
    return None if entry.max_tokens else _client(project, entry).provider.max_tokens


def picture_limits(project: Context, entry: AskedModel) -> tuple[int, int] | None:
    """The most pictures that a hosted model takes in a request, and the longest side of one."""
    return _client(project, entry).provider.picture_limits


def is_paid(project: Context, entry: AskedModel) -> bool:
    """Whether its requests cost money: it has a price above zero, or it is a provider's and has none."""
    price = price_of(project, entry)
    return bool(price.input or price.output) if price else _client(project, entry).provider.is_billed


def ask(
    project: Context,
    entry: AskedModel,
    requests: Sequence[Request],
    *,
    name: str,
    stage: str,
    source: str,
    usable: Usable = lambda reply: True,
) -> list[Reply]:
    """One reply for each request, in order. The caller holds the lake's writer lock.

    Only `--retry-failed` pays once more, for a journalled reply that is malformed or not `usable`.
    """
    client, price = _client(project, entry), price_of(project, entry)
    model, max_tokens = str(getattr(entry, "model", name)), client.provider.max_tokens or entry.max_tokens
    account = Account(stage, name, source, entry.kind, model, price, max_tokens, is_paid(project, entry))
    return client.ask(requests, account, usable)


def request_keys(identity: object, requests: Sequence[Request], *, with_data: bool) -> list[tuple[str, str]]:
    """Return each request's key, and a hash of its prefix.

    A key hashes what the model is shown, and nothing that could differ between machines. Changing how it is
    made would orphan every journal. `with_data` is for plug-ins, which are also shown the observation and the
    query.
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


class _ModelClient:
    """One entry's provider, with the project's journal and budget."""

    def __init__(self, project: Project, entry: AskedModel) -> None:
        self._project, self._entry, self._has_sent = project, entry, False
        self.provider = make_provider(project, entry)
        self._connection = Connection(self.provider, Health(self.provider.concurrency))

    @cached_property
    def identity(self) -> object:
        return self.provider.identity()

    def ask(self, requests: Sequence[Request], account: Account, usable: Usable) -> list[Reply]:
        project, provider = self._project, self.provider
        run_started_at(project)  # The first call starts the run's clock.
        keys = request_keys(self.identity, requests, with_data=self._entry.kind in _PLUG_IN_KINDS)
        unique: dict[str, Request] = {}
        for (key, _), request in zip(keys, requests, strict=True):
            unique.setdefault(key, request)

        with self._taking_turns(account):
            replies = self._known(unique.keys(), usable)
            replies |= self._known_under_other_caps(account, _without(unique, replies), usable)
            misses = _marked_for_caching(provider, _without(unique, replies), dict(keys))
            if reason := provider.why_absent:
                replies |= _deferred(misses, reason)
            elif project.options.rehearsal:
                pending = {key: unique[key] for key, reply in replies.items() if reply.status == "pending"}
                replies |= rehearse(project, account, misses, pending, batch=provider.batches(len(misses)))
            elif not project.options.may_request:
                replies |= _deferred(misses, _MAY_NOT_REQUEST)
            else:
                with project.lake.store.writers.turn("servers"):
                    remember_servers(project)
                if provider.max_tokens:
                    note_cap(project, provider.max_tokens)
                if misses:
                    replies |= self._request(account, misses)
        return [replies[key] for key, _ in keys]

    @contextmanager
    def _taking_turns(self, account: Account) -> Iterator[None]:
        """Among workers that share the lake, one at a time asks a provider or spends a budget.

        So each finds the others' replies in the journal, and `concurrency` holds for all of them together.
        """
        turn = self._project.lake.store.writers.turn
        with ExitStack() as turns:
            if isinstance(self._entry, HostedModel):
                server = server_label(self._project, self._entry)
                turns.enter_context(turn(fingerprint(self._entry.kind, server)[:16]))
            elif self._entry.kind in _PLUG_IN_KINDS:
                turns.enter_context(turn(fingerprint(self.identity)[:16]))
            if self._project.config.budget_usd is not None and account.is_paid:
                turns.enter_context(turn("budget"))
            yield

    def _known(self, keys: Set[str], usable: Usable) -> dict[str, Reply]:
        """The outcomes that need no new request."""
        project = self._project
        replies = {key: Reply("pending", key) for key in collect_holding(project, keys)}
        for receipt in open_journal(project).find(keys).values():
            is_retried = project.options.retry_failed and receipt.sent_at < run_started_at(project)
            is_replaceable = is_retried or receipt.key in replies
            if not is_replaceable or (receipt.reply.status == "ok" and usable(receipt.reply)):
                replies[receipt.key] = receipt.reply
        if isinstance(self._entry, HostedModel) and self._entry.batch:
            replies |= given_up(project, keys - replies.keys())
        return replies

    def _known_under_other_caps(
        self, account: Account, requests: Requests, usable: Usable
    ) -> dict[str, Reply]:
        """The outcomes that another `max_tokens` has paid for and that stand, by the keys of this one."""
        cap = self.provider.max_tokens
        if cap is None or not requests:
            return {}
        journal = open_journal(self._project)
        replies: dict[str, Reply] = {}
        for other in other_caps(self._project, account.model, cap):
            left = _without(requests, replies)
            then = identity(self._project, self._entry.model_copy(update={"max_tokens": other}))
            theirs = request_keys(then, list(left.values()), with_data=False)
            ours = {their_key: key for (their_key, _), key in zip(theirs, left, strict=True)}
            known = self._known(ours.keys(), lambda r: usable(replace(r, key=ours[r.key])))  # noqa: B023
            receipts = journal.find(known)
            for key, reply in known.items():
                receipt = receipts.get(key)
                if reply.status == "pending" or (receipt and stands_under(cap, receipt, other)):
                    replies[ours[key]] = reply
        return replies

    def _request(self, account: Account, requests: Requests) -> dict[str, Reply]:
        check_price(self._project, self._entry, account.name)
        open_journal(self._project).make_room()
        replies: dict[str, Reply] = {}
        if isinstance(self._entry, HostedModel) and self._entry.batch:
            replies = submit(self._project, self._entry, account, requests)
        if live := _without(requests, replies):
            replies |= self._send_live(account, live)
        return replies

    def _send_live(self, account: Account, requests: Requests) -> dict[str, Reply]:
        loop = loop_of(self._project)
        if not self._has_sent:
            self._has_sent = True
            self._project.resources.callback(lambda: loop.run(self.provider.close()))
        sender = Sender(self._project, self._connection, account)

        def report() -> None:
            self._project.on_progress(
                f"Sending requests for {account.label}", len(sender.replies), len(requests)
            )

        def wind_down() -> None:
            sender.stop()
            self._project.on_notice(
                "Waiting for the replies to requests already sent. Press Ctrl-C again to abandon them."
            )

        is_hosted = isinstance(self._entry, HostedModel)
        loop.run(sender.send(requests), report, wind_down if is_hosted else None)
        report()
        sender.journal.merge()
        return sender.replies


@service
def _client(project: Project, entry: AskedModel) -> _ModelClient:
    return _ModelClient(project, entry)


def _deferred(requests: Requests, reason: str) -> dict[str, Reply]:
    return {key: Reply("deferred", key, reason=reason, severity="warning") for key in requests}


def _without(requests: Requests, replies: dict[str, Reply]) -> Requests:
    return {key: request for key, request in requests.items() if key not in replies}


def _marked_for_caching(provider: Provider, requests: Requests, prefixes: dict[str, str]) -> Requests:
    """Mark the prefixes that are sent more than once. Writing one to the cache can cost extra."""
    uses = Counter(prefixes[key] for key in requests)
    return {
        key: replace(request, cached_prefix=prefixes[key])
        if uses[prefixes[key]] > 1 and provider.caches(request)
        else request
        for key, request in requests.items()
    }
