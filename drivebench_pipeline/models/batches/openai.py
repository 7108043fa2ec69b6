"""OpenAI's Batch API: a file is uploaded, and the batch carries our id in its metadata."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import quote

from drivebench_pipeline.models.batches.records import Batch, Failure
from drivebench_pipeline.models.batches.service import (
    CANCELLED,
    EXPIRED,
    MISSING,
    BatchItem,
    BatchService,
    Search,
    Status,
    says_full,
)
from drivebench_pipeline.models.hosted.base import at, count_at
from drivebench_pipeline.models.hosted.failures import brief, is_transient
from drivebench_pipeline.models.hosted.openai import OpenAIProvider

_METADATA_KEY = "drivebench_batch"
_CLOCK_SLACK_S = 2 * 24 * 3600
_EXPIRY = {"anchor": "created_at", "seconds": 14 * 24 * 3600}
"""Of an upload. It is the shortest that Azure takes, which keeps only 500 files that have none."""
_ENDED = {"completed": MISSING, "expired": EXPIRED, "cancelled": CANCELLED}
_ITEM_FAILURES = {"batch_expired": EXPIRED, "batch_cancelled": CANCELLED}


class OpenAIBatches(BatchService[OpenAIProvider]):
    """Submits and reads the batches of OpenAI and Azure."""

    @property
    def _client(self) -> Any:
        return self.provider.blocking_client

    @property
    def _endpoint(self) -> str:
        return "/chat/completions" if self.provider.entry.api_version else "/v1/chat/completions"

    def line(self, item_id: str, body: bytes) -> bytes:
        fields = item_id.encode(), self._endpoint.encode(), body
        return b'{"custom_id":"%s","method":"POST","url":"%s","body":%s}\n' % fields

    def prepare(self, batch_id: str, lines: IO[bytes]) -> str:
        lines.seek(0)
        with self.provider.translating():
            file = f"drivebench-{batch_id}.jsonl", lines
            return str(self._client.files.create(file=file, purpose="batch", expires_after=_EXPIRY).id)

    def create(self, batch: Batch, lines: IO[bytes]) -> str:
        with self.provider.translating():
            created = self._client.batches.create(
                input_file_id=batch.intent.clue,
                endpoint=self._endpoint,
                completion_window="24h",
                metadata={_METADATA_KEY: batch.id},
            )
        return str(created.id)

    def search(self, batch: Batch, others: set[str]) -> Search:
        """The list starts at the newest. The upload marks ours too, should a server drop metadata."""
        with self.provider.translating():
            for listed in self._client.batches.list(limit=100):
                has_our_id = at(listed.metadata, _METADATA_KEY) == batch.id
                if has_our_id or listed.input_file_id == batch.intent.clue:
                    return Search(found=listed.id)
                if listed.created_at < batch.intent.created_at - _CLOCK_SLACK_S:
                    break
        return Search()

    def status(self, provider_id: str) -> Status:
        with self.provider.translating():
            found = self._client.batches.retrieve(provider_id)
        if found.status == "failed":
            error = at(found.to_dict(warnings=False), "errors", "data", 0)
            failure = Failure(reason=f"its batch failed: {self._said(error)}", transient=True)
            return Status(found.status, True, failure, found_no_room=says_full(str(error)))
        return Status(found.status, found.status in _ENDED, _ENDED.get(found.status, MISSING))

    def items(self, provider_id: str) -> Iterator[BatchItem]:
        with self.provider.translating():
            found = self._client.batches.retrieve(provider_id)
        for file_id in filter(None, (found.output_file_id, found.error_file_id)):
            chunks = self.provider.download(f"/files/{quote(file_id, safe='')}/content")
            yield from map(self._item, self.results(chunks))

    def _item(self, line: object) -> BatchItem:
        name, status = at(line, "custom_id"), count_at(line, "response", "status_code")
        if status == HTTPStatus.OK:
            return BatchItem(name, at(line, "response", "body"))
        error = at(line, "error") or at(line, "response", "body", "error")
        failure = Failure(reason=self._said(error), transient=not status or is_transient(status))
        return BatchItem(
            name, failure=_ITEM_FAILURES.get(str(at(error, "code")), failure) if error else MISSING
        )

    def _said(self, error: object) -> str:
        return brief(self.provider.scrubbed(str(at(error, "message") or error)))

    def cancel(self, provider_id: str) -> None:
        with self.provider.translating():
            self._client.batches.cancel(provider_id)
