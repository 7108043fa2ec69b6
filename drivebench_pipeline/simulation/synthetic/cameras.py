"""The synthetic camera rig, and the frames that it paints."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from drivebench_pipeline.domain.geometry import Floats, into_frame
from drivebench_pipeline.simulation.synthetic.drives import SyntheticDrive
from drivebench_pipeline.simulation.synthetic.world import (
    LANE_M,
    PAVEMENT_M,
    TICK_S,
    ActorShape,
    Colour,
    Road,
    TrafficLight,
)

WIDTH_PX, HEIGHT_PX = 480, 270
CAMERA_HEIGHT_M = 1.5
_PROBES = np.array([(x, y, z) for x in (-0.4, 0, 0.4) for y in (-0.4, 0, 0.4) for z in (0.2, 0.5, 0.85)])
"""Points inside a box, as shares of its size."""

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

_SKY, _GRASS = (165, 200, 235), (105, 140, 90)
_NEAR_M = 0.3
_JPEG_QUALITY = 80
_BRAKE_LAMP_MPS2 = -0.5


@dataclass(frozen=True)
class Mount:
    """A level pinhole camera on the ego."""

    channel: str
    x_m: float
    y_m: float
    yaw_rad: float
    focal_px: float

    @property
    def intrinsic(self) -> list[list[float]]:
        return [[self.focal_px, 0.0, WIDTH_PX / 2], [0.0, self.focal_px, HEIGHT_PX / 2], [0.0, 0.0, 1.0]]

    @property
    def quaternion_wxyz(self) -> list[float]:
        """From the camera's axes (right, down, forward) to the ego's."""
        cos, sin = math.cos(self.yaw_rad / 2) / 2, math.sin(self.yaw_rad / 2) / 2
        return [cos + sin, -cos - sin, cos - sin, sin - cos]


CAMERAS = (
    Mount("CAM_FRONT", 1.7, 0.0, 0.0, 376.0),
    Mount("CAM_FRONT_LEFT", 1.55, 0.5, math.radians(55), 376.0),
    Mount("CAM_FRONT_RIGHT", 1.55, -0.5, math.radians(-55), 376.0),
    Mount("CAM_BACK", 0.05, 0.0, math.pi, 240.0),
)


def unhidden_shares(drive: SyntheticDrive, keyframe: int) -> Floats:
    """For each actor, the share of sight lines to it that no other actor's box blocks.

    As in nuScenes, this looks all round, whichever cameras there are.
    """
    poses = drive.actor_poses[:, keyframe]
    sizes = np.array([(a.body.length_m, a.body.width_m, a.body.height_m) for a in drive.actors.values()])
    local = _PROBES * sizes[:, None]
    targets_xy = np.array([into_frame(local[n, :, :2], (0, 0), -yaw) for n, yaw in enumerate(poses[:, 2])])
    targets_xy += poses[:, None, :2]
    ego = drive.ego_poses[keyframe]
    eye_xy = ego[:2] + into_frame((CAMERAS[0].x_m, 0), (0, 0), -ego[2])
    hidden = np.zeros(local.shape[:2], dtype=bool)
    for n, (pose, size) in enumerate(zip(poses, sizes, strict=True)):
        eye = np.append(into_frame(eye_xy, pose[:2], pose[2]), CAMERA_HEIGHT_M - size[2] / 2)
        targets = np.dstack([into_frame(targets_xy, pose[:2], pose[2]), local[..., 2] - size[2] / 2])
        with np.errstate(divide="ignore", invalid="ignore"):
            walls = np.stack([-size / 2 - eye, size / 2 - eye])[:, None, None] / (targets - eye)
        enters, leaves = walls.min(axis=0).max(axis=-1), walls.max(axis=0).min(axis=-1)
        blocked = (enters < leaves) & (enters > 0) & (enters < 1)
        blocked[n] = False
        hidden |= blocked
    return np.asarray(1 - hidden.mean(axis=1))


@dataclass(frozen=True)
class Mesh:
    """Coloured quadrilaterals, drawn in order. Each shows only from where it runs counter-clockwise."""

    quads: Floats
    colours: list[Colour]

    def __add__(self, other: "Mesh") -> "Mesh":
        return Mesh(np.concatenate([self.quads, other.quads]), self.colours + other.colours)

    def placed(self, pose: Floats) -> "Mesh":
        """The mesh moved to a pose."""
        xy = into_frame(self.quads[..., :2], (0, 0), -pose[2]) + pose[:2]
        return Mesh(np.dstack([xy, self.quads[..., 2]]), self.colours)


def ground(road: Road, signal: TrafficLight | None) -> Mesh:
    """The road with its pavements and paint, and any stop line."""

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


def figure(body: ActorShape, *, is_braking: bool) -> Mesh:
    """An actor about its own centre."""
    if body.is_pedestrian:
        unit = _person(body.colour, (-0.2, 0.2), legs_from=0.0)
    elif body.is_bicycle:
        unit = _bicycle() + _person(body.colour, (-0.12, 0.05), legs_from=0.2)
    else:
        unit = _vehicle(body, _RED if is_braking else _LAMP)
    return Mesh(unit.quads * (body.length_m, body.width_m, body.height_m), unit.colours)


def traffic_light(*, is_red: bool) -> Mesh:
    """A light on its pole, about its own foot."""
    mesh = box((-0.07, 0.07), (-0.07, 0.07), (0, 2.8), _DARK) + box(
        (-0.2, 0.2), (-0.3, 0.3), (2.8, 4.2), _DARK
    )
    return mesh + box(
        (-0.22, -0.2), (-0.2, 0.2), (3.7, 4.1) if is_red else (2.9, 3.3), _RED if is_red else _GREEN
    )


def box(x: Span, y: Span, z: Span, colour: Colour, faces: tuple[int, ...] = (0, 1, 2, 3, 4)) -> Mesh:
    """A shaded cuboid, or some of its faces."""
    low, high = np.array([x, y, z]).T
    red, green, blue = colour
    shades = [_SHADES[face] for face in faces]
    colours = [(int(red * shade), int(green * shade), int(blue * shade)) for shade in shades]
    return Mesh(low + _FACES[list(faces)] * (high - low), colours)


def frames(drive: SyntheticDrive) -> Iterator[tuple[int, str, bytes]]:
    """Every keyframe's JPEG from every camera, as (keyframe, channel, bytes)."""
    floor, figure_of = ground(drive.road, drive.signal), cache(figure)
    braking = [
        np.gradient(np.abs(a.velocity_mps[0]), TICK_S) < _BRAKE_LAMP_MPS2 for a in drive.actors.values()
    ]
    for keyframe, tick in enumerate(drive.keyframe_ticks):
        ego = drive.ego_poses[keyframe]
        things = [
            (figure_of(actor.body, is_braking=bool(braking[n][tick])), drive.actor_poses[n, keyframe])
            for n, actor in enumerate(drive.actors.values())
        ]
        for signal in drive.lights:
            along_m = signal.stop_line_m + 6
            pole_m = signal.across_m + LANE_M / 2 if signal.across_m else drive.road.near_kerb_m - 0.3
            pole_xy = drive.road.world_xy(along_m, pole_m)
            light = traffic_light(is_red=bool(signal.is_red(tick * TICK_S)))
            things.append((light, np.append(pole_xy, drive.road.heading_rad(along_m))))
        things.sort(key=lambda thing: -float(np.linalg.norm(thing[1][:2] - ego[:2])))
        world = sum((mesh.placed(pose) for mesh, pose in things), floor)
        around = Mesh(
            np.dstack([into_frame(world.quads[..., :2], ego[:2], ego[2]), world.quads[..., 2]]), world.colours
        )
        for mount in CAMERAS:
            yield keyframe, mount.channel, photograph(around, mount)


def photograph(mesh: Mesh, mount: Mount) -> bytes:
    """Paint a mesh, given in the ego's frame, as one camera's JPEG."""
    ahead_left = into_frame(mesh.quads[..., :2], (mount.x_m, mount.y_m), mount.yaw_rad)
    quads = np.dstack([ahead_left, mesh.quads[..., 2] - CAMERA_HEIGHT_M])
    ahead, left = quads[..., 0], quads[..., 1]
    normals = np.cross(quads[:, 1] - quads[:, 0], quads[:, 2] - quads[:, 1])
    edge = ahead * WIDTH_PX / 2 / mount.focal_px
    outside = (ahead < _NEAR_M).all(axis=1) | (left > edge).all(axis=1) | (left < -edge).all(axis=1)
    shown = np.flatnonzero(((normals * quads[:, 0]).sum(axis=1) < 0) & ~outside)

    image = Image.new("RGB", (WIDTH_PX, HEIGHT_PX), _SKY)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, HEIGHT_PX // 2, WIDTH_PX, HEIGHT_PX), fill=_GRASS)
    outlines = _pixels(quads[shown], mount).reshape(len(shown), 8).tolist()
    is_cut = (ahead[shown] < _NEAR_M).any(axis=1).tolist()
    for n, outline, cut in zip(shown.tolist(), outlines, is_cut, strict=True):
        pen.polygon(
            _pixels(_in_front(quads[n]), mount).ravel().tolist() if cut else outline, fill=mesh.colours[n]
        )
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=_JPEG_QUALITY)
    return jpeg.getvalue()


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


def _vehicle(body: ActorShape, tail_lamps: Colour) -> Mesh:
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


def _pixels(points: Floats, mount: Mount) -> Floats:
    depth = np.maximum(points[..., :1], _NEAR_M)
    return np.asarray((WIDTH_PX / 2, HEIGHT_PX / 2) - mount.focal_px * points[..., 1:] / depth)


def _in_front(quad: Floats) -> Floats:
    """The part of a quadrilateral beyond the near plane."""
    kept = []
    for start, end in zip(quad, quad[[1, 2, 3, 0]], strict=True):
        if start[0] >= _NEAR_M:
            kept.append(start)
        if (start[0] >= _NEAR_M) != (end[0] >= _NEAR_M):
            kept.append(start + (end - start) * (_NEAR_M - start[0]) / (end[0] - start[0]))
    return np.array(kept)
