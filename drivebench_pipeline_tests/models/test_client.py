"""What is paid for, and what is not."""

import asyncio
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.estimate import demand
from drivebench_pipeline.models.hosted import sdk
from drivebench_pipeline.models.hosted.failures import failure
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline_tests.support.asking import (
    ask_in,
    asked,
    configure,
    echo,
    picture,
    questions,
    statuses,
    texts,
)
from drivebench_pipeline_tests.support.loopback import Answer, Fault
from drivebench_pipeline_tests.support.services import PATIENCE_S


def test_identical_requests_are_sent_once_and_replies_come_in_order(tmp_path, openai):
    requests = [*questions(20), *reversed(questions(20))]
    assert texts(asked(configure(tmp_path, openai.entry()), requests)) == [f"re {r.prompt}" for r in requests]
    assert len(openai.calls) == 20


def test_keys_are_what_they_always_were(tmp_path):
    """Were they to change, every project would pay for everything again."""
    root = configure(tmp_path, {"kind": "openai", "model": "gpt-4o", "temperature": 0, "max_tokens": 4096})
    shared = "Front:", replace(picture(tmp_path / "a.png"), sha256="0" * 64, size_px=(8, 6))
    (reply,) = asked(root, questions(1, shared=shared, schema={"type": "object"}), may_request=False)
    assert reply.key == "1b31568d25e375a7d44b944e0933d9ab"


def test_only_content_enters_a_key(tmp_path, openai):
    image, copy = picture(tmp_path / "a.png"), picture(tmp_path / "b.png", camera="CAM_FRONT")
    request = Request("s", (image,), "p", "g")

    def key(entry=(), **changes):
        root = configure(tmp_path, openai.entry(**dict(entry)))
        return asked(root, [replace(request, **changes)], may_request=False)[0].key

    operational = {"concurrency": 2, "batch": True, "api_key_env": "K", "timeout_s": 1, "prompt_cache": False}
    assert key() == key(operational, shared=(copy,), group="other", expected_output_tokens=1)
    settings = {"model": "n", "revision": "2", "temperature": 0, "max_tokens": 5, "reasoning_effort": "low"}
    different = [
        key(),
        *(key([setting]) for setting in (settings | {"extra_body": {"seed": 1}, "server": "x"}).items()),
        *(key(system="t"), key(prompt="q"), key(repeat=1), key(schema={"type": "object"})),
        key(shared=(replace(image, size_px=(8, 8)),)),
        key(shared=(picture(tmp_path / "a.png", "blue"),)),
    ]
    assert len(set(different)) == len(different)


def test_retry_failed_pays_once_more_for_unusable_replies_only(tmp_path, openai):
    answers = {"q0": Answer(ending="malformed"), "q1": "junk", "q2": Answer("No", "refused")}
    openai.reply = lambda call: answers[call.text]
    root = configure(tmp_path, openai.entry())
    asked(root, questions(3))
    answers["q0"] = "mended"
    with Project(root, RunOptions(retry_failed=True)) as project:
        for _ in range(2):
            ask_in(project, questions(3), usable=lambda reply: reply.text != "junk")
    assert texts(asked(root, questions(3))) == ["mended", "junk", "No"]
    assert sorted(call.text for call in openai.calls) == ["q0", "q0", "q1", "q1", "q2"]


def test_automation_that_may_not_spend_uses_the_journal_alone(tmp_path, openai):
    root = configure(tmp_path, openai.entry())
    asked(root, questions(1))
    hit, miss = asked(root, questions(2), may_request=False)
    assert (hit.text, miss.status, miss.severity) == ("re q0", "deferred", "warning")
    assert "spend: true" in miss.reason and len(openai.requests) == 1


def test_a_rehearsal_counts_what_a_run_would_send_and_touches_nothing(tmp_path, openai):
    priced = openai.entry(price={"input": 0, "output": 1000})
    asked(configure(tmp_path, priced), questions(1))
    asked(configure(tmp_path, priced | {"batch": True}), questions(3))
    root = configure(tmp_path, priced | {"api_key_env": "UNSET_KEY"})
    files, n_requests = sorted(root.rglob("*")), len(openai.requests)

    with Project(root, RunOptions(rehearsal=True)) as project:
        ask_in(project, questions(5))
        replies = ask_in(project, questions(6))
        (line,) = demand(project)
    assert (line.name, line.requests, line.pending, line.output_tokens) == ("m", 3, 2, 600)
    assert line.cost_usd == pytest.approx(0.6)
    assert set(statuses(replies)) == {"ok"} and len(set(texts(replies))) == 6
    assert (sorted(root.rglob("*")), len(openai.requests)) == (files, n_requests)


@pytest.mark.parametrize(("cap", "n_tokens"), [({}, 600), ({"max_tokens": 8}, 24)])
def test_a_rehearsal_keeps_to_a_local_models_cap(tmp_path, cap, n_tokens):
    (tmp_path / "model.py").write_text("def answer(request): ...")
    root = configure(tmp_path, {"kind": "python", "model": "model.py:answer", **cap})
    with Project(root, RunOptions(rehearsal=True)) as project:
        ask_in(project, questions(3))
        assert demand(project)[0].output_tokens == n_tokens


def test_a_rehearsal_knows_discounts_and_missing_prices(tmp_path):
    def cost_usd(**settings):
        root = configure(tmp_path, {"kind": "anthropic", "model": "x", **settings})
        with Project(root, RunOptions(rehearsal=True)) as project:
            ask_in(project, [Request("", ("c" * 8000,), f"q{n}??", "g") for n in range(3)])
            return demand(project)[0].cost_usd

    price = {"input": 1e6, "output": 0, "cache_read": 1e5, "cache_write": 1.25e6}
    assert cost_usd() is None
    assert cost_usd(price=price) == pytest.approx(2000 * 1.45 + 3)
    assert cost_usd(price=price, prompt_cache=False) == pytest.approx(6003)
    assert cost_usd(price=price, batch=True) == pytest.approx(6003 / 2)


def test_what_another_process_paid_for_between_two_calls_is_seen(tmp_path, openai):
    root = configure(tmp_path, openai.entry())
    with Project(root) as project:
        ask_in(project, questions(1))
        asked(root, questions(3))
        assert texts(ask_in(project, questions(3))) == ["re q0", "re q1", "re q2"]
    assert len(openai.calls) == 3


def test_concurrency_is_used_and_progress_reported_even_inside_an_event_loop(tmp_path, openai):
    together, progress = threading.Barrier(4, timeout=PATIENCE_S), []
    openai.reply = lambda call: str(together.wait())

    async def in_a_notebook():
        with Project(configure(tmp_path, openai.entry(concurrency=4))) as project:
            project.on_progress = lambda *state: progress.append(state)
            return ask_in(project, questions(8, per_group=3))

    assert sorted(texts(asyncio.run(in_a_notebook()))) == sorted("01230123")
    assert progress[-1] == ("Sending requests for predictions m/src", 8, 8)


def test_a_fatal_error_waits_for_the_requests_in_flight(tmp_path, openai, monkeypatch):
    both, refused = threading.Barrier(2, timeout=PATIENCE_S), threading.Event()
    monkeypatch.setattr(sdk, "failure", lambda *facts: refused.set() or failure(*facts))

    def reply(call):
        both.wait()
        return Fault(401) if call.text == "q0" else refused.wait(PATIENCE_S) and echo(call)

    openai.reply = reply
    root = configure(tmp_path, openai.entry(concurrency=2))
    with pytest.raises(InputError):
        asked(root, questions(9))
    assert [receipt.text for receipt in open_journal(Project(root)).receipts] == ["re q1"]


def _hang_after(server, n_answered, n_hanging):
    """Events: the last hanging request has arrived; and release them."""
    full, released, arrived = threading.Event(), threading.Event(), iter(range(1, 10_000))

    def reply(call):
        number = next(arrived)
        if number == n_answered + n_hanging:
            full.set()
        if number > n_answered:
            released.wait()
        return echo(call)

    server.reply = reply
    return full, released


def test_an_interrupt_waits_for_the_replies_on_their_way_and_sends_no_more(tmp_path, server):
    full, released = _hang_after(server, 5, 2)

    def interrupt(*_):
        if full.is_set():
            raise KeyboardInterrupt

    root = configure(tmp_path, server.entry(concurrency=2, price={"input": 1, "output": 1}))
    with pytest.raises(KeyboardInterrupt), Project(root) as project:
        project.on_progress, project.on_notice = interrupt, lambda _: released.set()
        ask_in(project, questions(20))
    released.set()
    assert [receipt.ending for receipt in open_journal(Project(root)).receipts] == ["complete"] * 7
    assert set(statuses(asked(root, questions(20)))) == {"ok"} and len(server.calls) == 20


def test_a_killed_run_repeats_only_the_requests_in_flight(tmp_path, openai):
    full, released = _hang_after(openai, 25, 4)
    root = configure(tmp_path, openai.entry(concurrency=4))
    script = f"from {asked.__module__} import *; import pathlib, sys; "
    script += "asked(pathlib.Path(sys.argv[1]), questions(60))"
    with subprocess.Popen([sys.executable, "-c", script, root]) as run:
        was_full = full.wait(120)
        run.kill()
    released.set()

    assert was_full
    assert texts(asked(root, questions(60))) == [f"re q{index}" for index in range(60)]
    assert len(openai.requests) == 60 + 4
