"""Runs that are killed, or that wait for a batch, as a user's shell sees them."""

import signal
import subprocess
import sys
import threading

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration import run as running
from drivebench_pipeline.orchestration.instance import open_instance
from drivebench_pipeline.pipeline import run as updating
from drivebench_pipeline.pipeline.writing import check_inputs
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.commands import (
    SOURCES,
    all_rows,
    drivebench,
    model_or_judge,
    run_pipeline,
    sql,
    synthetic_project,
)
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.services import PATIENCE_S

pytestmark = pytest.mark.slow

CONCURRENCY, ANSWERED = 2, 3


def test_a_killed_run_ends_in_the_same_tables_and_repeats_only_what_was_in_flight(tmp_path):
    asked, all_hang, released = [], threading.Event(), threading.Event()

    def reply(call):
        asked.append(call)
        if len(asked) == ANSWERED + CONCURRENCY:
            all_hang.set()
        if asked.index(call) >= ANSWERED:
            released.wait(PATIENCE_S)
        return model_or_judge(call)

    with OpenAIServer(reply=reply) as server:
        models = {"m": server.entry(preset="text_only", concurrency=CONCURRENCY)}
        killed, clean = (synthetic_project(tmp_path / name, models=models) for name in ("killed", "clean"))
        with subprocess.Popen([sys.executable, "-m", "drivebench_pipeline", "run"], cwd=killed) as run:
            was_mid_run = all_hang.wait(PATIENCE_S)
            run.kill()
        released.set()
        assert was_mid_run
        assert drivebench(killed, "run").status == 0
        n_sent = len(asked)
        run_pipeline(clean)

    assert n_sent == (len(asked) - n_sent) + CONCURRENCY
    assert all_rows(killed) == all_rows(clean)
    with open_instance(killed) as instance:
        assert [run.job_name for run in instance.get_runs() if not run.is_success] == ["evaluate"]
        assert all(run.is_finished for run in instance.get_runs())


def test_a_run_waits_for_the_models_batch_and_then_the_judges(tmp_path, monkeypatch):
    with OpenAIServer(reply=model_or_judge) as server:
        collect = updating.collect_batches

        def collect_then_finish(project):
            n_pending = collect(project)
            server.finish()
            return n_pending

        monkeypatch.setattr(updating, "collect_batches", collect_then_finish)
        monkeypatch.setattr(updating, "FIRST_POLL_S", 0.01)
        entry = server.entry(batch=True, preset="text_only", tasks=["qa"])
        ran = drivebench(synthetic_project(tmp_path, [0], models={"m": entry}, judge=entry), "run")

    assert (ran.status, len(server.jobs)) == (0, 2)
    assert sql(tmp_path, "SELECT DISTINCT status, score FROM judged_scores") == [("ok", 2)]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_run_that_waited_for_a_batch_never_undoes_a_later_run(tmp_path, monkeypatch, is_edited):
    def run_meanwhile(_):
        if is_edited:
            write_project(tmp_path, sources=SOURCES, models=models | {"later": later})
        server.finish()
        run_pipeline(tmp_path)
        rows.update(all_rows(tmp_path))

    with OpenAIServer(reply=model_or_judge) as server:
        models, rows = {"m": server.entry(batch=True, preset="text_only", tasks=["qa"])}, {}
        later = {"kind": "baseline", "model": "random"}
        monkeypatch.setattr(running, "await_a_batch", run_meanwhile)
        ran = drivebench(synthetic_project(tmp_path, [0], models=models), "run")

    assert all_rows(tmp_path) == rows
    assert (ran.status != 0, "edited while this run waited" in ran.err) == (is_edited, is_edited)


def test_a_run_that_waited_for_the_lock_keeps_a_model_added_meanwhile(tmp_path):
    with Project(synthetic_project(tmp_path, [0])) as waiting:
        check_inputs(waiting)
        write_project(tmp_path, sources=SOURCES, models={"later": {"kind": "baseline", "model": "random"}})
        run_pipeline(tmp_path)
        with pytest.raises(InputError, match="edited while this run waited"):
            running.run_stages(waiting, report=pytest.fail)
    assert sql(tmp_path, "SELECT count(*) > 0 FROM scores WHERE model = 'later'") == [(True,)]


@pytest.mark.parametrize("is_killed", [False, True], ids=["two interrupts", "a kill"])
def test_what_was_given_up_in_flight_counts_as_spent(tmp_path, is_killed):
    arrived, all_hang, released = [], threading.Event(), threading.Event()

    def hang(call):
        arrived.append(call)
        if len(arrived) == CONCURRENCY:
            all_hang.set()
        released.wait(PATIENCE_S)
        return model_or_judge(call)

    with OpenAIServer(reply=hang) as server:
        dollar_each = {"price": {"input": 0, "output": 1e4}, "max_tokens": 100}
        models = {"m": server.entry(preset="text_only", concurrency=CONCURRENCY, **dollar_each)}
        root = synthetic_project(tmp_path, [0], models=models)
        with subprocess.Popen(
            [sys.executable, "-m", "drivebench_pipeline", "run", "--yes"],
            cwd=root,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as run:
            was_mid_run = all_hang.wait(PATIENCE_S)
            run.send_signal(signal.SIGKILL if is_killed else signal.SIGINT)
            has_waited = any("Press Ctrl-C again" in line for line in run.stderr)
            run.send_signal(signal.SIGINT)
            assert "Traceback" not in run.communicate()[1]
        released.set()
        assert was_mid_run and has_waited != is_killed

        run_pipeline(write_project(root, sources=SOURCES, models=models, budget_usd=CONCURRENCY + 0.5))
        assert len(arrived) == CONCURRENCY
        assert sql(root, "SELECT ending, cost_usd FROM spending") == [("unanswered", 1)] * CONCURRENCY

        run_pipeline(write_project(root, sources=SOURCES, models=models), yes=True)
    errors = sql(root, "SELECT error FROM predictions WHERE model = 'm' AND status = 'error'")
    assert len(errors) == (0 if is_killed else CONCURRENCY) and all("--retry-failed" in e for (e,) in errors)
