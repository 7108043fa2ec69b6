import shutil
import threading
import time
from contextlib import contextmanager

import pytest

from drivebench_pipeline.cli.serve import listen
from drivebench_pipeline.web.editor.app import editor_app, server_of
from drivebench_pipeline.web.editor.guard import Access
from drivebench_pipeline.web.editor.project_view import ProjectView
from drivebench_pipeline_tests.support.built import STAGES
from drivebench_pipeline_tests.support.commands import synthetic_project
from drivebench_pipeline_tests.support.projects import run_stages
from drivebench_pipeline_tests.support.reviews import asked_about


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    root = synthetic_project(tmp_path_factory.mktemp("editor"), seeds=(0,), images=True)
    run_stages(root, STAGES)
    return root


@pytest.fixture(scope="session")
def graph(built):
    return asked_about(built)


@pytest.fixture
def root(built, tmp_path):
    return shutil.copytree(built, tmp_path / "project")


@contextmanager
def serving(root, access=None, reviewer=None):
    """The real server, always on loopback. Yields its origin."""
    server = server_of(editor_app(ProjectView(root), access or Access(), reviewer))
    with listen("127.0.0.1", [0]) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            while thread.is_alive() and not server.started:
                time.sleep(0.01)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def origin(root):
    with serving(root) as found:
        yield found
