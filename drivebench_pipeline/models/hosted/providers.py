"""The hosted provider for each kind of entry."""

from typing import Any

from drivebench_pipeline.config.hosted import HostedModel
from drivebench_pipeline.models.hosted.anthropic import AnthropicProvider
from drivebench_pipeline.models.hosted.base import HostedProvider
from drivebench_pipeline.models.hosted.bedrock import BedrockProvider
from drivebench_pipeline.models.hosted.openai import OpenAIProvider
from drivebench_pipeline.models.hosted.own_servers import OwnServerProvider, is_self_hosted
from drivebench_pipeline.project import Project

_PROVIDERS: dict[str, type[HostedProvider[Any]]] = {
    "openai": OpenAIProvider,
    "anthropic": AnthropicProvider,
    "bedrock": BedrockProvider,
}


def make_hosted(project: Project, entry: HostedModel) -> HostedProvider[Any]:
    if is_self_hosted(entry):
        return OwnServerProvider(project, entry)
    return _PROVIDERS[entry.kind](project, entry)
