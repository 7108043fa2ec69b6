"""A run as Bench2Drive's telemetry, with Drive My Way's fields. CARLA's y axis is ours reversed."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from drivebench_pipeline.closed_loop.rollouts.interface import Actor, Control, Course
from drivebench_pipeline.closed_loop.rollouts.moments import Moment

LOGGED_EVERY = 5
"""PDD keeps every fifth tick. Other actors are listed only on those, which keeps files small."""
_HALF_HEIGHT_M = 0.75


def telemetry_of(course: Course, moments: Sequence[Moment], every: int = 1) -> dict[str, Any]:
    changes = accumulate((one.lane != other.lane for one, other in pairwise(moments)), initial=0)
    return {
        str(moment.step): _tick(course, moment) | {"lane_change_count": int(n_changes)}
        for moment, n_changes in zip(moments, changes, strict=True)
        if moment.step % every == 0
    }


def controls_of(controls: Sequence[Control]) -> dict[str, Any]:
    """PDD's `metrics.json`."""
    fixed = {"gear": 1, "hand_brake": False, "reverse": False}
    rounded = (dict(zip(Control._fields, _rounded(*control), strict=True)) for control in controls)
    return {"records": [{"control": {"step": step} | pedals | fixed} for step, pedals in enumerate(rounded)]}


def _tick(course: Course, moment: Moment) -> dict[str, Any]:
    ego, forward_mps2 = moment.ego, moment.acceleration_mps2
    cos, sin = math.cos(ego.yaw_rad), -math.sin(ego.yaw_rad)
    right_mps2 = -ego.speed_mps * moment.yaw_rate_rps
    tick = {
        "acceleration": _rounded(
            forward_mps2 * cos - right_mps2 * sin, forward_mps2 * sin + right_mps2 * cos, 0
        ),
        "angular_velocity": _rounded(0, 0, -math.degrees(moment.yaw_rate_rps)),
        "forward_vector": _rounded(cos, sin, 0),
        "right_vector": _rounded(-sin, cos, 0),
        "location": _rounded(ego.x_m, -ego.y_m, 0),
        "rotation": _rounded(0, 0, _yaw_deg(ego.yaw_rad)),
        "velocity": _rounded(ego.speed_mps * cos, ego.speed_mps * sin, 0),
        "speed": round(ego.speed_mps, 4),
        "speed_limit": round(course.speed_limit_mps * 3.6, 4),
        "bounding_box_extent": [ego.length_m / 2, ego.width_m / 2, _HALF_HEIGHT_M],
        "lane_info": {
            "lane_id": moment.lane - course.lanes_left - 1,
            "lane_type": "Driving",
            "lane_width": course.lane_width_m,
            "is_junction": False,
        },
        "distance_to_front_vehicle": -1 if moment.headway_m is None else round(moment.headway_m, 4),
    }
    if moment.step % LOGGED_EVERY == 0:
        tick["other_vehicles"] = [_other(actor) for actor in moment.actors if actor.is_vehicle]
        tick["walkers"] = [_other(actor) for actor in moment.actors if actor.kind == "pedestrian"]
    return tick


def _other(actor: Actor) -> dict[str, Any]:
    return {
        "id": actor.id,
        "type": actor.kind,
        "location": [round(actor.x_m, 2), round(-actor.y_m, 2), 0],
        "rotation": [0, 0, round(_yaw_deg(actor.yaw_rad), 1)],
        "extent": [round(actor.length_m / 2, 2), round(actor.width_m / 2, 2), _HALF_HEIGHT_M],
        "speed": round(math.hypot(actor.vx_mps, actor.vy_mps), 2),
    }


def _yaw_deg(yaw_rad: float) -> float:
    return -math.degrees(math.remainder(yaw_rad, math.tau))


def _rounded(first: float, second: float, third: float) -> list[float]:
    return [round(first, 4), round(second, 4), round(third, 4)]
