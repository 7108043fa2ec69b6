"""The small, plausible changes that might make an idle agent matter."""

from dataclasses import dataclass

import numpy as np

from drivebench_pipeline.domain.records import Agent
from drivebench_pipeline.domain.sight import TWO_WHEELERS
from drivebench_pipeline.simulation.actions import Brake, Change, EnterPath, SpeedUp
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, NOW, STANDING_MPS, step_of
from drivebench_pipeline.simulation.simulator import EARLIER_S, NOW_S, Simulator

_OUTSIDE_LANE_M, _WITHIN_REACH_M = 0.3, 15.0
_CROSSWISE = 0.7
_UNATTENDED = ("without_rider", "sitting", "lying")


@dataclass(frozen=True)
class Activation:
    change: Change
    start_s: float = NOW_S


def activations_of(simulator: Simulator, agent: Agent) -> list[Activation]:
    """The likeliest first. There are none for whatever is behind, far off, oncoming or unattended."""
    body, conflict = simulator.bodies[agent.label], simulator.conflicts.get(agent.label)
    is_moving = body.speed_mps[NOW] >= STANDING_MPS
    if conflict and conflict.until_s[NOW] == 0:
        return [Activation(Brake(agent.label))] if is_moving and _is_within_reach(body, NOW) else []
    found = [
        Activation(EnterPath(agent.label), start_s)
        for start_s in (NOW_S, EARLIER_S)
        if could_enter(body, agent, step_of(start_s))
    ]
    if body.is_vehicle and is_moving and body.faces_path(NOW) and _is_within_reach(body, NOW):
        found.append(Activation(SpeedUp(agent.label)))
    return found


def could_enter(body: Body, agent: Agent, step: int) -> bool:
    """Whether it could start moving into the ego's lane at this step: no vehicle slides sideways. Graphs and
    questions both go by this, so that they agree.
    """
    if not _is_within_reach(body, step) or body.clearance_m[step] <= _OUTSIDE_LANE_M:
        return False
    is_parked_cycle = body.agent_class in TWO_WHEELERS and body.is_static and not agent.attribute
    is_unattended = is_parked_cycle or any(word in (agent.attribute or "") for word in _UNATTENDED)
    if is_unattended or body.agent_class in ("obstacle", "trailer"):
        return False
    if not body.is_vehicle or body.heads_our_way(step):
        return True
    return bool(body.speed_mps[step] < STANDING_MPS and abs(np.sin(body.turn_rad[step])) > _CROSSWISE)


def _is_within_reach(body: Body, step: int) -> bool:
    is_ahead = body.along_m[step] >= body.ego.along_m[step] + EGO_FRONT_M
    return bool(is_ahead and body.clearance_m[step] <= _WITHIN_REACH_M)
