"""Anthropic's Message Batches. They carry no label, so ours is known only by its items' ids, once it ends."""

from collections.abc import Iterator
from typing import IO, Any

from drivebench_pipeline.models.batches.records import Batch, Failure
from drivebench_pipeline.models.batches.service import (
    CANCELLED,
    EXPIRED,
    MISSING,
    BatchItem,
    BatchService,
    Search,
    Status,
)
from drivebench_pipeline.models.hosted.anthropic import AnthropicProvider
from drivebench_pipeline.models.hosted.base import at
from drivebench_pipeline.models.hosted.failures import brief

_PATH = "/v1/messages/batches"
_ITEM_FAILURES = {"expired": EXPIRED, "canceled": CANCELLED}
_TRANSIENT_ERRORS = {"api_error", "overloaded_error", "rate_limit_error", "timeout_error"}


class AnthropicBatches(BatchService[AnthropicProvider]):
    """Submits and reads Message Batches."""

    @property
    def _batches(self) -> Any:
        return self.provider.blocking_client.messages.batches

    def line(self, item_id: str, body: bytes) -> bytes:
        return b'{"custom_id":"%s","params":%s},' % (item_id.encode(), body)

    def prepare(self, batch_id: str, lines: IO[bytes]) -> str:
        """The newest batch so far. Ours will come after it, whatever this machine's clock says."""
        with self.provider.translating():
            return next((str(listed.id) for listed in self._batches.list(limit=1).data), "")

    def create(self, batch: Batch, lines: IO[bytes]) -> str:
        lines.seek(0)
        body = b'{"requests":[%s]}' % memoryview(lines.read())[:-1]
        with self.provider.translating():
            return str(self.provider.blocking_client.post(_PATH, cast_to=object, content=body)["id"])

    def search(self, batch: Batch, others: set[str]) -> Search:
        ours, possible = batch.keys_by_item, []
        with self.provider.translating():
            for listed in self._batches.list(limit=100):
                if listed.id == batch.intent.clue:
                    break
                if listed.id in others or sum(listed.request_counts.to_dict().values()) != len(ours):
                    continue
                if listed.processing_status != "ended" or listed.archived_at:
                    possible.append(listed.id)
                elif any(str(item.id) in ours for item in self.items(listed.id)):
                    return Search(found=listed.id)
        return Search(possible=tuple(possible))

    def status(self, provider_id: str) -> Status:
        with self.provider.translating():
            state = self._batches.retrieve(provider_id).processing_status
        return Status(state, state == "ended")

    def items(self, provider_id: str) -> Iterator[BatchItem]:
        """Read line by line here, since the SDK's decoder gives up at the first broken one."""
        with self.provider.translating():
            url = self._batches.retrieve(provider_id).results_url
        chunks = self.provider.download(url or f"{_PATH}/{provider_id}/results")
        return map(self._item, self.results(chunks))

    def _item(self, line: object) -> BatchItem:
        name, outcome = at(line, "custom_id"), str(at(line, "result", "type"))
        if outcome == "succeeded":
            return BatchItem(name, at(line, "result", "message"))
        if outcome != "errored":
            return BatchItem(name, failure=_ITEM_FAILURES.get(outcome, MISSING))
        error = at(line, "result", "error", "error") or at(line, "result", "error")
        reason = brief(self.provider.scrubbed(f"{at(error, 'type')}: {at(error, 'message')}"))
        is_transient = str(at(error, "type")) in _TRANSIENT_ERRORS
        return BatchItem(name, failure=Failure(reason=reason, transient=is_transient))

    def cancel(self, provider_id: str) -> None:
        with self.provider.translating():
            self._batches.cancel(provider_id)
