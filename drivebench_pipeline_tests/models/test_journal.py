from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import journal_files
from drivebench_pipeline.models.cost import Account
from drivebench_pipeline.models.journal import SEGMENTS, Journal, journal_summary
from drivebench_pipeline.models.journal_files import dump_records, parse_records
from drivebench_pipeline.models.requests import Completion
from drivebench_pipeline.storage.store import FolderStore

ACCOUNT = Account("predictions", "m", "src", "openai", "x", None, 1)
VERSION_1 = (
    b'3043c11f {"format":"drivebench-journal","version":1,"records":1}\n0a5a06c3 {"key":"k1","text":"l'
    b'ine\\n1","ending":"complete","input_tokens":1,"output_tokens":2,"cache_read_tokens":0,"cache_wri'
    b'te_tokens":0,"tokens_estimated":true,"cost_usd":null,"stage":"predictions","name":"m","source":'
    b'"src","kind":"openai","model":"x","batch":null,"sent_at":1.0,"received_at":2.0}\n'
)


def receipts(numbers):
    return [ACCOUNT.receipt(f"k{n}", Completion(f"line\n{n}"), 1, float(n), None) for n in numbers]


def opened(store):
    journal = Journal(store)
    journal.refresh()
    return journal


def keys(journal):
    return sorted(receipt.key for receipt in journal.receipts)


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path)


@pytest.fixture
def scattered(store):
    journal = opened(store)
    for receipt in receipts(range(10)):
        journal.append([receipt])
    return journal


def test_the_first_format_is_still_read(store):
    store.put(f"{SEGMENTS}/1-0000000000000000-0.log", VERSION_1)
    receipt = opened(store).get("k1")
    assert (receipt.text, receipt.task) == ("line\n1", None)


def test_a_newer_format_is_refused(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal_files, "FORMAT_VERSION", 99)
        opened(store).append(receipts([1]))
    with pytest.raises(InputError, match="Upgrade"):
        opened(store)


def test_merging_changes_neither_the_replies_nor_the_summary(store, scattered):
    before, other = journal_summary(store), opened(store)
    scattered.merge()
    other.refresh()
    assert len(store.list(SEGMENTS)) == 1 and journal_summary(store) == before
    assert keys(opened(store)) == keys(other) == [f"k{n}" for n in range(10)]
    other.append(receipts([10]))
    assert journal_summary(store) != before


def test_a_crash_while_merging_loses_nothing_and_counts_nothing_twice(store, scattered, monkeypatch):
    def die(key):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "delete", die)
        scattered.merge()
    assert keys(opened(store)) == [f"k{n}" for n in range(10)]
    opened(store).merge()
    assert journal_summary(store)[0] == 10


def test_a_reader_that_races_a_merge_misses_nothing(store, scattered, monkeypatch):
    get = store.get
    monkeypatch.setattr(store, "get", lambda key: scattered.merge() or get(key))
    assert len(keys(opened(store))) == 10


def test_a_merge_that_comes_out_as_one_of_its_parts_keeps_that_part(store):
    journal = opened(store)
    journal.append(receipts([1, 2]))
    journal.merge(above=0)
    assert keys(opened(store)) == ["k1", "k2"]


def test_steps_that_share_a_lake_merge_side_by_side_and_miss_nothing(tmp_path):
    written = []

    def work(first):
        store = FolderStore(tmp_path)
        with store.writers.shared():
            journal = opened(store)
            for receipt in receipts(range(first, first + 15)):
                journal.append([receipt])
                written.append(receipt.key)
                journal.merge(above=2)
                assert set(written) <= set(keys(opened(store)))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, (0, 15, 30)))
    store = FolderStore(tmp_path)
    assert keys(opened(store)) == sorted(written) and journal_summary(store)[0] == 45


def test_a_damaged_segment_loses_only_its_damaged_line_and_is_kept(store, scattered):
    scattered.merge()
    (key,) = store.list(SEGMENTS)
    store.put(key, store.get(key).replace(b"line\\n3", b"line\\n8"))
    store.put(f"{SEGMENTS}/Thumbs.db", b"clutter")
    journal = opened(store)
    journal.append(receipts([11]))
    journal.merge(above=0)

    assert journal.damaged == {key: 1} and store.get(key)
    assert keys(opened(store)) == sorted(f"k{n}" for n in [*range(10), 11] if n != 3)


def test_the_latest_payment_for_a_key_gives_its_reply(store):
    (first,) = receipts([1])
    opened(store).append([replace(first, text="again", sent_at=9.0), first])
    assert opened(store).get("k1").text == "again" and keys(opened(store)) == ["k1", "k1"]


@given(st.lists(st.text(max_size=8), min_size=3, max_size=5), st.data())
def test_damage_is_always_noticed_and_never_read_as_a_reply(texts, data):
    records = [{"text": text} for text in texts]
    whole = dump_records(records)
    assert parse_records(whole, "") == parse_records(whole.replace(b"\n", b"\r\n"), "")
    assert parse_records(whole, "").records == records

    at = data.draw(st.integers(0, len(whole) - 2))
    flipped = parse_records(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], "")
    cut = parse_records(whole[:at], "")
    assert not flipped.intact and len(flipped.records) >= len(records) - 2
    assert not cut.intact and all(record in records for record in flipped.records + cut.records)
