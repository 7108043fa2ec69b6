"""The protocol in which the first collision ends the route, under both of its published readings."""

from collections.abc import Sequence

import numpy as np

from drivebench_pipeline.closed_loop.routes import Bench2DriveEntry, rules
from drivebench_pipeline.closed_loop.routes.result_files import RouteRecord
from drivebench_pipeline.closed_loop.routes.tables import RouteProtocol
from drivebench_pipeline.closed_loop.telemetry import Telemetry
from drivebench_pipeline.domain.geometry import Floats


def protocol_of(records: Sequence[RouteRecord]) -> RouteProtocol:
    """Tell the protocol: as the records say, else `first_collision` if every collision ended its route."""
    if said := {record.protocol for record in records if record.protocol}:
        return "first_collision" if said == {"first_collision"} else "standard"
    ended = [record.status == rules.FAILED and n == 1 for record in records if (n := n_collisions(record))]
    return "first_collision" if ended and all(ended) else "standard"


def n_collisions(record: RouteRecord) -> int:
    """Count a run's collisions of every kind."""
    return rules.count_events(record.infractions, rules.COLLISIONS)


def score_at_impact(record: RouteRecord, protocol: RouteProtocol) -> tuple[float, bool]:
    """Completion at the first impact × penalty, and whether that is only an upper bound.

    Events carry no time. So for a run that went on, the bound supposes that its mildest collision came first
    and at the end of what it drove, and that every other event came after.
    """
    if not n_collisions(record) or (protocol == "first_collision" and record.status == rules.FAILED):
        return record.scores.score_composed, False
    mildest = max(rules.FACTORS[kind] for kind in rules.COLLISIONS if record.infractions.get(kind))
    return record.scores.score_route * mildest, True


def score_without_violation(record: RouteRecord) -> float:
    """A run's score before safety weights, or zero after any event that carries a penalty."""
    violated = rules.count_events(record.infractions, (*rules.FACTORS, rules.OFF_LANES))
    return 0 if violated else record.scores.score_composed


def safety_weight(telemetry: Telemetry, entry: Bench2DriveEntry) -> float | None:
    """The mean of the per-step weights. None unless every step has one from 0 to 1."""
    if entry.safety_weights == "logged":
        weights = telemetry.numbers("safety_weight")
    else:
        weights = np.minimum(_time_to_collision_s(telemetry) / entry.safe_time_to_collision_s, 1)
    return float(weights.mean()) if len(weights) and ((weights >= 0) & (weights <= 1)).all() else None


def _time_to_collision_s(telemetry: Telemetry) -> Floats:
    """Infinite without a leader or while the gap does not shrink; NaN where the distance is not logged."""
    headway_m = telemetry.headway_m
    closing_mps = np.zeros(len(telemetry))
    # A nearer vehicle that cuts in makes the distance jump. The ego cannot close in faster than it drives.
    closing_mps[1:] = np.minimum(-np.diff(headway_m) / np.diff(telemetry.times_s), telemetry.speed_mps[1:])
    gap_m = np.maximum(telemetry.gap_m, 0)
    times_s = np.divide(gap_m, closing_mps, out=np.full(len(gap_m), np.inf), where=closing_mps > 0)
    return np.where(np.isnan(telemetry.numbers("distance_to_front_vehicle")), np.nan, times_s)
