"""The one path of every request: a reply comes from the journal, or is paid for and journalled."""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import chain

from drivebench_pipeline.config.models import AskedModel, HostedModel
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.models.batches.pending import collect_holding
from drivebench_pipeline.models.batches.submitting import given_up, submit
from drivebench_pipeline.models.budget import Budget, check_price, run_started_at
from drivebench_pipeline.models.caps import note_cap, other_caps, stands_under
from drivebench_pipeline.models.claims import Claim, claims_of
from drivebench_pipeline.models.cost import Account, price_of
from drivebench_pipeline.models.estimate import rehearse
from drivebench_pipeline.models.event_loop import loop_of
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.providers import make_provider
from drivebench_pipeline.models.requests import Provider, Reply, Request, Requests
from drivebench_pipeline.models.retries import Health
from drivebench_pipeline.models.sending import Connection, Sender, by_group
from drivebench_pipeline.models.servers import remember_servers, server_label
from drivebench_pipeline.project import Context, Project, service

Usable = Callable[[Reply], bool]
"""Says whether the caller can use a journalled reply."""

_PLUG_IN_KINDS = {"python", "command", "callable"}
_CLAIMED_HASH_LENGTH = 16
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
        run_started_at(self._project)  # The first call starts the run's clock.
        keys = request_keys(self.identity, requests, with_data=self._entry.kind in _PLUG_IN_KINDS)
        unique: dict[str, Request] = {}
        for (key, _), request in zip(keys, requests, strict=True):
            unique.setdefault(key, request)

        prefixes, replies = dict(keys), dict[str, Reply]()
        while (left := _without(unique, replies)) and self._may_share(account):
            if not (found := self._ask_beside_others(account, left, prefixes, usable)):
                break
            replies |= found
        if left or not unique:  # A call without requests still notes the entry's server.
            replies |= self._ask_alone(account, left, prefixes, usable)
        return [replies[key] for key, _ in keys]

    def _may_share(self, account: Account) -> bool:
        """Whether this call may ask while other workers do.

        Batches take turns, since a half-submitted one looks lost. So do plug-ins, whose processes cannot be
        lent, and paid models without `budget_usd`, whose spending no claim could bound.
        """
        project, entry = self._project, self._entry
        return (
            project.lake.store.writers.is_shared
            and project.options.may_request
            and isinstance(entry, HostedModel)
            and not entry.batch
            and (self._spends_budget(account) or not account.is_paid)
        )

    def _ask_beside_others(
        self, account: Account, requests: Requests, prefixes: dict[str, str], usable: Usable
    ) -> dict[str, Reply]:
        """Claim requests, which needs the turns, and send them, which does not.

        What another worker has claimed gets no reply here, nor does what the allowance does not cover.
        """
        project, claims = self._project, claims_of(self._project)
        claims.move_to(self._provider_turn)
        with self._taking_turns(account) as turns:
            others = claims.others()  # Before the journal, which has a claim's replies once that is gone.
            replies = self._journalled(account, requests, usable)
            self._note_entry()
            if not (hashes := self._unclaimed(account, _without(requests, replies), others)):
                return replies
            free = _marked_for_caching(self.provider, {key: requests[key] for key in hashes}, prefixes)
            self._check_before_paying(account)
            budget, share_usd = Budget(project, account), 0.0
            if account.is_paid:
                share_usd = budget.left_usd = self._allowance_usd(account, free, budget, others)
                if not share_usd:
                    return replies
            claim = Claim(self._provider_turn, list(hashes.values()), share_usd, self.provider.concurrency)
            is_trial = account.is_paid and self._connection.overrun is None

            def keep_sharing() -> None:
                if not is_trial or (self._connection.overrun and sender.replies):
                    turns.close()  # Only one worker at a time finds out whether a server keeps to ceilings.
                if (n_slots := claims.share_slots(sender.n_slots)) is not None:
                    loop_of(project).run(sender.resize(n_slots))

            with claims.holding(claim) as n_slots:
                sender = Sender(project, self._connection, account, budget, n_slots)
                keep_sharing()
                self._send_live(sender, account, free, keep_sharing)
        return replies | {key: reply for key, reply in sender.replies.items() if reply.status != "deferred"}

    def _unclaimed(self, account: Account, requests: Requests, others: list[Claim]) -> dict[str, str]:
        """The requests that no other worker has claimed: by key, the hash that a claim lists.

        The hash leaves out settings, since entries that differ in `max_tokens` use each other's replies.
        """
        taken = {claimed for claim in others for claimed in claim.requests}
        keys = request_keys([self._provider_turn, account.model], list(requests.values()), with_data=False)
        hashes = zip(requests, (key[:_CLAIMED_HASH_LENGTH] for key, _ in keys), strict=True)
        return {key: claimed for key, claimed in hashes if claimed not in taken}

    def _allowance_usd(
        self, account: Account, requests: Requests, budget: Budget, others: list[Claim]
    ) -> float:
        """What to claim of the budget: ample for the requests, but at most half of what is unclaimed.

        It is 0 if that half would not fill every slot, so one worker at a time spends the end of a budget.
        """
        half_usd = (budget.left_usd - sum(claim.allowance_usd for claim in others)) / 2
        samples = [[account.ceiling_usd(r, batch=False) for r in g.values()] for g in by_group(requests)]
        ceilings, overrun = sorted(chain(*samples)), self._connection.overrun or 1
        least_usd = max(sum(ceilings[-self.provider.concurrency :]), *map(sum, samples)) * overrun
        return min(half_usd, sum(ceilings) * overrun + least_usd) if half_usd >= least_usd else 0

    def _ask_alone(
        self, account: Account, requests: Requests, prefixes: dict[str, str], usable: Usable
    ) -> dict[str, Reply]:
        """Ask while no other worker asks this provider or spends the budget."""
        project, provider = self._project, self.provider
        if is_shared := project.lake.store.writers.is_shared:
            claims_of(project).move_to("")
        with self._taking_turns(account):
            if is_shared:
                turn, spends = self._provider_turn, self._spends_budget(account)
                claims_of(project).wait_for(lambda c: c.provider == turn or (spends and c.allowance_usd > 0))
            replies = self._journalled(account, requests, usable)
            misses = _marked_for_caching(provider, _without(requests, replies), prefixes)
            if reason := provider.why_absent:
                replies |= _deferred(misses, reason)
            elif project.options.rehearsal:
                pending = {key: requests[key] for key, reply in replies.items() if reply.status == "pending"}
                replies |= rehearse(project, account, misses, pending, batch=provider.batches(len(misses)))
            elif not project.options.may_request:
                replies |= _deferred(misses, _MAY_NOT_REQUEST)
            else:
                self._note_entry()
                if misses:
                    replies |= self._request(account, misses)
        return replies

    @property
    def _provider_turn(self) -> str:
        """The name of this provider's or plug-in's turn. Weights have none, as each worker loads its own."""
        if isinstance(self._entry, HostedModel):
            return fingerprint(self._entry.kind, server_label(self._project, self._entry))[:16]
        return fingerprint(self.identity)[:16] if self._entry.kind in _PLUG_IN_KINDS else ""

    def _spends_budget(self, account: Account) -> bool:
        return self._project.config.budget_usd is not None and account.is_paid

    def _taking_turns(self, account: Account) -> ExitStack:
        """Wait for the provider's turn and the budget's. Meanwhile no other worker makes a claim on them."""
        names = self._provider_turn, "budget" if self._spends_budget(account) else ""
        with ExitStack() as turns:
            for name in filter(None, names):
                turns.enter_context(self._project.lake.store.writers.turn(name))
            return turns.pop_all()

    def _note_entry(self) -> None:
        with self._project.lake.store.writers.turn("servers"):
            remember_servers(self._project)
        if self.provider.max_tokens:
            note_cap(self._project, self.provider.max_tokens)

    def _journalled(self, account: Account, requests: Requests, usable: Usable) -> dict[str, Reply]:
        replies = self._known(requests.keys(), usable)
        return replies | self._known_under_other_caps(account, _without(requests, replies), usable)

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

    def _check_before_paying(self, account: Account) -> None:
        check_price(self._project, self._entry, account.name)
        open_journal(self._project).make_room()

    def _request(self, account: Account, requests: Requests) -> dict[str, Reply]:
        self._check_before_paying(account)
        replies: dict[str, Reply] = {}
        if isinstance(self._entry, HostedModel) and self._entry.batch:
            replies = submit(self._project, self._entry, account, requests)
        if live := _without(requests, replies):
            budget = Budget(self._project, account)
            sender = Sender(self._project, self._connection, account, budget, self.provider.concurrency)
            self._send_live(sender, account, live)
            replies |= sender.replies
        return replies

    def _send_live(
        self,
        sender: Sender,
        account: Account,
        requests: Requests,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        loop = loop_of(self._project)
        if not self._has_sent:
            self._has_sent = True
            self._project.resources.callback(lambda: loop.run(self.provider.close()))

        def report() -> None:
            self._project.on_progress(
                f"Sending requests for {account.label}", len(sender.replies), len(requests)
            )

        def tick() -> None:
            report()
            meanwhile()

        def wind_down() -> None:
            sender.stop()
            self._project.on_notice(
                "Waiting for the replies to requests already sent. Press Ctrl-C again to abandon them."
            )

        is_hosted = isinstance(self._entry, HostedModel)
        loop.run(sender.send(requests), tick, wind_down if is_hosted else None)
        report()
        sender.journal.merge()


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
