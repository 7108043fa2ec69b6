import json
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.nuscenes import tables as joins
from drivebench_pipeline_tests.support.nuscenes import two_scenes
from drivebench_pipeline_tests.support.sources import open_sources, read_all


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


def test_values_that_change_places_change_the_hash(tmp_path):
    tables = two_scenes()
    hashes = [tables.source(tmp_path).scan()["nuscenes-a"]]
    one, other = (tables.row("sample_annotation", f"a/{frame}/lead") for frame in (3, 4))
    one["translation"], other["translation"] = other["translation"], one["translation"]
    hashes.append(tables.source(tmp_path).scan()["nuscenes-a"])
    one["size"] = [4, 2, 1.5]
    hashes.append(tables.source(tmp_path).scan()["nuscenes-a"])
    assert len(set(hashes)) == 3


@pytest.fixture
def parses(monkeypatch):
    calls, join_tables = [], joins.join_tables

    def counted(*arguments):
        calls.append(arguments)
        return join_tables(*arguments)

    monkeypatch.setattr(joins, "join_tables", counted)
    return calls


def reopened(project, data="../data"):
    return open_sources(project, "nuscenes", data)["it"]


def files_of(project):
    """The rows and their index."""
    folder = project / ".drivebench" / "cache" / "nuscenes"
    (rows,), (index,) = folder.glob("*/rows"), folder.glob("*.json")
    assert list(rows.parent.iterdir()) == [rows]
    return rows, index


def test_readers_share_one_parse(tmp_path, parses):
    two_scenes().write(tmp_path / "data")
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(read_all, [reopened(tmp_path / "project") for _ in range(3)])
    assert others == [first, first]
    assert len(parses) == 1


def test_the_cache_heals(tmp_path, parses):
    project, chance = tmp_path / "project", random.Random(0)
    two_scenes().thing("a", "other", 8, 1).write(tmp_path / "data")
    read_all(reopened(project))
    earlier = [path.read_bytes() for path in files_of(project)]
    two_scenes().write(tmp_path / "data")
    expected = read_all(source := reopened(project))

    def flip_a_bit(path):
        data = bytearray(path.read_bytes())
        data[chance.randrange(len(data))] ^= 1
        path.write_bytes(data)

    damages = [
        lambda rows, index: flip_a_bit(rows),
        lambda rows, index: flip_a_bit(index),
        lambda rows, index: rows.write_bytes(rows.read_bytes()[:-1]),
        lambda rows, index: rows.write_bytes(earlier[0]),
        lambda rows, index: index.write_bytes(earlier[1]),
        lambda rows, index: index.write_text(json.dumps([])),
        lambda rows, index: shutil.rmtree(project / ".drivebench"),
    ]
    for number, damage in enumerate(damages, start=3):
        damage(*files_of(project))
        assert read_all(reopened(project)) == read_all(source) == expected
        assert len(parses) == number


def test_the_cache_moves_with_its_project(tmp_path, parses):
    two_scenes().write(tmp_path / "here" / "data")
    expected = read_all(reopened(tmp_path / "here", "data"))
    assert read_all(reopened((tmp_path / "here").rename(tmp_path / "there"), "data")) == expected
    assert len(parses) == 1


def test_other_data_at_the_same_path_is_not_taken_for_the_old(tmp_path):
    read_all(two_scenes().source(tmp_path / "one"))
    two_scenes().thing("a", "new", 8, 1).write(tmp_path / "other" / "data")
    moved = (tmp_path / "one" / "project").rename(tmp_path / "other" / "project")
    assert (
        len(read_all(reopened(moved, str(tmp_path / "other" / "data")))["nuscenes-a"].samples[0].agents) == 2
    )
    assert len(read_all(reopened(moved))["nuscenes-a"].samples[0].agents) == 2


def test_an_edit_between_hashing_and_reading_stops_the_run(tmp_path):
    source = two_scenes().source(tmp_path)
    scenes = source.read(list(source.scan()))
    next(scenes)
    two_scenes().thing("a", "new", 8, 1).write(tmp_path / "data")
    for late in (scenes, source.read(["nuscenes-a"])):
        with pytest.raises(InputError, match="changed while it was being read"):
            list(late)


SCAN = """
import os, resource, signal, sys
from pathlib import Path
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.nuscenes.cache import Spool
if sys.argv[2] == "killed":
    Spool.add = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
else:
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    catalog(Project(Path(sys.argv[1]))).scenes("it")
except InputError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("fate", "status", "words"), [("killed", -9, ""), ("out of room", 0, "free space")], ids=["kill", "disk"]
)
def test_a_parse_that_never_ends_leaves_nothing_in_the_way(tmp_path, fate, status, words):
    source, project = two_scenes().source(tmp_path), tmp_path / "project"
    ended = subprocess.run([sys.executable, "-c", SCAN, project, fate], capture_output=True, text=True)
    assert (ended.returncode, words in ended.stdout) == (status, True), ended.stderr
    assert read_all(source) == two_scenes().read(tmp_path / "clean")
    assert all(path.is_file() for path in files_of(project))
