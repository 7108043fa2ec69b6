"""An OpenAI-compatible server of the user's, which may change its weights or drop part of a prompt."""

import asyncio
import math
import time
from functools import cached_property
from typing import TypeGuard

from drivebench_pipeline.config.hosted import HostedModel, OpenAIEntry
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.hosted.base import CONNECT_TIMEOUT_S, at, count_at
from drivebench_pipeline.models.hosted.dropping import PromptCheck
from drivebench_pipeline.models.hosted.entries import hosted_entries
from drivebench_pipeline.models.hosted.failures import NotFoundError, brief
from drivebench_pipeline.models.hosted.openai import OpenAIProvider
from drivebench_pipeline.models.hosted.servers import is_own_server
from drivebench_pipeline.models.hosted.weights import WeightsRecord, listed_weights
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.loop import loop_of
from drivebench_pipeline.models.prices import listed_price, price_of
from drivebench_pipeline.models.requests import Completion, Request, RequestError
from drivebench_pipeline.project import Project

LIST_EVERY_S = 30.0
_CLOCK_TICK_S = 1.1
_OLLAMA = "fp_ollama"
_FINGERPRINT = "system_fingerprint"


def is_self_hosted(entry: HostedModel) -> TypeGuard[OpenAIEntry]:
    """Whether the user serves the weights. Azure's dated API is Azure's, even at a private address."""
    return isinstance(entry, OpenAIEntry) and is_own_server(entry) and not entry.api_version


class OwnServerProvider(OpenAIProvider):
    def __init__(self, project: Project, entry: OpenAIEntry) -> None:
        super().__init__(project, entry)
        self._listed: Json = {}
        self._listed_at = -math.inf
        self._listing = asyncio.Lock()
        self._prompts = PromptCheck(self._count, lambda: self.where)

    @cached_property
    def weights(self) -> WeightsRecord:
        return WeightsRecord(self._project, self.entry)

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
                return listed_weights(await self.get("/models"), self.entry.model)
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
        record, entry = provider.weights, provider.entry
        if (section == "models" and chosen and name not in chosen) or not _has_something_to_check(
            project, provider
        ):
            continue
        said = loop_of(project).run(_listed_once(provider))
        rivals = (
            p.weights
            for *_, p in own
            if p.weights.served == record.served and p.entry.revision != entry.revision
        )
        if said is not None and all(rival.changes(said) for rival in rivals):
            record.check(said)
            record.keep(said)


def _has_something_to_check(project: Project, provider: OwnServerProvider) -> bool:
    """Answers of the first release have no record, and get one."""
    if (facts := provider.weights.facts) is None:
        return any(receipt.model == provider.entry.model for receipt in open_journal(project).receipts)
    return bool(facts.keys() - {_FINGERPRINT})


async def _listed_once(provider: OwnServerProvider) -> Json | None:
    try:
        return await provider.listed()
    finally:
        await provider.close()
