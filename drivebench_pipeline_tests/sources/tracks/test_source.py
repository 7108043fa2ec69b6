import json
import math
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.pipeline.add import add_paths
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.construction.release.releasing import card_of
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, synthetic_project
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.sources import messages, open_sources, read_all
from drivebench_pipeline_tests.support.tracks import camera, following, from_nuscenes, write_tables

ROOT = Path(__file__).parents[3]


def read(root, tables, **options):
    return read_all(open_sources(root, "tracks", write_tables(root / "fleet", tables), **options)["it"])


def frames(*cameras, rate_hz=10, start_s=0.0):
    return [
        {"scene": "a", "time_s": start_s + n / rate_hz, "camera": name, "path": f"{name}/{n}.jpg"}
        for name in cameras
        for n in range(6 * rate_hz + 1)
    ]


@settings(max_examples=12)
@given(
    rate_hz=st.sampled_from([2, 2.5, 3, 5, 10, 12.5, 30]),
    start_s=st.sampled_from([0, -3.3, 1_700_000_000.123]),
    yaw_rad=st.floats(-math.pi, math.pi),
)
def test_any_rate_clock_and_heading_give_the_same_sample(tmp_path_factory, rate_hz, start_s, yaw_rad):
    scene = read(tmp_path_factory.mktemp("rate"), following(rate_hz, "a", start_s, yaw_rad))["tracks-a"]
    (sample,), near = scene.samples, lambda value: pytest.approx(value, abs=1e-3)
    (lead,) = sample.agents
    assert (scene.problems, sample.record.dataset, sample.record.calibration) == ([], "tracks", [])
    assert [state.x_m for state in sample.record.future] == near([4.0 * n for n in range(1, 9)])
    assert (lead.x_m, lead.y_m, lead.yaw_rad, lead.speed_mps) == near((15.5, 0, 0, 5))
    assert [state.x_m for state in lead.future] == near([15.5 + 2.5 * n for n in range(1, 9)])


def test_format_shards_order_and_repeats_change_no_sample(tmp_path):
    tables = following()
    expected = read(tmp_path / "csv", tables)["tracks-a"].samples[0]
    (parts := tmp_path / "fleet" / "Boxes").mkdir(parents=True)
    pd.DataFrame(tables["ego"][::-1]).rename(columns=str.upper).to_excel(
        parts.parent / "EGO.xlsx", index=False
    )
    pd.DataFrame(tables["boxes"][:40]).to_parquet(parts / "1.parquet")
    (parts / "2.json").write_text(json.dumps(tables["boxes"][30:]))
    found = read(tmp_path, {})["tracks-a"].samples[0]
    assert (found.agents, found.record.future) == (expected.agents, expected.record.future)


def test_nothing_is_interpolated_across_a_gap(tmp_path):
    tables = following(duration_s=12)
    tables["ego"] = [row for row in tables["ego"] if not 7 < row["time_s"] < 8]
    tables["boxes"] = [row for row in tables["boxes"] if not 2 < row["time_s"] < 3]
    scene = read(tmp_path, tables, step=1)["tracks-a"]
    assert len(scene.samples) == 4 and "1 of its keyframes are missing" in messages(scene, "warning")[0]
    assert [state.t_s for state in scene.samples[0].agents[0].future][:2] == [0.5, 1.5]


def test_a_box_of_no_size_costs_only_itself(tmp_path):
    tables = following(2)
    tables["boxes"][5]["width_m"], tables["boxes"][6]["length_m"] = 0, None
    scene = read(tmp_path, tables)["tracks-a"]
    assert [(p.severity, p.message) for p in scene.problems] == [
        ("warning", "boxes.csv, line 7: the box has no size, so it is left out (2 in this scene).")
    ]
    assert [state.t_s for state in scene.samples[0].agents[0].future][:2] == [0.5, 2]


@pytest.mark.parametrize(
    ("table", "change", "said"),
    [
        ("ego", lambda row: {"x_m": "far"}, "ego.csv, line 2: `x_m` is 'far'"),
        ("boxes", lambda row: {"length_m": "4.5 m"}, "boxes.csv, line 2: `length_m` is '4.5 m'"),
        ("boxes", lambda row: {"yaw_rad": "NaN"}, "boxes.csv, line 2: `yaw_rad` is empty"),
        ("ego", lambda row: {"time_s": 0}, "line 3: has the same `time_s` as ego.csv, line 2"),
        ("ego", lambda row: {"time_s": row["time_s"] * 1000}, "ego.csv: `time_s` mostly moves by 100"),
        ("ego", lambda row: {"yaw_rad": -0.5}, "`yaw_rad` does not point the way"),
        ("ego", lambda row: {"scene": "A"}, "`ego` has no row for the scene 'a'"),
        ("boxes", lambda row: {"time_s": row["time_s"] + 100}, "by the same clock"),
        ("boxes", lambda row: {"x_m": 20, "y_m": 0}, "in the same world frame"),
        ("boxes", lambda row: {"z_m": 40}, "`z_m` mostly differs from the ego's by 40 m"),
        ("frames", lambda row: {"path": "../secret.jpg"}, "frames.csv, line 2: `path` leads out"),
        ("frames", lambda row: {"camera": "nose"}, "the camera 'nose' has no row in `cameras`"),
    ],
)
def test_a_fault_names_the_file_and_costs_one_scene(tmp_path, table, change, said):
    tables, other = following() | {"frames": frames("cam_front")}, following(scene="b")
    tables[table] = [row | change(row) for row in tables[table]]
    scenes = read(tmp_path, {name: rows + other.get(name, []) for name, rows in tables.items()})
    assert not scenes["tracks-a"].samples and said in messages(scenes["tracks-a"], "error")[0]
    assert len(scenes["tracks-b"].samples) == 1


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ({"ego": [{"scene": "a", "time_s": 0, "x_m": 0}]}, "ego.csv: has no column for y_m, yaw_rad"),
        ({"ego": following(scene="")["ego"]}, "ego.csv, line 2: `scene` is empty"),
        ({"cameras": [camera("nose", 0, 0)]}, "cameras.csv, line 2: `fx_px` is '0'"),
        ({"lanes": [{"lane_id": 1, "x_m": 0, "y_m": 0, "layer": "centerline"}]}, "Did you mean 'centreline'"),
        ({"boxes": [row | {"class": "AGV"} for row in following()["boxes"]]}, "unknown classes: 'AGV'"),
    ],
)
def test_a_fault_of_no_one_scene_stops_the_run(tmp_path, tables, said):
    with pytest.raises(InputError, match=said):
        read(tmp_path, following() | tables)


def test_an_edit_changes_the_hash_of_its_scene_alone_and_a_lost_cache_nothing(tmp_path):
    def opened(boxes):
        tables = {"ego": a["ego"] + b["ego"], "boxes": boxes}
        return open_sources(tmp_path, "tracks", write_tables(tmp_path / "fleet", tables))["it"]

    a, b = following(), following(scene="b")
    before, source = opened(a["boxes"] + b["boxes"]).scan(), opened(b["boxes"][::-1] + a["boxes"][1:])
    assert [scene for scene, digest in source.scan().items() if digest != before[scene]] == ["tracks-a"]
    scenes = read_all(source)
    shutil.rmtree(Project(tmp_path).cache_dir)
    assert read_all(source) == scenes


def test_cameras_get_their_roles_by_direction_and_frames_set_the_keyframes(tmp_path):
    rig = [camera("tele", 0, 3000), camera("wide", 1), camera("port", 90), camera("aft", -179)]
    rig.append(camera("odd", 10, role="cam_front_right"))
    taken = frames(*(row["camera"] for row in rig), rate_hz=2, start_s=0.2)
    scene = read(tmp_path, following() | {"cameras": rig, "frames": taken})["tracks-a"]
    record = scene.samples[0].record
    assert {image.camera: image.path for image in record.images if image.slot == "Tp0p0"} == {
        "cam_front": "wide/3.jpg",
        "cam_front_left": "port/3.jpg",
        "cam_front_right": "odd/3.jpg",
        "cam_back": "aft/3.jpg",
    }
    assert record.timestamp_ns == 1_700_000_000 and "'tele' are left out" in messages(scene, "warning")[0]


def test_lanes_without_a_scene_serve_every_scene(tmp_path):
    points = [{"lane_id": "l", "point": n, "x_m": 1000 + 10 * n, "y_m": -500} for n in (2, 0, 1)]
    (line,) = read(tmp_path, following(yaw_rad=0) | {"lanes": points})["tracks-a"].samples[0].lines
    assert (line.layer, [(p.x_m, p.y_m) for p in line.points]) == ("centreline", [(-12, 0), (8, 0)])


def test_add_takes_the_folder_and_explains_a_part(tmp_path):
    folder = write_tables(tmp_path / "fleet", following())
    with pytest.raises(InputError, match="is only one of the tables of tracks"):
        add_paths(tmp_path / "study", str(folder / "ego.csv"))
    assert [(new.name, new.kind) for new in add_paths(tmp_path / "study", str(folder))] == [
        ("fleet", "tracks")
    ]


def test_a_release_carries_the_fleet_s_own_terms(tmp_path):
    (tables,) = synthetic_project(tmp_path / "synthetic").glob("*/v1.0-*")
    from_nuscenes(tables, tmp_path / "fleet")
    entry = {"kind": "tracks", "path": "fleet", "licence": "Internal use", "credit": "Acme <Robotics>"}
    run_pipeline(write_project(tmp_path, sources={"it": entry}))
    assert drivebench(tmp_path, "export", "--allow-leaks").status == 0
    card = card_of(tmp_path)
    assert "- Credit: Acme &lt;Robotics&gt;. Licence: Internal use." in card and "license: other" in card
    assert "Motional" not in card and "BY-NC-SA" not in card


def test_real_scenes_under_other_camera_names_equal_what_the_nuscenes_reader_gives(tmp_path, shared_data):
    fleet = from_nuscenes(shared_data / "raw" / "nuscenes" / "v1.0-trainval", tmp_path / "fleet")
    ours = read_all(open_sources(tmp_path, "tracks", fleet, first=1)["it"])
    theirs = read_all(open_sources(tmp_path, "nuscenes", shared_data / "raw" / "nuscenes", first=1)["it"])
    (one,), (other,) = ours.values(), theirs.values()
    assert len(one.samples) == len(other.samples) > 0
    for sample, expected in zip(one.samples, other.samples, strict=True):
        assert set(expected.record.images) <= set(sample.record.images)
        agents = {agent.track_id: (agent.x_m, agent.y_m, agent.z_m) for agent in sample.agents}
        for agent in expected.agents:
            assert agents[agent.track_id] == pytest.approx((agent.x_m, agent.y_m, agent.z_m), abs=1e-4)
        cameras = {found.camera: found for found in sample.record.calibration}
        for wanted in expected.record.calibration:
            found = cameras[wanted.camera]
            assert found.translation_m == pytest.approx(wanted.translation_m, abs=0.05)
            assert np.array(found.rotation) == pytest.approx(np.array(wanted.rotation), abs=0.01)


def test_the_example_converts_real_forecasting_scenarios(tmp_path, shared_data):
    convert = runpy.run_path(ROOT / "examples" / "av2_forecasting_to_tracks.py")["convert"]
    convert(shared_data / "raw" / "av2_forecasting", tmp_path / "fleet")
    scenes = read_all(open_sources(tmp_path, "tracks", "fleet")["it"]).values()
    assert [(len(scene.samples), scene.problems) for scene in scenes] == [(2, [])] * 3
    for sample in (sample for scene in scenes for sample in scene.samples):
        assert "drivable" in {area.layer for area in sample.areas}
        assert "centreline" in {line.layer for line in sample.lines}


def lights(*changes, x_m=1030.0, **more):
    place = {"scene": "a", "signal_id": 7, "x_m": x_m, "y_m": -500.0, "yaw_rad": 0.1}
    return [place | more | {"time_s": time_s, "state": state} for time_s, state in changes]


def test_a_signal_keeps_its_state_until_its_next_row(tmp_path):
    changes = (0.4, "Green"), (1.55, "yellow"), (3.0, "red")
    tables = following(yaw_rad=0) | {"signals": lights(*changes, to_x_m=1040, to_y_m=-490)}
    [signal] = read(tmp_path, tables)["tracks-a"].samples[0].record.signals
    assert (signal.x_m, signal.y_m, signal.yaw_rad, signal.leads_to.x_m) == (18, 0, 0.1, 28)
    assert (signal.history, signal.state) == (["unknown", "green", "green"], "green")
    assert signal.future == ["amber"] * 2 + ["red"] * 6


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        (lights((0, "gren")), "green"),
        (lights((1.7e9, "red")), "same clock"),
        (lights((0, "red"), x_m=5e5), "same world frame"),
        (lights((0, "red")) + lights((1, "red"), x_m=1022), "moves"),
    ],
)
def test_signals_that_cannot_be_right_cost_their_scene(tmp_path, rows, fault):
    [error] = messages(read(tmp_path, following(yaw_rad=0) | {"signals": rows})["tracks-a"], "error")
    assert "signals.csv" in error and fault in error
