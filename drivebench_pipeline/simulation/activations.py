"""The one small, plausible change that might make an idle agent matter."""

from drivebench_pipeline.domain.records import Agent
from drivebench_pipeline.simulation.actions import Brake, Change, EnterPath, SpeedUp
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, NOW, STANDING_MPS
from drivebench_pipeline.simulation.simulator import Simulator

_WITHIN_REACH_M = 4.5
_NEXT_LANE_M = 2.8
_KERBSIDE_M = 2.0
_ROW_OF_PARKED, _ROW_REACH_M, _ROW_WIDTH_M = 3, 15.0, 2.0
_UNATTENDED = ("without_rider", "sitting", "lying")


def activation_of(simulator: Simulator, agent: Agent) -> Change | None:
    """None for whatever is behind, far off, oncoming, unattended or one of a row of parked cars."""
    body, attribute = simulator.bodies[agent.label], agent.attribute or ""
    clearance_m, moving = body.clearance_m[NOW], body.speed_mps[NOW] >= STANDING_MPS
    if body.along_m[NOW] < simulator.ego.along_m[NOW] + EGO_FRONT_M or clearance_m > _WITHIN_REACH_M:
        return None
    if body.agent_class in ("obstacle", "trailer") or any(word in attribute for word in _UNATTENDED):
        return None
    conflict = simulator.conflicts.get(agent.label)
    if conflict and conflict.until_s[NOW] == 0:
        return Brake(agent.label) if moving else None
    if not body.is_vehicle:
        return EnterPath(agent.label)
    parked = "parked" in attribute or (not attribute and body.is_static)
    if parked and (clearance_m > _KERBSIDE_M or _in_parked_row(simulator, body)):
        return None
    if body.heads_our_way(NOW):
        return EnterPath(agent.label) if clearance_m <= _NEXT_LANE_M else None
    if parked or not body.faces_path(NOW):
        return None
    return SpeedUp(agent.label) if moving else EnterPath(agent.label)


def _in_parked_row(simulator: Simulator, body: Body) -> bool:
    row = [
        other
        for other in simulator.bodies.values()
        if other.is_vehicle
        and other.is_static
        and abs(other.along_m[NOW] - body.along_m[NOW]) < _ROW_REACH_M
        and abs(other.left_m[NOW] - body.left_m[NOW]) < _ROW_WIDTH_M
    ]
    return len(row) >= _ROW_OF_PARKED
