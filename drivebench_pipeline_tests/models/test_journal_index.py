"""The journal's index, and `spending`, against a plain reading of the journal's files."""

import contextlib
import random
import shutil
from collections import Counter
from dataclasses import replace

import pytest

from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models import journal as journal_module
from drivebench_pipeline.models import journal_index, spending
from drivebench_pipeline.models.budget import spent_usd
from drivebench_pipeline.models.cost import Account
from drivebench_pipeline.models.journal import KILLED, SEGMENTS, SPARES, Receipt, keep_spares, open_journal
from drivebench_pipeline.models.journal_files import parse_records
from drivebench_pipeline.models.requests import Completion, Usage
from drivebench_pipeline.models.spending import SPENDING, latest_payments, refresh_spending
from drivebench_pipeline.pipeline import doctor
from drivebench_pipeline.pipeline.plan import rehearsal_of
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage import cache, store
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline_tests.support.projects import stored, write_project
from drivebench_pipeline_tests.support.s3_server import S3Server

FULL = 4
KEYS = [f"k{n}" for n in range(30)]


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(journal_module, "_FULL_SEGMENT_REPLIES", FULL)


def priced(root, usd):
    """A project in which a token of the model `b` costs this much today."""
    entry = {"kind": "openai", "model": "b", "price": {"input": 0, "output": usd * 10**6}}
    return write_project(root, sources={}, models={"b": entry})


def receipt(key, sent_at, name="a", **changes):
    account = Account("predictions", name, "src", "openai", name, None, 1)
    made = account.receipt(key, Completion(f"re\n{sent_at}", usage=Usage(5, 1)), 1, float(sent_at), None)
    return replace(made, cost_usd=0.25 if name == "a" else None, **changes)


def filled(root, n_segments):
    """A project with this many full segments, indexed and in `spending`."""
    journal = open_journal(project := Project(priced(root, 1)))
    for first in range(0, n_segments * FULL, FULL):
        journal.append([receipt(f"k{n}", n) for n in range(first, first + FULL)])
    refresh_spending(project)
    return root


def plain_reading(root):
    files = (path for folder in (SEGMENTS, SPARES) for path in (root / "lake" / folder).glob("*.log"))
    found = (Receipt(**record) for path in files for record in parse_records(path.read_bytes(), "").records)
    return sorted({r.bill: r for r in found}.values(), key=lambda r: r.sent_at)


def spoil(path, chance):
    data = path.read_bytes()
    at = chance.randrange(len(data) or 1)
    if (kind := chance.choice(["deleted", "cut", "changed"])) == "deleted":
        path.unlink()
    else:
        path.write_bytes(data[:at] + (b"" if kind == "cut" else b"\0" + data[at + 1 :]))


def assert_agrees(project, usd, since):
    paid, journal = plain_reading(project.root), open_journal(project)
    replies = [r for r in paid if not r.was_killed]
    assert journal.find([*KEYS, "never asked"]) == {r.key: r for r in replies}
    assert sorted(journal.receipts, key=lambda r: r.sent_at) == paid
    assert all(map(journal.has, paid)) and not journal.has(receipt("k1", -1))
    assert spent_usd(project, since) == sum(r.cost_usd or usd for r in paid if r.sent_at >= since)
    payments = Counter((r.name, r.key) for r in replies)
    assert journal.repeated() == Counter(name for (name, _), n in payments.items() if n > 1)


@pytest.mark.parametrize("seed", range(4))
def test_whatever_happens_to_the_files_the_index_agrees_with_a_plain_reading(tmp_path, monkeypatch, seed):
    chance, clock, usd = random.Random(seed), iter(range(1, 1000)), 1
    root = priced(tmp_path, usd)
    reader, cached = Project(root), Project(root).cache_dir / "journal"

    def append():
        kinds = [{}, {}, {"ending": "truncated"}, {"ending": "unanswered", "text": KILLED}]
        new = [
            receipt(chance.choice(KEYS), next(clock), chance.choice("ab"), **chance.choice(kinds))
            for _ in range(chance.randint(1, FULL))
        ]
        open_journal(chance.choice([reader, Project(root)])).append(new)

    def die(*_):
        raise KeyboardInterrupt

    for step in range(25):
        append()
        match chance.choice(["merge", "killed merge", "spares", "index", "no index", "file", "price"]):
            case "merge":
                open_journal(Project(root)).merge(above=0)
            case "killed merge":
                with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
                    patch.setattr(store.FolderStore, "delete", die)
                    open_journal(Project(root)).merge(above=0)
            case "spares":
                keep_spares(Project(root))
            case "index":
                for path in sorted(cached.glob("*")):
                    spoil(path, chance)
            case "no index":
                shutil.rmtree(cached, ignore_errors=True)
            case "file":
                spoil(chance.choice(sorted((root / "lake" / "_journal").glob("*/*.log"))), chance)
                reader = Project(root)  # The old one may still know what the files have lost.
                append()
            case "price":
                reader = Project(priced(root, usd := usd + 1))
        for project in (reader, Project(root)):
            assert_agrees(project, usd, since=chance.choice([0, step]))
        refresh_spending(Project(root))
        rows = SPENDING.in_order(stored(root, SPENDING))
        expected = [(r.key, r.cost_usd or usd) for r in plain_reading(root)]
        assert [(row.request_key, row.cost_usd) for row in rows] == expected
    assert len(open_journal(reader).indexed) > 2
    assert latest_payments(Project(root), set(KEYS)) == {row.request_key: row for row in rows}


def test_new_replies_neither_read_the_full_segments_nor_write_their_spending_again(tmp_path, monkeypatch):
    root, read, rows = filled(tmp_path, 5), [], []
    get, payment = store.FolderStore.get, spending._payment
    monkeypatch.setattr(store.FolderStore, "get", lambda self, key: read.append(key) or get(self, key))
    monkeypatch.setattr(spending, "_payment", lambda r, cost: rows.append(r.key) or payment(r, cost))

    journal = open_journal(project := Project(priced(root, 2)))
    assert journal.find(["new"]) == {} and spent_usd(project) == 5
    journal.append([receipt("new", 99)])
    refresh_spending(project)
    assert rows == ["new"] and not [key for key in read if key.startswith(SEGMENTS)]
    assert len(stored(root, SPENDING)) == 5 * FULL + 1

    assert journal.find(["k0", "k1", "k3"]).keys() == {"k0", "k1", "k3"}
    assert len([key for key in read if key.startswith(SEGMENTS)]) == 1


def test_a_rehearsal_uses_the_index_that_a_run_made(tmp_path, monkeypatch):
    project = Project(filled(tmp_path, 2))
    monkeypatch.delattr(journal_index.SegmentIndex, "of")
    with rehearsal_of(project, project.options) as rehearsal:
        journal = open_journal(rehearsal)
        assert spent_usd(rehearsal) == 2 and journal.get("k5").text == "re\n5"


def test_requests_with_one_hash_get_their_own_replies(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_index, "key_hash", lambda key: 7)
    journal = open_journal(Project(filled(tmp_path, 2)))
    assert journal.get("k5").text == "re\n5" and journal.get("never asked") is None


def test_the_index_of_another_lake_is_not_used(tmp_path):
    root, other = filled(tmp_path / "one", 2), filled(tmp_path / "other", 3)
    open_journal(Project(root)).append([receipt(f"k{n}", 50 + n) for n in range(20, 20 + FULL)])
    shutil.copytree(Project(other).cache_dir, Project(root).cache_dir, dirs_exist_ok=True)
    assert_agrees(Project(root), 1, since=0)


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    def refuse(self, key, data):
        raise InputError(key, "cannot be written", "Make room.")

    shutil.rmtree(Project(filled(tmp_path, 3)).cache_dir)
    monkeypatch.setattr(cache.FolderStore, "put", refuse)
    project, shown = Project(tmp_path), []
    project.on_progress = lambda *progress: shown.append(progress)
    assert_agrees(project, 1, since=5)
    assert shown[-1] == ("Indexing the journal", 3, 3)


@pytest.mark.parametrize("has_spare", [True, False])
def test_damage_that_leaves_a_files_version_alone_is_found_when_it_is_read(tmp_path, monkeypatch, has_spare):
    monkeypatch.setattr(store, "_version", lambda status: "the same")
    root = filled(tmp_path, 1)
    if has_spare:
        keep_spares(Project(root))
    (path,) = (root / "lake" / SEGMENTS).iterdir()
    path.write_bytes(path.read_bytes().replace(b"re\\n2", b"re\\n7"))

    problems = [found.problem for found in doctor._check_journal(Project(root))]
    assert ("is damaged, and has lost 1 of its replies" in problems) != has_spare
    assert open_journal(Project(root)).find(KEYS) == {r.key: r for r in plain_reading(root)}
    refresh_spending(Project(root))
    assert (len(stored(root, SPENDING)), len(stored(root, PROBLEMS))) == ((4, 0) if has_spare else (3, 1))


@pytest.mark.parametrize("n_commits", [0, 1])
def test_a_kill_while_payments_change_partition_counts_none_twice(tmp_path, monkeypatch, n_commits):
    root, commit, left = filled(tmp_path, 1), Lake.commit, iter(range(n_commits))
    for number in range(10, 10 + FULL):
        open_journal(Project(root)).append([receipt(f"k{number}", number)])
    refresh_spending(Project(root))
    open_journal(Project(root)).merge(above=0)
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Lake, "commit", lambda lake, manifest: (next(left), commit(lake, manifest)))
        refresh_spending(Project(root))
    assert set(Counter(row.request_key for row in stored(root, SPENDING)).values()) == {1}
    refresh_spending(Project(root))
    assert len(stored(root, SPENDING)) == 2 * FULL


def test_two_machines_index_a_journal_on_s3(tmp_path, monkeypatch):
    with S3Server() as server:
        server.point_boto3(monkeypatch)
        one, other = (write_project(tmp_path / name, sources={}, lake="s3://bucket/lake") for name in "ab")
        reader = open_journal(Project(other))
        open_journal(Project(one)).append([receipt(f"k{n}", n) for n in range(FULL)])
        reader.refresh()
        assert reader.indexed and reader.get("k2").text == "re\n2"
        monkeypatch.delattr(journal_index.SegmentIndex, "of")
        refresh_spending(Project(other))
        assert len(stored(one, SPENDING)) == FULL
