"""Camera frames, painted from far to near."""

import io
from collections.abc import Iterator
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from drivebench_pipeline.domain.geometry import Floats, into_frame
from drivebench_pipeline.simulation.synthetic.drives import Drive
from drivebench_pipeline.simulation.synthetic.scenery import Mesh, figure, ground, traffic_light
from drivebench_pipeline.simulation.synthetic.sensors import (
    CAMERA_HEIGHT_M,
    CAMERAS,
    HEIGHT_PX,
    WIDTH_PX,
    Mount,
)
from drivebench_pipeline.simulation.synthetic.world import TICK_S

_SKY, _GRASS = (165, 200, 235), (105, 140, 90)
_NEAR_M = 0.3
_JPEG_QUALITY = 80
_BRAKE_LAMP_MPS2 = -0.5


def frames(drive: Drive) -> Iterator[tuple[int, str, bytes]]:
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
        if signal := drive.signal:
            along_m = signal.stop_line_m + 6
            pole_xy = drive.road.world_xy(along_m, drive.road.near_kerb_m - 0.3)
            light = traffic_light(is_red=tick * TICK_S >= signal.red_from_s)
            things.append((light, np.append(pole_xy, drive.road.heading_rad(along_m))))
        things.sort(key=lambda thing: -float(np.linalg.norm(thing[1][:2] - ego[:2])))
        world = sum((mesh.placed(pose) for mesh, pose in things), floor)
        around = Mesh(
            np.dstack([into_frame(world.quads[..., :2], ego[:2], ego[2]), world.quads[..., 2]]), world.colours
        )
        for mount in CAMERAS:
            yield keyframe, mount.channel, photograph(around, mount)


def photograph(mesh: Mesh, mount: Mount) -> bytes:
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
