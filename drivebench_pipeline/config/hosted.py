"""Entries for models behind a provider's API."""

from typing import Literal

from pydantic import Field

from drivebench_pipeline.config.entry import AskedEntry


class HostedEntry(AskedEntry):
    model: str
    base_url: str | None = None
    concurrency: int = Field(default=8, ge=1)
    batch: bool = False


class OpenAIEntry(HostedEntry):
    kind: Literal["openai"]
    api_key_env: str | None = None


class AnthropicEntry(HostedEntry):
    kind: Literal["anthropic"]
    api_key_env: str | None = None


class BedrockEntry(HostedEntry):
    kind: Literal["bedrock"]
