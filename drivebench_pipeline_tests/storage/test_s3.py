"""boto3 against a loopback stand-in: the faults that a real bucket cannot be made to show."""

import time
from contextlib import ExitStack
from threading import Event

import pytest

from drivebench_pipeline.domain.tables import PROBLEMS, StoredProblem
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.sql import query
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.locks import LockWait
from drivebench_pipeline.storage.manifests import Manifest, Partition
from drivebench_pipeline.storage.store import FolderStore
from drivebench_pipeline_tests.support.loopback import Fault

COUNT = "SELECT count(*), min(source) FROM problems"


def commit(lake, n_rows):
    partition = Partition("a/b é", "b0000")
    rows = [StoredProblem(item=str(n), severity="error", message="m", model=None) for n in range(n_rows)]
    files = {"problems": lake.write_file(PROBLEMS, rows, "graphs", partition)}
    lake.commit(manifest := Manifest("graphs", partition, {}, files, lake.write_ledger({}), {}))
    return manifest


def downloads(s3):
    return [r.path for r in s3.requests if r.method == "GET" and not r.query and "format" not in r.path]


@pytest.mark.parametrize(
    "fault", [Fault(409, "ConditionalRequestConflict", on="PUT"), Fault(None, on="PUT", served=True)]
)
def test_a_crossed_or_unanswered_conditional_put_succeeds_once(s3, open_s3, fault):
    store = open_s3()
    s3.faults = [fault]
    assert store.put_if("a/key", b"1", None) == store.list("a")["a/key"]
    assert not s3.faults


def test_a_server_that_ignores_conditions_is_refused(s3, open_s3):
    s3.honours_conditions = False
    with pytest.raises(InputError, match="ignores conditional writes"), open_s3().writers.alone():
        pass


def test_failures_name_the_place_and_never_repeat_the_server(s3, open_s3):
    with pytest.raises(InputError, match="s3://other/lake/: the bucket does not exist"):
        Lake(open_s3("s3://other/lake/"))
    s3.faults = [Fault(403, "SignatureDoesNotMatch")]
    with pytest.raises(InputError, match=r"format.json: .*403 SignatureDoesNotMatch.*credentials") as raised:
        Lake(open_s3())
    assert "token" not in str(raised.value)


def test_a_silent_holder_loses_its_lock_and_may_only_add_files(s3, open_s3):
    stalled, other = open_s3(), open_s3()
    with stalled.writers.alone():
        s3.pass_time(3000)
        assert other.writers.holders()
        s3.pass_time(1000)
        with other.writers.alone(LockWait(patience_s=0)), pytest.MonkeyPatch.context() as patch:
            now = time.monotonic()
            patch.setattr(time, "monotonic", lambda: now + 4000)
            for write in (lambda: stalled.put_if("manifest", b"1", None), lambda: stalled.delete("file")):
                with pytest.raises(InputError, match="did not renew its lock"):
                    write()
            stalled.put("reply", b"paid for")
    assert (other.get("manifest"), other.get("reply")) == (None, b"paid for")


def test_a_holder_renews_its_lease_unasked(s3, open_s3, monkeypatch):
    renewed, route = Event(), s3.route

    def watching(request):
        body = route(request)
        if request.method == "PUT" and "if-match" in request.headers:
            renewed.set()
        return body

    monkeypatch.setattr(s3, "route", watching)
    with open_s3(lease_s=2).writers.alone():
        assert renewed.wait(120)


def test_a_second_query_downloads_nothing_and_a_damaged_copy_is_replaced(s3, open_s3, tmp_path):
    commit(Lake(open_s3()), 3)
    assert query(Lake(open_s3()), COUNT).rows == [(3, "a/b é")]
    s3.requests.clear()
    assert query(Lake(open_s3()), COUNT).rows == [(3, "a/b é")]
    assert downloads(s3) == []
    for path in filter(lambda path: path.is_file(), (tmp_path / "cache").rglob("*")):
        data = path.read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert query(Lake(open_s3()), COUNT).rows == [(3, "a/b é")]
    assert len(downloads(s3)) == 2


def test_a_query_follows_a_commit_that_deleted_its_files(open_s3):
    writer = Lake(open_s3())
    old = commit(writer, 3)
    reader = Lake(open_s3())
    commit(writer, 5)
    writer.store.delete(old.files["problems"].key)
    assert query(reader, COUNT).rows == [(5, "a/b é")]


@pytest.mark.parametrize("seen_before", [True, False])
def test_an_overwritten_object_is_noticed_when_it_changes_or_is_read(open_s3, tmp_path, seen_before):
    def opened():
        return Lake(open_s3(), FolderStore(tmp_path / "memory"))

    manifest = commit(lake := opened(), 3)
    if seen_before:
        lake.check_files()
    lake.store.put(manifest.files["problems"].key, b"something else")
    if not seen_before:
        with pytest.raises(InputError, match=r"s3://bucket/my lake é/problems/.*drivebench run"):
            query(opened(), COUNT)
    assert not opened().is_intact(manifest)
    assert opened().is_intact(commit(opened(), 3))


def test_a_step_that_stalls_while_signing_in_does_not_write_beside_a_lone_writer(s3, open_s3, monkeypatch):
    stalled, other = open_s3(), open_s3()
    make_lock, now = stalled.lock, time.monotonic()

    def stalling(key):
        lock = make_lock(key)
        take = lock.try_acquire

        def take_late():
            s3.pass_time(4000)
            held.enter_context(other.writers.alone(LockWait(patience_s=0)))
            monkeypatch.setattr(time, "monotonic", lambda: now + 4000)
            return take()

        lock.try_acquire = take_late
        return lock

    writers = stalled.writers
    monkeypatch.setattr(stalled, "lock", stalling)
    with ExitStack() as held, pytest.raises(InputError, match="did not renew its lock"), writers.shared():
        pass
    assert not other.writers.holders()
