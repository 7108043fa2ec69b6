"""Where everything is at one time, in the frame of the ego at T=0."""

import math
from dataclasses import dataclass

from drivebench_pipeline.domain.geometry import Floats, box_corners
from drivebench_pipeline.domain.graphs import EGO_ID
from drivebench_pipeline.domain.records import (
    HISTORY_TIMES_S,
    SLOTS,
    Agent,
    Box,
    Record,
    Sample,
    State,
    Track,
)
from drivebench_pipeline.pictures.palette import group_of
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


@dataclass(frozen=True)
class Footprint:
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
    label: str
    group: str
    box: Box


def size_m(track: Track) -> tuple[float, float, float]:
    """Length, width and height. A release has none, so its class's usual ones stand in."""
    length, width, height = _USUAL_SIZES_M.get(track.agent_class, _CAR_SIZE_M)
    return track.length_m or length, track.width_m or width, track.height_m or height


def sizes_are_assumed(sample: Sample) -> bool:
    return any(agent.length_m is None for agent in sample.agents)


def states_of(agent: Agent) -> list[State]:
    """From its first annotation to its last, each with a heading."""
    now = State(t_s=0, x_m=agent.x_m, y_m=agent.y_m, yaw_rad=agent.yaw_rad, speed_mps=agent.speed_mps)
    return [
        state.model_copy(update={"yaw_rad": agent.yaw_rad}) if state.yaw_rad is None else state
        for state in (*agent.history, now, *agent.future)
    ]


def ego_states(record: Record) -> list[State]:
    """A release logs no heading, so there the next step gives it, or the last one at the path's end."""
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


def _nearest_first(sample: Sample) -> list[Agent]:
    return sorted(sample.agents, key=lambda agent: (agent.x_m**2 + agent.y_m**2, agent.label))


def upright_box(agent: Agent, ground_z_m: float) -> Box:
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
