"""The road as a nuScenes raster map, whose lower left corner is the world's origin."""

import io

import numpy as np
from PIL import Image, ImageDraw

from drivebench_pipeline.simulation.synthetic.world import Road

_PIXEL_M = 0.1
_STRETCH_M = np.arange(-60.0, 171.0, 5.0)


def road_mask(road: Road) -> bytes:
    sides = road.world_xy(_STRETCH_M, road.near_kerb_m), road.world_xy(_STRETCH_M[::-1], road.far_kerb_m)
    outline_px = np.vstack(sides) / _PIXEL_M
    width_px, height_px = (int(most) + 1 for most in outline_px.max(axis=0))
    mask = Image.new("L", (width_px, height_px))
    ImageDraw.Draw(mask).polygon([(x, height_px - y) for x, y in outline_px.tolist()], fill=255)
    return _png(mask)


def blank_mask() -> bytes:
    """One pixel, since the devkit opens no folder without a map."""
    return _png(Image.new("L", (1, 1)))


def _png(mask: Image.Image) -> bytes:
    png = io.BytesIO()
    mask.save(png, "PNG", compress_level=3)
    return png.getvalue()
