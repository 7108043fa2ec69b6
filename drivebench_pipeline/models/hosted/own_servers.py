"""An OpenAI-compatible server of the user's, which may change its weights or drop part of a prompt."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeGuard

from drivebench_pipeline.config.models import HostedModel, OpenAIEntry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import cost
from drivebench_pipeline.models.cost import listed_price, price_of
from drivebench_pipeline.models.event_loop import loop_of
from drivebench_pipeline.models.hosted.base import CONNECT_TIMEOUT_S, at, count_at
from drivebench_pipeline.models.hosted.failures import NotFoundError, brief
from drivebench_pipeline.models.hosted.openai import OpenAIProvider
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.journal_files import JOURNAL, dump_records, read_records
from drivebench_pipeline.models.requests import Completion, Picture, Request, RequestError
from drivebench_pipeline.models.servers import hosted_entries, is_own_server, place_of_entry, server_label
from drivebench_pipeline.project import Project

_SUSPECT_SHARE = 0.5
_FEWEST_KEPT_TOKENS = 1024
"""A shortened prompt fills most of a context, and none has less than twice this."""
_REMEDY = (
    "Give the server a longer context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768 or more), "
    "or choose a preset with fewer or smaller images. No reply to a shortened prompt was kept."
)
WEIGHTS = f"{JOURNAL}/weights"
_LISTED = ("id", "root", "parent", "digest", "created", "meta.n_params", "meta.size")
LIST_EVERY_S = 30.0
_CLOCK_TICK_S = 1.1
_OLLAMA = "fp_ollama"
_FINGERPRINT = "system_fingerprint"


class _PromptCheck:
    """Notices a server that shortens a prompt without an error, as Ollama does in too small a context.

    Models count anything from 64 to several thousand tokens for an image, so a low count proves nothing by
    itself. A count that stays the same when the first image is left out does.
    """

    def __init__(self, count: Callable[[Request], Awaitable[int]], where: Callable[[], str]) -> None:
        """`count` asks the server how many tokens a request has."""
        self._count, self._where = count, where
        self._largest_whole = 0
        self._turn = asyncio.Lock()

    async def check(self, request: Request, n_counted: int, *, is_ollama: bool) -> None:
        """Raise `InputError` if the server, which counted so many tokens, did not read the whole request."""
        n_expected = cost.input_tokens(request)
        if not n_counted or not (is_ollama or _FEWEST_KEPT_TOKENS <= n_counted < n_expected * _SUSPECT_SHARE):
            return
        words = replace(request, shared=tuple(p for p in request.shared if isinstance(p, str)), marked=None)
        if n_counted < (n_words := cost.input_tokens(replace(words, schema=None))) * _SUSPECT_SHARE:
            raise self._error(f"it counted {n_counted:,} tokens, and the text alone has about {n_words:,}")
        async with self._turn:
            if not request.pictures or n_expected <= self._largest_whole:
                return
            is_unseen = await self._count(_without_first_image(request)) >= n_counted
            # Another server may count no image at all.
            if is_unseen and (is_ollama or await self._count(words) < n_counted):
                n_images = len(request.pictures)
                raise self._error(
                    f"it counted {n_counted:,} tokens, with or without the first of {n_images} images"
                )
            self._largest_whole = n_expected

    def _error(self, evidence: str) -> InputError:
        return InputError(self._where(), f"the server drops the start of the prompt: {evidence}", _REMEDY)


class _WeightsRecord:
    """What a server said of its weights when it first answered as this model and `revision`.

    A fact that is None is ignored. None of it enters a request's key, so stored replies can be used while the
    server is down.
    """

    def __init__(self, project: Project, entry: HostedModel) -> None:
        self._project, self._entry, self._store = project, entry, project.lake.store
        self.served = entry.kind, entry.model, server_label(project, entry)
        self._key = f"{WEIGHTS}/{fingerprint(self.served, entry.revision)}.log"
        records = read_records(self._store, self._key)
        self.facts: Json | None = records[0] if records else None

    def changes(self, said: Json) -> list[str]:
        """The names of the facts that were different."""
        return [name for name, value in said.items() if (self.facts or {}).get(name) not in (None, value)]

    def check(self, said: Json) -> None:
        """Raise `InputError` if the server now has other weights."""
        if self._entry.check_weights and self.facts and (names := self.changes(said)):
            changes = "; ".join(f"`{name}` was {self.facts[name]!r}, and is {said[name]!r}" for name in names)
            raise InputError(
                place_of_entry(self._project, self._entry),
                f"the server reports different weights from those that gave this model's answers ({changes})",
                "To ask the new weights, give the entry a new `revision`; the earlier replies stay in the "
                "journal. If the weights are the same, set `check_weights: false` for one run.",
            )

    def keep(self, said: Json) -> None:
        """Record what is news. The caller holds the lake's writer lock, and has checked it."""
        ignored = {name: None for name, value in (self.facts or {}).items() if value is None}
        if (facts := (self.facts or {}) | said | ignored) != self.facts:
            self._store.put(self._key, dump_records([facts]))
            self.facts = facts


def is_self_hosted(entry: HostedModel) -> TypeGuard[OpenAIEntry]:
    """Whether the user serves the weights. Azure's dated API is Azure's, even at a private address."""
    return isinstance(entry, OpenAIEntry) and is_own_server(entry) and not entry.api_version


class OwnServerProvider(OpenAIProvider):
    """Sends requests to the user's server, and checks its weights and that it reads whole prompts."""

    def __init__(self, project: Project, entry: OpenAIEntry) -> None:
        super().__init__(project, entry)
        self._listed: Json = {}
        self._listed_at = -math.inf
        self._listing = asyncio.Lock()
        self._prompts = _PromptCheck(self._count, lambda: self.where)

    @cached_property
    def weights(self) -> _WeightsRecord:
        return _WeightsRecord(self._project, self.entry)

    async def send(self, request: Request) -> Completion:
        async with self._listing:
            if time.monotonic() - self._listed_at > LIST_EVERY_S:
                self._listed = await self.listed() or {}
                self._listed_at = time.monotonic()
        self.weights.check(self._listed)
        return await super().send(request)

    async def check_reply(self, request: Request, payload: object) -> None:
        said, reported = dict(self._listed), at(payload, _FINGERPRINT)
        # A provider's model behind a local gateway has a fingerprint that varies from reply to reply.
        if reported and not listed_price(self._project, self.entry.model):
            said[_FINGERPRINT] = brief(self.scrubbed(str(reported)))
        self.weights.check(said)
        price = price_of(self._project, self.entry)
        if reported == _OLLAMA or not (price and price.input):  # The check's own requests are not booked.
            n_counted = count_at(payload, "usage", "prompt_tokens")
            await self._prompts.check(request, n_counted, is_ollama=reported == _OLLAMA)
        self.weights.keep(said)

    async def _count(self, request: Request) -> int:
        return count_at(await self.exchange(request, 1), "usage", "prompt_tokens")

    async def listed(self) -> Json | None:
        """What the server's model list says of this model. None if the server cannot be reached."""
        said = await self._list()
        if said and "created" in self.weights.changes(said):  # Some servers put the time of day there.
            await asyncio.sleep(_CLOCK_TICK_S)
            if at(await self._list(), "created") != said["created"]:
                self.weights.keep({"created": None})
        return said

    async def _list(self) -> Json | None:
        try:
            async with asyncio.timeout(min(self.entry.timeout_s, CONNECT_TIMEOUT_S)):
                return _listed_weights(await self.get("/models"), self.entry.model)
        except NotFoundError:
            return {}
        except (TimeoutError, RequestError, InputError):  # A request for an answer will say what is wrong.
            return None


def check_weights(project: Project) -> None:
    """Raise `InputError` if a server of the user's has other weights than those whose answers are stored.

    A server that is down is passed over, and so is one that now serves another entry's `revision`. The caller
    holds the lake's writer lock.
    """
    if project.options.rehearsal or not project.options.may_request or project.options.audits:
        return
    chosen = project.options.models
    own = [
        (section, name, OwnServerProvider(project, entry))
        for section, name, entry in hosted_entries(project)
        if is_self_hosted(entry)
    ]
    for section, name, provider in own:
        record, revision = provider.weights, provider.entry.revision
        is_left_out = section == "models" and chosen and name not in chosen
        if is_left_out or not _has_something_to_check(project, provider):
            continue
        said = loop_of(project).run(_listed_once(provider))
        rivals = (p.weights for *_, p in own if p.entry.revision != revision)
        if said is not None and all(rival.changes(said) for rival in rivals if rival.served == record.served):
            record.check(said)
            record.keep(said)


def _without_first_image(request: Request) -> Request:
    for index, part in enumerate(request.shared):
        if isinstance(part, Picture):
            return replace(request, shared=request.shared[:index] + request.shared[index + 1 :])
    return replace(request, marked=None)


def _listed_weights(listing: object, model: str) -> Json:
    """What a model list says of this model. A server of one model answers to any name."""
    rows = rows if isinstance(rows := at(listing, "data"), list) else []
    named = [row for row in rows if at(row, "id") in (model, f"{model}:latest")]
    if len(found := named or rows) != 1:
        return {}
    facts = {name: at(found[0], *name.split(".")) for name in _LISTED}
    return {name: brief(str(value)) for name, value in facts.items() if value is not None}


def _has_something_to_check(project: Project, provider: OwnServerProvider) -> bool:
    """Answers of the first release have no record, and get one."""
    if (facts := provider.weights.facts) is None:
        return any(total.model == provider.entry.model for total in open_journal(project).totals())
    return bool(facts.keys() - {_FINGERPRINT})


async def _listed_once(provider: OwnServerProvider) -> Json | None:
    try:
        return await provider.listed()
    finally:
        await provider.close()
