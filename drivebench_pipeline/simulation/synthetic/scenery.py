"""What the cameras see, as coloured quadrilaterals."""

from dataclasses import dataclass

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, into_frame
from drivebench_pipeline.simulation.synthetic.world import LANE_M, PAVEMENT_M, Body, Colour, Road, Signal

_ASPHALT, _PAVING, _KERB, _PAINT = (78, 80, 85), (170, 167, 160), (205, 203, 198), (238, 238, 232)
_DARK, _GLASS, _SKIN, _LAMP = (28, 28, 32), (50, 68, 88), (215, 170, 135), (110, 20, 20)
_RED, _GREEN, _YELLOW = (255, 40, 30), (40, 230, 110), (230, 195, 60)
_ROAD_FROM_M, _ROAD_TO_M = -90.0, 210.0

_FACES = np.array([
    [(1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 0, 1)], [(0, 1, 0), (0, 0, 0), (0, 0, 1), (0, 1, 1)],
    [(1, 1, 0), (0, 1, 0), (0, 1, 1), (1, 1, 1)], [(0, 0, 0), (1, 0, 0), (1, 0, 1), (0, 0, 1)],
    [(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)],
])  # fmt: skip
"""A unit cube's front, back, left, right and top, each counter-clockwise from outside."""
_SHADES = (0.9, 0.85, 0.7, 0.7, 1.0)

Span = tuple[float, float]


@dataclass(frozen=True)
class Mesh:
    """Drawn in order. A quadrilateral shows only from the side where it runs counter-clockwise."""

    quads: Floats
    colours: list[Colour]

    def __add__(self, other: "Mesh") -> "Mesh":
        return Mesh(np.concatenate([self.quads, other.quads]), self.colours + other.colours)

    def placed(self, pose: Floats) -> "Mesh":
        xy = into_frame(self.quads[..., :2], (0, 0), -pose[2]) + pose[:2]
        return Mesh(np.dstack([xy, self.quads[..., 2]]), self.colours)


def ground(road: Road, signal: Signal | None) -> Mesh:
    def band(across: Span, colour: Colour, starts: Floats, length_m: float) -> Mesh:
        low, high = across if road.drives_on_right else across[::-1]
        xy = road.world_xy(starts[:, None] + [0, length_m, length_m, 0], [low, low, high, high])
        return Mesh(np.dstack([xy, np.zeros(xy.shape[:2])]), [colour] * len(starts))

    def line(across_m: float, colour: Colour) -> Mesh:
        return band((across_m - 0.07, across_m + 0.07), colour, slabs, 10.0)

    slabs, dashes = np.arange(_ROAD_FROM_M, _ROAD_TO_M, 10.0), np.arange(_ROAD_FROM_M, _ROAD_TO_M, 8.0)
    near_m, far_m = road.near_kerb_m, road.far_kerb_m
    mesh = band((near_m - PAVEMENT_M, far_m + PAVEMENT_M), _PAVING, slabs, 10.0)
    mesh += band((near_m, far_m), _ASPHALT, slabs, 10.0) + line(near_m, _KERB) + line(far_m, _KERB)
    if road.has_parking:
        mesh += line(-LANE_M / 2, _PAINT)
    if road.lanes > 1:
        mesh += line(road.oncoming_lane_m - LANE_M / 2, _YELLOW)
    mesh += band((LANE_M / 2 - 0.07, LANE_M / 2 + 0.07), _PAINT, dashes, 3.0)
    if signal:
        mesh += band((near_m, road.oncoming_lane_m - LANE_M / 2), _PAINT, np.array([signal.stop_line_m]), 0.5)
    return mesh


def figure(body: Body, *, is_braking: bool) -> Mesh:
    """An actor about its own centre."""
    if body.is_pedestrian:
        unit = _person(body.colour, (-0.2, 0.2), legs_from=0.0)
    elif body.is_bicycle:
        unit = _bicycle() + _person(body.colour, (-0.12, 0.05), legs_from=0.2)
    else:
        unit = _vehicle(body, _RED if is_braking else _LAMP)
    return Mesh(unit.quads * (body.length_m, body.width_m, body.height_m), unit.colours)


def traffic_light(*, is_red: bool) -> Mesh:
    mesh = box((-0.07, 0.07), (-0.07, 0.07), (0, 2.8), _DARK) + box(
        (-0.2, 0.2), (-0.3, 0.3), (2.8, 4.2), _DARK
    )
    return mesh + box(
        (-0.22, -0.2), (-0.2, 0.2), (3.7, 4.1) if is_red else (2.9, 3.3), _RED if is_red else _GREEN
    )


def _person(shirt: Colour, depth: Span, legs_from: float) -> Mesh:
    mesh = box(depth, (-0.3, -0.05), (legs_from, 0.48), _GLASS) + box(
        depth, (0.05, 0.3), (legs_from, 0.48), _GLASS
    )
    return mesh + box(depth, (-0.42, 0.42), (0.48, 0.85), shirt) + box(depth, (-0.17, 0.17), (0.86, 1), _SKIN)


def _bicycle() -> Mesh:
    mesh = box((-0.5, -0.14), (-0.05, 0.05), (0, 0.36), _DARK) + box(
        (0.14, 0.5), (-0.05, 0.05), (0, 0.36), _DARK
    )
    return (
        mesh
        + box((-0.3, 0.33), (-0.05, 0.05), (0.38, 0.43), _YELLOW)
        + box((0.28, 0.33), (-0.5, 0.5), (0.43, 0.58), _DARK)
    )


def _vehicle(body: Body, tail_lamps: Colour) -> Mesh:
    """Built from the ground up, in shares of its size."""
    whole, paint = (-0.5, 0.5), body.colour
    mesh = box((-0.38, -0.22), whole, (0, 0.2), _DARK) + box((0.22, 0.38), whole, (0, 0.2), _DARK)
    if body.category == "vehicle.car":
        mesh += box(whole, whole, (0.16, 0.62), paint) + box(
            (-0.35, 0.2), (-0.44, 0.44), (0.62, 0.93), _GLASS
        )
        mesh += box((-0.35, 0.2), (-0.44, 0.44), (0.93, 1), paint)
    elif body.category == "vehicle.truck":
        mesh += box(whole, whole, (0.14, 1), paint) + box(
            (0.36, 0.5), whole, (0.5, 0.75), _GLASS, faces=(0, 2, 3)
        )
    else:
        mesh += box(whole, whole, (0.1, 0.5), paint) + box(whole, whole, (0.5, 0.8), _GLASS)
        mesh += box(whole, whole, (0.8, 1), paint)
    lamp_height = (0.65 / body.height_m, 0.85 / body.height_m)
    for side in ((-0.47, -0.27), (0.27, 0.47)):
        mesh += box(whole, side, lamp_height, _PAINT, faces=(0,)) + box(
            whole, side, lamp_height, tail_lamps, faces=(1,)
        )
    return mesh


def box(x: Span, y: Span, z: Span, colour: Colour, faces: tuple[int, ...] = (0, 1, 2, 3, 4)) -> Mesh:
    low, high = np.array([x, y, z]).T
    red, green, blue = colour
    shades = [_SHADES[face] for face in faces]
    colours = [(int(red * shade), int(green * shade), int(blue * shade)) for shade in shades]
    return Mesh(low + _FACES[list(faces)] * (high - low), colours)
