"""A map in the world frame, and the part of it that surrounds a sample."""

import typing
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import compress, islice

import numpy as np
import shapely
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import LineLayer, MapLayer
from drivebench_pipeline.sources.logs.drive import Whole, are_plausible, rounded
from drivebench_pipeline.sources.logs.window import Fields, Window

SURROUNDINGS_M = 75.0
TOLERANCE_M = 0.05
DECIMALS = 3
_LINE_LAYERS = typing.get_args(LineLayer)

Shapes = NDArray[np.object_]
Feature = tuple[MapLayer | LineLayer, str, shapely.Geometry]
"""Layer, id within it, and shape."""
Packed = list[tuple[MapLayer | LineLayer, str, str]]
"""The same with shapes as well-known binary in hex, which can be cached and hashed."""


def packed(features: Iterable[Feature]) -> Packed:
    """The features made valid, flat and simple, in a fixed order. Wild coordinates are a `ValueError`."""
    tidied = set()
    for layer, name, shape in features:
        if not are_plausible(shapely.get_coordinates(shape)):
            raise ValueError(f"the {layer} {name} has a coordinate that is not a usable number")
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
    """A map's areas and lines, indexed so that those around a sample are found quickly."""

    def __init__(self, features: Packed) -> None:
        self._features = features
        self._tree = shapely.STRtree(shapely.from_wkb([bytes.fromhex(text) for _, _, text in features]))
        self._is_line = np.array([layer in _LINE_LAYERS for layer, _, _ in features], dtype=bool)
        self._centrelines = {name: n for n, (layer, name, _) in enumerate(features) if layer == "centreline"}

    def centreline(self, name: str) -> Floats | None:
        """The points of the centreline with this id, if there is one."""
        place = self._centrelines.get(name)
        return None if place is None else np.asarray(shapely.get_coordinates(self._tree.geometries[place]))

    def around(self, window: Window) -> Fields:
        """A sample's `areas` and `lines`."""
        bounds = surroundings(window.drive.ego_positions_m[window.frames])
        box, shapes = shapely.box(*bounds), self._tree.geometries
        near = np.sort(self._tree.query(box, "intersects"))
        areas, lines = near[~self._is_line[near]], near[self._is_line[near]]
        # Only the first keeps an area valid, and only the second keeps a line's direction.
        return {
            "areas": self._areas(window, areas, shapely.intersection(shapes[areas], box)),
            "lines": self._lines(window, lines, shapely.clip_by_rect(shapes[lines], *bounds)),
        }

    def _areas(self, window: Window, places: Whole, clipped: Shapes) -> list[Fields]:
        names, parts = self._parts(places, clipped, shapely.area)
        rings = iter(_points(shapely.get_rings(parts), window))
        return [
            {
                **window.key,
                "area_id": name,
                "layer": layer,
                "outline": next(rings)[:-1],
                "holes": [hole[:-1] for hole in islice(rings, n_holes)],
            }
            for (layer, name), n_holes in zip(
                names, shapely.get_num_interior_rings(parts).tolist(), strict=True
            )
        ]

    def _lines(self, window: Window, places: Whole, clipped: Shapes) -> list[Fields]:
        names, parts = self._parts(places, clipped, shapely.length)
        return [
            {**window.key, "line_id": name, "layer": layer, "points": points}
            for (layer, name), points in zip(names, _points(parts, window), strict=True)
        ]

    def _parts(
        self, places: Whole, clipped: Shapes, measure: Callable[[Shapes], Floats]
    ) -> tuple[list[tuple[str, str]], Shapes]:
        """The single shapes that have some size, each with its layer and id."""
        members, outer = shapely.get_parts(clipped, return_index=True)
        parts, inner = shapely.get_parts(members, return_index=True)
        names, counts, has_size = [], Counter[str](), measure(parts) > 0
        for place in places[outer[inner]].tolist():
            layer, name, _ = self._features[place]
            names.append((layer, f"{layer}/{name}/{counts[layer + name]}"))
            counts[layer + name] += 1
        return list(compress(names, has_size)), parts[has_size]


def _points(lines: Shapes, window: Window) -> list[list[Fields]]:
    """Maps are flat, so they are laid at the height of the ego."""
    flat = shapely.get_coordinates(lines)
    seen = window.origin.points(np.column_stack([flat, np.full(len(flat), window.origin.translation_m[2])]))
    points = ({"x_m": x, "y_m": y} for x, y in zip(*rounded(seen[:, :2].T, DECIMALS).tolist(), strict=True))
    return [list(islice(points, count)) for count in shapely.get_num_coordinates(lines).tolist()]
