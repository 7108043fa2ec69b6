"""What the hosted providers share: identity, limits, images, and reading replies without trusting them."""

import asyncio
import json
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Generic, TypeVar

import orjson

from drivebench_pipeline.config.models import HostedModel
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.models import cost
from drivebench_pipeline.models.hosted.failures import ModeratedError, TooLongError
from drivebench_pipeline.models.images import Encoded, PictureCache
from drivebench_pipeline.models.requests import Completion, Provider, Request, RequestError, UnansweredError
from drivebench_pipeline.models.servers import is_own_server, place_of_entry, server_label
from drivebench_pipeline.project import Project, service

E = TypeVar("E", bound=HostedModel)

BYTES_PER_MB = 1_000_000
CONNECT_TIMEOUT_S = 10.0
MAX_REPLY_BYTES = 32 * BYTES_PER_MB
DEFAULT_MAX_TOKENS = 16_384
"""With room to think, since a name does not tell whether a model does."""
SMALL_MAX_TOKENS = 4096
"""Sent instead where a model's context, its longest reply or a rate limit has no room for the default."""
_FEWEST_CACHED_TOKENS = 1024
_MODERATED = Completion("The provider's moderation refused the request.", "refused", is_free=True)
_MOST_TOKENS = 10**12
_N_LOADERS = 4
_IMAGE_GAP = b"\0"
"""Stands for an image's base64 while a body is serialised. JSON escapes it in any text."""


@dataclass(frozen=True)
class ServiceLimits:
    """What a provider takes in one request and in one batch. An entry's `limits` override them."""

    images: int
    image_mb: float
    image_px: int
    request_mb: float
    batch_requests: int
    batch_mb: float
    batch_min_requests: int = 1
    pending_batches: int | None = None


class HostedProvider(Provider, Generic[E]):
    """A model behind an HTTP API. A subclass writes the body, posts it and reads the reply."""

    documented_limits: ClassVar[ServiceLimits]
    max_tokens: int

    def __init__(self, project: Project, entry: E) -> None:
        self._project = project
        self._pictures, self._loaders = _picture_cache(project), [asyncio.Lock() for _ in range(_N_LOADERS)]
        self.entry, self.concurrency = entry, entry.concurrency
        self.limits = replace(self.documented_limits, **entry.limits.model_dump(exclude_none=True))
        self.picture_limits = self.limits.images, self.limits.image_px
        self.max_tokens = entry.max_tokens or DEFAULT_MAX_TOKENS

    @cached_property
    def where(self) -> str:
        """Where the entry is written, for messages."""
        return place_of_entry(self._project, self.entry)

    def identity(self) -> object:
        """Unset settings are left out, so that a new one makes nothing stale."""
        entry = self.entry
        settings = {
            "kind": entry.kind,
            "model": entry.model,
            "server": server_label(self._project, entry),
            "revision": entry.revision,
            "temperature": entry.temperature,
            "max_tokens": self.max_tokens,
            "reasoning_effort": entry.reasoning_effort,
            "structured_output": None if entry.structured_output else False,
            "extra_body": entry.extra_body or None,
        }
        return without_none(settings)

    @property
    @abstractmethod
    def has_prompt_cache(self) -> bool:
        """The default of `prompt_cache`."""

    @property
    def is_billed(self) -> bool:
        return not is_own_server(self.entry)

    def caches(self, request: Request) -> bool:
        enabled = self.has_prompt_cache if self.entry.prompt_cache is None else self.entry.prompt_cache
        return enabled and cost.prefix_tokens(request) >= _FEWEST_CACHED_TOKENS

    def batches(self, n_requests: int) -> bool:
        return self.entry.batch and n_requests >= self.limits.batch_min_requests

    @abstractmethod
    def body(self, request: Request, parts: Sequence[str | Encoded], max_tokens: int) -> Json:
        """What the service is sent, given the request's `parts`."""

    @abstractmethod
    def completion(self, payload: object) -> Completion:
        """Read a billed reply, whatever its shape."""

    @abstractmethod
    async def post(self, body: Sequence[bytes]) -> object:
        """Post a body, given in pieces, and return the parsed response."""

    async def send(self, request: Request) -> Completion:
        try:
            payload = await self._exchange_with_room(request)
        except ModeratedError:
            return _MODERATED
        await self.check_reply(request, payload)
        return self.completion(payload)

    async def check_reply(self, request: Request, payload: object) -> None:
        """Raise `InputError` if a reply shows that it is not this model's answer to this request."""

    async def _exchange_with_room(self, request: Request) -> object:
        try:
            return await self.exchange(request, self.max_tokens)
        except TooLongError:
            if self.entry.max_tokens:
                raise
            return await self.exchange(request, SMALL_MAX_TOKENS)

    async def exchange(self, request: Request, max_tokens: int) -> object:
        """Send one request under this cap, and return the whole response within `timeout_s`."""
        body = self._serialised(request, await self._images(request), max_tokens)
        try:
            async with asyncio.timeout(self.entry.timeout_s):
                return await self.post(body)
        except TimeoutError:
            raise too_late(self.entry) from None

    async def _images(self, request: Request) -> list[Encoded]:
        """Encode pictures in a few threads. Requests that start alike take turns, and so share the work."""
        cache, pictures = self._pictures, request.pictures
        if (images := cache.ready(pictures)) is not None:
            return images
        async with self._loaders[hash(pictures[0].sha256) % _N_LOADERS]:
            return cache.ready(pictures) or await asyncio.to_thread(cache.load, pictures)

    def serialised(self, request: Request) -> bytes:
        """The body for a batch. A `RequestError` if it cannot be sent."""
        return b"".join(self._serialised(request, self._pictures.load(request.pictures), self.max_tokens))

    def _serialised(self, request: Request, images: list[Encoded], max_tokens: int) -> list[bytes]:
        """The body in pieces. Each image is one of them, so that a sample's requests share it uncopied."""
        self._check("images", len(images), "the number of images")
        for image in images:
            self._check("image_mb", image.n_bytes / BYTES_PER_MB, "an image's size in MB")
            self._check("image_px", max(image.size_px), "an image's longer side")
        if request.schema and not self.entry.structured_output:
            schema = orjson.dumps(request.schema).decode()
            prompt = f"{request.prompt}\n\nReply with one JSON object that follows this schema:\n{schema}"
            request = replace(request, prompt=prompt, schema=None)
        remaining = iter(images)
        parts = [part if isinstance(part, str) else next(remaining) for part in request.parts]
        parts = [part for part in parts if not isinstance(part, str) or part.strip()]
        start, *after = orjson.dumps(self.body(request, parts, max_tokens)).split(_IMAGE_GAP)
        body = list(chain([start], *zip((image.base64 for image in images), after, strict=False)))
        self._check("request_mb", sum(map(len, body)) / BYTES_PER_MB, "the request's size in MB")
        return body

    def _check(self, limit: str, value: float, what: str) -> None:
        if value > (allowed := getattr(self.limits, limit)):
            raise RequestError(
                f"{what} is {value:.5g}, and the provider allows {allowed:g}. "
                f"Choose a preset with fewer or smaller images, or raise `limits.{limit}`.",
                transient=False,
            )


def too_late(entry: HostedModel) -> UnansweredError:
    """Make the error for a reply that missed `timeout_s`."""
    return UnansweredError(f"no whole reply within `timeout_s` ({entry.timeout_s:g} s)", transient=False)


def check_reply_size(n_bytes: float) -> None:
    """Raise `UnansweredError` if a reply has grown past the limit."""
    if n_bytes > MAX_REPLY_BYTES:
        raise UnansweredError(f"the reply ran past {MAX_REPLY_BYTES // BYTES_PER_MB} MB", transient=False)


def bounded(chunks: Iterable[bytes], entry: HostedModel) -> Iterator[bytes]:
    """A response's body, which has to end within `timeout_s` and the size limit."""
    deadline, n_bytes = time.monotonic() + entry.timeout_s, 0
    for chunk in chunks:
        check_reply_size(n_bytes := n_bytes + len(chunk))
        if time.monotonic() > deadline:
            raise too_late(entry)
        yield chunk


def next_image(prefix: str = "") -> orjson.Fragment:
    """Make the JSON string for a request's next image. Its base64 is put in after serialising."""
    return orjson.Fragment(b'"%s%s"' % (prefix.encode(), _IMAGE_GAP))


def without_none(fields: Json) -> Json:
    """Leave out the fields that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def parse_json(data: bytes) -> object:
    """Parse JSON, or return None. Lenient, since a reply cut off inside a character was billed too."""
    try:
        return json.loads(data.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None


def at(value: object, *path: str | int) -> Any:
    """What lies at a path in parsed JSON, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def count_at(value: object, *path: str) -> int:
    """The count at a path in parsed JSON, or 0 if there is no plausible one."""
    found = at(value, *path)
    return int(found) if isinstance(found, int | float) and 0 < found < _MOST_TOKENS else 0


def text_of(blocks: object, path: Sequence[str] = ("text",)) -> str | None:
    """The text at this path in each block, joined. None if this is no content at all."""
    if isinstance(blocks, list):
        return "".join(text for block in blocks if isinstance(text := at(block, *path), str))
    return blocks if isinstance(blocks, str) else None


def with_thinking(text: str, thinking: str | None, ending: str | None) -> str:
    """A reply with its separate reasoning as a think block, which stays open if it was cut off."""
    if not (thinking and thinking.strip()) or thinking == text:
        return text
    return f"<think>{thinking}" if ending == "truncated" and not text else f"<think>{thinking}</think>{text}"


@service
def _picture_cache(project: Project) -> PictureCache:
    return PictureCache()
