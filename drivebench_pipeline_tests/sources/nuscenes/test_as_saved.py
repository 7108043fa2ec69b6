"""Tables and maps give the same rows however they were saved."""

import json
import random
import re
from pathlib import Path

import pytest

from drivebench_pipeline.domain.records import ImageRef
from drivebench_pipeline.sources.nuscenes import tables as joins
from drivebench_pipeline_tests.support.nuscenes import Tables, town, two_scenes, write_map
from drivebench_pipeline_tests.support.sources import open_sources, read_all


def as_text(value):
    if isinstance(value, list):
        return [as_text(item) for item in value]
    if isinstance(value, dict):
        return {name: as_text(item) for name, item in value.items()}
    return repr(value) if isinstance(value, int | float) else value


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    source = two_scenes().source(tmp_path_factory.mktemp("plain"))
    return source.scan(), read_all(source)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_hashes_and_rows_ignore_order_format_and_place(tmp_path, plain, encoding):
    tables = two_scenes()
    tables.rows["sample_data"].append({"token": "sweep", "sample_token": "a/3", "is_key_frame": False})
    for rows in tables.rows.values():
        random.Random(0).shuffle(rows)
        rows[:] = as_text(rows)
    odd = tmp_path / 'é [1]*? it\'s "{a,b}" %s' / "token=x"
    data = tables.write(odd / "data", indent="\t", sort_keys=True)
    for path in list(data.glob("*/*.json")):
        path.write_bytes(f"\n{path.read_text()}\n\n".replace("\n", "\r\n").encode(encoding))
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    source = open_sources(odd / "project", "nuscenes", "../data")["it"]
    assert (source.scan(), read_all(source)) == plain


def test_a_scene_may_be_spread_over_many_batches_and_repeat_rows(tmp_path, plain, monkeypatch):
    monkeypatch.setattr(joins, "BATCH_ROWS", 5)
    tables = two_scenes()
    for rows in tables.rows.values():
        rows += rows[:2]
        random.Random(0).shuffle(rows)
    assert read_all(tables.source(tmp_path)) == plain[1]


def test_a_vector_map_may_hold_numbers_as_text(tmp_path):
    tables = Tables().scene("a", ego=lambda t_s: (100, 5 * t_s, 0), location="town")
    write_map(path := tmp_path / "data/maps/expansion/town.json")
    (clean,) = tables.read(tmp_path)["nuscenes-a"].samples
    content = as_text(json.loads(path.read_bytes())) | {"version": 1.3}
    path.unlink()
    path.with_name("Town.JSON").write_text(json.dumps(content).replace('"node"', '"Node"'), encoding="utf-16")
    (saved,) = tables.read(tmp_path)["nuscenes-a"].samples
    assert (saved.areas, saved.lines) == (clean.areas, clean.lines)
    assert saved.areas


def test_names_in_any_letter_case(tmp_path):
    def sample(source):
        (found,) = read_all(source)["nuscenes-a"].samples
        assert source.image_path(found.record.images[0]).is_file()
        assert found.areas
        return json.loads(found.model_dump_json(exclude={"record": {"raw_files"}}))

    tables = town(tmp_path, "L")
    (frame := tmp_path / "data/samples/a/0/CAM_FRONT.jpg").parent.mkdir(parents=True)
    frame.touch()
    expected = sample(tables.source(tmp_path))
    for path in sorted((tmp_path / "data").rglob("*"), reverse=True):
        if path.suffix == ".json":
            text = re.sub(r'"\w+":', lambda key: key[0].title(), path.read_text())
            path.write_text(text.replace('"Channel": "CAM_BACK"', '"Channel": "cam_back"'))
        path.rename(path.with_name(path.name.upper()))
    (tmp_path / "data/MAPS/EXPANSION").mkdir()
    for stray in ("MAPS/._M.PNG", "MAPS/.DS_Store", "MAPS/EXPANSION/._nowhere.json", "._V1.0-MINI"):
        (tmp_path / "data" / stray).write_bytes(b"\0\5\26\7")
    assert sample(open_sources(tmp_path / "project", "nuscenes", "../data", version="Mini")["it"]) == expected


def test_a_folder_that_lacks_many_frames_is_listed_once(tmp_path, monkeypatch):
    source, listed, iterdir = town(tmp_path, "L").source(tmp_path), [], Path.iterdir
    (folder := tmp_path / "data/samples/CAM_FRONT").mkdir(parents=True)
    (folder / "2.JPG").touch()
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path) or iterdir(path))
    frames = (ImageRef(slot="Tp0p0", camera="cam_front", path=f"samples/CAM_FRONT/{n}.jpg") for n in range(4))
    assert [source.image_path(frame).exists() for frame in frames] == [False, False, True, False]
    assert listed == [folder]
