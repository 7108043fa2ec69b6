"""A result record as a pass or as named failed checks."""

import re

from drivebench_pipeline.audits.routes.plans import Driven, RunScores
from drivebench_pipeline.closed_loop.routes import first_collision, rules
from drivebench_pipeline.closed_loop.routes.records import Record

UNFINISHED = "route_completion"
"""Fails when a run ends early and no other check says why."""
_HIT = re.compile(r"type=([^\s,]+)(?: and id=(\d+))?")


def check_name(kind: str) -> str:
    """`collisions_vehicle` is the check `collision_vehicle`."""
    return re.sub(r"(?<=^collision)s|(?<=timeout)s$|(?<=infraction)s$", "", kind)


CHECKS = (*(check_name(kind) for kind in rules.KINDS if kind != rules.SPEED_CHECKS), UNFINISHED)


def driven_of(
    record: Record, n_changed_ticks: int, events: rules.Infractions | None = None, error: str | None = None
) -> Driven:
    """`events` are its infractions in order of time, where that is known."""
    if rules.is_crash(record.status):
        why = error or f"Its status is {record.status!r}."
        return Driven(outcome="unscored", error=why, status=record.status, n_changed_ticks=n_changed_ticks)
    events = events or record.infractions
    passed = rules.is_success(record.status, events)
    checks = sorted(check_name(kind) for kind in events if events[kind] and kind != rules.SPEED_CHECKS)
    hits = (_HIT.search(text) for kind in events if kind in rules.COLLISIONS for text in events[kind])
    hit = next(filter(None, hits), None)
    return Driven(
        outcome="passed" if passed else "failed",
        status=record.status,
        driving_score=record.scores.score_composed,
        scores=_scores(record),
        n_changed_ticks=n_changed_ticks,
        checks=checks or [UNFINISHED] * (not passed),
        actor=" ".join(filter(None, hit.groups())) if hit else None,
    )


def _scores(record: Record) -> RunScores:
    at_impact, is_bound = first_collision.score_at_impact(record, record.protocol or "standard")
    return RunScores(
        completion_percent=record.scores.score_route,
        penalty=record.scores.score_penalty,
        recomputed_score=record.scores.score_route * rules.penalty(record.infractions),
        n_infractions=rules.count_events(record.infractions),
        n_collisions=first_collision.n_collisions(record),
        first_collision_score=at_impact,
        first_collision_is_upper_bound=is_bound,
        zero_on_violation_score=first_collision.score_without_violation(record),
    )
