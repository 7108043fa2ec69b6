import struct
import zlib

import numpy as np
import pytest
import shapely
from PIL import Image

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.nuscenes.raster import Raster
from drivebench_pipeline_tests.support.nuscenes import town
from drivebench_pipeline_tests.support.sources import messages


def save_as_nuscenes_does(pixels, path, plain_rows=()):
    """Each pixel less its left neighbour; in `plain_rows`, less the one above."""
    rows = np.insert(np.diff(pixels, prepend=np.uint8(0)), 0, 1, axis=1)
    for row in plain_rows:
        rows[row] = [2, *(pixels[row] - pixels[row - 1])]
    chunks = [
        b"IHDR" + struct.pack(">IIB4x", *pixels.shape[::-1], 8),
        b"IDAT" + zlib.compress(rows.tobytes()),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize(
    "save",
    [
        lambda pixels, path: Image.fromarray(pixels).save(path),
        save_as_nuscenes_does,
        lambda pixels, path: save_as_nuscenes_does(pixels, path, plain_rows=(64, 65, 288)),
    ],
)
def test_any_crop_equals_that_of_the_whole_image(tmp_path, save):
    """Smooth noise makes an encoder use the filters that look at the row above."""
    chance = np.random.default_rng(0)
    pixels = (chance.integers(-3, 4, (300, 700)).cumsum(axis=0) + 128).astype(np.uint8)
    pixels[100:140], pixels[140:200] = 0, 255
    save(pixels, tmp_path / "mask.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "mask.png"), pixels)
    raster = Raster(tmp_path / "mask.png")
    for left, top, right, bottom in [(0, 0, 1, 1), (5, 260, 700, 300), (90, 63, 200, 129), (0, 0, 700, 300)]:
        expected = pixels[top:bottom, left:right] > 127
        np.testing.assert_array_equal(raster.crop(left, top, right, bottom), expected)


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


def test_a_mask_swapped_for_a_moment_leaves_no_wrong_outline_in_the_cache(tmp_path):
    tables, path = town(tmp_path, "L"), tmp_path / "data/maps/m.png"
    source, whole = tables.source(tmp_path), path.read_bytes()
    source.scan()
    Image.new("L", (1500, 1000)).save(path)
    with pytest.raises(InputError, match="changed while it was being read"):
        source.drive("nuscenes-a")
    path.write_bytes(whole)
    assert len(tables.read(tmp_path)["nuscenes-a"].samples[0].areas) == 1


def test_a_damaged_mask_is_a_warning(tmp_path):
    tables, path = town(tmp_path, "L"), tmp_path / "data/maps/m.png"
    whole = path.read_bytes()
    for damaged in (whole[:-200], whole[:200] + b"xx" + whole[202:], b"version https://git-lfs"):
        path.write_bytes(damaged)
        scene = tables.read(tmp_path)["nuscenes-a"]
        assert scene.samples[0].areas == []
        assert "so the scene has no map" in messages(scene, "warning")[0]
