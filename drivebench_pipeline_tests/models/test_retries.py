import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import retries
from drivebench_pipeline.models.hosted.failures import retry_after_s
from drivebench_pipeline.models.requests import ThrottledError
from drivebench_pipeline_tests.support.asking import asked, configure, echo, questions, statuses
from drivebench_pipeline_tests.support.loopback import Fault


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"x-amz-retry-after": "250"}, 0.25),
        ({"retry-after": formatdate(1_000_030, usegmt=True)}, 30),
        ({"retry-after": formatdate(5, usegmt=True)}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_the_wait_is_read_in_every_form(headers, seconds, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    assert retry_after_s(headers) == seconds


@given(st.text(max_size=30))
def test_no_header_gives_an_impossible_wait(value):
    assert 0 <= (retry_after_s({"retry-after": value}) or 0) < float("inf")


def test_a_request_is_not_repeated_before_the_wait_is_over(tmp_path, openai):
    times = []

    def reply(call):
        times.append(time.monotonic())
        return Fault(429, headers={"retry-after-ms": "200"}) if len(times) == 1 else "Yes"

    openai.reply = reply
    asked(configure(tmp_path, openai.entry()), questions(1))
    assert times[1] - times[0] >= 0.2


def test_throttling_pauses_all_and_never_gives_up_while_replies_come():
    health, attempts = retries.Health(8), retries.Attempts()
    for _ in range(50):
        assert health.failed(ThrottledError("429", transient=True, retry_after_s=60), attempts) == 60
        health.replied()
    assert health.pause_s > 0


def test_a_server_that_always_fails_is_only_probed(tmp_path, openai, monkeypatch):
    monkeypatch.setattr(retries, "FAILURES_BEFORE_PROBING", 10)
    openai.reply = lambda call: Fault(500, "boom")
    replies = asked(configure(tmp_path, openai.entry(concurrency=2)), questions(200))
    assert all(reply.status == "error" and "boom" in reply.reason for reply in replies)
    assert len(openai.requests) <= 2 * retries.ATTEMPTS + 10 + 200 / 20


def test_a_run_of_failing_requests_does_not_block_those_behind_it(tmp_path, openai, monkeypatch):
    monkeypatch.setattr(retries, "FAILURES_BEFORE_PROBING", 10)
    openai.reply = lambda call: Fault(500) if int(call.text[1:]) < 20 else echo(call)
    replies = asked(configure(tmp_path, openai.entry(concurrency=1)), questions(40))
    assert statuses(replies)[30:] == ["ok"] * 10


@pytest.mark.parametrize(("headers", "most"), [({"retry-after": "0"}, 10), ({"retry-after": "86400"}, 1)])
def test_endless_throttling_ends_the_sending(tmp_path, openai, headers, most):
    openai.reply = lambda call: Fault(429, headers=headers)
    assert set(statuses(asked(configure(tmp_path, openai.entry(concurrency=1)), questions(20)))) == {"error"}
    assert len(openai.requests) == most


def test_a_spend_cap_stops_the_run(tmp_path, openai, anthropic):
    for server, message in (
        (openai, "insufficient_quota"),
        (anthropic, "You have reached your usage limits"),
    ):
        server.faults = [Fault(429, message)]
        with pytest.raises(InputError, match="may spend no more"):
            asked(configure(tmp_path, server.entry(concurrency=1)), questions(5))
        assert len(server.requests) == 1
