"""A sample as the JSON that the scene viewer draws. The viewer projects what each camera shows."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, ImageRef, Record, Sample, State
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.pictures import scene
from drivebench_pipeline.pictures.birds_eye import plane, traffic_arrow
from drivebench_pipeline.pictures.labels import AREAS
from drivebench_pipeline.pictures.scene import TimedPoint, corners_of, logged_path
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
    points = np.reshape([point for _, path in listed for point in path], (-1, 3))
    rounded = iter(np.clip(points, -_FARTHEST_M, _FARTHEST_M).round(2).tolist())
    solids = [
        (t_s, solid) for slot, t_s in scene.SLOT_TIMES_S.items() for solid in scene.solids_at(sample, slot)
    ]
    corners = corners_of([solid.box for _, solid in solids]).round(3).tolist()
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
            if any(s.t_s == 0 and math.hypot(s.x_m, s.y_m) < _BACKGROUND_WITHIN_M for s in track.states)
        ],
        "map": _map(sample),
        "paths": [[key, list(islice(rounded, len(path)))] for key, path in listed],
        "solids": [
            {"id": solid.label, "t": t_s, "corners": own}
            for (t_s, solid), own in zip(solids, corners, strict=True)
        ],
        "ground_z": record.ground_z_m,
        "cameras": _cameras(record, image_url),
    }


def _body(size_m: Sequence[float], states: Iterable[State]) -> Json:
    rows = np.array([(s.t_s, s.x_m, s.y_m, s.yaw_rad or 0, s.speed_mps) for s in states], dtype=float)
    return {
        "size": [round(side_m, 2) for side_m in size_m[:2]],
        "states": np.where(np.isnan(rows), None, rows.round(2)).tolist(),  # type: ignore[call-overload]
    }


def _map(sample: Sample) -> list[tuple[str, str]]:
    """Each shape's layer and SVG path, in painting order. The SVG's x is −y, and its y is −x."""

    def svg(points: Floats) -> str:
        return ("M%g" + " %g" * (points.size - 1)) % tuple(np.round(-points[:, ::-1], 1).ravel().tolist())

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


def _cameras(record: Record, image_url: Callable[[ImageRef], str | None]) -> list[Json]:
    """Each frame. A posed one has its size, and the 3×4 matrix from a point to its pixel times its depth."""
    urls = {(image.slot, image.camera): url for image in record.images if (url := image_url(image))}
    shots = []
    for slot, t_s in scene.SLOT_TIMES_S.items():
        posed = {camera.camera: camera for camera in record.cameras_at(slot)}
        for name in sorted(posed.keys() | {camera for at, camera in urls if at == slot}, key=_position):
            shot: Json = {"camera": name, "t": t_s, "url": urls.get((slot, name)), "size": None}
            if camera := posed.get(name):
                pose = [
                    [*row, shift] for row, shift in zip(camera.rotation, camera.translation_m, strict=True)
                ]
                shot["size"] = [camera.width_px, camera.height_px]
                shot["matrix"] = np.dot(camera.intrinsic, pose).round(6).tolist()
            shots.append(shot)
    return shots


def _position(camera: str) -> tuple[int, str]:
    return _CAMERAS.index(camera) if camera in _CAMERAS else len(_CAMERAS), camera
