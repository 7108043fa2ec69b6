import math
import random

import pytest
import shapely

from drivebench_pipeline.domain.tasks import observe
from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.nuscenes import Tables, two_scenes, write_map
from drivebench_pipeline_tests.support.sources import messages, read_all

PEDESTRIAN = "human.pedestrian.adult"


def street():
    tables = Tables().scene("a", frames=40, ego=lambda t_s: (12 * t_s, 0, 0))
    for name, x_m, y_m, options in [
        ("lead", 40, 0, {"speed": 10}),
        ("near", 10, 3, {}),
        ("new", 15, -3, {"frames": range(3, 12)}),
        ("gap", 18, 3, {"frames": [1, 3], "speed": 2}),
        ("just_near", 31, 26, {"speed": 12}),
        ("walker", 12, 5, {"category": PEDESTRIAN}),
        ("half_hidden_walker", 12, 6, {"category": PEDESTRIAN, "visibility": "2"}),
        ("far_walker", 12, 25, {"category": PEDESTRIAN}),
        ("covered", 20, 3, {"visibility": "1"}),
        ("between_cameras", -20, 16, {"speed": 12, "frames": [3]}),
        ("out_of_reach", 70, 6, {}),
        ("stalled_in_lane", 80, 0, {}),
        ("on_the_route", 120, 2, {"category": "movable_object.barrier"}),
        ("late", 30, 0, {"frames": range(6, 12)}),
        ("irrelevant", 60, 60, {}),
    ]:
        tables.thing("a", name, x_m, y_m, **options)
    return tables


def test_agents_and_background(tmp_path):
    sample = street().read(tmp_path)["nuscenes-a"].samples[0]
    assert [(agent.label, agent.track_id, agent.speed_mps) for agent in sample.agents] == [
        ("car_1", "near", 0),
        ("pedestrian_1", "walker", 0),
        ("car_2", "new", None),
        ("car_3", "gap", 2),
        ("car_4", "lead", 10),
        ("car_5", "just_near", 12),
        ("car_6", "stalled_in_lane", 0),
    ]
    assert {track.track_id: track.reason for track in sample.background} == {
        "half_hidden_walker": "hidden",
        "far_walker": "distant",
        "covered": "hidden",
        "between_cameras": "hidden",
        "out_of_reach": "distant",
        "on_the_route": "obstacle",
        "late": "absent",
    }
    near = sample.agents[0]
    assert (near.length_m, near.width_m, near.attribute, near.visibility) == (4, 2, "vehicle.parked", 0.8)
    assert sample.record.ego_speed_mps == 12
    assert (sample.record.route[0].x_m, sample.record.route[-1].x_m) == (54, 132)


def test_nothing_that_a_model_sees_depends_on_the_future(tmp_path):
    def seen(tables):
        sample = tables.read(tmp_path)["nuscenes-a"].samples[0]
        shown = observe(sample.record, sample.agents).model_dump(exclude={"nav_command"})
        return (shown, sample.record.images), sample.record.future

    def is_later(row):
        return int(row["token"].split("/")[1]) > 3

    tables, chance = street(), random.Random(0)
    before, future_before = seen(tables)
    for row in filter(is_later, tables.rows["sample_annotation"] + tables.rows["ego_pose"]):
        row["translation"] = [value + chance.uniform(-30, 30) for value in row["translation"]]
        row.update(rotation=[chance.random() for _ in range(4)], size=[9, 9, 9], visibility_token="4")
    for row in filter(is_later, tables.rows["sample"]):
        row["timestamp"] += chance.randrange(100_000)
    boxes = tables.rows["sample_annotation"]
    boxes[:] = [row for row in boxes if not is_later(row) or chance.random() < 0.5]
    tables.thing("a", "_newcomer", 5, 0, frames=range(4, 9))
    chance.shuffle(boxes)
    after, future_after = seen(tables)
    assert after == before
    assert future_after != future_before


def test_an_id_never_passes_to_another_moment(tmp_path):
    tables = Tables().scene("a", frames=21)
    ids = {
        step: {
            s.record.sample_id: s.record.frame_index
            for s in tables.read(tmp_path, step=step)["nuscenes-a"].samples
        }
        for step in (8, 2, 3)
    }
    assert ids[8] == {"SAMPLED_0": 3, "SAMPLED_1": 11}
    assert ids[2] == ids[8] | {"SAMPLED_0_2": 5, "SAMPLED_0_4": 7, "SAMPLED_0_6": 9}
    assert ids[3] == {"SAMPLED_0": 3, "SAMPLED_0_3": 6, "SAMPLED_0_6": 9, "SAMPLED_1_1": 12}


def test_navigation_commands_in_any_world_direction(tmp_path):
    def veering(bearing_rad, speed_mps=5):
        def ego(t_s):
            heading = 3 + (bearing_rad if t_s > 0 else 0)
            return speed_mps * t_s * math.cos(heading), speed_mps * t_s * math.sin(heading), heading

        return ego

    tables = Tables()
    for name, ego in {
        "a": veering(0.14),
        "b": veering(0.16),
        "c": veering(-0.16),
        "d": veering(1, 0.09),
    }.items():
        tables.scene(name, ego=ego)
    commands = [scene.samples[0].record.nav_command for scene in tables.read(tmp_path).values()]
    assert commands == ["GO STRAIGHT", "TURN LEFT", "TURN RIGHT", "GO STRAIGHT"]


def test_what_is_merely_lacking_gives_warnings(tmp_path):
    tables = two_scenes().scene("short", frames=11, location="synthetic").scene("bare")
    tables.remove("sample_data", "a/3/CAM_BACK")
    tables.remove("sample_annotation", "b/7/parked")
    tables.row("sample", "b/11")["timestamp"] += 400_000
    scenes = tables.read(tmp_path)
    assert [len(scene.samples) for scene in scenes.values()] == [1, 1, 1, 0]
    assert len(scenes["nuscenes-a"].samples[0].record.images) == 15
    for name, phrases in {
        "a": ["lacks 1 of its camera keyframes"],
        "b": ["lacks 1 of the boxes", "logged at 4.40 s"],
        "bare": ["no annotations"],
        "short": ["it has 11 keyframes and a sample needs 12"],
    }.items():
        found = messages(scenes[f"nuscenes-{name}"], "warning")
        assert all(phrase in message for phrase, message in zip(phrases, found, strict=True))


def test_splits(tmp_path):
    tables = (
        Tables()
        .scene("scene-0001")
        .scene("scene-0003")
        .scene("mine")
        .scene("scene-0002", location="synthetic-x")
    )
    records = {name: scene.samples[0].record for name, scene in tables.read(tmp_path).items()}
    assert {name: (record.split, record.synthetic) for name, record in records.items()} == {
        "nuscenes-mine": (None, False),
        "nuscenes-scene-0001": ("train", False),
        "nuscenes-scene-0002": (None, True),
        "nuscenes-scene-0003": ("val", False),
    }
    assert list(tables.source(tmp_path, split="val").scan()) == ["nuscenes-scene-0003"]
    (tmp_path / "data/v1.0-mini/splits.json").write_text('{"own": ["mine"]}')
    assert list(tables.source(tmp_path, split="own").scan()) == ["nuscenes-mine"]
    with pytest.raises(InputError, match=r"sources\.it\.split.*Did you mean 'train'"):
        tables.source(tmp_path, split="trian").scan()
    with pytest.raises(InputError, match="no scene of the split 'test'"):
        tables.source(tmp_path, split="test").scan()


def test_vector_maps(tmp_path):
    tables = Tables().scene("a", ego=lambda t_s: (100, 5 * t_s, math.pi / 2), location="town").scene("b")
    write_map(path := tmp_path / "data/maps/expansion/town.json")
    source = tables.source(tmp_path)
    scenes, hashes = read_all(source), source.scan()
    assert scenes["nuscenes-b"].samples[0].areas == []
    sample = scenes["nuscenes-a"].samples[0]
    assert sorted(area.layer for area in sample.areas) == ["crossing", "crossing", "drivable"]
    (road,) = (area for area in sample.areas if area.layer == "drivable")
    assert shapely.Polygon([(p.x_m, p.y_m) for p in road.outline]).bounds == (-82.5, -4, 95, 4)
    assert {(p.x_m, p.y_m) for p in road.holes[0]} == {(10, 1), (10, -1), (12, 1), (12, -1)}
    assert [(line.layer, [(p.x_m, p.y_m) for p in line.points]) for line in sample.lines] == [
        ("centreline", [(40, 2), (0, 2)]),
        ("road_divider", [(10, 1), (12, 1)]),
    ]
    assert "maps/expansion/town.json" in sample.record.raw_files

    write_map(path, road_width_m=9)
    widened = tables.source(tmp_path).scan()
    assert [widened[name] == hashes[name] for name in hashes] == [False, True]

    path.write_text('{"version": "1.3"}')
    with pytest.raises(InputError, match=r"town\.json: is not a usable vector map \(it lacks 'canvas_edge'"):
        tables.source(tmp_path).scan()


def test_labels_come_after_the_filters_and_only_agents_have_boxes_to_draw(tmp_path):
    tables = Tables().scene("a", ego=lambda _: (0, 0, 0))
    tables.thing("a", "out_of_frame", -4, 9).thing("a", "covered", 8, 0, visibility="1")
    tables.thing("a", "nose_in_frame", -1, 12).thing("a", "ahead", 20, 0)
    sample = tables.read(tmp_path)["nuscenes-a"].samples[0]
    assert [(a.label, a.track_id, a.visible_in, len(a.boxes)) for a in sample.agents] == [
        ("car_1", "nose_in_frame", [], 4),
        ("car_2", "ahead", ["cam_front"], 4),
    ]
    assert {track.track_id for track in sample.background} == {"out_of_frame", "covered"}
