"""Whole logs as routes: the path that the ego took, among the road users that were annotated."""

import math
import mimetypes
from functools import lru_cache, partial

import numpy as np

from drivebench_pipeline.closed_loop.rollouts.interface import Actor, Course, Ego, Frame, Route
from drivebench_pipeline.closed_loop.rollouts.replay import Replay, Scene, Track, axle_of, ego_at
from drivebench_pipeline.closed_loop.telemetry import TICK_S
from drivebench_pipeline.domain.geometry import Floats, yaw_of
from drivebench_pipeline.domain.records import SLOTS, STEP_S, ImageRef
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.path import Path
from drivebench_pipeline.sources.caching import kept
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.categories import agent_class
from drivebench_pipeline.sources.logs.drive import Drive, Whole
from drivebench_pipeline.sources.logs.source import BrokenLogError, LogSource

SHORTEST_ROUTE_M = 10.0
_FINISH_EARLY_M = 3.0
"""So that a driver who keeps further back than the logged one still arrives."""
_COASTING_S = 3.0
"""How long after the log's end those who were moving go on. The others stay."""
_STANDING_MPS = 0.5
_LONGEST_GAP_S = 2.2
_LOWEST_LIMIT_KMH = 30
_SAME_VIEW_M, _SAME_VIEW_RAD = 2.0, 0.2


def logged_routes(project: Project, name: str, count: int | None) -> tuple[list[Route], list[Problem]]:
    """A route for each scene of a source of logs, and why any scene gives none."""
    sources = catalog(project)
    parts = {part: sources.source(part) for part in sources.names if sources.is_among(part, [name])}
    logs = {part: source for part, source in parts.items() if isinstance(source, LogSource)}
    if not logs:
        known = [part for part in sources.names if isinstance(sources.source(part), LogSource)]
        remedy = suggest(name, known) if known else "Add logs with `drivebench add PATH`."
        raise InputError("--source", f"{name!r} is no source of logs", remedy)
    drive_of = lru_cache(maxsize=1)(LogSource.drive)

    @lru_cache(maxsize=1)
    def scene_of(source: LogSource, scene_id: str) -> Scene:
        return _scene(drive_of(source, scene_id), source)

    def start(source: LogSource, scene_id: str) -> Replay:
        return Replay(scene_of(source, scene_id))

    def survey(source: LogSource, scene_id: str) -> dict[str, str]:
        try:
            drive = drive_of(source, scene_id)
        except BrokenLogError as error:
            return {"broken": str(error)}
        is_short = _course(drive).finish_m < SHORTEST_ROUTE_M
        return {} if is_short else {"town": drive.location or drive.dataset}

    routes: dict[str, Route] = {}
    problems = []
    for part, source in logs.items():
        for scene_id, digest in sorted(sources.scenes(part).items()):
            if len(routes) == count:
                break
            found = kept(
                project.cache_dir, ("route", part, scene_id), digest, partial(survey, source, scene_id)
            )
            if "town" in found:
                begin = partial(start, source, scene_id)
                # Logs name no scenario. Each is a type of its own, so that intervals resample scenes.
                routes[scene_id] = Route(
                    "a replay of logs", scene_id, scene_id.replace("_", "-"), found["town"], digest, begin
                )
            elif "broken" in found:
                problems.append(Problem(item=scene_id, severity="error", message=found["broken"]))
            else:
                message = "The ego hardly moves in this log, so it gives no route."
                problems.append(Problem(item=scene_id, severity="warning", message=message))
    if not routes:
        remedy = (
            f"A route needs a readable log in which the ego drives {SHORTEST_ROUTE_M + _FINISH_EARLY_M:g} m."
        )
        raise InputError("--source", f"{name!r} gives no route", remedy)
    return list(routes.values()), problems


def _ego_yaws(drive: Drive) -> Floats:
    return np.asarray(np.arctan2(drive.ego_headings[:, 1], drive.ego_headings[:, 0]))


def _course(drive: Drive) -> Course:
    """Logs hold no speed limit: it is the ego's top speed, rounded up to 10 km/h."""
    yaws = _ego_yaws(drive)
    path = Path.through(drive.ego_positions_m[:, :2], yaws[0], yaws[-1])
    limit_kmh = max(math.ceil(np.nan_to_num(drive.ego_speeds_mps).max() * 0.36) * 10, _LOWEST_LIMIT_KMH)
    return Course(path, path.driven_m - _FINISH_EARLY_M, limit_kmh / 3.6)


def _scene(drive: Drive, source: LogSource) -> Scene:
    times_s = np.arange(0, drive.times_s[-1] + _COASTING_S + 2 * TICK_S, TICK_S)
    boxes = drive.boxes
    tracks = [_track(drive, np.flatnonzero(boxes.tracks == n), times_s) for n in np.unique(boxes.tracks)]
    speed_mps = next((speed for speed in drive.ego_speeds_mps.tolist() if not math.isnan(speed)), 0.0)
    start = ego_at(drive.ego_positions_m[0, :2], float(_ego_yaws(drive)[0]), speed_mps)
    return Scene(_course(drive), start, tracks, partial(_logged_frames, drive, source))


def _track(drive: Drive, rows: Whole, times_s: Floats) -> Track:
    boxes = drive.boxes
    rows = rows[np.argsort(boxes.keyframes[rows])]
    logged_s = drive.times_s[boxes.keyframes[rows]]
    logged = np.column_stack([boxes.centres_m[rows, :2], np.unwrap(yaw_of(boxes.rotations[rows]))])
    is_unbroken = np.diff(logged_s) <= _LONGEST_GAP_S
    if boxes.keyframes[rows[-1]] == len(drive.keyframes) - 1:
        last, after_s = logged[-1], 2 * _COASTING_S
        if drive.box_speeds_mps[rows[-1]] > _STANDING_MPS:
            velocity = (last - logged[-2]) * [1, 1, 0] / (logged_s[-1] - logged_s[-2])
            last, after_s = last + velocity * _COASTING_S, _COASTING_S
        logged, logged_s = np.vstack([logged, last]), np.append(logged_s, logged_s[-1] + after_s)
        is_unbroken = np.append(is_unbroken, True)
    poses = np.column_stack([np.interp(times_s, logged_s, values) for values in logged.T])
    is_present = np.concatenate([[False], is_unbroken, [False]])[np.searchsorted(logged_s, times_s, "right")]
    poses[~is_present] = np.nan
    length_m, width_m, _ = np.median(boxes.sizes_m[rows], axis=0).tolist()
    return Track(agent_class(boxes.categories[rows[0]]), length_m, width_m, poses)


def _logged_frames(drive: Drive, source: LogSource, tick: int, ego: Ego, _: list[Actor]) -> list[Frame]:
    """The latest keyframe's, while the ego is about where the logged one was. Else they would mislead."""
    t_s, pose = tick * TICK_S, axle_of(ego)
    latest = int(np.searchsorted(drive.times_s, t_s, "right")) - 1
    logged_xy = [np.interp(t_s, drive.times_s, axis) for axis in drive.ego_positions_m.T[:2]]
    if (
        t_s > drive.times_s[-1] + STEP_S
        or math.dist(pose[:2], logged_xy) > _SAME_VIEW_M
        or math.cos(pose[2] - _ego_yaws(drive)[latest]) < math.cos(_SAME_VIEW_RAD)
    ):
        return []
    files = {
        shot.camera: source.image_path(ImageRef(slot=SLOTS[-1], camera=shot.camera, path=shot.path))
        for shot in drive.keyframes[latest].shots
        if shot.path
    }
    taken_s = round(float(drive.times_s[latest]), 3)
    return [
        Frame(camera, taken_s, mimetypes.guess_type(file)[0] or "image/jpeg", file.read_bytes())
        for camera, file in files.items()
        if file.is_file()
    ]
