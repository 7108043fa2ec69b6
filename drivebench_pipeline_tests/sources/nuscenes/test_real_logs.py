"""The reader against the devkit, and against values that the devkit gave for the same logs."""

import itertools

import numpy as np
import pytest
import shapely

from drivebench_pipeline.domain.geometry import project, wrap_angle
from drivebench_pipeline.domain.records import SLOTS
from drivebench_pipeline.sources.nuscenes.drives import official_splits
from drivebench_pipeline_tests.support.boxes import corners_of
from drivebench_pipeline_tests.support.sources import open_sources, read_all

REFERENCE = {
    "nuscenes-scene-0523": {
        "keyframe": ("eaa81f61d6a74d7da1d54fb2d2f2bdf8", 1535639721700668000, "boston-seaport"),
        "ego": [(-6.522, -0.169), (13.886, -0.449)],
        "box": ("7d125ec2dae2414a960119774015a6e3", (19.776, -1.037, 0.0452)),
        "corners": [(838.2, 468.9), (956.6, 468.0), (957.5, 566.7), (839.1, 568.0),
                    (855.1, 465.1), (1010.4, 463.8), (1011.6, 593.4), (856.3, 595.2)],
    },
    "nuscenes-scene-0916": {
        "keyframe": ("048a45dd2cf54aa5808d8ccc85731d44", 1538984238447571000, "singapore-queenstown"),
        "ego": [(-7.043, -0.292), (12.016, -3.386)],
        "box": ("86f9c600e2984cdb83f66f776887f19d", (11.195, 4.752, 3.0669)),
        "corners": [(167.1, 465.3), (87.9, 465.7), (91.9, 651.9), (170.8, 652.6),
                    (305.7, 463.4), (240.4, 463.8), (243.2, 616.1), (308.2, 616.4)],
    },
}  # fmt: skip


@pytest.fixture(scope="module")
def devkit(shared_data):
    from nuscenes import NuScenes

    return NuScenes("v1.0-trainval", str(shared_data / "raw" / "nuscenes"), verbose=False)


@pytest.fixture(scope="module")
def source(shared_data, tmp_path_factory):
    """With step 7, the samples include the reference keyframe, and their windows all but the last few."""
    root = tmp_path_factory.mktemp("real")
    return open_sources(root, "nuscenes", shared_data / "raw" / "nuscenes", step=7)["it"]


@pytest.fixture(scope="module")
def scenes(source):
    return read_all(source)


def keyframes(devkit, record):
    """The devkit's samples by nominal time."""
    scene = devkit.get("scene", devkit.get("sample", record.frame_token)["scene_token"])
    chain = [devkit.get("sample", scene["first_sample_token"])]
    while chain[-1]["next"]:
        chain.append(devkit.get("sample", chain[-1]["next"]))
    return {(index - record.frame_index) / 2: sample for index, sample in enumerate(chain)}


def ego_pose(devkit, sample):
    return devkit.get("ego_pose", devkit.get("sample_data", sample["data"]["LIDAR_TOP"])["ego_pose_token"])


def box_from(devkit, token, pose):
    from pyquaternion import Quaternion

    box = devkit.get_box(token)
    box.translate(-np.array(pose["translation"]))
    box.rotate(Quaternion(pose["rotation"]).inverse)
    return box


def test_every_pose_and_speed_agrees_with_the_devkit(devkit, scenes):
    from nuscenes.eval.common.utils import quaternion_yaw

    compared = 0
    for sample in itertools.chain.from_iterable(scene.samples for scene in scenes.values()):
        frames = keyframes(devkit, sample.record)
        origin = ego_pose(devkit, frames[0])
        annotations = {
            (t_s, devkit.get("sample_annotation", token)["instance_token"]): token
            for t_s, frame in frames.items()
            for token in frame["anns"]
            if -1.5 <= t_s <= 4
        }
        tracks = [(a, {0: a} | {s.t_s: s for s in a.history + a.future}) for a in sample.agents]
        tracks += [(b, {s.t_s: s for s in b.states}) for b in sample.background]
        for track, states in tracks:
            assert states.keys() == {t_s for t_s, instance in annotations if instance == track.track_id}
            for t_s, state in states.items():
                row = devkit.get("sample_annotation", annotations[t_s, track.track_id])
                box = box_from(devkit, row["token"], origin)
                assert np.abs(box.center[:2] - (state.x_m, state.y_m)).max() < 1e-5
                assert abs(wrap_angle(state.yaw_rad - quaternion_yaw(box.orientation))) < 1e-5
                compared += 1
            assert (track.width_m, track.length_m, track.height_m) == tuple(box.wlh)
            assert track.category == box.name
        for agent in sample.agents:
            row = devkit.get("sample_annotation", annotations[0, agent.track_id])
            if row["prev"]:
                before = devkit.get("sample_annotation", row["prev"])
                elapsed_us = (
                    frames[0]["timestamp"] - devkit.get("sample", before["sample_token"])["timestamp"]
                )
                moved_m = np.hypot(*np.subtract(row["translation"], before["translation"])[:2])
                assert agent.speed_mps == pytest.approx(moved_m / elapsed_us * 1e6, abs=1e-5)
            else:
                assert agent.speed_mps is None
    assert compared > 4000


@pytest.mark.parametrize("scene_id", REFERENCE)
def test_the_reference_keyframe(devkit, source, scenes, scene_id):
    expected, sample = REFERENCE[scene_id], scenes[scene_id].samples[1]
    record = sample.record
    assert not scenes[scene_id].problems
    assert (record.sample_id, record.frame_index, record.split) == ("SAMPLED_0_7", 10, "val")
    assert (record.frame_token, record.timestamp_ns, record.location) == expected["keyframe"]
    ego = [(state.x_m, state.y_m) for state in (record.history[0], record.future[5])]
    np.testing.assert_allclose(ego, expected["ego"], atol=6e-4)

    token, pose = expected["box"]
    (agent,) = (
        a for a in sample.agents if a.track_id == devkit.get("sample_annotation", token)["instance_token"]
    )
    np.testing.assert_allclose((agent.x_m, agent.y_m, agent.yaw_rad), pose, atol=6e-4)
    assert "cam_front" in agent.visible_in

    pixels = project(corners_of(agent.boxes[-1]), record.calibration[0])
    np.testing.assert_allclose(pixels, expected["corners"], atol=0.06)
    assert len(record.images) == 16
    assert all(source.image_path(image).is_file() for image in record.images)


def test_boxes_project_as_in_the_devkit_in_every_slot(devkit, scenes):
    from nuscenes.utils.geometry_utils import view_points

    compared = 0
    for sample in (scene.samples[1] for scene in scenes.values()):
        frames, agents = keyframes(devkit, sample.record), {a.track_id: a for a in sample.agents}
        for slot, t_s in zip(SLOTS, (-1.5, -1, -0.5, 0), strict=True):
            for camera in sample.record.cameras_at(slot):
                _, boxes, intrinsic = devkit.get_sample_data(frames[t_s]["data"][camera.camera.upper()])
                for box in boxes:
                    if agent := agents.get(devkit.get("sample_annotation", box.token)["instance_token"]):
                        (ours,) = (own for own in agent.boxes if own.slot == slot)
                        expected = view_points(box.corners(), intrinsic, normalize=True)[:2].T
                        np.testing.assert_allclose(project(corners_of(ours), camera), expected, atol=0.05)
                        compared += 1
    assert compared > 100


def test_the_ego_drives_on_the_traced_raster(scenes):
    for sample in (sample for scene in scenes.values() for sample in scene.samples):
        rings = ([[(p.x_m, p.y_m) for p in ring] for ring in (a.outline, *a.holes)] for a in sample.areas)
        road = shapely.union_all(shapely.make_valid([shapely.Polygon(ring, holes) for ring, *holes in rings]))
        assert road.contains(shapely.MultiPoint([(state.x_m, state.y_m) for state in sample.record.future]))
    (roundabout,) = (area for area in scenes["nuscenes-scene-0523"].samples[1].areas if area.holes)
    islands = (shapely.Polygon([(p.x_m, p.y_m) for p in hole]) for hole in roundabout.holes)
    assert any(island.contains(shapely.Point(27, 9)) for island in islands)


def test_splits_are_the_devkits():
    from nuscenes.utils.splits import create_splits_scenes

    assert official_splits() == {name: set(scenes) for name, scenes in create_splits_scenes().items()}
