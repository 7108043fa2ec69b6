"""The entries under `models:`, for every kind of model."""

import math
import re
import shlex
from datetime import date
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    JsonValue,
    PlainValidator,
    Tag,
    field_validator,
    model_validator,
)

from drivebench_pipeline.config.documents import Section
from drivebench_pipeline.domain.tables import Task

MAX_PROCESSES = 64
MAX_PIXELS = 8000**2

_BASELINE_TASKS = {
    "random": ["qa"],
    "most_frequent": ["qa"],
    "constant_velocity": ["bte", "cte"],
    "rule_based": ["qa", "bte", "cte"],
}

TagValue = str | int | float

NAME, ENTRY = Tag("<name>"), Tag("<entry>")
NAME_OR_ENTRY = Discriminator(lambda value: "<name>" if isinstance(value, str) else "<entry>")


def _as_tag(value: object) -> TagValue:
    """Checked by hand: a union of types would give one complaint for each."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int) and abs(value) >= 2**63:  # JSON's writer takes no more.
        return float(value)
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError("should be one word or number, as in `tags: {step: 2000}`")


def _as_dimension(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in {"reasoning", "scores"}:
        raise ValueError("should be a name in lower case such as `brevity`, and not `reasoning` or `scores`")
    return name


class BaseEntry(Section):
    """The keys that every model has, whatever its kind."""

    sources: list[str] | None = None
    tasks: list[Task] = ["qa", "bte", "cte"]
    backbone: str | None = None
    # These two are left out of every dump, and so of every hash: changing them makes nothing stale.
    title: str | None = Field(default=None, min_length=1, max_length=120, exclude=True)
    """The name that tables, figures and the report show."""
    tags: dict[str, Annotated[TagValue, PlainValidator(_as_tag)]] = Field(default={}, exclude=True)


class AskedEntry(BaseEntry):
    """A model that is sent requests."""

    preset: str = "default"
    revision: str | None = None
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    reasoning_effort: str | None = None
    timeout_s: float = Field(default=600, gt=0)
    dimensions: list[Annotated[str, AfterValidator(_as_dimension)]] = Field(default=[], exclude=True)
    """For a judge: what it scores, in place of the rubric's four. They are no part of the model."""


class Price(Section):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    batch_factor: float = Field(default=0.5, ge=0)
    image_token_factor: float = Field(default=1, gt=0)
    """For estimates: how many times the usual number of tokens this model counts for an image."""
    max_image_tokens: int | None = Field(default=None, ge=1)
    """For estimates: what it counts for a large image, which it scales down."""


class Limits(Section):
    """Overrides of the provider's documented limits."""

    images: int | None = Field(default=None, ge=0)
    image_mb: float | None = Field(default=None, gt=0)
    image_px: int | None = Field(default=None, ge=1)
    request_mb: float | None = Field(default=None, gt=0)
    batch_requests: int | None = Field(default=None, ge=1, le=999_999)
    batch_mb: float | None = Field(default=None, gt=0)
    batch_min_requests: int | None = Field(default=None, ge=1)
    pending_batches: int | None = Field(default=None, ge=1)


class HostedEntry(AskedEntry):
    """A model behind a provider's API."""

    model: str = Field(min_length=1)
    base_url: str | None = None
    server: str | None = None
    """Stands for `base_url` in the model's identity, so that the server may move to another address."""
    check_weights: bool = True
    """Whether to stop when the user's own server reports other weights than those that answered before."""
    concurrency: int = Field(default=8, ge=1, le=1024)
    batch: bool = False
    structured_output: bool = True
    prompt_cache: bool | None = None
    extra_body: dict[str, JsonValue] = {}
    price: Price | None = None
    limits: Limits = Field(default_factory=Limits)

    @field_validator("base_url")
    @classmethod
    def _is_plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in {"http", "https"} or not parts.hostname or parts.port == 0:
            raise ValueError("should be a URL such as http://127.0.0.1:8000/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("should hold no password or query; use `api_key_env` and `api_version`")
        return parts.geturl().rstrip("/").removesuffix("/chat/completions")

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_request_alone(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """These would change what is asked, or lift the cap on which a budget relies."""
        ours = {"model", "messages", "system", "stream", "n", "max_tokens", "max_completion_tokens"}
        if taken := sorted(ours & body.keys()):
            raise ValueError(f"should not set {taken[0]!r}, which drivebench sets itself")
        return body


class KeyedEntry(HostedEntry):
    """A hosted model whose key comes from an environment variable."""

    api_key_env: str | None = None

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("should be the name of an environment variable, not the key itself")
        return name


class OpenAIEntry(KeyedEntry):
    """A model at OpenAI, at Azure or on any compatible server."""

    kind: Literal["openai"]
    api_version: str | None = None
    """For Azure's dated API, where `model` is the deployment."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None

    @model_validator(mode="after")
    def _azure_has_an_address(self) -> Self:
        if self.api_version and not self.base_url:
            raise ValueError("`api_version` needs the Azure resource's `base_url`")
        return self


class AnthropicEntry(KeyedEntry):
    """A model behind Anthropic's API."""

    kind: Literal["anthropic"]


class BedrockEntry(HostedEntry):
    """A model on Amazon Bedrock."""

    kind: Literal["bedrock"]
    region: str | None = None
    profile: str | None = None
    s3_uri: str | None = Field(default=None, pattern=r"^s3://[^/]+")
    role_arn: str | None = None
    small_batches: Literal["live", "defer"] = "live"
    """What becomes of requests that are too few for a batch."""

    @model_validator(mode="after")
    def _batches_have_a_bucket(self) -> Self:
        if self.batch and not (self.s3_uri and self.role_arn):
            raise ValueError("`batch` needs `s3_uri` and `role_arn` on Bedrock")
        return self


HostedModel = OpenAIEntry | AnthropicEntry | BedrockEntry


def _as_device(name: str) -> str:
    """A bare number is a CUDA device."""
    if not re.fullmatch(r"\d+|[a-z]+(:\d+)?", name.lower()):
        raise ValueError("should be a device such as cpu, cuda:0 or mps")
    return f"cuda:{name}" if name.isdecimal() else name.lower()


Device = Annotated[str, AfterValidator(_as_device)]


class Loading(Section):
    """How a `transformers` model is loaded and shown images, in training and in evaluation."""

    processor: dict[str, JsonValue] = {}
    min_pixels: int | None = Field(default=None, ge=1, le=MAX_PIXELS)
    max_pixels: int | None = Field(default=None, ge=1, le=MAX_PIXELS)
    trust_remote_code: bool = False

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        if (self.min_pixels or 1) > (self.max_pixels or MAX_PIXELS):
            raise ValueError("`min_pixels` should be at most `max_pixels`")
        return self


class TransformersEntry(AskedEntry, Loading):
    """A checkpoint that `transformers` runs on this machine."""

    kind: Literal["transformers"]
    model: str = Field(min_length=1)
    adapter: str | None = Field(default=None, min_length=1)
    adaptation: str | None = None
    merged_alpha: float | None = None
    devices: list[Device] | None = Field(default=None, min_length=1)
    batch_size: int = Field(default=4, ge=1)
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    repetition_penalty: float | None = Field(default=None, gt=0)
    seed: int = 0

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_adaptation(cls, data: object) -> object:
        return (
            {"model": data["adaptation"]} | data
            if isinstance(data, dict) and data.get("adaptation")
            else data
        )

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.adaptation and (self.adapter or self.model != self.adaptation):
            raise ValueError("should have either `adaptation`, or `model` and `adapter`")
        if self.merged_alpha is not None and not self.adaptation:
            raise ValueError("should have an `adaptation` to take `merged_alpha` from")
        return self


class PlugInEntry(AskedEntry):
    """A model behind the user's own code, which is given each request as data too."""

    files: list[str] = []
    unwatched: list[str] = []
    """Files that the options or the command name, and that are no part of the model."""
    concurrency: int = Field(default=1, ge=1, le=MAX_PROCESSES)
    start_timeout_s: float = Field(default=600, gt=0)


class PythonEntry(PlugInEntry):
    """A model behind a Python function or class."""

    kind: Literal["python"]
    model: str = Field(min_length=1)
    options: dict[str, JsonValue] = {}


def _as_words(command: object) -> object:
    """A string is split at spaces and quotes as a shell would, but no shell ever sees it."""
    return shlex.split(command) if isinstance(command, str) else command


class CommandEntry(PlugInEntry):
    """A model behind a program that reads requests and writes replies."""

    kind: Literal["command"]
    command: Annotated[list[str], BeforeValidator(_as_words)] = Field(min_length=1)


class CallableEntry(PlugInEntry):
    """A model that `evaluate` was given in memory. Only that call can ask it."""

    kind: Literal["callable"]
    revision: str
    """Drawn at random for each model, since nothing can see inside it."""


class StoredEntry(BaseEntry):
    """A model that has run already, and whose responses are in a file."""

    path: str
    preset: str | None = None


class OutputsEntry(StoredEntry):
    """The outputs that a model's own code wrote."""

    kind: Literal["outputs"]
    column: str | None = None
    where: dict[str, str] = {}


class BundleEntry(StoredEntry):
    """One of the models in a file that `drivebench bundle` wrote."""

    kind: Literal["bundle"]
    model: str
    source_names: dict[str, str] = {}
    """What the bundle calls each source that has another name here."""


class BaselineEntry(BaseEntry):
    """One of the built-in baselines."""

    kind: Literal["baseline"]
    model: Literal["random", "most_frequent", "constant_velocity", "rule_based"]

    @property
    def supported_tasks(self) -> list[Task]:
        return [task for task in self.tasks if task in _BASELINE_TASKS[self.model]]


BASELINES = {
    name: BaselineEntry.model_construct(kind="baseline", model=name, tasks=tasks)
    for name, tasks in _BASELINE_TASKS.items()
}


_StartedModel = HostedModel | TransformersEntry | PythonEntry | CommandEntry
AskedModel = _StartedModel | CallableEntry
AskedModelEntry = Annotated[_StartedModel, Field(discriminator="kind")]
ModelEntry = Annotated[AskedModel | OutputsEntry | BundleEntry | BaselineEntry, Field(discriminator="kind")]

JudgeEntry = Annotated[
    Annotated[Literal["grounding"], NAME] | Annotated[AskedModelEntry, ENTRY], NAME_OR_ENTRY
]
AuthorEntry = Annotated[
    Annotated[Literal["simulator"], NAME] | Annotated[AskedModelEntry, ENTRY], NAME_OR_ENTRY
]
