"""The Dagster UI in a real browser, with the real daemon behind it."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from drivebench_pipeline.orchestration.assets import main_lineage_page
from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import drivebench, model_or_judge, sql, synthetic_project
from drivebench_pipeline_tests.support.openai_server import OpenAIServer

pytestmark = pytest.mark.browser

CHECKOUT = Path(__file__).parents[2]
PATIENCE_S = 180


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(root, module, *arguments, cwd, on_interrupt=signal.SIG_DFL):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    process = subprocess.Popen(
        [sys.executable, "-m", module, *arguments, "--port", str(port)],
        cwd=cwd,
        env=os.environ | {"DRIVEBENCH_PROJECT": str(root)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, on_interrupt),
    )
    try:
        wait_until(lambda: process.poll() is not None or is_listening(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() != -signal.SIGKILL, "it did not stop when asked"


def finished_runs(root):
    with open_instance(root) as instance:
        return [(run.job_name, run.is_success) for run in instance.get_runs() if run.is_finished]


def test_the_checkouts_workspace_shows_command_line_runs_and_materialises(tmp_path):
    root = synthetic_project(tmp_path, [0], automation={"enabled": False})
    assert drivebench(root, "run", "--until", "records").status == 0
    with serving(root, "dagster", "dev", cwd=CHECKOUT) as address, browser_page(PATIENCE_S) as page:
        page.goto(f"{address}/runs")
        expect(page.get_by_text("Success").first).to_be_visible()

        page.goto(address + main_lineage_page())
        expect(page.get_by_text("qa_candidates").first).to_be_visible()
        expect(page.get_by_text("driving_styles")).to_have_count(0)

        page.goto(f"{address}/assets/records")
        expect(page.get_by_text("nav_command").first).to_be_visible()

        page.goto(f"{address}/assets/graphs")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name="Launch").click()
        wait_until(lambda: len(finished_runs(root)) == 2)
    assert all(succeeded for _, succeeded in finished_runs(root))
    assert sql(root, "SELECT count(*) FROM graphs") == sql(root, "SELECT count(*) FROM records")


def test_under_drivebench_ui_a_rubric_edit_rejudges_and_its_revert_is_free(tmp_path, capfd):
    def judged_as(score):
        return lambda: sql(root, "SELECT DISTINCT score FROM judged_scores") == [(score,)]

    with OpenAIServer(reply=model_or_judge) as server:
        entry = server.entry(preset="text_only", tasks=["qa"])
        root = synthetic_project(tmp_path, [0], models={"m": entry}, judge=entry, automation={"spend": True})
        assert drivebench(root, "init").status == drivebench(root, "run").status == 0
        rubric, n_runs = root / "prompts" / "judge.md", len(finished_runs(root))
        original = rubric.read_text()
        with serving(root, "drivebench_pipeline", "ui", cwd=root, on_interrupt=signal.SIG_IGN):
            rubric.write_text("Be harsh.")
            wait_until(judged_as(0))
            n_requests = len(server.requests)
            rubric.write_text(original)
            wait_until(judged_as(2))
            wait_until(lambda: len(finished_runs(root)) >= n_runs + 2)
        assert len(server.requests) == n_requests
    assert finished_runs(root)[:-n_runs] == [("judge", True)] * 2
    assert "DEBUG" not in "".join(capfd.readouterr())
