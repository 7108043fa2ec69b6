"""Workers that share a lake ask as one run would."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.batches.records import open_batches
from drivebench_pipeline.models.budget import spent_usd
from drivebench_pipeline.pipeline.sql import query
from drivebench_pipeline.pipeline.writing import writing
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.asking import ask_in, configure, echo, questions, statuses, texts
from drivebench_pipeline_tests.support.loopback import Answer
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.s3_server import S3Server


def side_by_side(root, *jobs):
    """Each job is a model's name and its requests. All hold the lake before any asks."""
    all_in = threading.Barrier(len(jobs), timeout=300)

    def step(job):
        with Project(root) as project, writing(project, shared=True):
            all_in.wait()
            return ask_in(project, job[1], job[0])

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(step, jobs))


def test_no_request_is_paid_twice_and_concurrency_holds_for_all_together(tmp_path):
    in_flight, seen = [], []

    def reply(call):
        in_flight.append(call)
        seen.append(len(in_flight))
        time.sleep(0.01)
        in_flight.pop()
        return echo(call)

    requests = questions(24)
    with OpenAIServer(reply) as server:
        configure(tmp_path, server.entry(concurrency=2))
        replies = side_by_side(tmp_path, *(("m", requests[start : start + 16]) for start in (0, 4, 8)))
    assert texts(replies[2]) == [f"re q{n}" for n in range(8, 24)]
    assert len(server.calls) == 24
    assert max(seen) <= 2
    assert query(Project(tmp_path).lake, "SELECT count(*) FROM spending").rows == [(24,)]


def test_two_providers_are_asked_at_once(tmp_path):
    both_asked = threading.Barrier(2, timeout=120)

    def reply(call):
        both_asked.wait()
        return echo(call)

    with OpenAIServer(reply) as server:
        write_project(tmp_path, sources={}, models={name: server.entry(server=name) for name in "ab"})
        replies = side_by_side(tmp_path, ("a", questions(1)), ("b", questions(1)))
    assert [texts(found) for found in replies] == [["re q0"]] * 2


def test_two_providers_keep_one_budget(tmp_path):
    priced = {"price": {"input": 0, "output": 100_000}, "max_tokens": 10}  # A dollar a reply.
    with OpenAIServer(lambda call: Answer("Yes", output_tokens=10)) as server:
        models = {name: server.entry(server=name, **priced) for name in "ab"}
        write_project(tmp_path, sources={}, models=models, budget_usd=5.5)
        replies = side_by_side(tmp_path, ("a", questions(4)), ("b", questions(4)))
    assert sorted(statuses(found).count("ok") for found in replies) == [1, 4]
    assert spent_usd(Project(tmp_path)) == pytest.approx(5)


def test_a_worker_whose_lock_was_taken_stops_asking_and_keeps_its_reply(tmp_path, monkeypatch):
    def stall(call):
        s3.pass_time(4000)
        with Project(tmp_path).store.writers.alone():
            monkeypatch.setattr(time, "time", lambda now=time.time: now() + 4000)
        return echo(call)

    with S3Server() as s3, OpenAIServer(stall) as server:
        s3.point_boto3(monkeypatch)
        configure(tmp_path, server.entry(concurrency=1), lake="s3://bucket/lake", lease_s=3600)
        with Project(tmp_path) as project, project.store.writers.alone():
            with pytest.raises(InputError, match="did not renew its lock"):
                ask_in(project, questions(5))
            assert len(server.calls) == 1
        server.reply = echo
        with Project(tmp_path) as project:
            assert statuses(ask_in(project, questions(5))) == ["ok"] * 5
    assert len(server.calls) == 5


def test_a_worker_whose_lock_was_taken_submits_no_batch(tmp_path, openai, monkeypatch):
    with S3Server() as s3:
        s3.point_boto3(monkeypatch)
        configure(tmp_path, openai.entry(batch=True), lake="s3://bucket/lake", lease_s=3600)
        with Project(tmp_path) as project, project.store.writers.alone():
            s3.pass_time(4000)
            with Project(tmp_path).store.writers.alone():
                monkeypatch.setattr(time, "time", lambda now=time.time: now() + 4000)
            with pytest.raises(InputError, match="did not renew its lock"):
                ask_in(project, questions(5))
            assert not openai.jobs and not open_batches(project)
