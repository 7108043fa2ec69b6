"""A sample's state up to T=0 in words. It holds no coordinate, so a model must look at the pictures."""

import math
from bisect import bisect

from drivebench_pipeline.domain.graph_rules import speed_band, trend_of, turn_of
from drivebench_pipeline.domain.graphs import EgoState
from drivebench_pipeline.domain.records import Agent, Record, Sample, State

_IN_LINE_M = 1.5
_DISTANCE_CUTS_M = (5, 15, 30, 50)
_DISTANCES = ("very close", "close", "at middle distance", "far", "very far")
_BEARINGS = (
    *("ahead", "ahead on the left", "to the left", "behind on the left"),
    *("behind", "behind on the right", "to the right", "ahead on the right"),
)
_HEADINGS = ("the ego's way", "across to the left", "against the ego", "across to the right")
_TRENDS = {"constant": "at a steady pace", "accelerating": "speeding up", "decelerating": "slowing down"}


def ego_state(record: Record) -> EgoState:
    """What the log says of the last 1.5 s, so that no author has to guess it."""
    speed_mps, oldest = record.ego_speed_mps, next(iter(record.history), None)
    turn_rad = None if oldest is None or oldest.yaw_rad is None else -oldest.yaw_rad
    return EgoState(
        speed=None if speed_mps is None else speed_band(speed_mps),
        speed_mps=None if speed_mps is None else round(speed_mps, 3),
        inferred_acceleration=_trend(record.history, speed_mps),
        inferred_heading_change=None if turn_rad is None else turn_of(turn_rad),
    )


def ego_words(record: Record) -> str:
    state = ego_state(record)
    turn = (state.inferred_heading_change or "").replace("straight", "going straight").replace("_", " ")
    pace = _pace(record.history, record.ego_speed_mps)
    return f"{pace}, {turn}" if turn and state.speed != "stopped" else pace


def agent_lines(sample: Sample) -> list[str]:
    """Every annotated road user by its label, the nearest first."""
    agents = sorted(sample.agents, key=lambda agent: (math.hypot(agent.x_m, agent.y_m), agent.label))
    return [f"{agent.label} ({agent.category}): {_agent_words(agent)}" for agent in agents]


def _agent_words(agent: Agent) -> str:
    distance = _DISTANCES[bisect(_DISTANCE_CUTS_M, math.hypot(agent.x_m, agent.y_m))]
    bearing = _sector(math.atan2(agent.y_m, agent.x_m), _BEARINGS)
    if bearing in ("ahead", "behind") and abs(agent.y_m) > _IN_LINE_M:
        bearing += f" and a little to the {'left' if agent.y_m > 0 else 'right'}"
    facing = f"facing {_sector(agent.yaw_rad, _HEADINGS)}"
    return f"{distance}, {bearing}; {facing}; {_pace(agent.history, agent.speed_mps)}"


def _sector(angle_rad: float, names: tuple[str, ...]) -> str:
    return names[round(angle_rad / math.tau * len(names)) % len(names)]


def _pace(history: list[State], speed_mps: float | None) -> str:
    if speed_mps is None:
        return "speed unknown"
    band, trend = speed_band(speed_mps), _trend(history, speed_mps)
    if band == "stopped":
        return "has just stopped" if trend == "decelerating" else "standing still"
    return f"{band} speed" + (f", {_TRENDS[trend]}" if trend else "")


def _trend(history: list[State], speed_mps: float | None) -> str | None:
    earlier_mps = next((state.speed_mps for state in history if state.speed_mps is not None), None)
    if speed_mps is None or earlier_mps is None:
        return None
    return trend_of(speed_mps - earlier_mps)
