import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from drivebench_pipeline.sources.nuscenes import cache
from drivebench_pipeline_tests.support.nuscenes import two_scenes
from drivebench_pipeline_tests.support.sources import open_sources, read_all


def as_text(value):
    if isinstance(value, list):
        return [as_text(item) for item in value]
    return repr(value) if isinstance(value, int | float) else value


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_hashes_and_rows_ignore_order_format_and_place(tmp_path, encoding):
    plain, tables = two_scenes().source(tmp_path), two_scenes()
    tables.rows["sample_data"].append({"token": "sweep", "sample_token": "a/3", "is_key_frame": False})
    for rows in tables.rows.values():
        random.Random(0).shuffle(rows)
        rows[:] = [{name: as_text(value) for name, value in row.items()} for row in rows]
    odd = tmp_path / "é [1]* it's" / "token=x"
    tables.write(odd / "data", encoding=encoding, indent=2, sort_keys=True)
    source = open_sources(odd / "project", "nuscenes", "../data")["it"]
    assert source.scan() == plain.scan()
    assert read_all(source) == read_all(plain)


def test_a_hash_covers_its_own_scene_and_the_options(tmp_path):
    tables = two_scenes()
    hashes = tables.source(tmp_path).scan()
    assert tables.source(tmp_path, step=4).scan()["nuscenes-a"] != hashes["nuscenes-a"]
    for table, token, column, value in [
        ("sample_annotation", "a/9/lead", "translation", [32.000001, 0, 1]),
        ("ego_pose", "a/3/CAM_FRONT", "translation", [0.1, 0, 0]),
        ("sample_data", "a/3/CAM_FRONT", "filename", "other.jpg"),
        ("sample", "a/3", "timestamp", 1_600_000_001_500_001),
        ("log", "a", "location", "elsewhere"),
    ]:
        tables.row(table, token)[column] = value
        tables.scene(f"added-{table}")
        before, hashes = hashes, tables.source(tmp_path).scan()
        assert hashes["nuscenes-a"] != before["nuscenes-a"]
        assert hashes["nuscenes-b"] == before["nuscenes-b"]


@pytest.fixture
def parses(monkeypatch):
    calls, load_tables = [], cache.load_tables
    monkeypatch.setattr(cache, "load_tables", lambda *arguments: calls.append(load_tables(*arguments)))
    return calls


def test_readers_share_one_parse(tmp_path, parses):
    data = two_scenes().write(tmp_path / "data")
    sources = [open_sources(tmp_path / "project", "nuscenes", data)["it"] for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(read_all, sources)
    assert others == [first, first]
    assert len(parses) == 1


def test_the_cache_heals(tmp_path, parses):
    source, folder = two_scenes().source(tmp_path), tmp_path / "project" / ".drivebench"
    expected = read_all(source)

    def copy():
        (found,) = folder.rglob("annotations.parquet")
        return found

    def killed_while_building():
        copy().parent.rename(copy().parent.with_name("unfinished"))

    for damage in (lambda: copy().write_bytes(b"PAR1"), killed_while_building, lambda: shutil.rmtree(folder)):
        damage()
        assert read_all(source) == expected
    assert len(parses) == 4
    assert copy().is_file()
