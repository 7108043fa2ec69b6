"""The batch service for each kind of entry."""

from typing import Any

from drivebench_pipeline.config.hosted import HostedModel
from drivebench_pipeline.models.batches.anthropic import AnthropicBatches
from drivebench_pipeline.models.batches.bedrock import BedrockBatches
from drivebench_pipeline.models.batches.openai import OpenAIBatches
from drivebench_pipeline.models.batches.records import Batch
from drivebench_pipeline.models.batches.service import BatchService
from drivebench_pipeline.models.hosted.entries import hosted_entries
from drivebench_pipeline.models.hosted.providers import make_hosted
from drivebench_pipeline.models.hosted.servers import site_of
from drivebench_pipeline.project import Project

_SERVICES: dict[str, type[BatchService[Any]]] = {
    "openai": OpenAIBatches,
    "anthropic": AnthropicBatches,
    "bedrock": BedrockBatches,
}


def service_for(project: Project, entry: HostedModel) -> BatchService[Any]:
    def connect() -> BatchService[Any]:
        service = _SERVICES[entry.kind](make_hosted(project, entry))
        project.resources.callback(service.close)
        return service

    return project.once(("batch service", entry.model_dump_json()), connect)


def service_holding(project: Project, batch: Batch) -> BatchService[Any]:
    """Reached as the entry is configured now, if it still means that service; else as it was then."""

    def meaning(entry: HostedModel) -> list[object]:
        return [entry.kind, entry.model, entry.server or site_of(entry), getattr(entry, "region", None)]

    then = batch.intent.entry
    now = [
        e
        for _, name, e in hosted_entries(project)
        if name == batch.intent.name and meaning(e) == meaning(then)
    ]
    return service_for(project, now[0] if now else then)
