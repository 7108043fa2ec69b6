"""A simulator in which the ego drives freely, and everyone else replays a log or a synthetic drive."""

import math
import mimetypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial

import numpy as np

from drivebench_pipeline.closed_loop.rollouts import interface
from drivebench_pipeline.closed_loop.rollouts.interface import (
    ActorState,
    CameraFrame,
    Control,
    Course,
    Ego,
    Light,
    Route,
    World,
)
from drivebench_pipeline.closed_loop.telemetry import TICK_S
from drivebench_pipeline.domain.geometry import Floats, into_frame, yaw_of
from drivebench_pipeline.domain.records import SLOTS, STEP_S, AgentClass, ImageRef
from drivebench_pipeline.domain.tables import Problem
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_LENGTH_M, EGO_WIDTH_M, DrivenPath
from drivebench_pipeline.simulation.synthetic import cameras, world
from drivebench_pipeline.simulation.synthetic.drives import SyntheticDrive, generate
from drivebench_pipeline.simulation.synthetic.scenarios import SCENARIOS
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.sources.classes import agent_class
from drivebench_pipeline.sources.logs.drive import Drive, Whole
from drivebench_pipeline.sources.logs.source import BrokenLogError, LogSource
from drivebench_pipeline.storage.cache import kept

_AXLE_TO_CENTRE_M = EGO_FRONT_M - EGO_LENGTH_M / 2
_TAILGATING_M = 0.3

_SHORTEST_ROUTE_M = 10.0
_FINISH_EARLY_M = 3.0
"""So that a driver who keeps further back than the logged one still arrives."""
_COASTING_S = 3.0
"""How long after the log's end those who were moving go on. The others stay."""
_STANDING_MPS = 0.5
_LONGEST_GAP_S = 2.2
_LOWEST_LIMIT_KMH = 30
_SAME_VIEW_M, _SAME_VIEW_RAD = 2.0, 0.2

VERSION = 1
"""Raise it when a seed would give another synthetic scene."""
_ROUTE_S = 14.0
"""How long a route takes at the speed limit."""
_AFTER_S = np.arange(1, 700) * world.TICK_S
_MOVING_OFF_MPS2 = 1.5
_TRAFFIC_SHARE_OF_LIMIT = 0.85
_AMBER_S = 2.0
_SEEDS_APART = 10_000


@dataclass(frozen=True)
class _ReplayTrack:
    kind: AgentClass
    length_m: float
    width_m: float
    poses: Floats
    """x, y and yaw at each tick of the scene; NaN while it is absent. The last pose holds for ever."""


@dataclass(frozen=True, eq=False)
class _ReplayScene:
    course: Course
    start: Ego
    tracks: Sequence[_ReplayTrack]
    photograph: Callable[[int, Ego, list[ActorState]], list[CameraFrame]]
    """From the tick, the ego and the actors that are present."""
    light: Callable[[float], Light | None] = lambda t_s: None

    @cached_property
    def states(self) -> Floats:
        """x, y, yaw and velocity, by tick and track. Only a track's first velocity looks one tick ahead."""
        if not self.tracks:
            return np.zeros((1, 0, 5))
        poses = np.stack([track.poses for track in self.tracks], axis=1)
        poses = np.concatenate([poses, poses[-1:]])
        steps = np.diff(poses[..., :2], axis=0, prepend=np.nan, append=np.nan) / TICK_S
        velocity = np.nan_to_num(np.where(np.isnan(steps[:-1]), steps[1:], steps[:-1]))
        return np.concatenate([poses, velocity], axis=-1)


def ego_at(axle_xy: Floats, yaw_rad: float, speed_mps: float) -> Ego:
    """Place the ego by its rear axle, which is what logs give."""
    x_m, y_m = (axle_xy + _AXLE_TO_CENTRE_M * np.array([math.cos(yaw_rad), math.sin(yaw_rad)])).tolist()
    return Ego(x_m, y_m, yaw_rad, speed_mps, EGO_LENGTH_M, EGO_WIDTH_M, 2 * _AXLE_TO_CENTRE_M)


class Replay(World):
    """A world in which everyone but the ego does what they did."""

    def __init__(self, scene: _ReplayScene) -> None:
        self._scene, self._tick = scene, 0
        self._seen: set[int] = set()
        self._withdrawn: set[int] = set()
        self.course, self.ego = scene.course, scene.start
        self._place_others()

    def advance(self, control: Control) -> None:
        self._tick += 1
        self.ego = interface.moved(self.ego, control)
        self._place_others()

    def frames(self) -> list[CameraFrame]:
        return self._scene.photograph(self._tick, self.ego, self.actors)

    def _place_others(self) -> None:
        scene = self._scene
        states = scene.states[min(self._tick, len(scene.states) - 1)].tolist()
        present = [
            ActorState(number, track.kind, x_m, y_m, yaw_rad, vx_mps, vy_mps, track.length_m, track.width_m)
            for number, (track, (x_m, y_m, yaw_rad, vx_mps, vy_mps)) in enumerate(
                zip(scene.tracks, states, strict=True)
            )
            if not math.isnan(x_m) and number not in self._withdrawn
        ]
        self._withdrawn.update(actor.id for actor in present if self._is_artefact(actor))
        self._seen = {actor.id for actor in present}
        self.actors = [actor for actor in present if actor.id not in self._withdrawn]
        self.light, self.n_withdrawn = scene.light(self._tick * TICK_S), len(self._withdrawn)

    def _is_artefact(self, actor: ActorState) -> bool:
        """It appears where the ego could not stop for it, or it drives into a slower ego from behind."""
        ego = self.ego
        if actor.id not in self._seen:
            stopping_m = ego.speed_mps**2 / (2 * interface.FULL_BRAKE_MPS2) if self._tick else 0.0
            return interface.touches(ego, actor, stopping_m)
        cos, sin = math.cos(ego.yaw_rad), math.sin(ego.yaw_rad)
        return (
            actor.vx_mps * cos + actor.vy_mps * sin > ego.speed_mps
            and (actor.x_m - ego.x_m) * cos + (actor.y_m - ego.y_m) * sin < -ego.length_m / 2
            and interface.touches(ego._replace(length_m=ego.length_m + 2 * _TAILGATING_M), actor)
        )


def logged_routes(project: Project, name: str, count: int | None) -> tuple[list[Route], list[Problem]]:
    """Make a route of the ego's path in each scene of a source of logs, and say why any gives none."""
    sources = catalog(project)
    parts = {part: sources.source(part) for part in sources.names if sources.is_among(part, [name])}
    logs = {part: source for part, source in parts.items() if isinstance(source, LogSource)}
    if not logs:
        known = [part for part in sources.names if isinstance(sources.source(part), LogSource)]
        remedy = suggest(name, known) if known else "Add logs with `drivebench add PATH`."
        raise InputError("--source", f"{name!r} is not a source of driving logs", remedy)
    drive_of = lru_cache(maxsize=1)(LogSource.drive)

    @lru_cache(maxsize=1)
    def scene_of(source: LogSource, scene_id: str) -> _ReplayScene:
        return _logged_scene(drive_of(source, scene_id), source)

    def start(source: LogSource, scene_id: str) -> Replay:
        return Replay(scene_of(source, scene_id))

    def survey(source: LogSource, scene_id: str) -> dict[str, str]:
        try:
            drive = drive_of(source, scene_id)
        except BrokenLogError as error:
            return {"broken": str(error)}
        is_short = _course(drive).finish_m < _SHORTEST_ROUTE_M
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
            f"A route needs a readable log in which the ego drives {_SHORTEST_ROUTE_M + _FINISH_EARLY_M:g} m."
        )
        raise InputError("--source", f"{name!r} gives no route", remedy)
    return list(routes.values()), problems


def synthetic_routes(count: int | None, seed: int, scenarios: Sequence[str] = ()) -> list[Route]:
    """Make routes of the synthetic scenarios in turn; by default each once.

    Their scripts last 10 s; then lights turn green and the lane clears.
    """
    for scenario in scenarios:
        if scenario not in SCENARIOS:
            raise InputError("--scenario", f"{scenario!r} is unknown", suggest(scenario, SCENARIOS))
    scenarios = scenarios or SCENARIOS
    return [
        _route(seed * _SEEDS_APART + number // len(scenarios), scenarios[number % len(scenarios)])
        for number in range(count or len(scenarios))
    ]


class _Cameras:
    def __init__(self, drive: SyntheticDrive) -> None:
        self._drive, self._bodies = drive, [actor.body for actor in drive.actors.values()]
        self._ground = cache(partial(cameras.ground, drive.road, drive.signal))
        self._figure = cache(partial(cameras.figure, is_braking=False))

    def photograph(self, tick: int, ego: Ego, actors: list[ActorState]) -> list[CameraFrame]:
        t_s, road, eye = round(tick * world.TICK_S, 3), self._drive.road, _axle_of(ego)
        things = [(self._figure(self._bodies[a.id]), np.array([a.x_m, a.y_m, a.yaw_rad])) for a in actors]
        if light := _light(self._drive.signal, t_s):
            pole = np.append(
                road.world_xy(light.along_m + 6, road.near_kerb_m), road.heading_rad(light.along_m)
            )
            things.append((cameras.traffic_light(is_red=light.state != "green"), pole))
        things.sort(key=lambda thing: math.dist(thing[1][:2], eye[:2]), reverse=True)
        everything = sum((mesh.placed(pose) for mesh, pose in things), self._ground())
        seen = everything.placed(np.append(into_frame((0, 0), eye[:2], eye[2]), -eye[2]))
        return [
            CameraFrame(m.channel.lower(), t_s, "image/jpeg", cameras.photograph(seen, m))
            for m in cameras.CAMERAS
        ]


def _axle_of(ego: Ego) -> Floats:
    """Return the x, y and yaw of the ego's rear axle."""
    cos, sin = math.cos(ego.yaw_rad), math.sin(ego.yaw_rad)
    return np.array([ego.x_m - _AXLE_TO_CENTRE_M * cos, ego.y_m - _AXLE_TO_CENTRE_M * sin, ego.yaw_rad])


def _ego_yaws(drive: Drive) -> Floats:
    return np.asarray(np.arctan2(drive.ego_headings[:, 1], drive.ego_headings[:, 0]))


def _course(drive: Drive) -> Course:
    """Logs hold no speed limit: it is the ego's top speed, rounded up to 10 km/h."""
    yaws = _ego_yaws(drive)
    path = DrivenPath.through(drive.ego_positions_m[:, :2], yaws[0], yaws[-1])
    limit_kmh = max(math.ceil(np.nan_to_num(drive.ego_speeds_mps).max() * 0.36) * 10, _LOWEST_LIMIT_KMH)
    return Course(path, path.driven_m - _FINISH_EARLY_M, limit_kmh / 3.6)


def _logged_scene(drive: Drive, source: LogSource) -> _ReplayScene:
    times_s = np.arange(0, drive.times_s[-1] + _COASTING_S + 2 * TICK_S, TICK_S)
    boxes = drive.boxes
    tracks = [_track(drive, np.flatnonzero(boxes.tracks == n), times_s) for n in np.unique(boxes.tracks)]
    speed_mps = next((speed for speed in drive.ego_speeds_mps.tolist() if not math.isnan(speed)), 0.0)
    start = ego_at(drive.ego_positions_m[0, :2], float(_ego_yaws(drive)[0]), speed_mps)
    return _ReplayScene(_course(drive), start, tracks, partial(_logged_frames, drive, source))


def _track(drive: Drive, rows: Whole, times_s: Floats) -> _ReplayTrack:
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
    return _ReplayTrack(agent_class(boxes.categories[rows[0]]), length_m, width_m, poses)


def _logged_frames(
    drive: Drive, source: LogSource, tick: int, ego: Ego, _: list[ActorState]
) -> list[CameraFrame]:
    """The latest keyframe's, while the ego is about where the logged one was. Else they would mislead."""
    t_s, pose = tick * TICK_S, _axle_of(ego)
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
        CameraFrame(camera, taken_s, mimetypes.guess_type(file)[0] or "image/jpeg", file.read_bytes())
        for camera, file in files.items()
        if file.is_file()
    ]


def _route(seed: int, scenario: str) -> Route:
    return Route(
        "a replay of synthetic scenes",
        f"synthetic-{seed:04d}-{scenario.replace('_', '-')}",
        scenario.title().replace("_", ""),
        "synthetic",
        VERSION,
        lambda: Replay(_synthetic_scene(seed, scenario)),
    )


@lru_cache(maxsize=1)
def _synthetic_scene(seed: int, scenario: str) -> _ReplayScene:
    drive = generate(seed, scenario)
    road, limit_mps = drive.road, drive.driver.cruise_mps
    finish_m = limit_mps * _ROUTE_S
    points = road.world_xy(np.arange(0, finish_m + 60, 5.0), 0.0)
    inner_lanes = (road.lanes - 1, 0) if road.drives_on_right else (0, road.lanes - 1)
    course = Course(
        DrivenPath.through(points, road.yaw_rad, None), finish_m, limit_mps, *inner_lanes, world.LANE_M
    )
    tracks = [
        _ReplayTrack(
            agent_class(a.body.category), a.body.length_m, a.body.width_m, _poses(a, road, limit_mps)
        )
        for a in drive.actors.values()
    ]
    start = ego_at(points[0], road.yaw_rad, limit_mps)
    return _ReplayScene(course, start, tracks, _Cameras(drive).photograph, partial(_light, drive.signal))


def _poses(actor: world.ScriptedActor, road: world.Road, limit_mps: float) -> Floats:
    forward_mps, sideways_mps = (np.full_like(_AFTER_S, speeds[-1]) for speeds in actor.velocity_mps)
    is_in_traffic = -world.LANE_M / 2 < actor.across_m[-1] < road.oncoming_lane_m - world.LANE_M / 2
    if is_in_traffic and not (actor.body.is_pedestrian or actor.body.is_bicycle):
        top_mps = max(forward_mps[0], _TRAFFIC_SHARE_OF_LIMIT * limit_mps)
        forward_mps = np.minimum(forward_mps + _MOVING_OFF_MPS2 * _AFTER_S, top_mps)
        sideways_mps *= 0
    along_m, across_m = (
        np.append(scripted, scripted[-1] + np.cumsum(speeds) * world.TICK_S)
        for scripted, speeds in ((actor.along_m, forward_mps), (actor.across_m, sideways_mps))
    )
    across_m = np.clip(across_m, road.near_kerb_m - world.PAVEMENT_M, road.far_kerb_m + world.PAVEMENT_M)
    turned_rad = np.pad(actor.turned_rad, (0, len(_AFTER_S)), mode="edge")
    return np.column_stack([road.world_xy(along_m, across_m), road.heading_rad(along_m, turned_rad)])


def _light(signal: world.TrafficLight | None, t_s: float) -> Light | None:
    if signal is None:
        return None
    if not signal.red_from_s - _AMBER_S <= t_s <= world.TIMES_S[-1]:
        return Light(signal.stop_line_m, "green")
    # One that the script turns red at once stays amber for long enough to stop.
    return Light(signal.stop_line_m, "red" if t_s >= max(signal.red_from_s, _AMBER_S) else "amber")
