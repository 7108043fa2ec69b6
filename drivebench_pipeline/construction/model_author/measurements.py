"""The logged scene in numbers, for a model that writes a path. Everything has one origin and one clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from drivebench_pipeline.construction.interventions import PATH_HORIZON_S, START_S
from drivebench_pipeline.domain.geometry import into_frame, wrap_angle
from drivebench_pipeline.domain.questions import Frame
from drivebench_pipeline.domain.records import Sample, State, Track

_STILL_M = 0.7
_NEAR_THE_PATH_M = 12.0
_ROAD_STEP_M, _ROAD_POINTS = 5.0, 12

Timed = tuple[float, float, float]
"""Seconds, then metres forward and to the left."""


@dataclass(frozen=True)
class Measurements:
    start_speed_mps: float | None
    ego: list[Timed]
    road: list[tuple[float, float]]
    """Where the ego drove afterwards."""
    others: list[str]


def measurements(sample: Sample, frame: Frame) -> Measurements | None:
    """None if the log lacks the ego's pose at the frame's origin."""
    record = sample.record
    now = State(t_s=0, x_m=0, y_m=0, yaw_rad=0, speed_mps=record.ego_speed_mps)
    logged = [*record.history, now, *record.future]
    origin = next((state for state in logged if state.t_s == START_S[frame]), None)
    if origin is None or origin.yaw_rad is None:
        return None
    ego = _timed(logged, origin)
    later = [(s.x_m, s.y_m) for s in logged if s.t_s > origin.t_s + PATH_HORIZON_S]
    road = [ego[-1][1:]]
    for point in (_placed(xy, origin) for xy in [*later, *((p.x_m, p.y_m) for p in record.route)]):
        road += [point] if math.dist(point, road[-1]) >= _ROAD_STEP_M else []
    road = road[1 : _ROAD_POINTS + 1]

    others = []
    for agent in sorted(sample.agents, key=lambda agent: agent.label):
        present = State(t_s=0, x_m=agent.x_m, y_m=agent.y_m, yaw_rad=agent.yaw_rad)
        others.append(_line(agent.label, agent, [*agent.history, present, *agent.future], origin))
    way = [point[1:] for point in ego] + road
    for track in sorted(sample.background, key=lambda track: track.track_id or ""):
        if any(math.dist(p[1:], q) < _NEAR_THE_PATH_M for p in _timed(track.states, origin) for q in way):
            others.append(_line(f"unlabelled {track.agent_class}", track, track.states, origin))
    return Measurements(origin.speed_mps, ego, road, others)


def _line(name: str, track: Track, states: Sequence[State], origin: State) -> str:
    points = _timed(states, origin)
    first = next(state for state in states if state.t_s >= origin.t_s)
    facts = [f"{track.length_m:.1f} by {track.width_m:.1f} m"] if track.length_m and track.width_m else []
    if first.yaw_rad is not None:
        facts.append(f"heading {round(math.degrees(wrap_angle(first.yaw_rad - (origin.yaw_rad or 0))))}°")
    if len(points) > 2 and all(math.dist(point[1:], points[0][1:]) < _STILL_M for point in points):
        return f"{name} ({', '.join(facts)}): stays at {points[0][1:]}"
    return f"{name} ({', '.join(facts)}): {' '.join(map(str, points))}"


def _timed(states: Sequence[State], origin: State) -> list[Timed]:
    return [
        (state.t_s - origin.t_s, *_placed((state.x_m, state.y_m), origin))
        for state in states
        if 0 <= state.t_s - origin.t_s <= PATH_HORIZON_S
    ]


def _placed(point: tuple[float, float], origin: State) -> tuple[float, float]:
    x_m, y_m = into_frame(point, (origin.x_m, origin.y_m), origin.yaw_rad or 0)
    return round(float(x_m), 1) + 0.0, round(float(y_m), 1) + 0.0
