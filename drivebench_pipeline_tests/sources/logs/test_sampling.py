"""Choosing scenes and samples, and extending a release."""

from dataclasses import replace

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.add import add_paths
from drivebench_pipeline.project import Project, RunOptions
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.logs.sampling import sampled
from drivebench_pipeline_tests.support import openscene
from drivebench_pipeline_tests.support.argoverse2 import Log
from drivebench_pipeline_tests.support.nuscenes import START_US, Tables
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.releases import write_sample
from drivebench_pipeline_tests.support.sources import read_all


def keyframes(scene):
    return {sample.record.sample_id: sample.record.frame_index for sample in scene.samples}


def test_samples_per_scene(tmp_path):
    tables = Tables().scene("a", frames=40).scene("short", frames=13)
    long, short = map(keyframes, tables.read(tmp_path, samples_per_scene=3).values())
    assert long == {"SAMPLED_0_7": 10, "SAMPLED_1_6": 17, "SAMPLED_2_5": 24}
    assert short == {"SAMPLED_0": 3, "SAMPLED_0_1": 4}
    with pytest.raises(InputError, match="cannot be used together"):
        tables.read(tmp_path, samples_per_scene=3, step=2)


def test_samples_without_cameras_are_warned_of(tmp_path):
    source = Tables().scene("a", frames=21).source(tmp_path)
    drive, entry = source.drive("nuscenes-a"), source._entry
    drive = replace(drive, warnings=[])
    assert not sampled(drive, entry, ()).problems
    first_four = [replace(keyframe, shots=[]) for keyframe in drive.keyframes[:4]]
    (problem,) = sampled(replace(drive, keyframes=[*first_four, *drive.keyframes[4:]]), entry, ()).problems
    assert "No camera is recorded for 1 of its 2 samples, so they have no agents" in problem.message


def test_first_and_named_scenes(tmp_path):
    tables = Tables().scene("cc").scene("aa").scene("bb")
    every = tables.source(tmp_path).scan()
    assert tables.source(tmp_path, first=2).scan() == {s: every[s] for s in ("nuscenes-aa", "nuscenes-bb")}
    assert list(tables.source(tmp_path, scenes=["cc", "nuscenes-bb"], first=1).scan()) == ["nuscenes-bb"]
    with pytest.raises(InputError, match=r"sources\.it\.scenes.*unknown scene 'ccc'. Did you mean 'cc'"):
        tables.source(tmp_path, scenes=["aa", "ccc"]).scan()


def extending(root, kind="nuscenes", extends="cdb", **options):
    sources = {
        "new": {"kind": kind, "path": "data", "extends": extends},
        "cdb": {"kind": "causaldrivebench", "path": "bench"},
    }
    return catalog(Project(write_project(root, sources=sources), RunOptions(**options)))


@pytest.mark.parametrize(
    "meta",
    [{"t0_sample_token": "a/19"}, {"timestamp": START_US + 19 * 500_000 + 40_000}, {"t0_frame_idx": 19}],
)
def test_released_moments_are_skipped_and_released_ids_are_not_reused(tmp_path, meta):
    Tables().scene("a", frames=36).write(tmp_path / "data")
    write_sample(tmp_path / "bench/causal_nuscenes", {"meta": meta}, "nuscenes-a", "SAMPLED_1")
    write_sample(tmp_path / "bench/causal_nuscenes", {"meta": {}}, "nuscenes-a", "SAMPLED_3")
    scene = read_all(extending(tmp_path).source("new"))["nuscenes-a"]
    assert keyframes(scene) == {"SAMPLED_0": 3, "SAMPLED_1_0": 11}


def test_only_the_scenes_that_a_release_gains_become_stale(tmp_path):
    Tables().scene("a").scene("b").write(tmp_path / "data")
    release = write_sample(tmp_path / "bench/causal_nuscenes", {"meta": {"t0_frame_idx": 3}}, "nuscenes-a")
    write_sample(tmp_path / "bench/causal_openscene", {"meta": {}}, "openscene-x")
    sources = extending(tmp_path, sources=["new"])
    assert (sources.names, sources.extended("new")) == (["new"], ["cdb_nuscenes"])
    assert [(len(s.samples), s.problems[1:]) for s in read_all(sources.source("new")).values()] == [
        (0, []),
        (1, []),
    ]
    before = sources.scenes("new")
    write_sample(release, {"graph": {}}, "nuscenes-a")
    assert extending(tmp_path, extends="cdb_nuscenes").scenes("new") == before
    write_sample(release, {"meta": {"t0_frame_idx": 3}}, "nuscenes-b")
    assert [extending(tmp_path).scenes("new")[scene] == before[scene] for scene in before] == [True, False]
    for wrong in ("cbd", "new", "cdb_openscene"):
        with pytest.raises(InputError, match=r"sources\.new\.extends.*is not an imported nuscenes release"):
            extending(tmp_path, extends=wrong)


def test_a_cut_name_stays_with_the_log_that_the_release_means(tmp_path):
    log, twin = openscene.LOG, openscene.LOG[:30] + "90_02800"
    meta = {"log_name": log, "timestamp": openscene.START_US + 1_500_000}
    write_sample(tmp_path / "bench/causal_openscene", {"meta": meta}, openscene.SCENE, "SAMPLED_2")
    openscene.write_log(tmp_path / "data", openscene.frames(), twin)
    assert list(extending(tmp_path, "openscene").scenes("new")) == [f"openscene-{twin}"]
    openscene.write_log(tmp_path / "data", openscene.frames(28))
    scenes = read_all(extending(tmp_path, "openscene").source("new"))
    assert keyframes(scenes[openscene.SCENE]) == {"SAMPLED_1": 11, "SAMPLED_2_0": 19}
    assert keyframes(scenes[f"openscene-{twin}"]) == {"SAMPLED_0": 3}


def test_adding_a_folder_of_several_datasets(tmp_path):
    Tables().scene("a").write(tmp_path / "raw/nusc")
    Log().write(tmp_path / "raw/av2")
    openscene.write_log(tmp_path / "raw/navsim", openscene.frames())
    added = add_paths(tmp_path / "project", str(tmp_path / "raw"))
    assert {a.name: a.kind for a in added} == {"av2": "argoverse2", "navsim": "openscene", "nusc": "nuscenes"}
