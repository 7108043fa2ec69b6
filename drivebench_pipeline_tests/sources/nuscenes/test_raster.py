import math

import numpy as np
import pytest
import shapely
from PIL import Image

from drivebench_pipeline.sources.nuscenes.raster import Raster
from drivebench_pipeline_tests.support.nuscenes import Tables
from drivebench_pipeline_tests.support.sources import messages


def test_any_crop_equals_that_of_the_whole_image(tmp_path):
    """Smooth noise makes the encoder use the filters that look at the row above."""
    chance = np.random.default_rng(0)
    pixels = chance.integers(0, 3, (300, 700)).cumsum(axis=0).astype(np.uint8)
    pixels[100:200] = 7
    Image.fromarray(pixels).save(tmp_path / "mask.png")
    raster = Raster(tmp_path / "mask.png")
    for left, top, right, bottom in [(5, 260, 700, 300), (0, 0, 1, 1), (90, 63, 200, 129), (0, 128, 9, 192)]:
        np.testing.assert_array_equal(raster.crop(left, top, right, bottom), pixels[top:bottom, left:right])


def town(folder, mode):
    """A road from x = 96 to 104 m, with an island."""
    tables = Tables().scene("a", ego=lambda t_s: (100, 50 + 5 * t_s, math.pi / 2)).thing("a", "car", 100, 70)
    tables.rows["map"] = [{"token": "m", "filename": "maps/m.png", "log_tokens": ["a"]}]
    pixels = np.zeros((1000, 1500), np.uint8)
    pixels[:, 960:1041], pixels[381:400, 991:1010] = 255, 0
    (folder / "data/maps").mkdir(parents=True)
    Image.fromarray(pixels).convert(mode).save(folder / "data/maps/m.png")
    return tables


@pytest.mark.parametrize("mode", ["L", "1", "RGB"])
def test_the_mask_becomes_drivable_areas(tmp_path, mode):
    sample = town(tmp_path, mode).read(tmp_path)["nuscenes-a"].samples[0]
    (road,) = sample.areas
    outline, island = (
        shapely.Polygon([(p.x_m, p.y_m) for p in ring]) for ring in (road.outline, *road.holes)
    )
    assert outline.bounds == pytest.approx((-50, -4, 50, 4), abs=0.11)
    assert island.bounds == pytest.approx((10, -1, 12, 1), abs=0.11)
    assert (road.layer, sample.record.raw_files[-1]) == ("drivable", "maps/m.png")


def test_a_damaged_mask_is_a_warning(tmp_path):
    tables, path = town(tmp_path, "L"), tmp_path / "data/maps/m.png"
    whole = path.read_bytes()
    for damaged in (whole[:-200], whole[:200] + b"xx" + whole[202:], b"version https://git-lfs"):
        path.write_bytes(damaged)
        scene = tables.read(tmp_path)["nuscenes-a"]
        assert scene.samples[0].areas == []
        assert "so the scene has no map" in messages(scene, "warning")[0]
