"""A run's tracks at 4 Hz, small enough to keep and to put in a report. The world's frame is right-handed.

A frame is `[t_s, speed_mps, ego, others]`. A box is `[x_m, y_m, yaw_rad, length_m, width_m]`, and each of
the others adds its id and whether the fault hid it.
"""

import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from drivebench_pipeline.closed_loop.rollouts.interface import Actor, Ego
from drivebench_pipeline.closed_loop.rollouts.rollout import Rollout
from drivebench_pipeline.closed_loop.telemetry import Telemetry
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json

Playback = dict[str, Any]
_EVERY = 5
_RANGE_M = 45.0
_ROAD_SPACING_M = 4.0
_CAR_M = (4.9, 2.1)


def read_playback(path: Path) -> Playback:
    """It is named after its content, so damage shows."""
    content: Playback = read_json(path)
    try:
        is_whole = fingerprint(content) == path.stem
    except TypeError:
        is_whole = False
    if not is_whole:
        raise InputError(path, "has been changed", "Copy the recording's whole folder again.")
    return content


def of_rollout(run: Rollout, hidden: Mapping[int, Collection[int]]) -> Playback:
    """`hidden` holds ids by step, for the steps at which the policy was asked."""
    frames, course, unseen = [], run.course, hidden.get(0, ())
    for moment in run.moments:
        unseen = hidden.get(moment.step, unseen)
        if moment.step % _EVERY == 0 or moment is run.moments[-1]:
            near = (a for a in moment.actors if math.dist(a[2:4], moment.ego[:2]) <= _RANGE_M)
            others = [[*_box(actor), actor.id, int(actor.id in unseen)] for actor in near]
            frames.append([moment.t_s, round(float(moment.ego.speed_mps), 1), _box(moment.ego), others])
    points = course.path.point(np.arange(-_RANGE_M / 2, course.finish_m + _RANGE_M, _ROAD_SPACING_M))
    lanes = list(range(-course.lanes_right, course.lanes_left + 1))
    road = {"road": points.round(2).tolist(), "lanes": lanes, "lane_width_m": float(course.lane_width_m)}
    return {"frames": frames} | road


def _box(body: Actor | Ego) -> list[float]:
    return [round(float(v), 2) for v in (body.x_m, body.y_m, body.yaw_rad, body.length_m, body.width_m)]


def of_telemetry(telemetry: Telemetry) -> Playback | None:
    """None without locations. Other actors are shown where the ticks list them."""
    frames, due = [], -math.inf
    columns = telemetry.steps, telemetry.vectors("location"), telemetry.forward, telemetry.speed_mps
    for index, (step, place, forward, speed) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
        if (step >= due or index == len(telemetry) - 1) and math.isfinite(place[0] + place[1]):
            tick, due = telemetry.ticks[index], step + _EVERY
            ego = [round(v, 2) for v in (place[0], -place[1], -math.atan2(forward[1], forward[0]), *_CAR_M)]
            lists = [tick[name] for name in ("other_vehicles", "walkers") if isinstance(tick.get(name), list)]
            others = list(filter(None, (_logged(other) for listed in lists for other in listed)))
            t_s = round(float(telemetry.times_s[index] - telemetry.times_s[0]), 2)
            frames.append([t_s, round(speed, 1) if math.isfinite(speed) else 0, ego, others])
    return {"frames": frames} if frames else None


def _logged(other: Any) -> list[Any] | None:
    try:
        (x_m, y_m), (length_m, width_m) = other["location"][:2], (2 * half for half in other["extent"][:2])
        box = [
            round(float(v), 2) for v in (x_m, -y_m, -math.radians(other["rotation"][2]), length_m, width_m)
        ]
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return [*box, str(other.get("id")), 0] if math.isfinite(sum(box)) else None
