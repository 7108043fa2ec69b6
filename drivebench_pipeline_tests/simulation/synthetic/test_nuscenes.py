import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from drivebench_pipeline.files import stamp
from drivebench_pipeline.simulation.synthetic.drives import generate
from drivebench_pipeline.simulation.synthetic.nuscenes import VERSION, write_nuscenes

DRIVE = generate(2, "braking_lead")


@pytest.fixture(scope="module")
def devkit(tmp_path_factory):
    from nuscenes.nuscenes import NuScenes

    folder = tmp_path_factory.mktemp("synthetic")
    write_nuscenes([DRIVE], folder)
    return NuScenes(VERSION, str(folder), verbose=False)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*") if path.is_file()}


def test_the_devkit_opens_the_folder(devkit):
    [scene] = devkit.scene
    assert devkit.get("log", scene["log_token"])["location"].startswith("synthetic")
    assert len(devkit.sample) == scene["nbr_samples"]
    channels = {"LIDAR_TOP", "CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT", "CAM_BACK"}
    assert all(set(sample["data"]) == channels for sample in devkit.sample)
    gaps_s = np.diff([sample["timestamp"] for sample in devkit.sample]) / 1e6
    assert 0.4 <= gaps_s.min() < gaps_s.max() <= 0.6
    for instance in devkit.instance:
        token, count = instance["first_annotation_token"], 0
        while token:
            token, count = devkit.get("sample_annotation", token)["next"], count + 1
        assert count == instance["nbr_annotations"]


def test_the_devkit_projects_boxes_onto_the_painted_vehicles(devkit):
    from nuscenes.utils.geometry_utils import view_points

    hits = []
    for row in (row for row in devkit.sample_data if row["fileformat"] == "jpg"):
        path, boxes, intrinsic = devkit.get_sample_data(row["token"])
        for box in boxes:
            annotation = devkit.get("sample_annotation", box.token)
            u, v, _ = view_points(box.center[:, None] + [[0], [0.1], [0]], intrinsic, normalize=True)[:, 0]
            is_plain = (
                box.name == "vehicle.car" and annotation["visibility_token"] == "4" and box.center[2] < 30
            )
            if is_plain and 0 <= u < row["width"] and 0 <= v < row["height"]:
                pixel = np.array(Image.open(path).getpixel((int(u), int(v))), dtype=float)
                paint = np.array(DRIVE.actors[annotation["instance_token"]].body.colour)
                shade = pixel.sum() / paint.sum()
                hits.append(0.6 < shade < 1.1 and np.abs(pixel - shade * paint).max() < 20)
    assert len(hits) > 15
    assert np.mean(hits) > 0.8  # The rest land on a lamp.


def test_the_map_holds_the_road_and_not_the_pavement(devkit):
    [mask] = [row["mask"] for row in devkit.map]
    road, along_m = DRIVE.road, np.array(DRIVE.run.along_m[::20])
    assert mask.is_on_mask(*road.world_xy(along_m, 0.0).T).all()
    for across_m in (road.near_kerb_m - 0.5, road.far_kerb_m + 0.5):
        assert not mask.is_on_mask(*road.world_xy(along_m, across_m).T).any()


def test_adding_a_drive_changes_no_other_and_removing_it_restores_the_bytes(tmp_path):
    write_nuscenes([generate(5)], tmp_path, images=False)
    alone = contents(tmp_path)
    write_nuscenes([generate(4), generate(5)], tmp_path, images=False)
    both = contents(tmp_path)
    for path in (path for path in alone if path.suffix == ".json"):
        rows = {row["token"]: row for row in json.loads(both[path])}
        assert len(rows) == len(json.loads(both[path]))
        assert all(rows[row["token"]] == row for row in json.loads(alone[path]))
    write_nuscenes([generate(5)], tmp_path, images=False)
    assert contents(tmp_path) == alone


def test_writing_the_same_drives_again_touches_no_file(devkit):
    folder = Path(devkit.dataroot)
    before = {path: stamp(folder / path) for path in contents(folder)}
    write_nuscenes([generate(DRIVE.seed, DRIVE.scenario)], folder)
    assert {path: stamp(folder / path) for path in contents(folder)} == before
