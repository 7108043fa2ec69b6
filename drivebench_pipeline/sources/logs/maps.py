"""A map in the world frame, and the part of it that surrounds a sample."""

import typing
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import shapely

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import LineLayer, MapArea, MapLayer, MapLine, Point
from drivebench_pipeline.sources.logs.drive import are_plausible, rounded
from drivebench_pipeline.sources.logs.window import Window

SURROUNDINGS_M = 75.0
TOLERANCE_M = 0.05
DECIMALS = 3
_LINE_LAYERS = typing.get_args(LineLayer)

Feature = tuple[MapLayer | LineLayer, str, shapely.Geometry]
"""Layer, id within it, and shape."""
Packed = list[tuple[MapLayer | LineLayer, str, str]]
"""The same with shapes as well-known binary in hex, which can be cached and hashed."""


def packed(features: Iterable[Feature]) -> Packed:
    """Valid, flat, without needless points and in a fixed order. Raises `ValueError` for wild coordinates."""
    tidied = set()
    for layer, name, shape in features:
        if not are_plausible(shapely.get_coordinates(shape)):
            raise ValueError(f"the {layer} {name} has a coordinate that is no usable number")
        flat = shapely.force_2d(shape)
        simple = (flat if layer in _LINE_LAYERS else shapely.make_valid(flat).normalize()).simplify(
            TOLERANCE_M
        )
        tidied.add((layer, name, simple.wkb_hex))
    return sorted(tidied)


def surroundings(path_m: Floats) -> tuple[float, float, float, float]:
    """The bounds within which a map is kept for these positions of the ego."""
    (left, bottom), (right, top) = path_m[:, :2].min(axis=0), path_m[:, :2].max(axis=0)
    return left - SURROUNDINGS_M, bottom - SURROUNDINGS_M, right + SURROUNDINGS_M, top + SURROUNDINGS_M


class RoadMap:
    def __init__(self, features: Packed) -> None:
        self._features = features
        self._tree = shapely.STRtree([shapely.from_wkb(binary) for _, _, binary in features])

    def areas(self, window: Window) -> list[MapArea]:
        return [
            MapArea(
                **window.key,
                area_id=name,
                layer=layer,
                outline=_points(part.exterior, window)[:-1],
                holes=[_points(hole, window)[:-1] for hole in part.interiors],
            )
            for layer, name, part in self._clipped(window, are_lines=False)
            if part.area > 0
        ]

    def lines(self, window: Window) -> list[MapLine]:
        return [
            MapLine(**window.key, line_id=name, layer=layer, points=_points(part, window))
            for layer, name, part in self._clipped(window, are_lines=True)
            if part.length > 0
        ]

    def _clipped(self, window: Window, *, are_lines: bool) -> Iterator[tuple[Any, str, shapely.Geometry]]:
        bounds = surroundings(window.drive.ego_positions_m[window.frames])
        box, counts = shapely.box(*bounds), Counter[str]()
        for index in sorted(self._tree.query(box, "intersects")):
            (layer, name, _), shape = self._features[index], self._tree.geometries[index]
            if (layer in _LINE_LAYERS) == are_lines:
                # Only the first keeps a line's direction, and only the second keeps an area valid.
                clipped = shapely.clip_by_rect(shape, *bounds) if are_lines else shape.intersection(box)
                for part in shapely.get_parts(shapely.get_parts(clipped)):
                    yield layer, f"{layer}/{name}/{counts[layer + name]}", part
                    counts[layer + name] += 1


def _points(line: shapely.Geometry, window: Window) -> list[Point]:
    """Maps are flat, so they are laid at the height of the ego."""
    flat = shapely.get_coordinates(line)
    points = window.origin.points(np.insert(flat, 2, window.origin.translation_m[2], axis=1))
    return [Point(x_m=x, y_m=y) for x, y in rounded(points[:, :2], DECIMALS).tolist()]
