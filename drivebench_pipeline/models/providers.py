"""Make the provider for each kind of model entry."""

from typing import Any

from drivebench_pipeline.config.models import AskedModel, CallableEntry, HostedModel, TransformersEntry
from drivebench_pipeline.models.hosted.anthropic import AnthropicProvider
from drivebench_pipeline.models.hosted.base import HostedProvider
from drivebench_pipeline.models.hosted.bedrock import BedrockProvider
from drivebench_pipeline.models.hosted.openai import OpenAIProvider
from drivebench_pipeline.models.hosted.own_servers import OwnServerProvider, is_self_hosted
from drivebench_pipeline.models.local.launching import launch_of
from drivebench_pipeline.models.local.plug_ins import CallableProvider, PlugInProvider
from drivebench_pipeline.models.local.pretrained import TransformersProvider
from drivebench_pipeline.models.requests import Provider
from drivebench_pipeline.project import Project

_PROVIDERS: dict[str, type[HostedProvider[Any]]] = {
    "openai": OpenAIProvider,
    "anthropic": AnthropicProvider,
    "bedrock": BedrockProvider,
}


def make_provider(project: Project, entry: AskedModel) -> Provider:
    """Make any entry's provider. That needs no key, loads no weights and starts no process."""
    if isinstance(entry, HostedModel):
        return make_hosted(project, entry)
    if isinstance(entry, TransformersEntry):
        return TransformersProvider(project, entry)
    if isinstance(entry, CallableEntry):
        return CallableProvider(project, entry)
    return PlugInProvider(project, entry, launch_of(project, entry))


def make_hosted(project: Project, entry: HostedModel) -> HostedProvider[Any]:
    """Make a hosted entry's provider."""
    if is_self_hosted(entry):
        return OwnServerProvider(project, entry)
    return _PROVIDERS[entry.kind](project, entry)
