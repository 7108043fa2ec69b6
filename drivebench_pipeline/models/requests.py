"""What goes to a model and what comes back, the same for every provider."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from drivebench_pipeline.domain.tables import Task
from drivebench_pipeline.domain.tasks import Observation, Query

Ending = Literal["complete", "refused", "truncated"]
BilledEnding = Ending | Literal["malformed", "unanswered"]
"""`malformed`: the provider billed for something that holds no reply. `unanswered`: it may have."""


@dataclass(frozen=True)
class Picture:
    """An image file. Only `sha256` and `size_px` enter a request's key."""

    path: Path
    sha256: str
    size_px: tuple[int, int] | None = None
    """Width and height to scale it to before sending, if any."""
    slot: str | None = None
    camera: str | None = None
    draw: Callable[[], bytes] | None = field(default=None, compare=False)
    """For a picture drawn on demand. `sha256` then hashes what it is drawn from."""
    only_marked: bool = False
    """For a frame that the preset does not show, but that a question's marks are drawn on."""
    found_whole: tuple[str, tuple[int, int]] | None = None
    """The file's own format and size, if it was decoded when it was hashed."""


@dataclass(frozen=True)
class Request:
    """One prompt for a model, with its pictures."""

    system: str
    shared: tuple[str | Picture, ...]
    """What all the requests of a sample have in common. It goes first, so that prompt caching covers it."""
    prompt: str
    group: str
    """The sample. A short budget finishes whole groups. No part of the key."""
    schema: Mapping[str, Any] | None = None
    """A closed JSON schema for the reply, where the provider can enforce one."""
    repeat: int = 0
    observation: Observation | None = None
    """With `query`: the same content as data, for plug-ins only."""
    query: Query | None = None
    expected_output_tokens: int = 200
    """For estimates. No part of the key."""
    cached_prefix: str | None = None
    """Set by the request path where other requests start alike, so that caching pays. No part of the key."""
    marked: Picture | None = None
    """The question's own picture. It goes between `shared` and `prompt`."""
    task: Task | None = None
    """What a model under test is asked for, as `spending` shows it. No part of the key."""

    @property
    def parts(self) -> tuple[str | Picture, ...]:
        """All that goes between `system` and `prompt`."""
        return (*self.shared, self.marked) if self.marked else self.shared

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.parts if isinstance(part, Picture)]


Requests = Mapping[str, Request]
"""By key."""


@dataclass(frozen=True)
class Usage:
    """The tokens that a reply was billed for."""

    input_tokens: int = 0
    """Without the cached ones."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Completion:
    """A provider's reply. It was billed, so it is journalled, however it ended."""

    text: str
    ending: BilledEnding = "complete"
    usage: Usage = Usage()
    is_free: bool = False
    """True for a refusal that no model was asked for. Other replies without usage are estimated."""


class RequestError(Exception):
    """One request failed without being billed. A failure that all would share is an `InputError`."""

    def __init__(self, message: str, *, transient: bool, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.transient, self.retry_after_s = transient, retry_after_s


class ThrottledError(RequestError):
    """The provider asks all requests to slow down."""


class UnreachableError(RequestError):
    """No connection was made, so nothing was sent."""


class UnansweredError(RequestError):
    """The request went out and no reply came back. It may have been billed after all."""


class Provider(ABC):
    """Sends requests to one model. Making one is cheap: clients and weights load at the first `send`."""

    concurrency: int
    max_tokens: int | None = None
    """The cap on a reply, the entry's or the default. None where the user's own code applies it."""
    picture_limits: tuple[int, int] | None = None
    """The most pictures in a request, and the longest side of one, if there are limits."""

    @abstractmethod
    def identity(self) -> object:
        """Return what makes it this model: name, weights, code and settings. No key, alias or path."""

    @abstractmethod
    async def send(self, request: Request) -> Completion:
        """Send one request. Raises `RequestError` if it alone failed, and `InputError` if all would."""

    @property
    def is_billed(self) -> bool:
        """Whether it is a provider's model, and so costs money even without a price."""
        return False

    @property
    def why_absent(self) -> str | None:
        """Why this run cannot ask it, if it cannot. Its journalled replies are still used."""
        return None

    def caches(self, request: Request) -> bool:
        """Whether a later request with the same `system` and `shared` would cost less."""
        return False

    def batches(self, n_requests: int) -> bool:
        """Whether this many requests would go into a provider's batch."""
        return False

    async def close(self) -> None:  # noqa: B027
        """Release clients and processes. Called once, on the event loop of every `send`."""


@dataclass(frozen=True)
class Reply:
    """The request path's outcome for one request."""

    status: Literal["ok", "error", "pending", "deferred"]
    """The next run asks again after an `error`, at no new cost if it was billed. `deferred` was not sent."""
    key: str
    text: str | None = None
    ending: Ending | None = None
    reason: str | None = None
    """What went wrong, or why it was not sent."""
    severity: Literal["warning", "error"] = "error"
    """Of a deferral: a spent budget is an error, automation that may not spend a warning."""
    latency_s: float | None = None
