"""Whatever lies behind a link whose disk is gone is an error, and never absent."""

import shutil

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support import argoverse2, nuscenes, openscene, tiny_benchmark
from drivebench_pipeline_tests.support.commands import drivebench, parquet_stamps, run_pipeline
from drivebench_pipeline_tests.support.readers import READERS, Reader, _source, put


def write_argoverse2(path):
    for name, split in (("a", "val"), ("b", "val"), ("c", "train")):
        argoverse2.Log().thing("lead", 20, 0).write(path, name, split)


def write_nuscenes(path):
    for version in ("v1.0-mini", "v1.0-trainval"):
        nuscenes.two_scenes().write(path, version)
    put(path / "maps" / "expansion" / "elsewhere.json", {})


def write_openscene(path):
    for split in ("mini", "test"):
        openscene.write_log(path, openscene.frames(), split=split)
        (path / "sensor_blobs" / split / openscene.LOG / "CAM_F0" / "0.jpg").touch()
    put(path / "maps" / "elsewhere" / "1.0" / "map.gpkg", "")


def write_release(path):
    for number in range(2):
        tiny_benchmark.write_sample(path.parent, f"nuscenes-scene-000{number}", images=False)


SOURCES: dict[str, Reader] = {
    "argoverse2": _source("argoverse2", "data", write_argoverse2),
    "nuscenes": _source("nuscenes", "data", write_nuscenes),
    "openscene": _source("openscene", "data", write_openscene),
    "release": _source("causaldrivebench", "bench", write_release),
    **{name: READERS[name] for name in ("colt", "question rows", "bench2drive", "driver logs", "run folder")},
}


@pytest.mark.parametrize("name", SOURCES)
def test_no_part_of_a_source_can_vanish_behind_a_link(name, tmp_path):
    """Each file or folder in turn becomes a link to nowhere. One that is not read may be."""
    reader, root = SOURCES[name], tmp_path / "project"
    reader.write(root)
    parts = {(len(p.parts), p.name): p for p in sorted(root.rglob("*")) if p.suffix not in (".jpg", ".yaml")}
    clean, refusals = reader.read(root), []
    for path in parts.values():
        path.rename(tmp_path / "aside")
        path.symlink_to(tmp_path / "unplugged")
        try:
            assert reader.read(root) == clean, path
        except InputError as error:
            refusals.append(str(error))
        path.unlink()
        (tmp_path / "aside").rename(path)
    assert refusals
    assert all("cannot be reached" in refusal for refusal in refusals), refusals


@pytest.mark.parametrize("leaves_its_mount_point", [False, True])
def test_a_run_stops_and_keeps_its_rows(leaves_its_mount_point, tmp_path):
    write_release(tmp_path / "bench")
    root, scene = tiny_benchmark.configure(tmp_path), next(tmp_path.rglob("nuscenes-scene-0001"))
    scene.symlink_to(scene.rename(tmp_path / "disk"))
    (scene.parent / "raw_data").symlink_to(tmp_path / "frames are not needed")
    run_pipeline(root)
    before = parquet_stamps(root)
    shutil.rmtree(tmp_path / "disk")
    if leaves_its_mount_point:
        (tmp_path / "disk").mkdir()
    ran = drivebench(root, "run")
    assert (ran.status, f"{scene}: is a link" in ran.err, parquet_stamps(root)) == (2, True, before)
