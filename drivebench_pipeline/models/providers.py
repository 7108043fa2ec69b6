"""Make the provider for each kind of model entry."""

from typing import Any

from drivebench_pipeline.config.models import CommandEntry, HostedModel, PythonEntry, TransformersEntry
from drivebench_pipeline.models.hosted.anthropic import AnthropicProvider
from drivebench_pipeline.models.hosted.base import HostedProvider
from drivebench_pipeline.models.hosted.bedrock import BedrockProvider
from drivebench_pipeline.models.hosted.openai import OpenAIProvider
from drivebench_pipeline.models.hosted.own_servers import OwnServerProvider, is_self_hosted
from drivebench_pipeline.models.local.launching import launch_of
from drivebench_pipeline.models.local.plug_ins import PlugInProvider
from drivebench_pipeline.models.local.pretrained import TransformersProvider
from drivebench_pipeline.models.requests import Provider
from drivebench_pipeline.project import Project

# MERGED The hosted provider for each kind of entry.
_PROVIDERS: dict[str, type[HostedProvider[Any]]] = {
    "openai": OpenAIProvider,
    "anthropic": AnthropicProvider,
    "bedrock": BedrockProvider,
}


def make_hosted(project: Project, entry: HostedModel) -> HostedProvider[Any]:
    if is_self_hosted(entry):
        return OwnServerProvider(project, entry)
    return _PROVIDERS[entry.kind](project, entry)


# MERGED Which provider serves which kind of local model.
def make_provider(project: Project, entry: TransformersEntry | PythonEntry | CommandEntry) -> Provider:
    """Loads no weights and starts no process."""
    if isinstance(entry, TransformersEntry):
        return TransformersProvider(project, entry)
    return PlugInProvider(project, entry, launch_of(project, entry))
