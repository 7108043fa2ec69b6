"""Bedrock's batch inference: Converse bodies in the user's S3 bucket, and a job named after our id."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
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
from drivebench_pipeline.models.hosted.base import BYTES_PER_MB, at
from drivebench_pipeline.models.hosted.bedrock import CHUNK_BYTES, BedrockProvider
from drivebench_pipeline.models.hosted.failures import brief, is_transient
from drivebench_pipeline.models.requests import Request

_ENDED = {"Completed": MISSING, "PartiallyCompleted": MISSING, "Expired": EXPIRED, "Stopped": CANCELLED}
_INPUT_NAME = "requests.jsonl"


class BedrockBatches(BatchService[BedrockProvider]):
    """Submits and reads Bedrock's batch inference jobs."""

    @cached_property
    def _jobs(self) -> Any:
        return self.provider.client("bedrock")

    @cached_property
    def _s3(self) -> Any:
        return self.provider.client("s3")

    def adapted(self, request: Request) -> Request:
        return replace(request, cached_prefix=None)

    def line(self, item_id: str, body: bytes) -> bytes:
        return b'{"recordId":"%s","modelInput":%s}\n' % (item_id.encode(), body)

    def prepare(self, batch_id: str, lines: IO[bytes]) -> str:
        folder = f"{str(self.provider.entry.s3_uri).rstrip('/')}/{_job_name(batch_id)}"
        bucket, key = _bucket_and_key(f"{folder}/{_INPUT_NAME}")
        lines.seek(0)
        with self.provider.translating():
            self._s3.put_object(Bucket=bucket, Key=key, Body=lines)
        return folder

    def create(self, batch: Batch, lines: IO[bytes]) -> str:
        entry, folder = self.provider.entry, batch.intent.clue
        with self.provider.translating():
            created = self._jobs.create_model_invocation_job(
                jobName=_job_name(batch.id),
                clientRequestToken=batch.id,
                roleArn=entry.role_arn,
                modelId=entry.model,
                modelInvocationType="Converse",
                inputDataConfig={"s3InputDataConfig": {"s3Uri": f"{folder}/{_INPUT_NAME}"}},
                outputDataConfig={"s3OutputDataConfig": {"s3Uri": f"{folder}/results/"}},
            )
        return str(created["jobArn"])

    def search(self, batch: Batch, others: set[str]) -> Search:
        name = _job_name(batch.id)
        with self.provider.translating():
            for page in self._jobs.get_paginator("list_model_invocation_jobs").paginate(nameContains=name):
                for job in page.get("invocationJobSummaries", []):
                    if job["jobName"] == name:
                        return Search(found=job["jobArn"])
        return Search()

    def status(self, provider_id: str) -> Status:
        with self.provider.translating():
            job = self._jobs.get_model_invocation_job(jobIdentifier=provider_id)
        if job["status"] == "Failed":
            reason = f"its batch failed: {brief(job.get('message', ''))}"
            return Status(job["status"], True, Failure(reason=reason, transient=True))
        return Status(job["status"], job["status"] in _ENDED, _ENDED.get(job["status"], MISSING))

    def items(self, provider_id: str) -> Iterator[BatchItem]:
        with self.provider.translating():
            job = self._jobs.get_model_invocation_job(jobIdentifier=provider_id)
            bucket, prefix = _bucket_and_key(job["outputDataConfig"]["s3OutputDataConfig"]["s3Uri"])
            for page in self._s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
                for key in (entry["Key"] for entry in page.get("Contents", [])):
                    if key.endswith(".jsonl.out"):  # Each line repeats its request, images and all.
                        body = self._s3.get_object(Bucket=bucket, Key=key)["Body"]
                        echoed_bytes = self.provider.limits.request_mb * BYTES_PER_MB
                        yield from map(_item, self.results(body.iter_chunks(CHUNK_BYTES), echoed_bytes))

    def cancel(self, provider_id: str) -> None:
        with self.provider.translating():
            self._jobs.stop_model_invocation_job(jobIdentifier=provider_id)


def _job_name(batch_id: str) -> str:
    return f"drivebench-{batch_id}"


def _bucket_and_key(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def _item(line: object) -> BatchItem:
    name, error, output = at(line, "recordId"), at(line, "error"), at(line, "modelOutput")
    if not error:
        return BatchItem(name, output, MISSING if output is None else None)
    code = str(at(error, "errorCode"))
    reason = brief(f"{code}: {at(error, 'errorMessage') or error}")
    may_pass = not code.isdecimal() or is_transient(int(code))
    return BatchItem(name, failure=Failure(reason=reason, transient=may_pass))
