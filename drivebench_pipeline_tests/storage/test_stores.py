"""What a folder and a bucket must both do."""

import os
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from drivebench_pipeline.storage.locks import BusyError, LockWait
from drivebench_pipeline.storage.store import ConflictError


def at_once():
    return LockWait(patience_s=0)


def test_keys_are_listed_whole_and_in_order(open_store):
    store = open_store()
    keys = [f"qa/source=a%2Fb+c/block={n}/é.parquet" for n in range(8)]
    for key in [*keys, "qa_candidates/other", "qa/.DS_Store"]:
        store.put(key, key.encode())
    store.delete(keys.pop())
    store.delete("qa/never there")
    listed = store.list("qa")
    assert list(listed) == keys
    assert store.get_listed(listed | {"qa/gone": "1"}) == {key: key.encode() for key in keys}
    assert store.get("qa/gone") is None


def test_a_conditional_put_needs_the_current_version(open_store):
    store = open_store()
    first = store.put_if("a/key", b"1", None)
    assert store.list("a") == {"a/key": first}
    store.put_if("a/key", b"22", first)
    for key, version in [("a/key", None), ("a/key", first), ("a/absent", first)]:
        with pytest.raises(ConflictError):
            store.put_if(key, b"333", version)
    assert store.get_listed(store.list("a")) == {"a/key": b"22"}


def test_a_lock_admits_one_process_at_a_time(open_store):
    def count(store):
        for _ in range(4):
            with store.lock("count.lock").held():
                store.put("n", str(int(store.get("n") or 0) + 1).encode())

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, [open_store() for _ in range(3)]))
    assert open_store().get("n") == b"12"


def test_a_lone_writer_keeps_everyone_out_and_is_named(open_store):
    mine, theirs = open_store().writers, open_store().writers
    with mine.alone():
        with mine.alone(at_once()):
            pass
        for way_in in (theirs.alone, theirs.shared):
            with pytest.raises(BusyError), way_in(at_once()):
                pass
        (holder,) = theirs.holders()
        assert f"process {os.getpid()}" in holder
    assert theirs.holders() == []
    with theirs.alone(at_once()):
        assert theirs.is_alone


def test_steps_share_and_the_last_one_out_is_alone(open_store):
    first, second, lone = (open_store().writers for _ in range(3))
    with first.shared(at_once()):
        with second.shared(at_once()):
            assert len(lone.holders()) == 2
        with second.alone_if_last() as is_last:
            assert not is_last
        with pytest.raises(BusyError), lone.alone(at_once()):
            pass
    with first.alone_if_last() as is_last:
        assert is_last and first.is_alone
    assert open_store().list("_meta/locks/steps") == {}


def test_a_lone_writer_waits_for_the_steps_and_lets_no_new_one_begin(open_store):
    step, lone, late = (open_store().writers for _ in range(3))
    is_waiting = Event()

    def write():
        with lone.alone(LockWait(is_waiting.set)):
            return step.is_shared

    with ThreadPoolExecutor() as pool:
        with step.shared():
            overlapped = pool.submit(write)
            assert is_waiting.wait(120)
            with pytest.raises(BusyError), late.shared(at_once()):
                pass
        assert overlapped.result() is False
