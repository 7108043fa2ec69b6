"""Where the points between a Driving Score and 100 went."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from drivebench_pipeline.closed_loop.routes.summaries import Runs, weight_of
from drivebench_pipeline.domain.route_summaries import RouteLoss
from drivebench_pipeline.domain.routes import Infraction, RouteRun


def losses(runs: Runs, infractions: Sequence[Infraction]) -> list[RouteLoss]:
    events = defaultdict(list)
    for event in infractions:
        if event.factor < 1:
            events[event.run_key].append(event)
    lost, whole = defaultdict(list), weight_of(runs)
    for run in runs:
        for cause, points in _causes(run, events[run.run_key]):
            lost[run.scenario_type, cause].append(points * run.weight / whole)
    return [
        RouteLoss(scenario_type=kind, cause=cause, n_events=len(points), points_lost=math.fsum(points))
        for (kind, cause), points in lost.items()
    ]


def _causes(run: RouteRun, events: Sequence[Infraction]) -> Iterator[tuple[str, float]]:
    if not run.is_present:
        yield "missing", 100
        return
    if run.unfinished_because:
        yield f"unfinished: {run.unfinished_because}", 100 - run.completion_percent
    penalised = math.fsum(event.points_lost for event in events)
    unexplained = run.recomputed_score - run.driving_score
    if run.scores_disagree and unexplained:
        yield "stored score", unexplained
    # What is left of the difference is the messages' rounding, which belongs to the events.
    scale = 1 + unexplained / penalised if penalised and not run.scores_disagree else 1
    for event in events:
        yield event.kind, event.points_lost * scale
