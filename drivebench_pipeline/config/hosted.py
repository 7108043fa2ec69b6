"""Entries for models behind a provider's API."""

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator, model_validator

from drivebench_pipeline.config.entry import AskedEntry
from drivebench_pipeline.config.section import Section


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
    api_key_env: str | None = None

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("should be the name of an environment variable, not the key itself")
        return name


class OpenAIEntry(KeyedEntry):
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
    kind: Literal["anthropic"]


class BedrockEntry(HostedEntry):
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
