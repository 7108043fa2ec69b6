"""A whole project on the shipped cluster: PostgreSQL, Redis, S3, the daemon and two Celery workers."""

import json
import os
import re
import threading
import time
from collections import Counter

import dagster as dg
import pytest

from drivebench_pipeline.models.claims import CLAIMS
from drivebench_pipeline.pipeline.tables import ALL_TABLES
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support import services
from drivebench_pipeline_tests.support.commands import (
    all_rows,
    drive,
    drivebench,
    model_or_judge,
    run_pipeline,
    sql,
)
from drivebench_pipeline_tests.support.deployment import cluster
from drivebench_pipeline_tests.support.loopback import Fault
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project

pytestmark = pytest.mark.servers

CONCURRENCY = 2
ANSWERED_BEFORE_THE_KILL = 3


class Provider:
    """Once armed, it answers a few requests and then holds the rest until their sender has been killed."""

    def __init__(self):
        self.is_armed, self.killed = False, threading.Event()
        self.n_asked = self.n_held = self.n_in_flight = self.most_in_flight = 0
        self._counting = threading.Lock()

    def __call__(self, call):
        with self._counting:
            self.n_asked += self.is_armed
            is_held = self.n_asked > ANSWERED_BEFORE_THE_KILL and not self.killed.is_set()
            self.n_held += is_held
            self.n_in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.n_in_flight)
        if is_held:
            self.killed.wait(2 * services.PATIENCE_S)
            return Fault(None)
        time.sleep(0.1 * self.is_armed)  # So that requests overlap if anything lets them.
        with self._counting:
            self.n_in_flight -= 1
        return model_or_judge(call)

    def drop_the_held(self):
        with self._counting:
            self.n_in_flight -= self.n_held
            self.killed.set()


def two_sources(root, server, **config):
    """A source is a block, so two runs have questions for the one model, and then for the judge."""
    for name, seed in {"east": 0, "west": 1}.items():
        write_nuscenes([drive(seed)], root / name, images=False)
    entry = server.entry(preset="text_only", tasks=["qa"], concurrency=CONCURRENCY)
    return write_project(
        root,
        sources={name: {"kind": "nuscenes", "path": name} for name in ("east", "west")},
        models={"m": entry},
        judge=entry,
        automation={"spend": True},
        **config,
    )


def slots_by_worker(store):
    """The process groups that have claimed requests, with their slots."""
    claims = json.loads(store.get(f"{CLAIMS}/claims.json") or "{}").get("claims", {})
    return {
        os.getpgid(int(re.search(r"process (\d+)", holder)[1])): claim["slots"]
        for step, claim in claims.items()
        if claim["requests"] and (holder := store.lock(step).holder())
    }


def last_skip(instance):
    for state in instance.all_instigator_state():
        for tick in instance.get_ticks(state.instigator_origin_id, state.selector_id, limit=2):
            if state.instigator_name == "refresh_stale" and tick.skip_reason:
                return tick.skip_reason
    return None


def await_while_runs_end(condition, instance, *needed):
    """Patience starts afresh with each run, so that a slow machine only takes longer."""

    def n_ended():
        return sum(run.is_finished for run in instance.get_runs())

    for n_awaited in range(1, 30):
        services.wait_until(lambda n=n_awaited: condition() or n_ended() >= n, *needed, every_s=1)
        if condition():
            return
    pytest.fail("Runs are launched without end.")


def bodies(calls):
    return Counter(json.dumps(call.body, sort_keys=True) for call in calls)


def runs_in_the_ui(port):
    answer = services.ask_dagster(port, "{ runsOrError { ... on Runs { results { runId } } } }")
    return {run["runId"] for run in answer["runsOrError"]["results"]}


def test_two_workers_of_which_one_is_killed_make_the_tables_of_a_local_run(tmp_path, monkeypatch):
    provider = Provider()
    with services.s3() as s3, OpenAIServer(provider) as server:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        run_pipeline(local := two_sources(tmp_path / "local", server))
        needed, provider.is_armed = bodies(server.calls), True
        server.calls.clear()
        root = two_sources(tmp_path / "shared", server, lake=s3.new_lake(), lease_s=30)
        store = Project(root).store

        with cluster(tmp_path, root, monkeypatch, most_runs=2) as (deployed, instance):
            workers = {w.process.pid: w for w in (deployed.start("worker"), deployed.start("worker"))}
            daemon = deployed.start("daemon")

            def both_are_at_work():
                return provider.n_held >= CONCURRENCY and slots_by_worker(store).keys() == workers.keys()

            await_while_runs_end(both_are_at_work, instance, daemon, *workers.values())
            slots = slots_by_worker(store)
            assert sum(slots.values()) == CONCURRENCY
            workers.pop(max(slots, key=slots.get)).kill()
            provider.drop_the_held()
            await_while_runs_end(
                lambda: last_skip(instance) == "Up to date.", instance, daemon, *workers.values()
            )
            daemon.kill()

            assert all_rows(root) == all_rows(local)
            assert bodies(server.calls) == needed and set(needed.values()) == {1}
            assert provider.most_in_flight == provider.n_held == CONCURRENCY
            assert sql(root, "SELECT count(*) FROM spending") == [(len(needed),)]
            assert all(run.is_finished for run in instance.get_runs())
            assert [run.job_name for run in instance.get_runs() if not run.is_success] == ["evaluate"]
            assert all("dagster-celery/task_id" in run.tags for run in instance.get_runs())
            assert len(instance.get_runs(dg.RunsFilter(job_name="build"))) == 2
            lake = Project(root).lake
            for table in ALL_TABLES:
                stored = {key for key in store.list(table.name) if "/empty-" not in key}
                assert stored == {file.key for _, file in lake.files(table)}
            assert store.list("_meta/locks/runs") == {} and store.writers.holders() == []

            ui = deployed.start("ui")
            assert "up to date" in drivebench(root, "plan").out
            assert "up to date" in drivebench(root, "run").out
            scores = "SELECT model, source, n, n_correct FROM leaderboard ORDER BY ALL"
            assert drivebench(root, "sql", scores).out == drivebench(local, "sql", scores).out
            assert drivebench(root, "report").status == 0
            assert "every run twice" in drivebench(root, "ui", "--port", s3.endpoint.rpartition(":")[2]).err
            (root / "prompts").mkdir()
            (root / "prompts" / "judge.md").write_text("Be harsh.")
            assert drivebench(root, "run").status == 0
            assert sql(root, "SELECT DISTINCT score FROM judged_scores") == [(0,)]
            latest = instance.get_runs()[0]
            assert (latest.job_name, latest.is_success, latest.remote_job_origin) == ("judge", True, None)
            shown = services.wait_until(lambda: runs_in_the_ui(deployed.ui_port), ui, ignoring=[OSError])
            assert shown == {run.run_id for run in instance.get_runs()}
    assert not (root / ".dagster").exists() and not (root / "lake").exists()
