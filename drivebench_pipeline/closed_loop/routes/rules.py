"""Bench2Drive's rules for one run, as pure functions of its status and infraction lists."""

import math
import re
from collections.abc import Mapping, Sequence

Infractions = Mapping[str, Sequence[str]]
"""For each kind, one message per event."""

COLLISIONS = ("collisions_pedestrian", "collisions_vehicle", "collisions_layout")
OFF_LANES = "outside_route_lanes"
SPEED_CHECKS = "min_speed_infractions"
FACTORS = {
    "collisions_pedestrian": 0.5,
    "collisions_vehicle": 0.6,
    "collisions_layout": 0.65,
    "red_light": 0.7,
    "scenario_timeouts": 0.7,
    "yield_emergency_vehicle_infractions": 0.7,
    "stop_infraction": 0.8,
}
KINDS = (*FACTORS, OFF_LANES, SPEED_CHECKS, "route_dev", "vehicle_blocked", "route_timeout")
FINISHED = ("Completed", "Perfect")
FAILED = "Failed"
"""Without a reason after it, the status of a route that its first collision ended."""
FASTEST_COUNTED_PERCENT = 1000

_CRASHES = ("Agent crashed", "Simulation crashed", "Agent couldn't be set up", "Agent's sensors were invalid")
_STATUS_WORDS = (*FINISHED, FAILED, "Started", *_CRASHES)
_STATUS_WORD = re.compile(rf"(?:^|(?<= - ))(?:{'|'.join(f'({words})' for words in _STATUS_WORDS)})\b", re.I)
_PERCENT = re.compile(r"(?<![\d.])(-?\d{1,20}(?:\.\d{1,20})?(?:e[-+]?\d\d?)?) ?%")


def usual_status(written: str) -> str:
    """Put a status in the evaluator's letter case, wherever a rule depends on the words."""
    return _STATUS_WORD.sub(lambda words: _STATUS_WORDS[int(words.lastindex or 0) - 1], written)


def percent_in(message: str) -> float | None:
    """Read the first percentage in a message."""
    found = _PERCENT.search(message)
    return float(found[1]) if found else None


def factor(kind: str, message: str) -> float:
    """What one event multiplies the penalty by."""
    if kind == OFF_LANES:
        return min(max(1 - (percent_in(message) or 0) / 100, 0), 1)
    return FACTORS.get(kind, 1)


def penalty(infractions: Infractions) -> float:
    """The product of every event's factor."""
    return math.prod(factor(kind, text) for kind in sorted(infractions) for text in infractions[kind])


def count_events(infractions: Infractions, kinds: Sequence[str] | None = None) -> int:
    """Count events, by default of every kind but the speed checkpoints, which every run has."""
    return sum(len(infractions.get(kind, ())) for kind in kinds or infractions.keys() - {SPEED_CHECKS})


def is_success(status: str, infractions: Infractions) -> bool:
    """Whether the route was finished without an infraction."""
    return status in FINISHED and not count_events(infractions)


def is_crash(status: str) -> bool:
    """Whether software ended the run. An evaluator that is killed leaves its route as `Started`."""
    return status == "Started" or status.endswith(_CRASHES)


def speeds_percent(infractions: Infractions) -> list[float]:
    """The ego's speed against the traffic's at each checkpoint."""
    return [speed for text in infractions.get(SPEED_CHECKS, ()) if (speed := percent_in(text)) is not None]


def efficiency(infractions: Infractions) -> float | None:
    """The mean of those speeds, without the implausible ones."""
    counted = [speed for speed in speeds_percent(infractions) if speed <= FASTEST_COUNTED_PERCENT]
    return math.fsum(counted) / len(counted) if counted else None


def capped_efficiency(infractions: Infractions, completion_percent: float) -> float | None:
    """Efficiency in which speeding gains nothing, and the unfinished distance counts as standing still."""
    capped = [min(speed, 100) for speed in speeds_percent(infractions)]
    return math.fsum(capped) / len(capped) * completion_percent / 100 if capped else None


def junction_passed(
    infractions: Infractions, completion_percent: float, threshold: float | None
) -> bool | None:
    """Whether a run passed its junction. Without a threshold, only 0 and 100 % can be judged."""
    if count_events(infractions, ("red_light", "stop_infraction")):
        return False
    if threshold is not None:
        return completion_percent / 100 > threshold
    return None if 0 < completion_percent < 100 else completion_percent > 0
