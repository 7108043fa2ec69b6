import pytest

from drivebench_pipeline.models import retries
from drivebench_pipeline.models.batches import pending
from drivebench_pipeline_tests.support.anthropic_server import AnthropicServer
from drivebench_pipeline_tests.support.asking import echo
from drivebench_pipeline_tests.support.bedrock_server import BedrockServer
from drivebench_pipeline_tests.support.openai_server import OpenAIServer


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_S", 0.0001)
    monkeypatch.setattr(pending, "LISTING_DELAY_S", 0)


@pytest.fixture(params=[OpenAIServer, AnthropicServer, BedrockServer], ids=lambda server: server.kind)
def server(request):
    """Each provider in turn."""
    with request.param(echo) as started:
        yield started


@pytest.fixture
def openai():
    with OpenAIServer(echo) as started:
        yield started


@pytest.fixture
def anthropic():
    with AnthropicServer(echo) as started:
        yield started


@pytest.fixture
def bedrock():
    with BedrockServer(echo) as started:
        yield started
