"""Amazon Bedrock's Converse API, through boto3 and its usual chain of credentials."""

import asyncio
import base64
import io
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache, cached_property, partial
from http import HTTPStatus
from typing import Any

import orjson

from drivebench_pipeline.config.models import BedrockEntry
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.hosted.base import (
    CONNECT_TIMEOUT_S,
    HostedProvider,
    ServiceLimits,
    at,
    bounded,
    count_at,
    next_image,
    text_of,
    too_late,
    with_thinking,
    without_none,
)
from drivebench_pipeline.models.hosted.failures import BROKEN_OFF, brief, failure
from drivebench_pipeline.models.images import Encoded
from drivebench_pipeline.models.requests import (
    BilledEnding,
    Completion,
    Request,
    UnansweredError,
    UnreachableError,
    Usage,
)

_ENDINGS: dict[str, BilledEnding] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "guardrail_intervened": "refused",
    "content_filtered": "refused",
    "refusal": "refused",
    "malformed_model_output": "malformed",
    "malformed_tool_use": "malformed",
}
_CACHING_MODELS = re.compile(r"anthropic\.claude-(?!3-|v2|instant)|amazon\.nova")
CHUNK_BYTES = 2**16
_CREDENTIALS_REMEDY = "Check your AWS credentials, `profile` and `region`, and that they may use this model."


class BedrockProvider(HostedProvider[BedrockEntry]):
    """Sends requests to the Converse API."""

    documented_limits = ServiceLimits(
        images=20,
        image_mb=3.75,
        image_px=8000,
        request_mb=100,
        batch_requests=50_000,
        batch_mb=1000,
        batch_min_requests=100,
    )

    @property
    def has_prompt_cache(self) -> bool:
        return bool(_CACHING_MODELS.search(self.entry.model))

    def body(self, request: Request, parts: Sequence[str | Encoded], max_tokens: int) -> Json:
        entry = self.entry
        system = [_block(request.system)] if request.system.strip() else []
        shared = [_block(part) for part in parts]
        marked = [shared.pop()] if request.marked else []
        if request.cached_prefix:
            (shared or system).append({"cachePoint": {"type": "default"}})
        structure = {"jsonSchema": {"name": "reply", "schema": orjson.dumps(request.schema).decode()}}
        output = {
            "textFormat": {"type": "json_schema", "structure": structure} if request.schema else None,
            "effort": entry.reasoning_effort,
        }
        fields = {
            "system": system or None,
            "messages": [{"role": "user", "content": [*shared, *marked, _block(request.prompt)]}],
            "inferenceConfig": without_none({"maxTokens": max_tokens, "temperature": entry.temperature}),
            "outputConfig": without_none(output) or None,
            "additionalModelRequestFields": entry.extra_body or None,
        }
        return without_none(fields)

    def completion(self, payload: object) -> Completion:
        blocks = at(payload, "output", "message", "content")
        ending = _ENDINGS.get(str(at(payload, "stopReason")))
        if (text := text_of(blocks)) == "":
            text = with_thinking(text, text_of(blocks, ("reasoningContent", "reasoningText", "text")), ending)
        counts = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
        usage = Usage(*(count_at(payload, "usage", name) for name in counts))
        return Completion(text or "", ending or ("malformed" if text is None else "complete"), usage)

    def client(self, service: str) -> Any:
        """Make a boto3 client for an AWS service. It is closed with the project."""
        from botocore.config import Config

        entry = self.entry
        config = Config(
            retries={"total_max_attempts": 1},
            connect_timeout=CONNECT_TIMEOUT_S,
            read_timeout=entry.timeout_s,
            max_pool_connections=self.concurrency,
            tcp_keepalive=True,
        )
        with self.translating():
            session = _session(entry.profile)
            client = session.client(service, entry.region, endpoint_url=entry.base_url, config=config)
        client.meta.events.register("before-send", partial(self._send_bounded, client._endpoint.http_session))
        self._project.resources.callback(client.close)
        return client

    @cached_property
    def _runtime(self) -> Any:
        return self.client("bedrock-runtime")

    def _send_bounded(self, session: Any, request: Any, **_: object) -> Any:
        """Send for botocore, which would read a response for as long as it goes on.

        A download is left to its reader, which gets each part as it arrives and so can keep a deadline.
        """
        from botocore.awsrequest import AWSResponse
        from urllib3 import HTTPResponse, exceptions

        is_download, request.stream_output = request.stream_output, True
        response, body = session.send(request), io.BytesIO()
        if is_download and response.status_code == HTTPStatus.OK:
            response.raw.read = response.raw.read1
            return response
        try:
            body.writelines(bounded(iter(partial(response.raw.read1, CHUNK_BYTES), b""), self.entry))
        except exceptions.HTTPError:
            raise UnansweredError(BROKEN_OFF, transient=True) from None
        finally:
            response.raw.close()
        if response.raw.length_remaining:
            raise UnansweredError(BROKEN_OFF, transient=True)
        body.seek(0)
        whole = HTTPResponse(body, preload_content=False)
        return AWSResponse(response.url, response.status_code, response.headers, whole)

    async def post(self, body: Sequence[bytes]) -> object:
        """Post from a daemon thread. boto3 blocks, and a pool's threads would hold up Ctrl-C."""
        client, outcome = self._runtime, Future[object]()

        def call() -> None:
            try:
                outcome.set_result(self._converse(client, b"".join(body)))
            except Exception as error:
                outcome.set_exception(error)

        outcome.set_running_or_notify_cancel()
        threading.Thread(target=call, daemon=True).start()
        return await asyncio.wrap_future(outcome)

    def _converse(self, client: Any, body: bytes) -> object:
        fields = orjson.loads(body)
        for block in fields["messages"][0]["content"]:
            if source := at(block, "image", "source"):  # boto3 insists on doing the encoding.
                source["bytes"] = base64.b64decode(source["bytes"])
        with self.translating():
            payload = client.converse(modelId=self.entry.model, **fields)
        if "output" not in payload and "usage" not in payload:
            raise UnansweredError("the server sent something other than a reply", transient=False)
        return payload

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Turn botocore's exceptions into ours."""
        from botocore import exceptions, parsers

        try:
            yield
        except exceptions.ClientError as error:
            raise self._refusal(error.response) from None
        except exceptions.ConnectionError as error:
            if isinstance(error, exceptions.SSLError):  # It may have struck after the request had gone.
                raise UnansweredError(brief(str(error)), transient=True) from None
            raise UnreachableError(brief(str(error)), transient=True) from None
        except exceptions.ReadTimeoutError:
            raise too_late(self.entry) from None
        except (exceptions.HTTPClientError, exceptions.IncompleteReadError, parsers.ResponseParserError):
            raise UnansweredError(BROKEN_OFF, transient=True) from None
        except exceptions.BotoCoreError as error:
            raise InputError(self.where, brief(str(error)), _CREDENTIALS_REMEDY) from None

    def _refusal(self, response: Json) -> Exception:
        """A message about a signature repeats the request's headers, the session token among them."""
        code, message = at(response, "Error", "Code"), at(response, "Error", "Message") or ""
        text = str(code) if "signature" in f"{code} {message}".lower() else f"{code}: {message}"
        metadata = response["ResponseMetadata"]
        return failure(
            self.where, metadata["HTTPStatusCode"], metadata["HTTPHeaders"], text, _CREDENTIALS_REMEDY
        )


@cache
def _session(profile: str | None) -> Any:
    """Shared, since each session parses the services' descriptions anew."""
    import boto3

    return boto3.Session(profile_name=profile)


def _block(part: str | Encoded) -> Json:
    if isinstance(part, str):
        return {"text": part}
    return {"image": {"format": part.format, "source": {"bytes": next_image()}}}
