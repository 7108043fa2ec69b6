import math
import shutil

import numpy as np
import pytest

from drivebench_pipeline.domain.geometry import project
from drivebench_pipeline.domain.tasks import observe
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.argoverse2 import LOG, SCENE, START_NS, SWEEP_NS, Log, read_logs
from drivebench_pipeline_tests.support.boxes import corners_of
from drivebench_pipeline_tests.support.sources import messages, open_sources, read_all, recognise

T0_NS = START_NS + 15 * SWEEP_NS


def test_each_frame_is_calibrated_at_its_own_exposure(tmp_path):
    log = Log().thing("parked", 20, 2)
    log.frame_offset_ns = -20_000_000
    scene = log.read(tmp_path)
    record, (agent,) = scene.samples[0].record, scene.samples[0].agents
    assert not scene.problems
    assert (record.timestamp_ns, record.location, record.log_id, len(record.images)) == (
        T0_NS,
        "PAO",
        LOG,
        20,
    )
    front = record.images[15]
    assert front.path == f"sensor/val/{LOG}/sensors/cameras/ring_front_center/{T0_NS - 20_000_000}.jpg"
    assert [image.camera for image in record.images[3:5]] == ["cam_back_left", "cam_back_right"]
    for box, depth_m in zip(agent.boxes, (27.6, 25.1, 22.6, 20.1), strict=True):
        pixel = project(corners_of(box).mean(axis=0), record.cameras_at(box.slot)[0])
        np.testing.assert_allclose(pixel, (1024 - 1700 * 2 / depth_m, 775 + 1700 * 0.65 / depth_m), atol=1e-3)


def test_any_level_of_the_download_gives_the_same_rows(tmp_path):
    log = Log().thing("lead", 20, 0, speed=5)
    log.frame_offset_ns = 0
    folder = log.write(tmp_path / "data")
    (folder.parent / ".DS_Store").touch()
    (folder / "sensors/cameras/ring_front_left/._1.jpg").touch()
    expected = read_logs(tmp_path)
    for path in (folder, *folder.parents[:3]):
        source = open_sources(tmp_path / "project", recognise(path), path)["it"]
        assert read_all(source) == expected
        assert source.image_path(expected[SCENE].samples[0].record.images[0]).is_file()


def test_frames_that_arrive_later_are_noticed(tmp_path):
    def scan():
        source = open_sources(tmp_path / "project", "argoverse2", tmp_path / "data")["it"]
        return source.signature(), source.scan()

    folder = Log().write(tmp_path / "data")
    before = scan()
    (folder / "sensors/cameras/ring_front_center").mkdir(parents=True)
    (folder / f"sensors/cameras/ring_front_center/{T0_NS}.jpg").touch()
    assert all(one != other for one, other in zip(before, scan(), strict=True))
    assert messages(read_logs(tmp_path)[SCENE], "warning")[0].startswith(
        "It lacks 59 of its camera keyframes"
    )


def test_several_splits_are_a_source_each(tmp_path):
    def names(**options):
        return list(open_sources(tmp_path / "project", "argoverse2", tmp_path / "data", **options))

    Log().write(tmp_path / "data")
    Log().write(tmp_path / "data", "other", "train")
    assert (names(), names(split="val"), names(scenes=[LOG])) == (["it_train", "it_val"], ["it"], ["it_val"])
    with pytest.raises(InputError, match=r"sources\.it\.split.*Did you mean 'train'"):
        names(split="trian")


def test_riders_are_merged_with_their_mounts_and_neighbouring_pedestrians_are_not(tmp_path):
    log = Log().thing("one", 12, 4, "PEDESTRIAN").thing("two", 12, 4.7, "PEDESTRIAN")
    log.thing("rider", 10, -3.1, "BICYCLIST", speed=4).thing("bike", 10.2, -3, "BICYCLE", speed=4)
    log.thing("spare", 10.2, -4, "BICYCLE").thing("pram", 12, 3.3, "STROLLER")
    agents = {agent.track_id: agent for agent in log.read(tmp_path).samples[0].agents}
    assert agents.keys() == {"one", "two", "rider", "spare", "pram"}
    rider = agents["rider"]
    assert (rider.label, rider.x_m, rider.length_m, rider.height_m, rider.speed_mps) == (
        "bicycle_1",
        10.2,
        1.8,
        1.7,
        4,
    )


def test_speeds_and_past_poses_are_over_the_ground_while_the_ego_turns(tmp_path):
    def circling(t_s):
        return 20 * math.sin(t_s / 4), 20 - 20 * math.cos(t_s / 4), t_s / 4

    log = Log(sweeps=61, ego=circling).thing("parked", 15, 6).thing("bus", 20, -5, "BUS", speed=3)
    first, second = log.read(tmp_path, step=1).samples
    parked, bus = first.agents
    assert {(s.x_m, s.y_m, s.yaw_rad) for s in parked.history + parked.future} == {(15, 6, 0)}
    assert [s.yaw_rad for s in first.record.history] == [-0.375, -0.25, -0.125]
    assert (parked.speed_mps, bus.speed_mps, bus.length_m, len(bus.future)) == (0, 3, 12, 8)
    assert [s.speed_mps for s in bus.history] == [None, 3, 3]  # Unknown at the log's start, and never zero.
    assert [s.speed_mps for s in second.agents[1].history] == [3, 3, 3]
    assert [s.speed_mps for s in first.record.history] == pytest.approx([5, 5, 5], abs=1e-3)


def test_occlusion_and_lidar_filters(tmp_path):
    def kept(**filters):
        return {agent.track_id: agent for agent in log.read(tmp_path, filters=filters).samples[0].agents}

    log = Log().thing("bus", 12, 0, "BUS", speed=5).thing("behind_bus", 25, 0).thing("faint", 20, 8, points=9)
    log.thing("emerging", 20, -4.2)
    assert kept().keys() == {"bus", "emerging"}
    assert kept(min_visibility=0, min_lidar_points=9).keys() == {"bus", "emerging", "behind_bus", "faint"}
    assert kept(radius_m=15, min_lidar_points=0).keys() == {"bus", "emerging", "faint"}  # Both within reach.
    assert (kept()["bus"].visibility, kept(min_visibility=0)["behind_bus"].visibility) == (1, 0)
    assert [box.hidden for box in kept()["emerging"].boxes[::3]] == [True, False]


def test_nothing_that_a_model_sees_depends_on_the_future(tmp_path):
    def seen():
        sample = log.read(tmp_path).samples[0]
        return observe(sample.record, sample.agents).model_dump(exclude={"nav_command"})

    log = (
        Log()
        .thing("lead", 12, 0, speed=4)
        .thing("rider", 10, -3, "BICYCLIST")
        .thing("bike", 10, -5, "BICYCLE")
    )
    before, chance = seen(), np.random.default_rng(0)
    for row in log.tables["annotations"] + log.tables["city_SE3_egovehicle"]:
        if row["timestamp_ns"] > T0_NS:
            row.update(tx_m=chance.normal(), ty_m=chance.normal(), qz=chance.random())
            row.update({"num_interior_pts": 0, "length_m": 9.0} if "category" in row else {})
            row.update({"category": "BUS"} if row.get("track_uuid") == "lead" else {})
    assert len(before["agents"]) == 3
    assert seen() == before


def test_lost_sweeps_rename_no_sample(tmp_path):
    log = Log(sweeps=140)
    whole = {s.record.sample_id: s.record.timestamp_ns for s in log.read(tmp_path).samples}
    lost = {START_NS + sweep * SWEEP_NS for sweep in (4, 5, 6, 77)}
    log.tables["annotations"] = [row for row in log.tables["annotations"] if row["timestamp_ns"] not in lost]
    scene = log.read(tmp_path)
    del whole["SAMPLED_0"]
    assert {s.record.sample_id: s.record.timestamp_ns for s in scene.samples} == whole
    assert "1 of its keyframes are missing" in messages(scene, "warning")[-1]


def test_the_map(tmp_path):
    sample = Log().read(tmp_path).samples[0]
    assert [area.layer for area in sample.areas] == ["crossing", "drivable", "lane", "lane"]
    assert [(line.layer, [(p.x_m, p.y_m) for p in line.points]) for line in sample.lines] == [
        ("centreline", [(-82.5, 0), (95, 0)]),
        ("centreline", [(95, 4), (-82.5, 4)]),
        ("road_divider", [(-82.5, 2), (95, 2)]),
    ]


def test_the_test_split_is_timed_by_its_lidar_files(tmp_path):
    folder = Log().write(tmp_path / "data", split="test")
    (folder / "annotations.feather").unlink()
    shutil.rmtree(folder / "map")
    (folder / "sensors/lidar").mkdir(parents=True)
    for sweep in range(56):
        (folder / f"sensors/lidar/{START_NS + sweep * SWEEP_NS}.feather").touch()
    scene = read_logs(tmp_path)[SCENE]
    assert [(s.record.timestamp_ns, s.agents, s.areas) for s in scene.samples] == [(T0_NS, [], [])]
    assert [m[:21] for m in messages(scene, "warning")[1:]] == [
        "It has no annotations",
        "It has no map/log_map",
    ]


def _column(table, name, change):
    return lambda log: [row.update({name: change(row[name])}) for row in log.tables[table]]


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (_column("annotations", "timestamp_ns", float), "saved as floating point"),
        (_column("annotations", "timestamp_ns", lambda ns: ns // 1000), "not those of sweeps"),
        (_column("annotations", "tx_m", lambda _: math.nan), "`tx_m` is not a usable number in row 1"),
        (_column("annotations", "width_m", lambda _: 0.0), "size in row 1"),
        (_column("annotations", "category", lambda _: None), "`category` is empty in row 1"),
        (_column("city_SE3_egovehicle", "qw", lambda _: 0.0), "not a quaternion"),
        (_column("calibration/intrinsics", "fx_px", lambda _: "wide"), "`fx_px` does not hold numbers"),
        (
            lambda log: log.tables["city_SE3_egovehicle"].__delitem__(slice(300, None)),
            "no pose for the sweep",
        ),
        (lambda log: log.tables.pop("city_SE3_egovehicle"), "egovehicle.feather: it is missing"),
        (lambda log: log.tables.pop("annotations"), "annotations.feather: it is missing"),
        (lambda log: log.thing("sign", 1, 1), "two boxes in one sweep"),
        (lambda log: log.map.pop("lane_segments"), "it lacks 'lane_segments'"),
        (lambda log: log.map["drivable_areas"]["1"].update(area_boundary=[]), "not a usable vector map"),
    ],
)
def test_a_broken_log_is_an_error_and_the_others_finish(tmp_path, damage, phrase):
    Log().write(tmp_path / "data", "good")
    damage(log := Log())
    log.write(tmp_path / "data")
    scenes = read_logs(tmp_path)
    (message,) = messages(scenes[SCENE], "error")
    assert phrase in message
    assert str(tmp_path) not in message
    assert [len(scene.samples) for scene in scenes.values()] == [0, 1]


@pytest.mark.parametrize("name", ["annotations.feather", f"map/log_map_archive_{LOG}____PAO_city_1.json"])
def test_a_file_cut_short(tmp_path, name):
    path = Log().write(tmp_path / "data") / name
    path.write_bytes(path.read_bytes()[:300])
    (message,) = messages(read_logs(tmp_path)[SCENE], "error")
    assert message.startswith(f"{LOG}/{name}")
