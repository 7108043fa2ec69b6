"""The part of a vector map that surrounds a sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from drivebench_pipeline.domain.records import MapArea, MapLayer, Point
from drivebench_pipeline.sources.logs.drive import rounded
from drivebench_pipeline.sources.logs.window import Window

SURROUNDINGS_M = 75.0
OUTLINE_DECIMALS = 3


@dataclass(frozen=True)
class Area:
    area_id: str
    layer: MapLayer
    shape: shapely.Geometry
    """Valid, and in the world frame."""


class VectorMap:
    def __init__(self, areas: Sequence[Area]) -> None:
        self._areas = areas
        self._tree = shapely.STRtree([area.shape for area in areas])

    def around(self, window: Window) -> list[MapArea]:
        """The areas within a margin of the ego's history and future, clipped to it."""
        path_m = window.drive.ego_positions_m[window.frames, :2]
        bounds = shapely.box(*path_m.min(axis=0) - SURROUNDINGS_M, *path_m.max(axis=0) + SURROUNDINGS_M)
        return [
            MapArea(
                **window.key,
                area_id=f"{area.layer}/{area.area_id}/{number}",
                layer=area.layer,
                outline=_ring(part.exterior, window),
                holes=[_ring(hole, window) for hole in part.interiors],
            )
            for area in (self._areas[index] for index in sorted(self._tree.query(bounds, "intersects")))
            for number, part in enumerate(shapely.get_parts(area.shape.intersection(bounds)))
            if part.area > 0
        ]


def _ring(ring: shapely.LinearRing, window: Window) -> list[Point]:
    """Maps are flat, so they are laid at the height of the ego's wheels."""
    flat = shapely.get_coordinates(ring)[:-1]
    points = window.origin.points(np.insert(flat, 2, window.origin.translation_m[2], axis=1))
    return [Point(x_m=x, y_m=y) for x, y in rounded(points[:, :2], OUTLINE_DECIMALS).tolist()]
