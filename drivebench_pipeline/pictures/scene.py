"""Where road users and paths are at one time: on the ground, and as a camera sees them.

Everything is in the frame of the ego at T=0. What reaches behind a camera is cut there, not dropped.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivebench_pipeline.domain.geometry import (
    NEAREST_DEPTH_M,
    Floats,
    box_corners,
    cuboid_corners,
    into_frame,
    project,
    rotation_matrix,
)
from drivebench_pipeline.domain.graphs import EGO_ID
from drivebench_pipeline.domain.questions import CfTrajectory, Frame, Intervention, Waypoint
from drivebench_pipeline.domain.records import (
    HISTORY_TIMES_S,
    SLOTS,
    Agent,
    Box,
    Camera,
    Record,
    Sample,
    State,
    Track,
)
from drivebench_pipeline.pictures.labels import Rect, group_of
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_LENGTH_M, EGO_WIDTH_M

SLOT_TIMES_S = dict(zip(SLOTS, (*HISTORY_TIMES_S, 0.0), strict=True))
NOW_SLOT = SLOTS[-1]
EGO_CENTRE_M = EGO_FRONT_M - EGO_LENGTH_M / 2
"""How far the ego's centre is ahead of its origin."""

_SHORTEST_HEADING_STEP_M = 0.5
_CAR_SIZE_M = (4.5, 1.9, 1.6)
_USUAL_SIZES_M = {
    "pedestrian": (0.7, 0.7, 1.75),
    "bicycle": (1.7, 0.6, 1.5),
    "motorcycle": (2.1, 0.8, 1.5),
    "obstacle": (0.5, 0.5, 1.0),
    "bus": (11.0, 2.9, 3.4),
    "truck": (6.9, 2.5, 2.8),
    "trailer": (10.0, 2.8, 3.6),
    "construction": (6.4, 2.8, 3.1),
}

TimedPoint = tuple[float, float, float]
"""Seconds from T=0, and x and y in metres."""

_EDGES = np.array(
    [edge for i in range(4) for edge in [(i, (i + 1) % 4), (i + 4, (i + 1) % 4 + 4), (i, i + 4)]]
)
_SMALLEST_PX = 3


@dataclass(frozen=True)
class Footprint:
    """A road user's box on the ground."""

    label: str
    group: str
    x_m: float
    y_m: float
    yaw_rad: float
    length_m: float
    width_m: float
    speed_mps: float | None

    @property
    def corners(self) -> Floats:
        return box_corners(self.x_m, self.y_m, self.yaw_rad, self.length_m, self.width_m)


@dataclass(frozen=True)
class Solid:
    """A road user's box in three dimensions."""

    label: str
    group: str
    box: Box


def size_m(track: Track) -> tuple[float, float, float]:
    """Length, width and height. A release has none, so its class's usual ones stand in."""
    length, width, height = _USUAL_SIZES_M.get(track.agent_class, _CAR_SIZE_M)
    return track.length_m or length, track.width_m or width, track.height_m or height


def sizes_are_assumed(sample: Sample) -> bool:
    """Whether any agent is drawn with its class's usual size."""
    return any(agent.length_m is None for agent in sample.agents)


def states_of(agent: Agent) -> list[State]:
    """List an agent's states from its first annotation to its last, each with a heading."""
    now = State(t_s=0, x_m=agent.x_m, y_m=agent.y_m, yaw_rad=agent.yaw_rad, speed_mps=agent.speed_mps)
    return [
        state.model_copy(update={"yaw_rad": agent.yaw_rad}) if state.yaw_rad is None else state
        for state in (*agent.history, now, *agent.future)
    ]


def ego_states(record: Record) -> list[State]:
    """List the ego's states, each with a heading. A release logs none, so there the steps give it."""
    now = State(t_s=0, x_m=0, y_m=0, yaw_rad=0, speed_mps=record.ego_speed_mps)
    path = [*record.history, now, *record.future]
    states = []
    for index, state in enumerate(path):
        if state.yaw_rad is None:
            start, end = path[index : index + 2] if index + 1 < len(path) else path[-2:]
            forward_m, left_m = end.x_m - start.x_m, end.y_m - start.y_m
            moved = forward_m > 0 and math.hypot(forward_m, left_m) >= _SHORTEST_HEADING_STEP_M
            state = state.model_copy(update={"yaw_rad": math.atan2(left_m, forward_m) if moved else 0.0})
        states.append(state)
    return states


def footprints_at(sample: Sample, t_s: float) -> list[Footprint]:
    """The ego, then each agent that is annotated at this time, nearest first."""
    ego = [
        Footprint(
            EGO_ID,
            EGO_ID,
            round(s.x_m + EGO_CENTRE_M * math.cos(s.yaw_rad or 0), 3),
            round(s.y_m + EGO_CENTRE_M * math.sin(s.yaw_rad or 0), 3),
            round(s.yaw_rad or 0, 4),
            EGO_LENGTH_M,
            EGO_WIDTH_M,
            s.speed_mps,
        )
        for s in ego_states(sample.record)
        if s.t_s == t_s
    ]
    return ego + [
        Footprint(a.label, group_of(a.agent_class), s.x_m, s.y_m, s.yaw_rad or 0, *size_m(a)[:2], s.speed_mps)
        for a in _nearest_first(sample)
        for s in states_of(a)
        if s.t_s == t_s
    ]


def solids_at(sample: Sample, slot: str) -> list[Solid]:
    """The agents that a camera could see in this slot, nearest first."""
    return [
        Solid(agent.label, group_of(agent.agent_class), box)
        for agent in _nearest_first(sample)
        for box in agent.boxes or [upright_box(agent, sample.record.ground_z_m)]
        if box.slot == slot and not box.hidden
    ]


def upright_box(agent: Agent, ground_z_m: float) -> Box:
    """Make an agent's T=0 box from its pose, where it has no annotated one."""
    length_m, width_m, height_m = size_m(agent)
    return Box(
        slot=NOW_SLOT,
        x_m=agent.x_m,
        y_m=agent.y_m,
        z_m=ground_z_m + height_m / 2 if agent.z_m is None else agent.z_m,
        rotation_wxyz=[round(math.cos(agent.yaw_rad / 2), 6), 0, 0, round(math.sin(agent.yaw_rad / 2), 6)],
        length_m=length_m,
        width_m=width_m,
        height_m=height_m,
    )


@dataclass(frozen=True)
class Overlay:
    """One intervention: what it acts on, and the ego's paths by their name in the palette."""

    title: str
    targets: tuple[str, ...]
    paths: dict[str, list[TimedPoint]]


def path_from(record: Record, frame: Frame, waypoints: Sequence[Waypoint]) -> list[TimedPoint]:
    """Waypoints with the pose that they start from. Empty where the log lacks that pose."""
    start_s = HISTORY_TIMES_S[0] if frame == "T=-1.5" else 0.0
    start = next((state for state in ego_states(record) if state.t_s == start_s), None)
    if start is None:
        return []
    own = np.array([(0, 0, 0), *((p.t_s, p.x_m, p.y_m) for p in waypoints if p.t_s > 0)], dtype=float)
    points = into_frame(own[:, 1:], (0, 0), -(start.yaw_rad or 0)) + np.array([start.x_m, start.y_m])
    return [(start_s + t_s, x, y) for t_s, (x, y) in zip(own[:, 0].tolist(), points.tolist(), strict=True)]


def logged_path(record: Record, from_s: float, until_s: float) -> list[TimedPoint]:
    """Return the ego's logged path between two times."""
    return [(s.t_s, s.x_m, s.y_m) for s in ego_states(record) if from_s <= s.t_s <= until_s]


def targets_of(intervention: Intervention | None) -> tuple[str, ...]:
    """List the labels of what an intervention acts on."""
    if intervention is None:
        return ()
    named: Iterable[str | None] = [intervention.target_entity_id]
    return tuple(filter(None, intervention.simulated.labels if intervention.simulated else named))


def overlay_of(record: Record, trajectory: CfTrajectory) -> Overlay:
    """Make a trajectory's overlay. Both paths cover the same time, so that their lengths can be compared."""
    path, change = path_from(record, trajectory.frame, trajectory.waypoints), trajectory.intervention
    logged = logged_path(record, path[0][0], path[-1][0]) if path else []
    title = f"{trajectory.question_id}: {(change and change.operation_detail) or 'counterfactual'}"
    return Overlay(title, targets_of(change), {"logged": logged, "counterfactual": path})


def corners_of(boxes: Sequence[Box]) -> Floats:
    """The boxes' (n, 8, 3) corners: the front face, then the rear."""
    values = [(b.x_m, b.y_m, b.z_m, b.length_m, b.width_m, b.height_m, *b.rotation_wxyz) for b in boxes]
    centres_m, sizes_m, quaternions = np.split(np.reshape(values, (-1, 10)), [3, 6], axis=1)
    return cuboid_corners(centres_m, rotation_matrix(quaternions), sizes_m)


def box_edges(boxes: Sequence[Box]) -> list[Floats]:
    """Each box's (12, 2, 3) segments."""
    return list(corners_of(boxes)[:, _EDGES])


def on_ground(points_xy: ArrayLike, ground_z_m: float) -> Floats:
    """Put points in the plane at the ground's height."""
    points = np.asarray(points_xy, dtype=float).reshape(-1, 2)
    return np.column_stack([points, np.full(len(points), ground_z_m)])


def steps_of(points_xyz: Floats) -> Floats:
    """A path as (n, 2, 3) segments."""
    return np.stack([points_xyz[:-1], points_xyz[1:]], axis=1)


def in_view(shapes: Sequence[Floats], camera: Camera) -> dict[int, Floats]:
    """By index, the (n, 2, 2) pixels of what the image holds of each shape's segments."""
    if not shapes:
        return {}
    cut, kept = _cut(np.concatenate(shapes), camera)
    owners = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])[kept]
    indices, starts = np.unique(owners, return_index=True)
    return dict(zip(indices.tolist(), np.split(project(cut, camera), starts[1:]), strict=False))


def rect_around(segments_px: Floats) -> Rect | None:
    """Return the rectangle around segments, or None if it is too small to see."""
    ends = segments_px.reshape(-1, 2)
    (left, top), (right, bottom) = ends.min(axis=0).tolist(), ends.max(axis=0).tolist()
    return (left, top, right, bottom) if min(right - left, bottom - top) >= _SMALLEST_PX else None


def joined(segments_px: Iterable[Floats]) -> list[Floats]:
    """Each unbroken stretch of a path's segments, as points."""
    runs: list[list[Floats]] = []
    for start, end in segments_px:
        if runs and np.allclose(runs[-1][-1], start, atol=0.01):
            runs[-1].append(end)
        else:
            runs.append([start, end])
    return [np.array(run) for run in runs]


def _nearest_first(sample: Sample) -> list[Agent]:
    return sorted(sample.agents, key=lambda agent: (agent.x_m**2 + agent.y_m**2, agent.label))


def _cut(segments: Floats, camera: Camera) -> tuple[Floats, NDArray[np.bool_]]:
    """Clip segments by the five planes that bound the camera's view, and say which remain."""
    seen = segments @ np.array(camera.rotation).T + np.array(camera.translation_m)
    u, v, depth = np.moveaxis(seen @ np.array(camera.intrinsic).T, -1, 0)
    sides = [u, camera.width_px * depth - u, v, camera.height_px * depth - v]
    start, end = np.moveaxis(np.stack([*sides, seen[..., 2] - 2 * NEAREST_DEPTH_M]), -1, 0)
    crossing = start / np.where(start == end, 1, start - end)
    first, last = np.where(start < 0, crossing, 0).max(axis=0), np.where(end < 0, crossing, 1).min(axis=0)
    kept = (first < last) & ~((start < 0) & (end < 0)).any(axis=0)
    shares = np.stack([first, last], axis=1)[kept, :, None]
    return np.asarray(segments[kept, :1] + shares * np.diff(segments[kept], axis=1)), kept
