"""Closed-loop results, by source."""

from drivebench_pipeline.domain.route_summaries import (
    RouteAbility,
    RouteBreakdown,
    RouteComparison,
    RouteLoss,
    RouteStanding,
)
from drivebench_pipeline.domain.routes import RUN_KEY, Infraction, RouteFile, RouteRun
from drivebench_pipeline.storage.table import BY_SOURCE, Check, Table

ROUTE_FILES = Table(
    "route_files", RouteFile, "The result files that were found.", key=("path",), partition_by=BY_SOURCE
)
ROUTE_RUNS = Table(
    "route_runs",
    RouteRun,
    "A row for each run, and for each route of the suite that has none.",
    key=RUN_KEY,
    partition_by=BY_SOURCE,
    checks=(
        Check(
            "absent_scores_zero",
            "A missing or invalid run scores zero and fails.",
            lambda row: row.is_present or not (row.driving_score or row.success),
        ),
    ),
)
INFRACTIONS = Table(
    "infractions",
    Infraction,
    "Each event of the runs that count, speed checkpoints included.",
    key=(*RUN_KEY, "kind", "number"),
    partition_by=BY_SOURCE,
)
ROUTE_LEADERBOARD = Table(
    "route_leaderboard",
    RouteStanding,
    "A source's scores over its suite.",
    key=("suite",),
    partition_by=BY_SOURCE,
)
ROUTE_ABILITIES = Table(
    "route_abilities",
    RouteAbility,
    "Bench2Drive's five abilities, with their counts.",
    key=("ability", "rule"),
    partition_by=BY_SOURCE,
)
ROUTE_BREAKDOWNS = Table(
    "route_breakdowns",
    RouteBreakdown,
    "The scores by scenario type and, each on its own, by style instruction, target driver and policy.",
    key=("dimension", "value"),
    partition_by=BY_SOURCE,
)
ROUTE_LOSSES = Table(
    "route_losses",
    RouteLoss,
    "Where the points were lost, by scenario type and cause.",
    key=("scenario_type", "cause"),
    partition_by=BY_SOURCE,
)
ROUTE_COMPARISONS = Table(
    "route_comparisons",
    RouteComparison,
    "Each source against every other that drove its suite, paired by route.",
    key=("versus", "metric"),
    partition_by=BY_SOURCE,
)
