"""A sample as the JSON that the scene viewer draws. What a camera shows is projected here, into pixels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, Camera, ImageRef, Sample, State
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.pictures import scene
from drivebench_pipeline.pictures.birds_eye import plane, traffic_arrow
from drivebench_pipeline.pictures.labels import AREAS
from drivebench_pipeline.pictures.scene import (
    TimedPoint,
    box_edges,
    in_view,
    logged_path,
    on_ground,
    rect_around,
    steps_of,
)
from drivebench_pipeline.simulation.ego import EGO_LENGTH_M, EGO_WIDTH_M

_LOGGED = "logged"
_CAMERAS = ("cam_front_left", "cam_front", "cam_front_right", "cam_back_left", "cam_back", "cam_back_right")
_FARTHEST_M = 1000
"""Paths are clipped here, since a model may predict any number at all."""
_BACKGROUND_WITHIN_M = 50


def scene_data(
    sample: Sample,
    image_url: Callable[[ImageRef], str | None],
    paths: Mapping[str, Sequence[TimedPoint]] | None = None,
) -> Json:
    """Describe a sample for the viewer, with the ego's logged path and its other `paths`, by key.

    A state is time, x, y, yaw and speed. `image_url` gives None for a frame that is not to be shown.
    """
    record, paths = sample.record, paths or {}
    ends_s = {path[-1][0] for path in paths.values() if path} & {0.0, *FUTURE_TIMES_S}
    listed = [(_LOGGED, logged_path(record, -np.inf, np.inf)), *paths.items()]
    listed += [(f"{_LOGGED}/{end_s:g}", logged_path(record, -np.inf, end_s)) for end_s in sorted(ends_s)]
    points = [np.clip(np.reshape(path, (-1, 3)), -_FARTHEST_M, _FARTHEST_M) for _, path in listed]
    return {
        "assumed_sizes": scene.sizes_are_assumed(sample),
        "ego": _body((EGO_LENGTH_M, EGO_WIDTH_M), scene.ego_states(record)) | {"ahead": scene.EGO_CENTRE_M},
        "agents": [
            _body(scene.size_m(agent), scene.states_of(agent)) | {"id": agent.label}
            for agent in sample.agents
        ],
        "background": [
            _body(scene.size_m(track), track.states)
            for track in sample.background
            if any(s.t_s == 0 and np.hypot(s.x_m, s.y_m) < _BACKGROUND_WITHIN_M for s in track.states)
        ],
        "map": _map(sample),
        "paths": [[key, np.round(p, 2).tolist()] for (key, _), p in zip(listed, points, strict=True)],
        "cameras": _cameras(sample, image_url, points),
    }


def _body(size_m: Sequence[float], states: Iterable[State]) -> Json:
    rows = [(s.t_s, s.x_m, s.y_m, s.yaw_rad or 0, s.speed_mps) for s in states]
    return {
        "size": [round(side_m, 2) for side_m in size_m[:2]],
        "states": [[value and round(value, 2) for value in row] for row in rows],
    }


def _map(sample: Sample) -> list[tuple[str, str]]:
    """Each shape's layer and SVG path, in painting order. The SVG's x is −y, and its y is −x."""

    def svg(points: Floats) -> str:
        return "M" + " ".join(f"{value:g}" for value in np.round(-points[:, ::-1], 1).ravel().tolist())

    shapes: list[tuple[str, str]] = [
        (layer, "".join(f"{svg(plane(ring))}Z" for ring in (area.outline, *area.holes) if ring))
        for layer in AREAS
        for area in sample.areas
        if area.layer == layer
    ]
    for line in (line for line in sample.lines if len(line.points) > 1):
        if line.layer != "centreline":
            shapes.append((line.layer, svg(plane(line.points))))
        elif (arrow := traffic_arrow(line)) is not None:
            middle, across = arrow.mean(axis=0), np.diff(arrow, axis=0)[0, ::-1] * (0.3, -0.3)
            shapes.append((line.layer, svg(np.array([middle + across, arrow[1], middle - across]))))
    return shapes


def _cameras(sample: Sample, image_url: Callable[[ImageRef], str | None], paths: list[Floats]) -> list[Json]:
    record, shots = sample.record, list[Json]()
    urls = {(image.slot, image.camera): url for image in record.images if (url := image_url(image))}
    for slot, t_s in scene.SLOT_TIMES_S.items():
        posed = {camera.camera: camera for camera in record.cameras_at(slot)}
        solids = scene.solids_at(sample, slot)
        boxes = box_edges([solid.box for solid in solids])
        ahead = [steps_of(on_ground(path[path[:, 0] >= t_s, 1:], record.ground_z_m)) for path in paths]
        for name in sorted(posed.keys() | {camera for at, camera in urls if at == slot}, key=_position):
            shot = {"camera": name, "t": t_s, "url": urls.get((slot, name)), "size": None}
            if camera := posed.get(name):
                shot |= _projected(camera, [solid.label for solid in solids], boxes, ahead)
            shots.append(shot)
    return shots


def _position(camera: str) -> tuple[int, str]:
    return _CAMERAS.index(camera) if camera in _CAMERAS else len(_CAMERAS), camera


def _projected(camera: Camera, labels: list[str], boxes: list[Floats], paths: list[Floats]) -> Json:
    """Project boxes and paths into a camera. Segments are flat lists of pixels, four numbers each."""

    def flat(pixels: Floats) -> Any:
        return np.rint(pixels).astype(int).ravel().tolist()

    return {
        "size": [camera.width_px, camera.height_px],
        "boxes": [
            {"id": labels[index], "rect": flat(np.array(rect)), "edges": flat(edges)}
            for index, edges in in_view(boxes, camera).items()
            if (rect := rect_around(edges))
        ],
        "paths": [[index, flat(steps)] for index, steps in in_view(paths, camera).items()],
    }
