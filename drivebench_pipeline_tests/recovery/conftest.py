import shutil
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from drivebench_pipeline_tests.recovery.study import new_study, reply
from drivebench_pipeline_tests.support.commands import all_rows, run_pipeline, sql
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.reviews import asked_about, write_review


@dataclass
class Undisturbed:
    root: Path
    server: OpenAIServer
    rows: dict
    n_paid: int

    def check(self, root):
        """The project is as this one, and nothing was paid for since the test began."""
        assert all_rows(root) == self.rows
        assert sql(root, "SELECT count(*) FROM spending WHERE ending != 'unanswered'") == [(self.n_paid,)]
        assert not self.server.calls


@pytest.fixture(autouse=True)
def _ample_space(monkeypatch):
    """So that `doctor` finds the same on any machine."""
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**40))


@pytest.fixture(scope="session")
def _undisturbed(tmp_path_factory):
    with OpenAIServer(reply) as server:
        root = new_study(tmp_path_factory.mktemp("undisturbed"), server)
        run_pipeline(root)
        write_review(root, "toy", asked_about(root), note="Checked.")
        run_pipeline(root)
        assert sql(root, "SELECT state FROM reviews") == [("current",)] and len(server.calls) > 20
        yield Undisturbed(root, server, all_rows(root), len(server.calls))


@pytest.fixture
def undisturbed(_undisturbed, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    _undisturbed.server.calls.clear()
    return _undisturbed


@pytest.fixture
def study(undisturbed, tmp_path):
    return shutil.copytree(undisturbed.root, tmp_path / "study")


@pytest.fixture
def unbuilt(undisturbed, tmp_path):
    """Makes copies of the project as it was before any run, but with its review."""
    leave_out = shutil.ignore_patterns("lake", ".drivebench")
    return lambda name="study": shutil.copytree(undisturbed.root, tmp_path / name, ignore=leave_out)
