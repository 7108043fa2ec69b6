"""Workers that share a lake ask as one run would."""

import multiprocessing
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.batches.records import open_batches
from drivebench_pipeline.models.budget import spent_usd
from drivebench_pipeline.models.claims import CLAIMS, claims_of
from drivebench_pipeline.pipeline.sql import query
from drivebench_pipeline.pipeline.writing import writing
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.asking import ask_in, configure, echo, questions, statuses, texts
from drivebench_pipeline_tests.support.loopback import Answer
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.s3_server import S3Server
from drivebench_pipeline_tests.support.services import PATIENCE_S, wait_until

A_DOLLAR_A_REPLY = {"price": {"input": 0, "output": 100_000}, "max_tokens": 10}


def side_by_side(root, *jobs):
    """Each job is a model's name and its requests. All hold the lake before any asks."""
    all_in = threading.Barrier(len(jobs), timeout=300)

    def step(job):
        with Project(root) as project, writing(project, shared=True):
            all_in.wait()
            return ask_in(project, job[1], job[0])

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(step, jobs))


def own_questions(worker, count):
    return [replace(request, prompt=f"{worker}{request.prompt}") for request in questions(count)]


class Provider:
    """Holds each request until the test lets its worker through. A prompt starts with its worker's letter."""

    def __init__(self):
        self.in_flight, self.most_in_flight, self.arrived = Counter(), 0, Counter()
        self._passes, self._changed = Counter(), threading.Condition()

    def __call__(self, call):
        worker = call.text[0]
        with self._changed:
            self.arrived[call.text] += 1
            self.in_flight[worker] += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight.total())
            self._changed.wait_for(lambda: self._passes[worker], PATIENCE_S)
            self._passes[worker] -= 1
            self.in_flight[worker] -= 1
        return Answer(echo(call), output_tokens=10)

    def let_through(self, **counts):
        with self._changed:
            self._passes.update(counts)
            self._changed.notify_all()

    def await_in_flight(self, **counts):
        wait_until(lambda: +self.in_flight == counts and not +self._passes, every_s=0.01)


def _work(root, environment, pipe):
    os.environ.update(environment)
    with Project(root) as project, writing(project, shared=True):
        while requests := pipe.recv():
            pipe.send(statuses(ask_in(project, requests)))


class Worker:
    """A sharing step in a process of its own."""

    def __init__(self, root):
        forks = multiprocessing.get_context("forkserver")
        self._pipe, theirs = forks.Pipe()
        self._process = forks.Process(target=_work, args=(root, dict(os.environ), theirs))
        self._process.start()
        theirs.close()

    def ask(self, requests):
        self._pipe.send(requests)

    def statuses(self):
        assert self._pipe.poll(PATIENCE_S)
        return self._pipe.recv()

    def kill(self):
        self._process.kill()
        self._process.join()


@contextmanager
def two_workers(root, lake, monkeypatch, concurrency, budget_usd):
    """Yields the provider, the workers, and a function that lets a dead worker's locks run out."""
    with ExitStack() as stack:
        server = stack.enter_context(OpenAIServer(provider := Provider()))
        s3 = stack.enter_context(S3Server())
        s3.point_boto3(monkeypatch)
        entry = server.entry(concurrency=concurrency, **A_DOLLAR_A_REPLY)
        configure(root, entry, budget_usd=budget_usd, lake=lake, lease_s=3600)
        workers = Worker(root), Worker(root)
        for worker in workers:
            stack.callback(worker.kill)
        yield provider, workers, lambda: s3.pass_time(4000)


on_both_stores = pytest.mark.parametrize("lake", ["lake", "s3://bucket/lake"], ids=["folder", "s3"])


@pytest.mark.slow
@on_both_stores
def test_slots_go_to_a_worker_that_arrives_and_come_back_from_one_that_is_killed(tmp_path, lake, monkeypatch):
    with two_workers(tmp_path, lake, monkeypatch, 4, 10_000) as (provider, (a, b), expire_leases):
        a.ask(own_questions("a", 2000))
        provider.await_in_flight(a=1)  # Under a budget the first sample goes alone.
        provider.let_through(a=1)
        provider.await_in_flight(a=4)

        b.ask(own_questions("b", 12))
        while not provider.in_flight["b"]:  # A slot is given up when its request ends.
            provider.let_through(a=1)
            time.sleep(0.2)
        provider.let_through(b=1)
        while provider.in_flight["a"] > 2:
            provider.let_through(a=1)
            time.sleep(0.2)
        provider.await_in_flight(a=2, b=2)
        assert provider.most_in_flight == 4

        a.kill()
        provider.let_through(a=2)
        expire_leases()
        provider.await_in_flight(b=4)
        n_asked_by_a = sum(prompt[0] == "a" for prompt in provider.arrived)
        provider.let_through(a=1000, b=1000)
        assert b.statuses() == ["ok"] * 12
        b.ask(own_questions("a", n_asked_by_a + 1))
        assert set(b.statuses()) == {"ok"}
        assert Counter(provider.arrived.values()) == {1: 12 + n_asked_by_a - 1, 2: 2}
        assert spent_usd(Project(tmp_path)) == pytest.approx(provider.arrived.total())


@pytest.mark.slow
@on_both_stores
def test_a_budget_that_runs_out_while_both_ask_is_spent_and_not_exceeded(tmp_path, lake, monkeypatch):
    with two_workers(tmp_path, lake, monkeypatch, 4, 40.5) as (provider, workers, _):
        provider.let_through(a=1, b=1)
        for worker, name in zip(workers, "ab", strict=True):
            worker.ask(own_questions(name, 1))
            assert worker.statuses() == ["ok"]
        for worker, name in zip(workers, "ab", strict=True):
            worker.ask(own_questions(name, 40))
        provider.await_in_flight(a=2, b=2)
        provider.let_through(a=1000, b=1000)
        assert Counter(status for worker in workers for status in worker.statuses()) == {
            "ok": 40,
            "deferred": 40,
        }
        assert (provider.arrived.total(), len(provider.arrived), provider.most_in_flight) == (40, 40, 4)
        assert spent_usd(Project(tmp_path)) == pytest.approx(40)


@pytest.mark.parametrize("other", [{}, {"max_tokens": 77}, {"batch": True}, {"concurrency": 1}], ids=str)
def test_a_request_that_another_entry_has_in_flight_is_waited_for(tmp_path, other):
    def step(name, requests):
        with Project(tmp_path) as project, writing(project, shared=True):
            waits = claims_of(project).wait_for
            claims_of(project).wait_for = lambda what: (
                name == "b" and provider.let_through(a=2),
                waits(what),
            )
            return ask_in(project, requests, name)

    with OpenAIServer(provider := Provider()) as server, ThreadPoolExecutor() as pool:
        write_project(tmp_path, sources={}, models={"a": server.entry(), "b": server.entry(**other)})
        first = pool.submit(step, "a", requests := own_questions("a", 2))
        provider.await_in_flight(a=2)
        assert texts(step("b", requests)) == texts(first.result()) == ["re aq0", "re aq1"]
    assert provider.arrived.total() == 2 and not server.jobs


def test_claims_are_written_for_each_call_and_not_for_each_request(tmp_path, openai):
    configure(tmp_path, openai.entry(**A_DOLLAR_A_REPLY), budget_usd=1000)
    with Project(tmp_path) as project:
        with writing(project, shared=True):
            written, put_if = [], project.store.put_if
            project.store.put_if = lambda key, *rest: (written.append(key), put_if(key, *rest))[1]
            assert statuses(ask_in(project, questions(40))) == ["ok"] * 40
            assert written == list(project.store.list(CLAIMS)) * 2
        assert not project.store.list(CLAIMS)


def test_a_stalled_worker_whose_claim_was_dropped_sends_no_more(tmp_path, monkeypatch):
    def stall(call):
        s3.pass_time(4000)
        with Project(tmp_path) as other, other.store.writers.shared():
            assert claims_of(other).others() == []
            monkeypatch.setattr(time, "time", lambda now=time.time: now() + 4000)
        return echo(call)

    with S3Server() as s3, OpenAIServer(stall) as server:
        s3.point_boto3(monkeypatch)
        configure(tmp_path, server.entry(concurrency=1), lake="s3://bucket/lake", lease_s=3600)
        with Project(tmp_path) as project, project.store.writers.shared():
            with pytest.raises(InputError, match="another has taken it"):
                ask_in(project, questions(5))
            assert len(server.calls) == 1
        server.reply = echo
        assert statuses(side_by_side(tmp_path, ("m", questions(5)))[0]) == ["ok"] * 5
    assert len(server.calls) == 5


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
    with OpenAIServer(lambda call: Answer("Yes", output_tokens=10)) as server:
        models = {name: server.entry(server=name, **A_DOLLAR_A_REPLY) for name in "ab"}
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
