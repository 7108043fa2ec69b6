"""Each provider's batch API, through its SDK. Every `asked` is another run."""

import json
import time

import pytest
import typer
from typer.testing import CliRunner

from drivebench_pipeline.cli.project import batches
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.batches import service
from drivebench_pipeline.models.batches.pending import cancel_batch, collect_batches, list_batches
from drivebench_pipeline.models.batches.records import Batch, Closure, Intent, Submission
from drivebench_pipeline.models.batches.submitting import MAX_SUBMISSIONS
from drivebench_pipeline.models.hosted import base
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.asking import asked, configure, picture, questions, statuses, texts
from drivebench_pipeline_tests.support.loopback import Fault
from drivebench_pipeline_tests.support.projects import write_project

CREATE = {
    "openai": "POST /v1/batches",
    "anthropic": "POST /v1/messages/batches",
    "bedrock": "POST /model-invocation-job",
}
POLL = {
    "openai": "GET /v1/batches/",
    "anthropic": "GET /v1/messages/batches/",
    "bedrock": "GET /model-invocation-job/",
}
DOWNLOAD = {"openai": "/content", "anthropic": "/results", "bedrock": ".jsonl.out"}


class Crash(BaseException):
    """Like a kill, it gives the code no chance to react."""


def answers(count):
    return [f"re q{index}" for index in range(count)]


def sizes(server):
    return [len(job.calls) for job in server.jobs.values()]


def crash(root, requests, event, *, written):
    """Run until a batch's event is about to be journalled, or just has been."""
    record = Batch.record

    def dying(batch, recorded):
        if written or not isinstance(recorded, event):
            record(batch, recorded)
        if isinstance(recorded, event):
            raise Crash

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Batch, "record", dying)
        asked(root, requests)


def command(root, *arguments):
    app = typer.Typer()
    app.command()(batches)
    environment = {"DRIVEBENCH_PROJECT": str(root)}
    return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False).stdout


def test_batches_are_chunked_wait_outside_the_run_and_share_keys_with_live(tmp_path, server):
    image = picture(tmp_path / "a.jpg")
    requests = questions(7, shared=("context " * 1000, image), task="cte")
    server.max_batch_requests = 3
    root = configure(tmp_path, server.entry(batch=True, limits={"batch_requests": 3}))
    assert statuses(asked(root, requests)) == ["pending"] * 7

    live = configure(tmp_path, server.entry())
    assert statuses(asked(live, requests)) == ["pending"] * 7
    server.finish()
    assert texts(asked(live, requests, may_request=False)) == answers(7)
    assert sizes(server) == [3, 3, 1] and list_batches(Project(root)) == []
    assert [call.images for call in server.calls] == [[image.path.read_bytes()]] * 7
    assert [receipt.task for receipt in open_journal(Project(root)).receipts] == ["cte"] * 7


def test_chunks_keep_within_the_size_limit(tmp_path, anthropic):
    anthropic.max_batch_bytes = 10_000
    root = configure(tmp_path, anthropic.entry(batch=True, limits={"batch_mb": 0.01}))
    replies = asked(root, [*questions(5, shared=("x" * 4000,)), *questions(1, shared=("x" * 11_000,))])
    assert sizes(anthropic) == [2, 2, 1] and "batch_mb" in replies[-1].reason


def test_failed_items_are_resubmitted_a_few_times_and_invalid_ones_not_at_all(tmp_path, server):
    fates = {"q0": "ok", "q1": "expired", "q2": "missing", "q3": "garbled", "q4": "errored", "q5": "invalid"}
    server.fate = lambda call: fates[call.text]
    root = configure(tmp_path, server.entry(batch=True))
    for _ in range(MAX_SUBMISSIONS + 1):
        replies = asked(root, questions(6))
        server.finish()
        fates.update(q1="ok", q2="ok", q3="ok")
    assert texts(replies) == [*answers(4), None, None] and sizes(server) == [6, 4, 1]
    assert "errored" in replies[4].reason and "invalid" in replies[5].reason

    assert statuses(asked(root, questions(6), retry_failed=True))[4:] == ["pending"] * 2
    assert sizes(server)[-1] == 2


@pytest.mark.parametrize(("state", "n_left"), [("expired", 2), ("failed", 3)])
def test_what_a_whole_batch_left_undone_is_resubmitted(tmp_path, server, state, n_left):
    root = configure(tmp_path, server.entry(batch=True))
    asked(root, questions(3))
    server.finish(state)
    asked(root, questions(3))
    assert sizes(server) == [3, n_left]


def endless(chunk, pause_s=0):
    while True:
        time.sleep(pause_s)
        yield chunk


def test_no_poll_or_download_goes_on_for_ever_and_the_batch_is_kept(tmp_path, server, monkeypatch):
    monkeypatch.setattr(base, "MAX_REPLY_BYTES", 2_000_000)
    settings = {"batch": True, "limits": {"request_mb": 1}}
    asked(configure(tmp_path, server.entry(**settings)), questions(2))
    server.finish()
    poll, download = POLL[server.kind], DOWNLOAD[server.kind]
    for fault, timeout_s, why in [
        (Fault(200, on=poll, body=endless(b"\n", 0.02)), 0.3, "`timeout_s`"),
        (Fault(200, on=poll, body=endless(b" " * 65_536)), 60, "ran past 2 MB"),
        (Fault(200, on=download, body=endless(b"\n", 0.02)), 0.3, "`timeout_s`"),
        (Fault(200, on=download, body=endless(b"x" * 65_536)), 60, "ran past 2 MB"),
        (Fault(500, on=download, body=endless(b"x" * 65_536)), 60, "ran past 2 MB"),
        (Fault(200, on=download, body=endless(b"0\n" * 65_536)), 60, "more lines"),
    ]:
        server.faults = [fault]
        with pytest.raises(InputError, match=f"cannot be collected.*{why}"):
            asked(configure(tmp_path, server.entry(**settings, timeout_s=timeout_s)), questions(2))
    assert texts(asked(tmp_path, questions(2))) == answers(2) and sizes(server) == [2]


def test_a_download_may_be_larger_than_any_one_reply(tmp_path, server, monkeypatch):
    monkeypatch.setattr(base, "MAX_REPLY_BYTES", 200_000)
    server.reply = lambda call: call.text * 50_000
    root = configure(tmp_path, server.entry(batch=True))
    asked(root, questions(5))
    server.finish()
    assert texts(asked(root, questions(5))) == [f"q{index}" * 50_000 for index in range(5)]


def test_replies_that_nobody_asks_for_any_more_are_collected(tmp_path, server):
    asked(configure(tmp_path, server.entry(batch=True, price={"input": 0, "output": 1e5})), questions(2))
    with Project(write_project(tmp_path, sources={})) as project:
        assert collect_batches(project) == 1
        server.finish()
        server.faults = [Fault(500), Fault(429, headers={"retry-after": "0"})]
        assert collect_batches(project) == 0
        receipts = open_journal(project).receipts
    assert [(receipt.name, receipt.cost_usd) for receipt in receipts] == [("m", 0.5)] * 2


@pytest.mark.parametrize(
    ("event", "written"), [(Intent, False), (Intent, True), (Submission, False), (Submission, True)]
)
def test_a_crash_around_submission_never_submits_twice(tmp_path, server, event, written):
    root = configure(tmp_path, server.entry(batch=True))
    crash(root, questions(3), event, written=written)
    assert statuses(asked(root, questions(3))) == ["pending"] * 3
    server.finish()
    assert texts(asked(root, questions(3))) == answers(3)
    assert sizes(server) == [3]


def test_an_unconfirmed_batch_is_found_among_later_ones_of_its_size(tmp_path, server):
    root = configure(tmp_path / "ours", server.entry(batch=True))
    crash(root, questions(1), Submission, written=False)
    asked(
        configure(tmp_path / "theirs", server.entry(batch=True, limits={"batch_requests": 1})), questions(3)
    )
    server.finish()
    assert texts(asked(root, questions(1))) == answers(1)
    assert len(server.jobs) == 4


def test_a_crash_while_collecting_counts_nothing_twice(tmp_path, openai):
    root = configure(tmp_path, openai.entry(batch=True))
    asked(root, questions(3))
    openai.finish()
    crash(root, questions(3), Closure, written=False)
    assert texts(asked(root, questions(3))) == answers(3)
    assert len(list(open_journal(Project(root)).receipts)) == 3


@pytest.mark.parametrize(("status", "served"), [(500, True), (None, True), (500, False), (429, False)])
def test_a_failed_submission_is_repeated_only_if_it_did_not_arrive(tmp_path, server, status, served):
    server.faults = [Fault(status, on=CREATE[server.kind], served=served)]
    assert statuses(asked(configure(tmp_path, server.entry(batch=True)), questions(2))) == ["pending"] * 2
    assert sizes(server) == [2] and not server.faults


def test_a_refused_submission_leaves_nothing_pending(tmp_path, openai):
    root = configure(tmp_path, openai.entry(batch=True))
    openai.faults = [Fault(400, "bad file", on=CREATE["openai"]), Fault(404, on=CREATE["openai"])]
    assert "bad file" in asked(root, questions(1))[0].reason
    with pytest.raises(InputError, match="no batch API"):
        asked(root, questions(1))
    assert list_batches(Project(root)) == []


def test_a_stranger_of_the_same_size_is_waited_for_but_never_adopted(tmp_path, anthropic):
    root = configure(tmp_path / "ours", anthropic.entry(batch=True))
    crash(root, questions(2), Intent, written=True)
    asked(configure(tmp_path / "theirs", anthropic.entry(batch=True)), questions(2))
    assert statuses(asked(root, questions(2))) == ["pending"] * 2 and sizes(anthropic) == [2]
    anthropic.finish()
    assert statuses(asked(root, questions(2))) == ["pending"] * 2 and sizes(anthropic) == [2, 2]


def test_an_ambiguous_crash_stops_to_ask_and_the_command_settles_it(tmp_path, anthropic):
    root = configure(tmp_path / "ours", anthropic.entry(batch=True))
    crash(root, questions(2), Submission, written=False)
    asked(configure(tmp_path / "theirs", anthropic.entry(batch=True)), questions(2))
    (listed,) = json.loads(command(root, "--json"))
    assert (listed["state"], listed["requests"]) == ("unconfirmed", 2)
    with pytest.raises(InputError, match=f"msgbatch_1 or msgbatch_0.*--settle {listed['id']} --as"):
        asked(root, questions(2))

    with pytest.raises(InputError, match="cannot be looked up"):
        command(root, "--settle", listed["id"], "--as", "msgbatch_9")
    assert "in_progress" in command(root, "--settle", listed["id"], "--as", "msgbatch_0")
    anthropic.finish()
    assert texts(asked(root, questions(2))) == answers(2) and len(anthropic.jobs) == 2


def test_a_batch_that_the_provider_has_lost_is_paid_again_only_when_told(tmp_path, openai):
    root = configure(tmp_path, openai.entry(batch=True))
    asked(root, questions(1))
    openai.jobs.clear()
    with pytest.raises(InputError, match="--forget"):
        asked(root, questions(1))
    assert "No batch is pending" in command(root, "--forget", "batch_0")
    assert statuses(asked(root, questions(1))) == ["pending"] and sizes(openai) == [1]


def test_cancelling_keeps_what_was_billed_and_resubmits_nothing(tmp_path, server):
    root = configure(tmp_path, server.entry(batch=True))
    asked(root, questions(2))
    with Project(root) as project:
        cancel_batch(project, list_batches(project)[0].id)
    done, cancelled = asked(root, questions(2))
    assert done.text == "re q0" and "cancelled" in cancelled.reason and sizes(server) == [2]
    with pytest.raises(InputError, match="is not pending"):
        command(root, "--cancel", "nothing")


def test_no_more_batches_are_pending_than_allowed(tmp_path, openai):
    root = configure(tmp_path, openai.entry(batch=True, limits={"batch_requests": 1, "pending_batches": 2}))
    assert statuses(asked(root, questions(3))) == ["pending", "pending", "deferred"]
    openai.finish()
    assert statuses(asked(root, questions(3))) == ["ok", "ok", "pending"]


@pytest.mark.parametrize(
    ("count", "small_batches", "expected", "last"),
    [(2, "live", [], "ok"), (2, "defer", [], "deferred"), (7, "live", [4, 3], "pending")],
)
def test_bedrock_is_never_sent_a_batch_below_its_minimum(
    tmp_path, bedrock, count, small_batches, expected, last
):
    bedrock.min_batch_requests = 3
    entry = bedrock.entry(batch=True, small_batches=small_batches, limits={"batch_requests": 5})
    assert set(statuses(asked(configure(tmp_path, entry), questions(count)))) == {last}
    assert sizes(bedrock) == expected


def ask_until_answered(root, server, requests):
    """As a run that waits does. Returns the number of rounds."""
    for n_rounds in range(1, 30):
        found = set(statuses(asked(root, requests)))
        assert found <= {"ok", "pending"}
        if found == {"ok"}:
            return n_rounds
        asked(root, requests)
        server.finish()
    pytest.fail("the requests never found room")


@pytest.mark.parametrize("batch_requests", [2, 12], ids=["several fit", "one is too large"])
def test_requests_wait_for_room_in_a_full_queue(tmp_path, server, batch_requests):
    server.queue_size = 5
    root = configure(tmp_path, server.entry(batch=True, limits={"batch_requests": batch_requests}))
    assert ask_until_answered(root, server, questions(12)) <= 7
    assert sorted(call.text for call in server.calls) == sorted(request.prompt for request in questions(12))


def test_azure_has_room_for_uploads_and_refuses_a_batch_at_once(tmp_path, openai):
    openai.queue_size, openai.n_lasting_files = 2, 500
    entry = openai.entry(batch=True, base_url=openai.origin, api_version="2025-04-01-preview")
    ask_until_answered(configure(tmp_path, entry), openai, questions(4))
    assert len(openai.calls) == 4


def test_a_queue_that_others_fill_is_tried_once_in_a_while_and_never_given_up(tmp_path, bedrock, monkeypatch):
    monkeypatch.setattr(service, "FIRST_PAUSE_S", service.LONGEST_PAUSE_S)
    bedrock.queue_size = bedrock.n_queued_by_others = 9
    root = configure(tmp_path, bedrock.entry(batch=True, limits={"batch_requests": 2}))
    for _ in range(MAX_SUBMISSIONS + 1):
        assert statuses(asked(root, questions(6))) == ["pending"] * 6
    assert sum(request.path == "/model-invocation-job" for request in bedrock.requests) == MAX_SUBMISSIONS + 1
    bedrock.n_queued_by_others = 0
    ask_until_answered(root, bedrock, questions(6))
