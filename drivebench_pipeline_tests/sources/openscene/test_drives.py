import math

import numpy as np
import pytest
import shapely

from drivebench_pipeline.domain.geometry import project
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.boxes import corners_of
from drivebench_pipeline_tests.support.commands import run_pipeline, sql
from drivebench_pipeline_tests.support.openscene import (
    CITY,
    LOG,
    SCENE,
    START_US,
    frames,
    read_logs,
    write_log,
    write_map,
)  # fmt: skip
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.sources import messages, open_sources, read_all, recognise

STREET = [
    ("lead", "vehicle", 12, 0, 5), ("queued", "vehicle", 20, 0, 5), ("walker", "pedestrian", 10, 5, 1),
    ("cone", "traffic_cone", 8, -3, 0),
]  # fmt: skip
ROAD = {"road_segments": [(shapely.box(-40, -2, 60, 6),)]}


def test_a_sample(tmp_path):
    log = frames(things=STREET)
    log[3]["anns"]["gt_boxes"][2, 6] = 1.5
    write_log(tmp_path / "data", log)
    write_map(tmp_path / "data", ROAD)
    scene = read_logs(tmp_path)[SCENE]
    (sample,) = scene.samples
    record, (walker, lead) = sample.record, sample.agents
    assert not scene.problems
    assert (record.log_id, record.recording, record.split, record.location) == (LOG, LOG[:26], "mini", CITY)
    assert (record.timestamp_ns, record.ego_speed_mps) == ((START_US + 1_500_000) * 1000, 5)
    assert (record.future[-1].x_m, record.future[-1].y_m, record.nav_command) == (20, 0, "GO STRAIGHT")
    assert (walker.label, walker.x_m, walker.y_m, walker.yaw_rad, walker.speed_mps) == (
        "pedestrian_1",
        10,
        5,
        1.5,
        1,
    )
    assert (lead.label, lead.length_m, lead.width_m, lead.future[-1].x_m) == ("vehicle_1", 4, 2, 32)
    assert {track.track_id: track.reason for track in sample.background} == {
        "queued": "hidden",
        "cone": "obstacle",
    }
    assert (len(record.images), record.images[-1].path) == (16, f"{LOG}/CAM_B0/3.jpg")
    for box in lead.boxes:
        pixel = project(corners_of(box).mean(axis=0), record.cameras_at(box.slot)[0])
        np.testing.assert_allclose(pixel, (960, 560 + 1545 * 0.7 / 12), atol=1e-3)


def test_the_logs_own_turn_and_either_form_of_pose(tmp_path):
    log = frames(15)
    for frame, command in zip(log[3:], np.eye(4), strict=False):
        frame["driving_command"] = command
        del frame["ego2global"]
    write_log(tmp_path / "data", log[::-1])
    records = [sample.record for sample in read_logs(tmp_path, step=1)[SCENE].samples]
    assert [r.nav_command for r in records] == ["TURN LEFT", "GO STRAIGHT", "TURN RIGHT", "GO STRAIGHT"]
    assert {(r.future[0].x_m, r.future[0].y_m) for r in records} == {(2.5, 0)}


@pytest.mark.parametrize(
    ("inner", "logs", "blobs"),
    [("", "navsim_logs", "sensor_blobs"), ("openscene-v1.1", "meta_datas", "sensor_blobs"),
     ("", "mini_navsim_logs", "mini_sensor_blobs")],
)  # fmt: skip
def test_layouts(tmp_path, inner, logs, blobs):
    root = tmp_path / "data" / inner
    file = write_log(root, frames(), logs=logs, blobs=blobs)
    write_map(tmp_path / "data", ROAD)
    for path in {file, *file.parents[:3], tmp_path / "data"}:
        source = open_sources(tmp_path / "project", recognise(path), path)["it"]
        scene = read_all(source)[SCENE]
        assert not scene.problems
        assert (
            source.image_path(scene.samples[0].record.images[0])
            == root / blobs / "mini" / LOG / "CAM_F0/0.jpg"
        )


def test_images_and_maps_elsewhere(tmp_path):
    write_log(tmp_path / "data", frames(), blobs="../disk/blobs")
    write_map(tmp_path / "disk", ROAD)
    lacking = messages(read_logs(tmp_path)[SCENE], "warning")
    assert ["Set `images`" in lacking[0], "Set `maps`" in lacking[1]] == [True, True]
    assert not read_logs(tmp_path, images="../disk/blobs", maps="../disk/maps")[SCENE].problems
    with pytest.raises(InputError, match=r"sources\.it\.maps.*holds no nuPlan map"):
        read_logs(tmp_path, maps="../disk/blobs")
    (tmp_path / "disk" / "weights.pkl").touch()
    assert recognise(tmp_path / "disk") is None


def test_no_sample_spans_a_gap_and_none_is_renamed(tmp_path):
    def moments():
        scene = read_logs(tmp_path)[SCENE]
        return {s.record.sample_id: s.record.timestamp_ns for s in scene.samples}, scene

    write_log(tmp_path / "data", log := frames(44))
    whole, _ = moments()
    write_log(tmp_path / "data", log[:14] + log[17:])
    found, scene = moments()
    assert found == {name: whole[name] for name in ("SAMPLED_0", "SAMPLED_3", "SAMPLED_4")}
    assert [point.x_m for point in scene.samples[0].record.route] == [22.5, 25]
    assert "3 of its keyframes are missing" in messages(scene, "warning")[-1]
    assert len(read_logs(tmp_path, samples_per_scene=5)[SCENE].samples) == 5


def test_names_that_collide_once_cut_stay_whole(tmp_path):
    twin, other = LOG[:30] + "90_02800", LOG[:27] + "04000_04100"
    for name in (LOG, twin, other):
        write_log(tmp_path / "data", frames(log=name), name)
    expected = [f"openscene-{name}" for name in (LOG, twin, other[:30])]
    assert list(read_logs(tmp_path)) == expected
    assert list(read_logs(tmp_path, first=1)) == list(read_logs(tmp_path, scenes=[LOG])) == expected[:1]


def test_the_map(tmp_path):
    write_log(tmp_path / "data", frames())
    write_map(tmp_path / "data", {"walkways": ROAD["road_segments"]}, version="9.9.1")
    path = write_map(tmp_path / "data", ROAD | {
        "intersections": [(shapely.box(60, -2, 70, 6),)], "stop_polygons": [(shapely.box(58, -2, 59, 2),)],
        "baseline_paths": [(shapely.LineString([(60, 4), (-40, 4)]), None)],
        "boundaries": [(shapely.LineString([(0, y), (9, y)]), kind) for y, kind in ((2, 0), (6, 2))],
        "traffic_lights": [(shapely.Point(0, 0),)],
    })  # fmt: skip
    (sample,) = read_logs(tmp_path)[SCENE].samples
    assert [(a.layer, shapely.Polygon([(p.x_m, p.y_m) for p in a.outline]).bounds) for a in sample.areas] == [
        ("drivable", (60, -2, 70, 6)),
        ("drivable", (-40, -2, 60, 6)),
        ("intersection", (60, -2, 70, 6)),
        ("stop_line", (58, -2, 59, 2)),
    ]
    assert [(line.layer, [(p.x_m, p.y_m) for p in line.points]) for line in sample.lines] == [
        ("centreline", [(60, 4), (-40, 4)]),
        ("lane_divider", [(0, 2), (9, 2)]),
    ]
    path.write_bytes(path.read_bytes()[:5000])
    assert "map.gpkg is not a usable GeoPackage" in messages(read_logs(tmp_path)[SCENE], "error")[0]


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda frame: frame.update(timestamp=None), "in frame 5, `timestamp`"),
        (lambda frame: frame.update(timestamp=START_US), "not 0.5 s later"),
        (lambda frame: frame.update(ego2global=np.zeros((4, 4))), "`ego2global` is not a rotation"),
        (lambda frame: frame["anns"].update(gt_boxes=np.full((1, 7), math.inf)), "`gt_boxes` is not n×7"),
        (lambda frame: frame["anns"].update(gt_boxes=np.ones((7, 9))), "`gt_boxes` is not n×7"),
        (lambda frame: frame["anns"].update(track_tokens=[]), "differ in length"),
        (lambda frame: frame["cams"]["CAM_F0"].update(data_path="../../notes.jpg"), "not a path inside"),
        (lambda frame: frame.update(cams=[1]), "`cams` is not a dictionary"),
    ],
)
def test_a_broken_log_is_an_error_and_the_others_finish(tmp_path, damage, phrase):
    damage((log := frames())[5])
    write_log(tmp_path / "data", log)
    write_log(tmp_path / "data", frames(things=()), "good")
    scenes = read_logs(tmp_path)
    assert phrase in messages(scenes[SCENE], "error")[0]
    assert [len(scene.samples) for scene in scenes.values()] == [0, 1]


def test_dotted_names_build_beside_a_broken_log(tmp_path):
    write_log(tmp_path / "data", frames(things=STREET))
    write_log(tmp_path / "data", {"infos": []}, "old")
    run_pipeline(write_project(tmp_path, sources={"os": {"kind": "openscene", "path": "data"}}))
    assert sql(tmp_path, "SELECT DISTINCT scene_id FROM qa_candidates") == [(SCENE,)]
    assert sql(tmp_path, "SELECT item FROM problems WHERE severity = 'error'") == [("openscene-old",)]


def test_signals_stand_where_their_lane_through_the_junction_begins(tmp_path):
    content = [frame | {"traffic_lights": [(71, n < 5), (99, True)]} for n, frame in enumerate(frames())]
    write_log(tmp_path / "data", content)
    write_map(
        tmp_path / "data", ROAD | {"baseline_paths": [(shapely.LineString([(30, 0), (35, 0), (40, 8)]), 71)]}
    )
    scene = read_logs(tmp_path)[SCENE]
    [signal] = scene.samples[0].record.signals
    place = signal.x_m, signal.y_m, signal.yaw_rad, signal.leads_to.y_m
    assert place == pytest.approx((30, 0, 0, 8), abs=0.01)
    assert (signal.state, signal.future[:2]) == ("red", ["red", "green"])
    assert any("1 of its signals" in message for message in messages(scene, "warning"))
