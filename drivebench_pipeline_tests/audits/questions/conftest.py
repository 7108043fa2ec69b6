from dataclasses import dataclass
from pathlib import Path

import pytest

from drivebench_pipeline_tests.support.colours import colour_project, reply
from drivebench_pipeline_tests.support.commands import all_rows, run_pipeline
from drivebench_pipeline_tests.support.openai_server import OpenAIServer

MODELS = ["text", "pixels", "more_pixels"]


@dataclass
class Audited:
    root: Path
    rows_before: dict


@pytest.fixture
def server():
    with OpenAIServer(reply) as server:
        yield server


@pytest.fixture(scope="package")
def audited(tmp_path_factory):
    """Twelve scenes, run once without an audit and then with one."""
    root = tmp_path_factory.mktemp("audited")
    with OpenAIServer(reply) as server:
        run_pipeline(colour_project(root, server, MODELS, 12))
        before = all_rows(root)
        run_pipeline(colour_project(root, server, MODELS, 12, question_audit={"models": MODELS}))
    return Audited(root, before)
