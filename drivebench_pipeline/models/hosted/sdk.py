"""What the OpenAI and Anthropic providers share, their SDKs being built alike."""

import json
import os
import re
import ssl
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from http import HTTPStatus
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlsplit

from drivebench_pipeline.config.models import AnthropicEntry, OpenAIEntry
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.hosted.base import (
    CONNECT_TIMEOUT_S,
    HostedProvider,
    at,
    bounded,
    check_reply_size,
    count_at,
    parse_json,
    too_late,
)
from drivebench_pipeline.models.hosted.failures import BROKEN_OFF, brief, failure
from drivebench_pipeline.models.requests import RequestError, UnansweredError, UnreachableError, Usage
from drivebench_pipeline.models.servers import custom_url

K = TypeVar("K", bound=OpenAIEntry | AnthropicEntry)

_NO_KEY = "no-key"
_FILE = "application/binary"
"""What both SDKs accept when they download a file."""
_NOTHING_SENT = {
    *("ClientConnectorError", "ConnectionTimeoutError", "ClientHttpProxyError", "InvalidURL"),
    *("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol"),
}
"""Exceptions of aiohttp, then of httpx."""


@dataclass(frozen=True)
class _Pieces:
    """A body that is sent piece by piece. Unlike a generator, it can be sent again after a redirect."""

    pieces: Sequence[bytes]

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self.pieces:
            yield piece


class KeyedProvider(HostedProvider[K]):
    """A provider that is reached through its own SDK, with an API key from the environment."""

    default_key_variable: ClassVar[str]
    reply_fields: ClassVar[tuple[str, ...]]
    """A response with none of these did not come from a model."""

    @property
    @abstractmethod
    def client_class(self) -> str:
        """The name of the SDK's blocking client."""

    @property
    @abstractmethod
    def path(self) -> str:
        """Where requests are posted, from the base URL on."""

    @cached_property
    def sdk(self) -> ModuleType:
        return import_module(self.entry.kind)

    @cached_property
    def key_variable(self) -> str | None:
        """Where the key is. The provider's goes to someone else's `base_url` only if the entry names it."""
        elsewhere = self.entry.base_url and custom_url(self.entry)
        return self.entry.api_key_env or (None if elsewhere else self.default_key_variable)

    @cached_property
    def _key_remedy(self) -> str:
        variable = self.key_variable
        if variable is None:
            return "Put the server's key in an environment variable, and name that in `api_key_env`."
        shown = variable if variable.isupper() else "that `api_key_env` names"  # Else it may be a key itself.
        return f"Set the environment variable {shown} to a valid key."

    @cached_property
    def key(self) -> str:
        key = os.environ.get(self.key_variable, "").strip() if self.key_variable else _NO_KEY
        if not key:
            raise InputError(self.where, "has no API key", self._key_remedy)
        if not (key.isascii() and key.isprintable()):
            raise InputError(self.where, "has an API key with invalid characters", self._key_remedy)
        return key

    def client_options(self) -> Json:
        """The arguments for the SDK's clients."""
        timeout_s = self.entry.timeout_s
        timeout = self.sdk.Timeout(
            timeout_s, connect=CONNECT_TIMEOUT_S, pool=max(timeout_s, CONNECT_TIMEOUT_S)
        )
        return {"api_key": self.key, "base_url": self.entry.base_url, "timeout": timeout, "max_retries": 0}

    @cached_property
    def blocking_client(self) -> Any:
        """The SDK's client for batches. It is closed with the project."""
        hooks = {"response": [self._read_bounded]}
        http_client = self.sdk.DefaultHttpxClient(verify=_ssl_context(), event_hooks=hooks)
        client = getattr(self.sdk, self.client_class)(**self.client_options(), http_client=http_client)
        return self._project.resources.enter_context(client)

    def _read_bounded(self, response: Any) -> None:
        """Read a response within the limits of a reply. A download is left to its reader."""
        if not (response.is_success and response.request.headers.get("accept") == _FILE):
            chunks = bounded(response.iter_bytes(), self.entry)
            response.iter_bytes = lambda: chunks
            response.read()
            del response.iter_bytes

    def download(self, path: str) -> Iterator[bytes]:
        """Yield a file's content as it arrives, without any limit."""
        import httpx2

        client, options = self.blocking_client, {"headers": {"Accept": _FILE}}
        with self.translating():
            response = client.get(path, cast_to=httpx2.Response, stream=True, options=options)
            with closing(response):
                yield from response.iter_bytes()

    @cached_property
    def _client(self) -> Any:
        import httpx2

        options = self.client_options()
        pool = httpx2.Limits(max_connections=self.concurrency, max_keepalive_connections=self.concurrency)
        hooks = {"response": [_limit_size]}
        http_client = self.sdk.DefaultAioHttpClient(limits=pool, verify=_ssl_context(), event_hooks=hooks)
        return getattr(self.sdk, f"Async{self.client_class}")(**options, http_client=http_client)

    async def post(self, body: Sequence[bytes]) -> object:
        """The body is serialised already: the SDK's own walk over it would cost more than all the rest."""
        options = {"headers": {"Content-Length": str(sum(map(len, body)))}}  # Some servers refuse chunks.
        with self.translating():
            data = await self._client.post(self.path, cast_to=bytes, content=_Pieces(body), options=options)
        payload = parse_json(data)
        if error := self._error_inside(payload):
            status = count_at(error, "code") or count_at(error, "status") or HTTPStatus.BAD_GATEWAY
            raise failure(self.where, status, {}, self.scrubbed(json.dumps(error)), self._key_remedy)
        if all(at(payload, field) is None for field in self.reply_fields):
            shown = brief(self.scrubbed(data.decode(errors="replace")))
            raise UnansweredError(f"the server sent something other than a reply: {shown}", transient=False)
        return payload

    def _error_inside(self, payload: object) -> object:
        """A gateway that has sent HTTP 200 reports a later failure in the body. With usage, it was billed."""
        error = at(payload, "error") or at(payload, "choices", 0, "error")
        return error if error and self.completion(payload).usage == Usage() else None

    async def get(self, path: str) -> object:
        """Fetch a path, and return the parsed response."""
        with self.translating():
            return parse_json(await self._client.get(path, cast_to=bytes))

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.close()

    def scrubbed(self, text: str) -> str:
        """Remove the key from a text."""
        return re.sub(rf"(?<![A-Za-z]){re.escape(self.key)}(?![A-Za-z])", "[key]", text)

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Turn the SDK's exceptions into ours, which never hold the key."""
        import httpx2

        try:
            yield
        except self.sdk.APIStatusError as error:
            raise self._refusal(error.response) from None
        except self.sdk.APIConnectionError as error:
            raise self._silence(error.__cause__ or error) from None
        except httpx2.RequestError as error:
            raise self._silence(error) from None

    def _refusal(self, response: Any) -> Exception:
        text = self.scrubbed(response.text)
        return failure(self.where, response.status_code, response.headers, text, self._key_remedy)

    def _silence(self, cause: BaseException) -> RequestError:
        """The SDKs report a connection that aiohttp lost as one never made, so its own exception decides."""
        if isinstance(cause, RequestError):
            return cause
        if type(cause.__cause__).__module__.startswith("aiohttp"):
            cause = cause.__cause__ or cause
        kinds = {kind.__name__ for kind in type(cause).__mro__}
        if kinds & _NOTHING_SENT:
            host = urlsplit(custom_url(self.entry) or "").netloc.rpartition("@")[2] or "the provider"
            return UnreachableError(f"cannot connect to {host} ({self.scrubbed(str(cause))})", transient=True)
        if any("Timeout" in kind for kind in kinds):
            return too_late(self.entry)
        return UnansweredError(BROKEN_OFF, transient=True)


async def _limit_size(response: Any) -> None:
    """Read a response, an error's included, but stop once it is too large. httpx has no such setting."""
    read = response.aiter_bytes

    async def limited() -> AsyncIterator[bytes]:
        n_bytes = 0
        async for chunk in read():
            check_reply_size(n_bytes := n_bytes + len(chunk))
            yield chunk

    response.aiter_bytes = limited
    try:
        await response.aread()
    finally:
        del response.aiter_bytes


@cache
def _ssl_context() -> ssl.SSLContext:
    """Loading the certificates takes as long as dozens of requests, so all clients share them."""
    import httpx2

    return httpx2.create_ssl_context()
