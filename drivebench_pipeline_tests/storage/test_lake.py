import json
import threading

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

from drivebench_pipeline.domain.predictions import PREDICTIONS, Prediction
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.sql import query
from drivebench_pipeline.pipeline.tables import ALL_TABLES
from drivebench_pipeline.pipeline.writing import tidy
from drivebench_pipeline.storage.lake import Lake
from drivebench_pipeline.storage.manifests import Manifest, Partition
from drivebench_pipeline.storage.store import ConflictError, FolderStore, OverlayStore

PART = Partition("nusc", "b0000", "mine")


def answers(count, text="Yes"):
    key = {"scene_id": "s", "sample_id": "SAMPLED_0", "task": "qa"}
    return [
        Prediction(**key, question_id=f"q{n}", status="ok", response=text, asked_fingerprint="f")
        for n in range(count)
    ]


def put(lake, rows, partition=PART):
    file = lake.write_file(PREDICTIONS, rows, "predictions", partition)
    lake.commit(Manifest("predictions", partition, {}, {"predictions": file}, lake.write_ledger({}), {}))
    tidy(lake, ALL_TABLES)
    return lake.store.local_path(file.key)


@pytest.fixture
def lake(tmp_path):
    return Lake(FolderStore(tmp_path / "it's a [lake] é*"))


def test_every_table_opens_without_this_package_even_when_empty(tmp_path, monkeypatch):
    lake = Lake(FolderStore(tmp_path))
    put(lake, answers(3))
    monkeypatch.chdir(tmp_path)
    connection = duckdb.connect()
    connection.execute((tmp_path / "views.sql").read_text())
    for table in ALL_TABLES:
        names = [column.name for column in table.columns]
        assert connection.sql(f"FROM {table.name}").columns == names
        frame = pd.read_parquet(tmp_path / table.name)
        assert set(frame.columns) == set(names)
        assert len(frame) == (3 if table is PREDICTIONS else 0)
        (file,) = [path for path in (tmp_path / table.name).rglob("*") if path.is_file()]
        assert not set(pq.read_schema(file).names) & set(table.partition_by)


def test_every_column_is_described():
    assert [(t.name, c.name) for t in ALL_TABLES for c in t.columns if not c.description] == []


@pytest.mark.parametrize("name", ["Qwen/Qwen2.5-VL 7B", "2024", "a=b|c%20", "<b>'é'</b>", "..", "2024-01-01"])
def test_any_name_survives_as_a_partition_value(lake, name):
    path = put(lake, answers(1), Partition("nusc", "b0000", name))
    assert lake.store.root in path.resolve().parents
    assert query(lake, "SELECT model FROM predictions").rows == [(name,)]


def test_equal_rows_in_any_order_leave_the_file_alone(lake):
    path = put(lake, answers(5))
    written = path.stat().st_mtime_ns
    assert put(lake, answers(5)[::-1]) == path
    assert path.stat().st_mtime_ns == written
    assert pq.ParquetFile(path).metadata.row_group(0).column(0).compression == "ZSTD"


def test_tidying_removes_superseded_files_but_not_the_users(lake):
    old = put(lake, answers(1))
    own = old.with_name("notes.parquet")
    own.write_text("mine")
    new = put(lake, answers(2))
    assert (old.exists(), new.exists(), own.exists()) == (False, True, True)


def test_a_query_under_a_busy_writer_sees_whole_commits(lake):
    put(lake, answers(7))
    stop = threading.Event()

    def write():
        writer = Lake(FolderStore(lake.store.root))
        for turn in range(25):
            put(writer, answers(7, f"turn {turn}"))
        stop.set()

    thread = threading.Thread(target=write)
    thread.start()
    seen = set()
    while not stop.is_set() or not seen:
        lake.reload()
        seen.update(query(lake, "SELECT count(*), count(DISTINCT response) FROM predictions").rows)
    thread.join()
    assert seen == {(7, 1)}


def test_a_commit_over_an_unseen_one_is_refused(lake):
    other = Lake(FolderStore(lake.store.root))
    put(lake, answers(1))
    with pytest.raises(ConflictError):
        put(other, answers(2))


def test_a_damaged_file_is_named_rather_than_misread(lake):
    path = put(lake, answers(3))
    path.write_bytes(path.read_bytes()[:-20])
    for read in (lambda: Lake(lake.store).read(PREDICTIONS), lambda: query(lake, "FROM predictions")):
        with pytest.raises(InputError, match=rf"{path.name}.*drivebench run"):
            read()


def test_a_newer_lake_is_refused(lake):
    lake.store.put("format.json", json.dumps({"format_version": 99}).encode())
    with pytest.raises(InputError, match="Upgrade drivebench"):
        Lake(lake.store)


def test_an_overlay_changes_nothing_beneath_it(lake, tmp_path):
    put(lake, answers(1))
    before = lake.store.list("predictions") | lake.store.list("_meta")
    rehearsal = Lake(OverlayStore(lake.store, tmp_path / "scratch"))
    put(rehearsal, answers(4))
    assert len(Lake(rehearsal.store).read(PREDICTIONS)) == 4
    assert lake.store.list("predictions") | lake.store.list("_meta") == before


def test_queries_download_no_extension_and_keep_repeated_columns(lake):
    settings = "SELECT current_setting('autoinstall_known_extensions') AS a, 1 AS a"
    assert query(lake, settings).as_dicts() == [{"a": False, "a_1": 1}]
    assert {name for (name,) in query(lake, "SHOW TABLES").rows} == {
        "results",
        *(table.name for table in ALL_TABLES),
    }
    with pytest.raises(InputError, match="The main tables are results, records, "):
        query(lake, "FROM scoers")
